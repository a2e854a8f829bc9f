"""A trained, calibrated model that turns readings into fields."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import torch
import xarray as xr
from numpy.typing import ArrayLike
from torch import Tensor

from flowuq.commands.console import note
from flowuq.datamodules import times
from flowuq.datamodules.examples import Inputs, OutsideTraining, Scaling, Series
from flowuq.datamodules.fills import is_code
from flowuq.datamodules.readers.readings import Readings, read_readings
from flowuq.errors import FlowUQError
from flowuq.inference import storage
from flowuq.inference.poor_readings import averaged, is_poor
from flowuq.inference.results import OutputLayout, Results, ResultsFile
from flowuq.inference.stream import Stream
from flowuq.models.base import ConditioningPredictor, Parts, Predictor
from flowuq.numerics.chunks import row_chunks
from flowuq.uncertainty.calibration import Calibration, UniformCalibration
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.sensing import DRAWS, Gaussian

# Standardised readings are held within this, so that absurd ones still give finite numbers.
LARGEST_READING = 1e6
# Chunks that fit the processor's cache, unless so few frames would not repay reading the basis.
CHUNK_VALUES, LARGEST_CHUNK_VALUES, FEWEST_FRAMES = 2**20, 2**24, 128
# Predictors work on this many rows at once, or on DRAWS times as many versions of fewer.
BATCH_ROWS, POOR_BATCH_ROWS = 1024, 64

ReadingsLike: TypeAlias = str | Path | pd.DataFrame | xr.DataArray | np.ndarray


@dataclass(frozen=True, eq=False)
class Surrogate:
    sensor_names: tuple[str, ...]
    parameter_names: tuple[str, ...]
    shape: OutputLayout
    reading_scaling: Scaling
    parameter_scaling: Scaling
    target_scaling: Scaling
    noise_std: Tensor
    """(sensors,): the noise that it was trained with, in physical units."""
    predictor: Predictor
    calibration: Calibration | UniformCalibration | None
    windows: Gaussian | None
    """The usual windows of readings, training noise included; None where none are needed."""
    novelty: OutsideTraining
    time_step: float | None
    tail: Series | None
    """The last training readings: the history of any that carry on from them."""

    @property
    def lags(self) -> int:
        """The most readings that one prediction draws on, the present one included."""
        if self.windows is None:
            return self.predictor.lags
        return len(self.windows.mean) // len(self.sensor_names)

    @cached_property
    def row_scaling(self) -> Scaling:
        """`target_scaling` for all the steps of a row. Its centre is the training mean."""
        return self.target_scaling.repeated(self.shape.step_count)

    def save(self, folder: str | Path) -> None:
        storage.save(Path(folder), self)

    def predict(
        self,
        readings: ReadingsLike,
        level: float | None = 0.95,
        noise: float | None = None,
        samples: int = 0,
        out: str | Path | None = None,
    ) -> xr.Dataset:
        """The field for each row of `readings`: a CSV file, a table, or (rows, sensors) numbers.

        `level` is the probability between `lower` and `upper`; None leaves both out. `noise` is the
        readings' standard deviation, in their units. With `out`, the result is streamed to that
        NetCDF file and returned lazily.
        """
        check_options(level, noise, samples)
        series = self.series(readings)
        layout = (self.shape, len(series), series.time, level, samples)
        with Results(*layout) if out is None else ResultsFile(Path(out), *layout) as results:
            outside = self.outside_training(series, noise)
            for rows, prediction in self.distributions(series, noise, samples=samples):
                results.add(rows, prediction, outside[rows])
                del prediction  # so that the next one takes its place in the processor's cache
        if outside.any():
            note(
                f"{int(outside.sum())} of {len(outside)} rows are outside the training data, "
                f"starting at row {int(outside.int().argmax()) + 1}, so their error bars may not "
                "hold. Check the units, the order of the sensors, and for a stuck one. "
                "The result marks them as outside_training."
            )
        return results.dataset()

    def stream(self, level: float | None = 0.95, noise: float | None = None) -> Stream:
        """A function that takes one reading at a time and returns its field."""
        check_options(level, noise, 0)
        return Stream(self, level, noise)

    def series(self, readings: ReadingsLike) -> Series:
        names = [*self.sensor_names, *self.parameter_names]
        step = self.time_step if self.predictor.lags > 1 else None
        if isinstance(readings, xr.DataArray) and readings.ndim == 2:
            table = pd.DataFrame(readings.to_pandas())
            is_named = table.columns.inferred_type == "string"
            readings = (
                table if is_named else pd.DataFrame(_in_order(table, names), table.index, names)
            )
        if isinstance(readings, str | Path | pd.DataFrame):
            source = readings if isinstance(readings, pd.DataFrame) else Path(readings)
            read = read_readings(source, names, step)
        else:
            read = Readings(_in_order(readings, names), None)
        values, parameters = np.split(read.values, [len(self.sensor_names)], axis=1)
        if np.isnan(parameters).any():
            row, column = np.argwhere(np.isnan(parameters))[0]
            raise FlowUQError(f"Row {row + 1} has no {self.parameter_names[column]}. Fill it in.")
        time = (
            parameters[:, self.parameter_names.index("time")]
            if "time" in self.parameter_names
            else read.time
        )
        return Series(self._without_codes(values), parameters, time, read.trajectory)

    def _without_codes(self, readings: np.ndarray) -> np.ndarray:
        """Judged by the training data alone, so that no row depends on later ones."""
        centre, unit = self.reading_scaling.centre.numpy(), self.reading_scaling.unit.numpy()
        if not (coded := is_code(readings, centre - 3 * unit, centre + 3 * unit)).any():
            return readings
        note(
            f"Readings of {readings[coded][0]:g} are unlike any in training, and count as missing."
        )
        return np.where(coded, np.nan, readings)

    def outside_training(self, series: Series, noise: float | np.ndarray | None = None) -> Tensor:
        """(rows,): whether each row is unlike any in training."""
        readings, parameters = self._standardised(series)
        return self.novelty(readings, parameters, self._extra_variance(noise))

    def distributions(
        self,
        series: Series,
        noise: float | np.ndarray | None = None,
        rows: Tensor | None = None,
        samples: int = 0,
    ) -> Iterator[tuple[slice, Distribution]]:
        """The calibrated prediction, in physical units, for a few of `rows` at a time."""
        rows = torch.arange(len(series)) if rows is None else rows
        joined = self.after_tail(series)
        rows = rows + len(joined) - len(series)
        readings, parameters = self._standardised(joined)
        extra, depth = self._extra_variance(noise), joined.depth
        values = min(
            max(CHUNK_VALUES, FEWEST_FRAMES * self.shape.layout.size), LARGEST_CHUNK_VALUES
        )
        may_be_poor = extra.any() or readings.isnan().any()
        for batch in row_chunks(len(rows), 1, POOR_BATCH_ROWS if may_be_poor else BATCH_ROWS):
            inputs = Inputs.gather(readings, depth, parameters, rows[batch], self.lags)
            part, fields = self._in_parts(inputs, extra)
            for chunk in row_chunks(len(inputs), self.shape.width * (fields + samples), values):
                among_all = slice(batch.start + chunk.start, batch.start + chunk.stop)
                yield among_all, self.physical(part(chunk))

    def physical(self, prediction: Distribution) -> Distribution:
        coefficients = prediction.coefficients
        if coefficients and len(self.shape.layout.variables) == 1:
            in_units = Scaling(torch.zeros(()), self.target_scaling.unit[0])
            coefficients = replace(coefficients, scaling=in_units)
        return replace(prediction, scaling=self.row_scaling, coefficients=coefficients)

    def calibrated(self, raw: Distribution) -> Distribution:
        return self.calibration(raw) if self.calibration else raw

    def after_tail(self, series: Series) -> Series:
        """`series`, behind the last training readings if its times carry on from theirs."""
        tail = self.tail
        if tail is None or tail.time is None or series.time is None or self.time_step is None:
            return series
        if (tail.time.dtype.kind == "M") != (series.time.dtype.kind == "M"):
            return series
        gap = times.intervals(np.concatenate([tail.time[-1:], series.time[:1]]))
        return series if times.off_step(gap, self.time_step).any() else tail.followed_by(series)

    def _standardised(self, series: Series) -> tuple[Tensor, Tensor]:
        readings = self.reading_scaling(series.readings).clamp(-LARGEST_READING, LARGEST_READING)
        return readings, self.parameter_scaling(series.parameters)

    def _extra_variance(self, noise: float | np.ndarray | None) -> Tensor:
        """(sensors,), standardised: the declared noise beyond that of training."""
        declared = self.noise_std if noise is None else torch.as_tensor(noise, dtype=torch.float64)
        beyond = (declared.square() - self.noise_std.square()).clamp(min=0)
        return beyond / self.reading_scaling.unit.square()

    def _in_parts(self, inputs: Inputs, extra: Tensor) -> tuple[Parts, int]:
        """The calibrated, standardised prediction, and how many fields each row of it takes."""
        predictor = self.predictor
        if isinstance(predictor, ConditioningPredictor):
            return lambda rows: self.calibrated(predictor.conditioned(inputs[rows], extra)), 1
        if self.windows is not None and is_poor(predictor, inputs, extra):
            return averaged(predictor, self.calibrated, self.windows, inputs, extra), 1 + DRAWS
        raw = predictor.in_parts(inputs)
        return lambda rows: self.calibrated(raw(rows)), 1


def check_options(level: float | None, noise: float | None, samples: int) -> None:
    if level is not None and not 0 < level < 1:
        raise FlowUQError(
            f"The level is {level:g}. Give a probability between 0 and 1, such as 0.95."
        )
    if noise is not None and not 0 <= noise < math.inf:
        raise FlowUQError(f"The noise is {noise:g}. Give a standard deviation of 0 or more.")
    if not 0 <= samples <= 10_000:
        raise FlowUQError(f"The number of samples is {samples}. Give 0 to 10,000.")


def _in_order(readings: ArrayLike, names: list[str]) -> np.ndarray:
    values = np.atleast_2d(np.asarray(readings, dtype=float))
    if values.ndim != 2 or values.shape[1] != len(names) or not len(values):
        raise FlowUQError(
            f"The readings have shape {values.shape}. Give (rows, {len(names)}), with the columns "
            f"in the order {', '.join(names)}."
        )
    return np.where(np.isfinite(values), values, np.nan)


def load(folder: str | Path) -> Surrogate:
    """The model in a run folder, or one that `Surrogate.save` wrote."""
    folder = Path(folder)
    surrogate = storage.load(folder / "model" if (folder / "model").is_dir() else folder)
    if not isinstance(surrogate, Surrogate):
        raise FlowUQError(f"{folder} is not a model of fields. Give a run folder of flowuq train.")
    return surrogate
