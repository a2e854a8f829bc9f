"""What was asked of `flowuq.polar`, checked and laid out as cases."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from flowuq.datamodules.readers.airfoils.coordinates import load_airfoil
from flowuq.errors import FlowUQError
from flowuq.solvers.airfoil.conditions import Conditions, first_fault

Airfoil: TypeAlias = str | Path | np.ndarray
Airfoils: TypeAlias = Airfoil | Sequence[Airfoil] | Mapping[str, Airfoil]
Trip: TypeAlias = float | tuple[ArrayLike, ArrayLike] | None

MOST_ROWS = 10_000_000
CHUNK_CASES = 1024  # few enough that the boundary layer and the networks work in cache


@dataclass(frozen=True, eq=False)
class Request:
    """Every airfoil in every flow, one airfoil after another."""

    airfoils: list[Airfoil]
    names: list[Any] | None
    """None for one airfoil that was not in a list."""
    flow: Conditions
    varied: tuple[str, ...]
    """The conditions that the result lists: alpha, and those given as several."""
    flap: float
    hinge: float

    @classmethod
    def of(
        cls,
        airfoil: Airfoils,
        re: ArrayLike,
        alpha: ArrayLike,
        ncrit: ArrayLike,
        trip: Trip,
        mach: ArrayLike,
        flap: float,
        hinge: float,
    ) -> Self:
        top, bottom = trips(trip)
        given = dict(alpha=alpha, re=re, ncrit=ncrit, trip_top=top, trip_bottom=bottom, mach=mach)  # noqa: C408
        try:
            arrays = {name: np.asarray(value, float) for name, value in given.items()}
            count, flap, hinge = np.broadcast(*arrays.values()).size, float(flap), float(hinge)
        except (TypeError, ValueError):
            raise FlowUQError(
                "flap and hinge must be numbers, and re, alpha, ncrit, mach and each trip numbers "
                "or arrays that broadcast together. For every angle at each Re, give Re as a "
                "column: re=[[1e6], [3e6]]."
            ) from None
        airfoils, names = _listed(airfoil)
        check_rows(count * len(airfoils), "cases")
        if fault := first_fault(**arrays, flap=flap, hinge=hinge):
            raise FlowUQError(fault[1])
        varied = tuple(name for name, each in arrays.items() if name == "alpha" or each.size > 1)
        return cls(airfoils, names, Conditions.of(**arrays), varied, flap, hinge)

    def __len__(self) -> int:
        return len(self.airfoils) * len(self.flow)

    def outlines(self) -> list[np.ndarray]:
        labels = [f"The airfoil {name!r}" for name in self.names] if self.names else ["The airfoil"]
        return list(map(load_airfoil, self.airfoils, labels))

    def chunks(self) -> Iterator[tuple[slice, slice]]:
        """Some of the airfoils and some of the flows, in the order of the result."""
        together = max(CHUNK_CASES // len(self.flow), 1)
        for first in range(0, len(self.airfoils), together):
            for start in range(0, len(self.flow), CHUNK_CASES):
                yield slice(first, first + together), slice(start, start + CHUNK_CASES)

    def labels(self) -> dict[str, np.ndarray]:
        """The columns that tell the cases apart."""
        flow = {name: getattr(self.flow, name) for name in self.varied}
        if self.names is None:
            return flow
        repeated = {name: np.tile(values, len(self.names)) for name, values in flow.items()}
        names = pd.Index(self.names, tupleize_cols=False).repeat(len(self.flow))
        return {"airfoil": names.to_numpy(), **repeated}


def trips(trip: Trip) -> tuple[Any, Any]:
    """Top and bottom, from a pair, from one place for both, or from None for free transition."""
    if trip is None or isinstance(trip, int | float | np.number):
        return (1.0, 1.0) if trip is None else (trip, trip)
    try:
        top, bottom = trip
    except (TypeError, ValueError):
        raise FlowUQError(f"trip is {trip!r}. Give (top, bottom), such as (0.05, 1).") from None
    return top, bottom


def check_rows(count: int, kind: str) -> None:
    if not 0 < count <= MOST_ROWS:
        raise FlowUQError(f"There are {count:,} {kind}. Ask for 1 to {MOST_ROWS:,} at a time.")


def _listed(airfoil: Any) -> tuple[list[Airfoil], list[Any] | None]:
    """Files and NACA names go by what they were given as, and arrays by their place in the list."""
    if isinstance(airfoil, Mapping):
        return list(airfoil.values()), list(airfoil)
    if isinstance(airfoil, str | Path) or getattr(airfoil, "ndim", None) in (0, 2):
        return [airfoil], None
    try:
        items = list(airfoil)
        is_points = items and not isinstance(items[0], str | Path) and np.ndim(items[0]) < 2
    except (TypeError, ValueError):
        raise FlowUQError(
            "Give a NACA name, a coordinate file, (points, 2) coordinates, or a list of these."
        ) from None
    if is_points:
        return [items], None  # type: ignore[list-item]
    return items, [str(x) if isinstance(x, str | Path) else at for at, x in enumerate(items)]
