"""What the simulated wakes share: settle, record, cache, and survive an interruption."""

import dataclasses
import math
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
import xarray as xr
from pydantic import Field, PositiveInt

from flowuq.console import note, progress
from flowuq.datamodules.snapshots import Snapshots, Source
from flowuq.datamodules.sources.cache import Arrays, Checkpoint, cached, solver_settings
from flowuq.errors import FlowUQError
from flowuq.solvers.navier_stokes import VERSION
from flowuq.solvers.navier_stokes.grid import Box, Grid

if TYPE_CHECKING:
    from flowuq.solvers.navier_stokes.flow import Flow

CHECKPOINT_SECONDS = 15.0
MAX_RECORD_BYTES = 2**31
RECORDING_SETTINGS = ("field", "snapshots", "per_period")


@dataclass(frozen=True)
class Wake(Source):
    """The wake of a body of unit size in a stream of unit speed."""

    reynolds: Annotated[float, Field(ge=10)]
    resolution: Annotated[int, Field(ge=10)]
    courant: Annotated[float, Field(ge=0.05)]
    tolerance: Annotated[float, Field(gt=0, le=0.1)]
    time_limit: Annotated[float, Field(ge=1)]
    field: Literal["vorticity", "velocity"]
    snapshots: PositiveInt
    per_period: Annotated[float, Field(ge=1)]

    name: ClassVar[str]
    length: ClassVar[str]
    """The symbol of the body's size, for units."""
    window: ClassVar[Box]
    window_points: ClassVar[tuple[int, int]]
    """Along x and y."""
    watched: ClassVar[Box]
    """The part of the wake that must settle."""
    nominal_period: ClassVar[float]
    """Spaces the snapshots of a flow that has no period of its own."""

    def __post_init__(self) -> None:
        if self.courant > 1:
            raise FlowUQError(
                f"dataset.courant is {self.courant:g}, a time step past the stability limit. "
                "Set it to 1 or less."
            )
        if self.resolution < (needed := math.ceil(math.sqrt(self.reynolds))):
            raise FlowUQError(
                f"At dataset.reynolds={self.reynolds:g} the boundary layer is thinner than a cell "
                f"of dataset.resolution={self.resolution}. Raise the resolution to {needed} at "
                f"least; accurate forces take {2.5 * needed:.0f} or more."
            )
        most = MAX_RECORD_BYTES // (4 * len(self._units) * math.prod(self.window_points))
        if self.snapshots > most:
            raise FlowUQError(
                f"dataset.snapshots is {self.snapshots}, but at most {most} fit in the "
                f"{MAX_RECORD_BYTES // 2**30} GiB that a recording may take. Lower it."
            )

    @abstractmethod
    def outline(self) -> np.ndarray: ...

    @abstractmethod
    def grid(self) -> Grid: ...

    def initial_vorticity(self, grid: Grid) -> np.ndarray:
        return grid.zeros()

    def start(self) -> "Flow":
        """The flow at time zero."""
        from flowuq.solvers.navier_stokes.flow import Flow

        grid = self.grid()
        return Flow(grid, self.reynolds, self.outline(), self.initial_vorticity(grid), self.courant)

    def settled(self) -> Arrays:
        """The solver's state once the start is forgotten. Every recording begins from it."""
        key = solver_settings(self, VERSION, without=RECORDING_SETTINGS)

        def simulate() -> Arrays:
            from flowuq.solvers.navier_stokes.settling import settle

            with _resumable(f"{self.name}-settled", key, "Letting the wake settle") as job:
                return settle(self.start(), self.watched, self.tolerance, self.time_limit, *job)

        return cached(f"{self.name}-settled", key, simulate)

    def recording(self) -> Arrays:
        """`frames` and `forces` as the solver records them, their `time`, and how the wake
        ended up: `settled`, and its `period`, which is infinite if it has none."""
        key = solver_settings(self, VERSION)

        def simulate() -> Arrays:
            from flowuq.solvers.navier_stokes.sampling import Window, record

            state, flow = self.settled(), self.start()
            flow.restore(state)
            period = state["period"] if np.isfinite(state["period"]) else self.nominal_period
            times = flow.time + np.arange(self.snapshots) * period / self.per_period
            window = Window(flow.grid, *self._points)
            with _resumable(self.name, key, "Recording snapshots") as job:
                arrays = record(flow, window, self.field, times, *job)
            return arrays | {"time": times, "period": state["period"], "settled": state["settled"]}

        return cached(self.name, key, simulate)

    def load(self) -> Snapshots:
        from flowuq.solvers.navier_stokes.bodies import contains

        recording = self.recording()
        if not recording["settled"]:
            note(
                f"The wake was neither steady nor periodic by t = {self.time_limit:g}, and was "
                "recorded from there. It may be chaotic; if not, raise dataset.time_limit or "
                "dataset.tolerance."
            )
        elif np.isinf(recording["period"]):
            note(f"At Re {self.reynolds:g} the wake is steady: its snapshots are all alike.")

        (x, y), outline, frames = self._points, self.outline(), recording["frames"]
        frames[..., contains(outline, np.stack(np.meshgrid(x, y), axis=-1))] = np.nan
        units = {"units": self.length}
        coords = {"time": recording["time"], "y": ("y", y, units), "x": ("x", x, units)}
        fields = {
            name: xr.DataArray(frames[:, index], coords, tuple(coords), attrs={"units": unit})
            for index, (name, unit) in enumerate(self._units.items())
        }
        snapshots = Snapshots.from_fields(fields, axes=("x", "y"))
        layout = dataclasses.replace(snapshots.layout, body=outline)
        return dataclasses.replace(snapshots, layout=layout)

    @property
    def _units(self) -> dict[str, str]:
        if self.field == "velocity":
            return {"u": "U", "v": "U"}
        return {"vorticity": f"U/{self.length}"}

    @property
    def _points(self) -> tuple[np.ndarray, np.ndarray]:
        columns, rows = self.window_points
        return np.linspace(*self.window.x, columns), np.linspace(*self.window.y, rows)


@contextmanager
def _resumable(
    name: str, key: Mapping[str, Any], description: str
) -> Iterator[tuple[Callable[[float, Arrays], None], Arrays | None]]:
    """Yields a solver's `report`, which shows progress and saves it, and the last state saved."""
    checkpoint = Checkpoint(name, key)
    if resume := checkpoint.read():
        note(f"Resuming an interrupted simulation at t = {resume['time']:.1f}.")
    saved = time.monotonic()
    with progress(description, total=1) as show:

        def report(done: float, state: Arrays) -> None:
            nonlocal saved
            show(done)
            if time.monotonic() - saved >= CHECKPOINT_SECONDS:
                checkpoint.write(state)
                saved = time.monotonic()

        yield report, resume
