"""The readings that a model predicts from, checked against its sensors, step and units."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from flowuq.console import note
from flowuq.datamodules import times
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.log import Log
from flowuq.datamodules.units import contradicts
from flowuq.errors import FlowUQError


@dataclass(frozen=True, eq=False)
class Readings:
    values: np.ndarray
    """(rows, sensors) float64, NaN where a reading is missing."""
    time: np.ndarray | None
    """(rows,) numbers or datetime64; None without a time column."""
    trajectory: np.ndarray | None = None
    """(rows,) integers from 0, each trajectory's rows together; None without such a column."""
    units: tuple[str, ...] = ()
    """Each column's, from its heading or a row of units; empty where none is given."""


def read_readings(
    source: Path | pd.DataFrame,
    names: Sequence[str],
    step: float | None,
    units: Sequence[str] = (),
) -> Readings:
    """The readings of the sensors `names`, in that order, and in order of time.

    Times must be whole numbers of `step` apart, the `time_step` of the training data. With None,
    any will do. `units` are the training data's for the first of `names`, empty where unknown.
    """
    log = Log.read(source, names, step)
    columns, given = _columns(log, names, units)
    values = np.stack([tables.numbers(log.cells, c, log.origin) for c in columns], axis=1)
    order, trajectory = log.order()
    if log.time is None:
        return Readings(values, None, trajectory, given)
    time = log.time[order]
    if step is not None:
        counts = times.steps_between(time, step, lambda row: log.where(order[row]), trajectory)
        if len(counts) > 1 and counts.min() > 1:
            note(
                f"{log.origin} has no two rows that are one step apart, so the steps between them "
                f"count as missing. A step is {times.spelled(step, times.is_dated(time))}."
            )
    elif trajectory is None and not times.intervals(time).all():
        # Separate runs, one below the other, which sorting would shuffle together.
        return Readings(values, log.time, None, given)
    return Readings(values[order], time, trajectory, given)


def _columns(
    log: Log, names: Sequence[str], units: Sequence[str]
) -> tuple[list[Hashable], tuple[str, ...]]:
    """The column of each name, and its unit. A parameter's name may carry the unit it needs."""
    columns, given = [], []
    for name, trained in zip(names, [*units, *[""] * len(names)], strict=False):
        bare, own = tables.name_and_unit(name)
        column = tables.require_column(log.cells, [name, bare], log.origin)
        unit = "" if column == name else tables.split_unit(str(column))[1]
        if contradicts(unit, trained or own):
            raise FlowUQError(
                f"{log.origin} gives {bare} in {unit}, but the model was trained on "
                f"{trained or own}. Convert the readings, or correct the heading."
            )
        columns.append(column)
        given.append(unit)
    for name, column in zip(names, columns, strict=True):
        if columns.count(column) > 1 and column != name:
            raise FlowUQError(f"{log.origin} has no column {name}, only {column}. Add it.")
    return columns, tuple(given)
