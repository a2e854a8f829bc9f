"""What callers give a model to predict from, checked and put in the model's order."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from flowuq.datamodules.examples import Series
from flowuq.datamodules.noise import by_sensor
from flowuq.datamodules.readers.readings import Readings, read_readings
from flowuq.errors import FlowUQError
from flowuq.uncertainty.levels import check_level

ReadingsLike: TypeAlias = str | Path | pd.DataFrame | xr.DataArray | np.ndarray
NoiseLike: TypeAlias = float | Mapping[str, float] | pd.Series | np.ndarray | None


def as_series(
    readings: ReadingsLike,
    sensors: Sequence[str],
    parameters: Sequence[str],
    step: float | None,
    units: Sequence[str],
) -> Series:
    """A file, a table or (rows, sensors + parameters) numbers, in order of time."""
    names = [*sensors, *parameters]
    if isinstance(readings, xr.DataArray) and readings.ndim == 2:
        table = pd.DataFrame(readings.to_pandas())
        is_named = table.columns.inferred_type == "string"
        readings = table if is_named else pd.DataFrame(_in_order(table, names), table.index, names)
    if isinstance(readings, str | Path | pd.DataFrame):
        source = readings if isinstance(readings, pd.DataFrame) else Path(readings)
        read = read_readings(source, names, step, units)
    else:
        read = Readings(_in_order(readings, names), None)
    return _series(read, parameters)


def plain_row(
    reading: Mapping[str, Any], sensors: Sequence[str], parameters: Sequence[str]
) -> Series | None:
    """Finite numbers under the model's own names, and perhaps a time, need no table to be read."""
    names = [*sensors, *parameters]
    values, time = [reading.get(name) for name in names], reading.get("time", 0)
    is_dated = isinstance(time, np.datetime64 | datetime) and not pd.isna(time)
    numbers = values if is_dated else [*values, time]
    if reading.keys() - {*names, "time", "trajectory"} or not all(map(_is_finite, numbers)):
        return None
    stamp = pd.Timestamp(time).to_datetime64() if is_dated else float(time)
    times = np.array([stamp]) if "time" in reading else None
    return _series(Readings(np.array([values], dtype=float), times), parameters)


def _is_finite(value: object) -> bool:
    return isinstance(value, float | int | np.floating | np.integer) and math.isfinite(value)


def _series(read: Readings, parameters: Sequence[str]) -> Series:
    sensors = read.values.shape[1] - len(parameters)
    values, known = read.values[:, :sensors], read.values[:, sensors:]
    if parameters and np.isnan(known).any():
        row, column = np.argwhere(np.isnan(known))[0]
        raise FlowUQError(f"Row {row + 1} has no {parameters[column]}. Fill it in.")
    time = known[:, parameters.index("time")] if "time" in parameters else read.time
    return Series(values, known, time, read.trajectory)


def noise_std(noise: NoiseLike, sensors: Sequence[str]) -> np.ndarray:
    """(sensors,): the declared standard deviation, zero for a sensor that has none."""
    if isinstance(noise, Mapping | pd.Series):
        noise = by_sensor(dict(noise), sensors)
    try:
        std = np.broadcast_to(np.asarray(0 if noise is None else noise, float), len(sensors))
    except (TypeError, ValueError):
        raise FlowUQError(
            f"The noise is {noise!r}. Give a number, or a mapping from sensors' names to numbers."
        ) from None
    if (bad := ~((std >= 0) & (std < math.inf))).any():
        raise FlowUQError(f"The noise is {std[bad][0]:g}. Give a standard deviation of 0 or more.")
    return std.copy()


def check_options(level: float | None, samples: int = 0) -> None:
    if level is not None:
        check_level(level)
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
