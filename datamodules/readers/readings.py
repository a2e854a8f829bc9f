"""Tables of sensor readings: a column for each sensor, a row for each step."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from flowuq.commands.console import note
from flowuq.datamodules import times
from flowuq.datamodules.fills import Missing, cleaned
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.numerals import is_missing
from flowuq.datamodules.units import contradicts
from flowuq.errors import FlowUQError

_TIME = ("time", "datetime", "timestamp", "date", "t")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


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
    table, origin = _table(source, names)
    columns = [tables.require_column(table, name, origin) for name in names]
    for name, column in zip(names, columns, strict=True):
        if columns.count(column) > 1 and column != name:
            raise FlowUQError(f"{origin} has no column {name}, only {column}. Add it.")
    given = tuple(tables.split_unit(str(column))[1] for column in columns)
    for name, unit, trained in zip(names, given, units, strict=False):
        if contradicts(unit, trained):
            raise FlowUQError(
                f"{origin} gives {name} in {unit}, but the model was trained on {trained}. "
                "Convert the readings, or correct the heading."
            )
    values = np.stack([tables.numbers(table, column, origin) for column in columns], axis=1)
    sensors = [column for column in columns if tables.plain(column) != "time"]
    cells = _time_cells(table, sensors, origin)
    column = tables.find_column(table, "trajectory", origin)
    runs = None if column in (None, *columns) else pd.factorize(table[column])[0]
    if cells is None:
        trajectory = None if runs is None else np.r_[0, (np.diff(runs) != 0).cumsum()]
        return Readings(values, None, trajectory, given)

    time = times.parse_times(cells, origin, step)
    order = np.lexsort((time,) if runs is None else (time, runs))
    trajectory = None if runs is None else runs[order] - runs.min()
    if step is not None:
        counts = times.steps_between(
            time[order], step, lambda row: tables.row_name(table, order[row], origin), trajectory
        )
        if len(counts) > 1 and counts.min() > 1:
            note(
                f"{origin} has no two rows that are one step apart, so the steps between them "
                f"count as missing. A step is {times.spelled(step, time.dtype.kind == 'M')}."
            )
    elif runs is None and len(np.unique(time)) < len(time):
        # Separate runs, one below the other, which sorting would shuffle together.
        order = np.arange(len(time))
    return Readings(values[order], time[order], trajectory, given)


def _table(source: Path | pd.DataFrame, names: Sequence[str]) -> tuple[pd.DataFrame, str]:
    """A row for each step, and what messages call the table."""
    if isinstance(source, pd.DataFrame):
        if source.empty:
            raise FlowUQError("The readings are empty. Give at least one row.")
        return tables.without_totals(source, "The readings"), "The readings"
    table = tables.read_table(Path(source), [*names, *_TIME], keep_empty_rows=True)
    return _steps(table, names, str(source)), str(source)


def read_measured(
    path: Path, time: np.ndarray | None, rows: int, missing: Missing = None
) -> pd.DataFrame:
    """Recorded readings to train on: every numeric column, with a row for each of `rows` snapshots.

    Rows are matched to `time` where the table has times too, so it may be longer or finer than
    the snapshots. Otherwise they are taken in order.
    """
    origin = str(path)
    table = _steps(tables.read_table(path, _TIME[:-1], keep_empty_rows=True), (), origin)
    cells = _time_cells(table, (), origin)
    columns = tables.numeric_columns(table, origin)
    columns = [column for column in columns if cells is None or column not in cells.name]
    if not columns:
        raise FlowUQError(f"{origin} has no column of numbers. Give it one for each sensor.")
    measured = pd.DataFrame(
        {c: cleaned(tables.numbers(table, c, origin), f"{origin}: {c}", missing) for c in columns}
    )
    if cells is not None and time is not None:
        recorded = times.parse_times(cells, origin, times.time_step(time))
        return measured.iloc[_matching_rows(table, recorded, time, origin)].reset_index(drop=True)
    if len(measured) != rows:
        raise FlowUQError(
            f"{origin} has {len(measured)} rows for {rows} snapshots. Give it a row for each."
        )
    return measured


def _time_cells(table: pd.DataFrame, sensors: Sequence[Hashable], origin: str) -> pd.Series | None:
    """The times as written, named by the tuple of columns they come from."""
    found = [tables.find_column(table, name, origin) for name in _TIME]
    found = [
        column
        for column in found
        if column is not None
        and column not in sensors
        and column != "T"  # a temperature
        and not all(map(is_missing, table[column]))
    ]
    if not found and table.columns[0] == "" and _ISO_DATE.match(str(table.iloc[0, 0])):
        return table.iloc[:, 0].rename(("",))  # an index that pandas saved without a name
    if not found:
        dated = isinstance(table.index, pd.DatetimeIndex | pd.TimedeltaIndex)
        indexed = dated or tables.plain(table.index.name) in _TIME
        return table.index.to_series(name=()) if indexed else None
    cells = table[found[0]]
    date = tables.find_column(table, "date", origin)
    if date in found[1:] and times.is_clock(str(cells.iloc[0])):
        return (table[date].astype(str) + " " + cells.astype(str)).rename((date, found[0]))
    return cells.rename((found[0],))


def _steps(table: pd.DataFrame, names: Sequence[str], origin: str) -> pd.DataFrame:
    """Drop the empty rows that are not steps.

    With a time column that is all of them. Without one, an empty row between two others holds a
    step's place, while those at the end are what a spreadsheet leaves behind.
    """
    filled = (table != "").any(axis=1).to_numpy()
    sensors = [tables.find_column(table, name, origin) for name in names]
    if _time_cells(table, sensors, origin) is not None:
        return table[filled]
    if set(table.iloc[0]) - {""} == {"-"}:
        raise FlowUQError(
            f"{tables.row_name(table, 0, origin)} could be a row of units or a step without "
            "readings. Remove it, or write NaN for the missing readings."
        )
    end = len(filled) - int(filled[::-1].argmax())
    if not filled[:end].all():
        where = tables.row_name(table, int(filled.argmin()), origin)
        note(f"{where} is empty, and counts as a step with every reading missing.")
    if end < len(table) and table.shape[1] > 1:
        where = tables.row_name(table, end, origin)
        note(f"{where}: empty rows at the end are left out. With a time they would be steps.")
    return table.iloc[:end]


def _matching_rows(
    table: pd.DataFrame, recorded: np.ndarray, time: np.ndarray, origin: str
) -> np.ndarray:
    """The row recorded at each of `time`, to within a twentieth of a step."""
    dated = time.dtype.kind == "M"
    if (recorded.dtype.kind == "M") != dated:
        raise FlowUQError(
            f"{origin} has times like {recorded[0]}, but the snapshots have {time[0]}. "
            "Write them the same way, or leave the time column out."
        )
    if dated:
        recorded, wanted = (
            (dates - time[0]) / np.timedelta64(1, "s") for dates in (recorded, time)
        )
    else:
        wanted = time.astype(float)
    index = pd.Index(recorded)
    if index.has_duplicates:
        where = tables.row_name(table, int(index.duplicated().argmax()), origin)
        raise FlowUQError(f"{where} repeats an earlier time. Give each time once.")
    order = index.argsort()
    slack = 0.05 * times.intervals(time).min() if len(time) > 1 else 0
    rows = index[order].get_indexer(wanted, method="nearest", tolerance=slack)
    if (rows < 0).any():
        raise FlowUQError(
            f"{origin} has no row for the snapshot at time {time[rows.argmin()]}. "
            "Add one, with empty cells where readings are missing."
        )
    return order[rows]
