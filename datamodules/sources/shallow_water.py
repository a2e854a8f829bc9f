"""A bump of water that collapses into a ring wave, started at many places."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from flowuq.console import progress
from flowuq.datamodules.snapshots import Snapshots, Source
from flowuq.datamodules.sources.cache import Arrays, cached, solver_settings
from flowuq.datamodules.symmetries import Symmetries
from flowuq.errors import FlowUQError

SOLVER_VERSION = 1
MOST_VALUES = 2**27


@dataclass(frozen=True)
class ShallowWater(Source):
    """The depth η on the periodic square [−½, ½]², from bumps at Latin-hypercube centres."""

    runs: PositiveInt
    cells: Annotated[int, Field(ge=8)]
    snapshots: PositiveInt
    duration: PositiveFloat
    bump_height: PositiveFloat
    bump_width: Annotated[float, Field(gt=0, le=1)]
    gravity: PositiveFloat
    courant: Annotated[float, Field(gt=0, le=0.7)]
    seed: NonNegativeInt

    def __post_init__(self) -> None:
        if (values := self.runs * self.snapshots * self.cells**2) > MOST_VALUES:
            raise FlowUQError(
                f"The shallow-water data would hold {values:,} values; the limit is "
                f"{MOST_VALUES:,}. Lower dataset.runs, dataset.snapshots or dataset.cells."
            )

    def load(self) -> Snapshots:
        stored = cached("shallow_water", solver_settings(self, SOLVER_VERSION), self._simulate)
        times = self.duration * np.arange(1, self.snapshots + 1) / self.snapshots
        depth = xr.DataArray(
            stored["depth"].reshape(-1, self.cells, self.cells),
            dims=("time", "y", "x"),
            coords={"time": np.tile(times, self.runs), "y": stored["axis"], "x": stored["axis"]},
        )
        return dataclasses.replace(
            Snapshots.from_fields({"eta": depth}, axes=("x", "y")),
            trajectory=np.repeat(np.arange(self.runs), self.snapshots),
            parameters=pd.DataFrame(stored["centres"], columns=["x", "y"]),
            symmetries=Symmetries(shifts=("y", "x"), reflections=("y", "x"), rotations=("y", "x")),
            rest_level=1.0,
        )

    def _simulate(self) -> Arrays:
        from scipy.stats import qmc

        from flowuq.solvers import shallow_water as solver

        centres = qmc.LatinHypercube(2, seed=self.seed).random(self.runs) - 0.5
        interval, spacing = self.duration / self.snapshots, 1 / self.cells
        wave_speed = math.sqrt(self.gravity * (1 + self.bump_height))
        steps = math.ceil(interval * wave_speed / (self.courant * spacing))
        with progress(f"Simulating {self.runs} shallow-water runs", self.runs) as done:
            states = solver.simulate(
                solver.gaussian_bumps(centres, self.cells, self.bump_width, self.bump_height),
                spacing=(spacing, spacing),
                gravity=self.gravity,
                time_step=interval / steps,
                steps_between=steps,
                snapshots=self.snapshots,
                progress=done,
            )
        depth = states[:, :, 0].astype(np.float32)
        return {"depth": depth, "centres": centres, "axis": solver.cell_centres(self.cells)}
