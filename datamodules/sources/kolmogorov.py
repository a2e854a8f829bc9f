"""Chaotic flow in a periodic square, driven by a sinusoidal force."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import xarray as xr
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from flowuq.console import progress
from flowuq.datamodules.snapshots import Snapshots, Source
from flowuq.datamodules.sources.cache import Arrays, cached, solver_settings
from flowuq.datamodules.symmetries import Move, Symmetries
from flowuq.errors import FlowUQError

SOLVER_VERSION = 1
MOST_VALUES = 2**27


@dataclass(frozen=True)
class Kolmogorov(Source):
    """Vorticity or velocity on [0, 2π)², under the force amplitude · sin(wavenumber · y) in x."""

    reynolds: PositiveFloat
    wavenumber: PositiveInt
    amplitude: PositiveFloat
    cells: Annotated[int, Field(ge=16, le=1024)]
    field: Literal["vorticity", "velocity"]
    snapshots: PositiveInt
    interval: PositiveFloat
    spin_up: NonNegativeFloat
    courant: Annotated[float, Field(gt=0, le=1)]
    seed: NonNegativeInt

    def __post_init__(self) -> None:
        if (values := self.snapshots * self.cells**2) > MOST_VALUES:
            raise FlowUQError(
                f"The Kolmogorov flow would hold {values:,} values; the limit is "
                f"{MOST_VALUES:,}. Lower dataset.snapshots or dataset.cells."
            )
        # Viscosity ends the cascade near √(Re · strain), and the force strains at about √(A n).
        finest = math.sqrt(self.reynolds * math.sqrt(self.amplitude * self.wavenumber))
        if self.cells < (needed := math.ceil(3 * max(finest, 2 * self.wavenumber)) + 1):
            raise FlowUQError(
                f"{self.cells} cells cannot resolve this flow. Set dataset.cells to {needed} or "
                "more, or lower dataset.reynolds or dataset.wavenumber."
            )

    def load(self) -> Snapshots:
        from flowuq.solvers import kolmogorov as solver

        flow = solver.KolmogorovFlow(self.cells, self.reynolds, self.wavenumber, self.amplitude)

        def simulate() -> Arrays:
            with progress("Simulating Kolmogorov flow", self.snapshots) as done:
                start = solver.random_vorticity(self.cells, self.seed)
                start = flow.advance(start, self.spin_up, self.courant)
                frames = flow.record(start, self.interval, self.snapshots, self.courant, done)
            return {"vorticity": frames}

        fields = cached("kolmogorov", solver_settings(self, SOLVER_VERSION, ["field"]), simulate)
        if self.field == "velocity":
            both = np.stack(
                [flow.velocity(each).astype(each.dtype) for each in fields["vorticity"]]
            )
            fields = {"u": both[:, 0], "v": both[:, 1]}
        axis = solver.nodes(self.cells)
        coords = {"time": self.interval * np.arange(self.snapshots), "y": axis, "x": axis}
        arrays = {name: xr.DataArray(values, coords) for name, values in fields.items()}
        snapshots = Snapshots.from_fields(arrays, axes=("x", "y"))
        return dataclasses.replace(snapshots, symmetries=self._symmetries())

    def _symmetries(self) -> Symmetries:
        """Any shift in x, a period of the force in y, a mirror on its crest, and a half turn."""
        if self.cells % (2 * self.wavenumber):  # the last three would fall between the cells
            return Symmetries(shifts=("x",))
        period, is_velocity = 2 * math.pi / self.wavenumber, self.field == "velocity"
        moves = (
            Move(shift={"y": period}),
            Move(reflect={"y": period / 4}, negate=("v" if is_velocity else "vorticity",)),
            Move(reflect={"x": 0, "y": 0}, negate=("u", "v") if is_velocity else ()),
        )
        return Symmetries(shifts=("x",), moves=moves)
