"""The floor and the ceiling of each variable: declared, or found from its training values."""

import math
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from flowuq.console import note
from flowuq.datamodules.layout import Layout
from flowuq.errors import FlowUQError
from flowuq.numerics.chunks import column_ranges
from flowuq.numerics.sampling import stratified_indices

Limits: TypeAlias = tuple[float | None, float | None]
"""A floor and a ceiling; None leaves that side open."""
DeclaredBounds: TypeAlias = Limits | Mapping[str, Limits] | None
"""For every variable, or for some by name. The others' are found from their values."""

SAMPLED_VALUES = 2**20


def check_bounds(declared: DeclaredBounds, layout: Layout) -> None:
    for name, (floor, ceiling) in _by_variable(declared, layout).items():
        if name not in layout.variables:
            raise FlowUQError(
                f"dataset.bounds names {name}, but the data has {', '.join(layout.variables)}. "
                "Correct the name."
            )
        if floor is not None and ceiling is not None and not floor < ceiling:
            raise FlowUQError(
                f"dataset.bounds has a floor of {floor:g} and a ceiling of {ceiling:g}. "
                "Give the lower one first."
            )


def limits(
    values: np.ndarray,
    layout: Layout,
    declared: DeclaredBounds,
    resting: float,
    near_zero: float,
    runs: np.ndarray | None = None,
) -> np.ndarray:
    """(variables, 2): the floor and ceiling of (frames, points) `values`, infinite where open.

    A variable rests on its least or greatest value if the share `resting` of all has that value.
    One that is never negative has a floor at zero if it comes within `near_zero` standard
    deviations of that. `runs` is (frames,), if their parameters differ: a level that one run alone
    rests on moves with the parameters, and is no bound.
    """
    given, found = _by_variable(declared, layout), []
    for index, name in enumerate(layout.variables):
        own = values[:, layout.columns(index)]
        if name in given:
            found.append(_checked(given[name], own, name))
        else:
            found.append(found_limits(own, resting, near_zero, runs))
            if np.isfinite(found[-1]).any():
                note(
                    f"Predictions of {name} keep within [{found[-1][0]:g}, {found[-1][1]:g}], as "
                    "its training values do. dataset.bounds=[null,null] lifts that."
                )
    return np.array(found, dtype=values.dtype)


def _by_variable(declared: DeclaredBounds, layout: Layout) -> Mapping[str, Limits]:
    if declared is None:
        return {}
    return declared if isinstance(declared, Mapping) else dict.fromkeys(layout.variables, declared)


def _sample(values: np.ndarray) -> np.ndarray:
    return values[stratified_indices(len(values), max(16, SAMPLED_VALUES // values.shape[1]))]


def _checked(declared: Limits, values: np.ndarray, name: str) -> tuple[float, float]:
    """Noise may take some values past a true bound, but not their mean."""
    floor = -math.inf if declared[0] is None else declared[0]
    ceiling = math.inf if declared[1] is None else declared[1]
    if not floor <= (mean := float(np.nanmean(_sample(values), dtype=float))) <= ceiling:
        raise FlowUQError(
            f"dataset.bounds keeps {name} within [{floor:g}, {ceiling:g}], but its training "
            f"values average {mean:g}. Give the bounds in the data's units."
        )
    return floor, ceiling


def found_limits(
    values: np.ndarray, resting: float, near_zero: float, runs: np.ndarray | None = None
) -> tuple[float, float]:
    least, most = column_ranges(values)
    # A point that never changes, such as a wall or an inlet, says nothing of the others.
    sample = _sample(values)[:, least < most]
    if not (sample := sample[np.isfinite(sample)]).size:
        return -math.inf, math.inf
    floor, ceiling = np.nanmin(least), np.nanmax(most)

    def is_shared(level: float) -> bool:
        return runs is None or len(set(runs[[level in frame for frame in values]])) > 1

    if not (_rests_on(floor, sample, resting) and is_shared(floor)):
        floor = 0 if 0 <= floor <= near_zero * sample.std(dtype=float) else -math.inf
    has_ceiling = _rests_on(-ceiling, -sample, resting) and is_shared(ceiling)
    return floor, ceiling if has_ceiling else math.inf


def _rests_on(least: float, sample: np.ndarray, share: float) -> bool:
    """Coarsely rounded values repeat too, but do not pile up at the end of their range."""
    above = sample[sample > least]
    piled = sample.size - above.size
    next_up = np.count_nonzero(above == above.min(initial=math.inf))
    return bool(piled >= max(share * sample.size, 5) and (piled > next_up or next_up == above.size))
