"""Tasks: how snapshots become (input, target) pairs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import PositiveInt

from flowuq.datamodules.clock import DATE, days
from flowuq.datamodules.examples import Examples, OutsideTraining, Series, history_depth
from flowuq.datamodules.readers import tables
from flowuq.datamodules.sensors import NOWHERE, Sensors, locate
from flowuq.datamodules.snapshots import Snapshots
from flowuq.datamodules.times import is_dated, since
from flowuq.errors import FlowUQError
from flowuq.schema.settings import Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from flowuq.datamodules.problem import Problem


def sensor_readings(snapshots: Snapshots, sensors: Sensors) -> np.ndarray:
    """(rows, sensors): the recorded readings if there are any, else the field's own values."""
    measured = snapshots.probes.readings if snapshots.probes else snapshots.measured
    if measured is not None:
        names = [tables.require_column(measured, n, "dataset.readings") for n in sensors.names]
        return measured[names].to_numpy(dtype=float)
    return np.asarray(snapshots.readable.values[:, sensors.columns], dtype=float)


@dataclass(frozen=True)
class Task(Settings, ABC):
    modes: PositiveInt | None
    """If set, models predict this many POD coefficients, and the results hold them too."""

    uses_sensors: ClassVar[bool] = True

    @abstractmethod
    def examples(self, snapshots: Snapshots, sensors: Sensors) -> Examples:
        """Called on the training data and on the test data apart, so no target spans both."""

    def inputs(self, sensors: Sensors) -> Sensors:
        """Which of the placed sensors the model reads."""
        return sensors

    def test_stride(self) -> int:
        """Every how many test rows a prediction is scored."""
        return 1

    def novelty(self, problem: "Problem", knows_mirror_images: bool) -> OutsideTraining | None:
        """A dataclass that flags strange inputs, if the task knows better than a distance does."""
        return None

    def extra_metrics(self, predictions: xr.Dataset, test: Snapshots) -> dict[str, float]:
        """What this task adds to metrics.json."""
        return {}

    def figures(self, folder: Path) -> "dict[str, Figure]":
        """Figures by title, drawn from a finished run folder, to replace the report's maps."""
        return {}


@dataclass(frozen=True)
class Field(Task):
    """Sensors, and any known parameters, to the whole field at the same instant."""

    time_stamp: bool

    def examples(self, snapshots: Snapshots, sensors: Sensors) -> Examples:
        time, trajectory, probes = snapshots.time, snapshots.trajectory, snapshots.probes
        if probes:
            time, trajectory = probes.time, None if trajectory is None else probes.run
        rows = len(time)
        if self.time_stamp and time.dtype.kind not in "fiu":
            raise FlowUQError("task.time_stamp needs numbers as times, not dates. Set it to false.")
        known = pd.DataFrame(index=range(rows))
        if snapshots.parameters is not None and snapshots.parameters_known:
            runs = np.zeros(rows, int) if trajectory is None else trajectory
            known = snapshots.parameters.iloc[runs].rename(columns=str)
        if taken := set(known.columns) & {*sensors.names, "time"}:
            raise FlowUQError(f"The name {min(taken)} is taken. Give that parameter another.")
        if self.time_stamp:
            known = known.assign(time=time)
        if not sensors.names and not len(known.columns) and is_dated(time):
            known[DATE] = days(time)
        readings = sensor_readings(snapshots, self.inputs(sensors))
        return Examples(
            Series(readings, known.to_numpy(dtype=float), time, trajectory),
            snapshots.values,
            np.arange(len(snapshots.values))[:, None],
            snapshots.layout,
            rows=probes.at_snapshots if probes else None,
            parameter_names=tuple(known.columns),
        )


@dataclass(frozen=True)
class Probe(Field):
    """Sensors to the value at one other point; without `point`, to the last sensor."""

    point: dict[str, float | str] | None

    def inputs(self, sensors: Sensors) -> Sensors:
        if self.point is not None:
            return sensors
        if len(sensors.names) < 2 or sensors.columns[-1] == NOWHERE:
            raise FlowUQError("task=probe needs a target. Set sensors.probe, or add a sensor.")
        return Sensors(sensors.names[:-1], sensors.columns[:-1])

    def examples(self, snapshots: Snapshots, sensors: Sensors) -> Examples:
        source, column = snapshots.readable, sensors.columns[-1:]
        if self.point is not None:
            source = snapshots
            column = locate(pd.DataFrame([self.point]), source.layout, "sensors.probe").columns
        layout, variable = source.layout, source.layout.variable_index[column[0]]
        coords = {
            axis: ("point", at, layout.valid[axis].attrs)
            for axis, at in zip(layout.axes, layout.positions[column].T, strict=True)
        }
        valid = xr.DataArray(
            [[True]],
            dims=("variable", "point"),
            coords={"variable": [layout.variables[variable]], **coords},
        )
        return replace(
            super().examples(snapshots, sensors),
            frames=np.asarray(source.values[:, column]),
            layout=replace(layout, valid=valid, units=(layout.units[variable],)),
        )


@dataclass(frozen=True)
class Forecast(Field):
    """Sensors now to the fields of the next `horizon` steps."""

    horizon: PositiveInt
    stride: PositiveInt

    def test_stride(self) -> int:
        return self.stride

    def examples(self, snapshots: Snapshots, sensors: Sensors) -> Examples:
        now = super().examples(snapshots, sensors)
        depth = history_depth(len(snapshots.time), snapshots.trajectory, snapshots.time).numpy()
        origins = np.flatnonzero(depth[self.horizon :] > self.horizon)
        if not len(origins):
            raise FlowUQError(
                f"task.horizon is {self.horizon}, but the training or the test data has only "
                f"{depth.max()} steps in a row. Shorten it, or change split.test."
            )
        leads = np.arange(1, self.horizon + 1)
        rows = now.asked.numpy()[origins]
        return replace(now, index=origins[:, None] + leads, rows=rows, steps=("lead", leads))


@dataclass(frozen=True)
class Trajectory(Task):
    """A trajectory's parameters to its whole evolution."""

    uses_sensors = False

    def examples(self, snapshots: Snapshots, sensors: Sensors) -> Examples:
        if snapshots.trajectory is None or snapshots.parameters is None:
            raise FlowUQError(
                "task=trajectory needs several runs with their parameters. Use "
                "dataset=shallow_water, or set dataset.trajectories and dataset.parameters."
            )
        runs, lengths = np.unique(snapshots.trajectory, return_counts=True)
        if lengths.min() != lengths.max():
            raise FlowUQError(
                f"task=trajectory needs runs of one length, but these have {lengths.min()} to "
                f"{lengths.max()} snapshots. Trim them, or use task=field."
            )
        parameters = snapshots.parameters.iloc[runs]
        times = snapshots.time[: lengths[0]]
        if is_dated(times):
            times = since(times, times[0])
        return Examples(
            Series(np.empty((len(runs), 0)), parameters.to_numpy(dtype=float), None, runs),
            snapshots.values,
            np.arange(len(snapshots.values)).reshape(len(runs), -1),
            snapshots.layout,
            parameter_names=tuple(str(name) for name in parameters.columns),
            steps=("time", times) if len(times) > 1 else None,
            row_name="trajectory",
        )
