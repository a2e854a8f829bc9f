"""Tables of observations: a time, a place and a value in each row, in any order."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from flowuq.datamodules import sensors
from flowuq.datamodules.layout import Layout
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.log import Log
from flowuq.datamodules.units import contradicts
from flowuq.errors import FlowUQError

ObservationsLike: TypeAlias = str | Path | pd.DataFrame | xr.Dataset | Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Measurements:
    """Observations as they were written down, before they are put on the field and its steps."""

    time: np.ndarray | None
    """(count,); None without a time column."""
    positions: np.ndarray
    """(count, axes); NaN where missing."""
    variable: np.ndarray
    """(count,): an index into the layout's variables."""
    value: np.ndarray
    """(count,); NaN where missing."""
    noise: np.ndarray
    """(count,): standard deviations; NaN where none is given."""

    @classmethod
    def none(cls, layout: Layout) -> "Measurements":
        empty = np.empty(0)
        return cls(None, np.empty((0, len(layout.axes))), empty.astype(np.int64), empty, empty)


def read_observations(source: ObservationsLike, layout: Layout, step: float | None) -> Measurements:
    """Values are under `value`, or under the names of variables, of which a row may have several.

    `step` can settle whether a date puts the day first.
    """
    axes = [name for axis in layout.axes for name in sensors.spellings(layout, axis)]
    names = [*axes, *layout.variables, "value", "variable", "noise"]
    log = Log.read(_table(source), names, step, "The observations")
    table, origin = log.cells, log.origin
    if log.runs is not None and log.runs.nunique() > 1:
        raise FlowUQError(f"{origin} has several trajectories. Predict one at a time.")
    positions = np.column_stack([sensors.coordinate(table, layout, a, origin) for a in layout.axes])
    noise = np.full(len(table), np.nan)
    if (noise_column := tables.find_column(table, "noise", origin)) is not None:
        noise = tables.numbers(table, noise_column, origin)
        if (negative := noise < 0).any():
            raise FlowUQError(
                f"{log.where(int(negative.argmax()))}: the noise is {noise[negative][0]:g}. "
                "Give a standard deviation of 0 or more."
            )

    columns = _value_columns(log, layout)
    for column, variable in columns.items():
        for index in np.unique(variable):
            for heading in column, noise_column:
                _check_unit(heading, layout.units[index], origin)
    values = np.concatenate([tables.numbers(table, c, origin, finite=False) for c in columns])
    rows = np.tile(np.arange(len(table)), len(columns))
    time = None if log.time is None else log.time[rows]
    return Measurements(
        time, positions[rows], np.concatenate([*columns.values()]), values, noise[rows]
    )


def _table(source: ObservationsLike) -> Path | pd.DataFrame:
    if isinstance(source, str | Path):
        return Path(source)
    if isinstance(source, xr.Dataset):
        source = source.to_dataframe()
    if isinstance(source, pd.DataFrame):
        return source.reset_index() if source.index.nlevels > 1 else source
    try:
        return pd.DataFrame(source if any(map(np.ndim, source.values())) else [source])
    except (AttributeError, TypeError, ValueError):
        raise FlowUQError(
            "The observations are not a table. Give a file, a DataFrame, or a mapping from the "
            "names of columns to equally long lists."
        ) from None


def _value_columns(log: Log, layout: Layout) -> dict[Hashable, np.ndarray]:
    """Each column of values, with the variable in each of its rows."""
    table, origin = log.cells, log.origin
    named = [tables.find_column(table, name, origin) for name in layout.variables]
    if (column := tables.find_column(table, "value", origin)) is None and any(named):
        return {c: np.full(len(table), index) for index, c in enumerate(named) if c is not None}
    column = tables.require_column(table, "value", origin)
    names = sensors.texts(table, tables.find_column(table, "variable", origin))
    _, first, which = np.unique(names, return_index=True, return_inverse=True)
    found = [sensors.variable_named(layout, names[row], log.where(row)) for row in first]
    return {column: np.array(found)[which]}


def _check_unit(heading: Hashable, trained: str, origin: str) -> None:
    name, unit = tables.split_unit(str(heading))
    if contradicts(unit, trained):
        raise FlowUQError(
            f"{origin} gives {name} in {unit}, but the model was trained on {trained}. "
            "Convert the observations, or correct the heading."
        )
