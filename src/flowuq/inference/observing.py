"""A table of observations, put on a model's field and on the steps of its result."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch

from flowuq.datamodules import times
from flowuq.datamodules.clock import DATE, days
from flowuq.datamodules.examples import Series
from flowuq.datamodules.interpolation import Interpolator
from flowuq.datamodules.observations import Observations
from flowuq.datamodules.readers.observations import (
    Measurements,
    ObservationsLike,
    read_observations,
)
from flowuq.errors import FlowUQError
from flowuq.inference.assimilation import Assimilation, Correction
from flowuq.inference.given import NoiseLike, ReadingsLike

if TYPE_CHECKING:
    from flowuq.inference.surrogate import Surrogate


def prepared(
    surrogate: "Surrogate",
    readings: ReadingsLike | None,
    observations: ObservationsLike | None,
    noise: NoiseLike,
) -> tuple[Series, Correction | None]:
    """The rows of a result, and what corrects them if there are observations."""
    series = None if readings is None else readings_of(surrogate, readings)
    if observations is None or (series is not None and is_empty(observations)):
        if series is None:
            raise FlowUQError("There is nothing to predict from. Give readings or observations.")
        return series, None
    observer = Observer(surrogate, noise, surrogate.future)
    measured = observer.read(observations)
    series, rows = observer.aligned(measured, series)
    return series, observer.correction(measured, rows, [1] * len(series), series.time)


def is_empty(observations: ObservationsLike) -> bool:
    return isinstance(observations, pd.DataFrame | Mapping) and not len(observations)


def readings_of(surrogate: "Surrogate", readings: ReadingsLike) -> Series:
    if not surrogate.takes_readings:
        raise FlowUQError(
            "This model has no fixed sensors, so it takes no readings. Give the table as "
            "--observations, or observations= in Python."
        )
    return surrogate.series(readings)


class Observer:
    """Takes a model's observations, in one batch or step by step."""

    def __init__(
        self,
        surrogate: "Surrogate",
        noise: NoiseLike = None,
        future: int = 0,
        time: np.ndarray | None = None,
    ) -> None:
        """A single number as `noise` also serves the observations that declare none."""
        self.assimilation = Assimilation(surrogate, future)
        assert surrogate.clock is not None
        self.surrogate, self.clock, layout = surrogate, surrogate.clock, surrogate.shape.layout
        self.interpolator = Interpolator(layout)
        self.time = time
        """A stream's last step, (1,), where it is known."""
        usual = noise if isinstance(noise, Real) else surrogate.observation_noise
        self.noise = np.broadcast_to(np.asarray(usual, dtype=float), len(layout.variables))

    def read(self, table: ObservationsLike) -> Measurements:
        return read_observations(table, self.surrogate.shape.layout, self.clock.step)

    def aligned(self, measured: Measurements, readings: Series | None) -> tuple[Series, np.ndarray]:
        """A row for every step, with the readings that it has, and the row of each observation."""
        if measured.time is None:
            raise FlowUQError("The observations have no time column. Add one.")
        if readings is not None and readings.trajectory is not None and readings.trajectory.any():
            raise FlowUQError("With observations, give the readings of one trajectory at a time.")
        known = None if readings is None else readings.time
        if known is not None and not (times.intervals(known) > 0).all():
            raise FlowUQError("With observations, the readings must have each time once.")
        steps = self.clock.steps(measured.time, known)
        series = self.without_readings(steps.time)
        if readings is not None:
            if known is None and len(readings) != len(series):
                raise FlowUQError(
                    f"The observations span {len(series)} steps, and the {len(readings)} rows of "
                    "readings have no times to match them by. Give the readings a time column."
                )
            rows = slice(None) if known is None else steps.of_known
            series.readings[rows], series.parameters[rows] = readings.readings, readings.parameters
        return self._with_parameters(series), steps.of_measured

    def next_step(
        self, row: Series | None, observations: ObservationsLike | None, is_new: bool
    ) -> tuple[Series, Correction]:
        """A stream's next row, at the time of its readings, or of its observations, or one step on.

        `is_new` says that it starts a trajectory.
        """
        if observations is None or is_empty(observations):
            measured = Measurements.none(self.surrogate.shape.layout)
        else:
            measured = self.read(observations)
        time = None if row is None else row.time
        if measured.time is not None:
            steps = self.clock.steps(measured.time, self.time if time is None else time)
            if len(np.unique([*steps.of_measured, *steps.of_known[: time is not None]])) > 1:
                raise FlowUQError(
                    f"The times from {times.stamp(steps.time[0])} to {times.stamp(steps.time[-1])} "
                    "are more than one step. Give a stream one step's observations at a time."
                )
            time = steps.time[steps.of_measured[:1]]
        moves = 1
        if time is not None and self.time is not None and not is_new:
            steps = self.clock.steps(time, self.time)
            if (moves := int(steps.of_measured[0] - steps.of_known[0])) < 1:
                raise FlowUQError(
                    f"The step at {times.stamp(time[0])} is not after the last one, at "
                    f"{times.stamp(self.time[0])}. With observations, give the steps in order."
                )
        if time is None and (row is None or self.time is not None):
            time = self.clock.after(self.clock.last if self.time is None else self.time)
        if row is None:
            assert time is not None
            row = self._with_parameters(self.without_readings(time))
        self.time, rows = time, np.zeros(len(measured.value), dtype=np.int64)
        return row, self.correction(measured, rows, [0 if is_new else moves], row.time)

    def without_readings(self, time: np.ndarray) -> Series:
        """Rows at these times, with NaN for all that the time does not tell."""
        names = self.surrogate.parameter_names
        parameters = np.full((len(time), len(names)), np.nan)
        for index, name in enumerate(names):
            if name in (DATE, "time"):
                parameters[:, index] = days(time) if name == DATE else time
        return Series(
            np.full((len(time), len(self.surrogate.sensor_names)), np.nan), parameters, time
        )

    def correction(
        self, measured: Measurements, rows: np.ndarray, moves: list[int], time: np.ndarray | None
    ) -> Correction:
        """Those that lie in the field, each at its row."""
        has_value = ~np.isnan(measured.value)
        kept = np.flatnonzero(has_value & np.isfinite(measured.positions).all(1))
        kept = kept[rows[kept].argsort(kind="stable")]
        columns, weights = self.interpolator(measured.positions[kept], measured.variable[kept])
        noise = np.where(np.isnan(measured.noise), self.noise[measured.variable], measured.noise)
        parts = rows[kept], columns, weights, measured.value[kept], noise[kept].clip(max=1e100) ** 2
        inside = Observations(*map(torch.from_numpy, parts))[torch.from_numpy(weights.any(1))]
        outside = int(has_value.sum()) - len(inside)
        return Correction(self.assimilation, inside, moves, time, outside)

    def _with_parameters(self, series: Series) -> Series:
        """Steps without a row of readings keep the parameters of the row before."""
        parameters = pd.DataFrame(series.parameters).ffill().bfill().to_numpy(dtype=float)
        if (unknown := np.isnan(parameters).any(0)).any():
            raise FlowUQError(
                f"This model needs {self.surrogate.parameter_names[unknown.argmax()]}. "
                "Give it in a table of readings."
            )
        return replace(series, parameters=parameters)
