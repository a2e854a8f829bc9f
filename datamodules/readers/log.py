"""A table of readings: which rows are steps, and which columns are times, runs and sensors."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from flowuq.console import note
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.dates import from_parts, is_clock, parse_times
from flowuq.datamodules.readers.instruments import read_log
from flowuq.datamodules.readers.numerals import is_missing
from flowuq.errors import FlowUQError

_TIME = ("time", "datetime", "date/time", "timestamp", "flow-time", "flow time", "date", "t")
_DATE_PARTS = (
    "#?(yy|yyyy|yr|year)",
    "mm|mo|month",
    "dd|dy|day",
    "hh|hr|hour",
    "mm|mn|min(ute)?",
    "ss|sec(ond)?",
)
_STEP_COUNTERS = ("Time Step", "Iteration", "RECORD")
_NOT_SENSORS = (*_STEP_COUNTERS, "delta-time", "trajectory")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True, eq=False)
class Log:
    """A table of readings, with its rows in the order given."""

    cells: pd.DataFrame
    origin: str
    """What messages call it."""
    time: np.ndarray | None
    time_columns: tuple[Hashable, ...]
    runs: pd.Series | None
    """The cells of its `trajectory` column."""

    @classmethod
    def read(
        cls,
        source: Path | pd.DataFrame,
        names: Sequence[str] = (),
        step: float | None = None,
        title: str = "The readings",
    ) -> Self:
        """`names` are sensors that it should have. `step` can settle what its dates mean."""
        if isinstance(source, pd.DataFrame):
            origin = title
            units = source.attrs.get("units")
            row = [units.get(c, "") if isinstance(units, dict) else "" for c in source.columns]
            table = tables.without_totals(source, origin)
            if any(row):
                table = table.set_axis(tables.with_units([*map(str, table)], row), axis="columns")
            if table.empty:
                raise FlowUQError(f"{title} are empty. Give at least one row.")
        else:
            origin, table = str(source), read_log(Path(source), [*names, *_TIME[:-1]])
        sensors = [tables.find_column(table, name, origin) for name in names if name != "time"]
        if not isinstance(source, pd.DataFrame):
            table = _steps(table, sensors, origin)
        column = tables.find_column(table, "trajectory", origin)
        runs = None if column in (None, *sensors) else table[column]
        if (cells := _time_cells(table, sensors, origin)) is None:
            return cls(table, origin, None, (), runs)
        return cls(table, origin, parse_times(cells, origin, step), cells.name, runs)

    def where(self, row: int) -> str:
        return tables.row_name(self.cells, row, self.origin)

    def counter(self) -> np.ndarray | None:
        """(rows,): the number that a solver or a logger gave each step."""
        column = tables.find_column(self.cells, _STEP_COUNTERS, self.origin)
        return None if column is None else tables.numbers(self.cells, column, self.origin)

    def sensors(self) -> pd.DataFrame:
        """Every column of numbers that is neither a time nor a counter, under its heading."""
        others = {tables.find_column(self.cells, name, self.origin) for name in _NOT_SENSORS}
        columns = tables.numeric_columns(self.cells, self.origin)
        if not (columns := [c for c in columns if c not in {*others, *self.time_columns}]):
            raise FlowUQError(f"{self.origin} has no column of numbers. Give one for each sensor.")
        return pd.DataFrame({c: tables.numbers(self.cells, c, self.origin) for c in columns})

    def order(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows by trajectory and then by time, and the trajectory of each, from 0."""
        rows = np.arange(len(self.cells))
        if self.runs is None:
            return rows if self.time is None else self.time.argsort(kind="stable"), None
        runs = pd.factorize(self.runs, use_na_sentinel=False)[0]
        if self.time is None:
            return rows, np.r_[0, (np.diff(runs) != 0).cumsum()]
        rows = np.lexsort((self.time, runs))
        return rows, runs[rows]


def _time_cells(table: pd.DataFrame, sensors: Sequence[Hashable], origin: str) -> pd.Series | None:
    """The times as written, named by the tuple of columns they come from."""
    found = [tables.find_column(table, name, origin) for name in _TIME]
    found = [
        column
        for column in found
        if column is not None
        and column not in sensors
        and tables.split_unit(str(column))[0] != "T"  # a temperature
        and not all(map(is_missing, table[column]))
    ]
    if not found:
        return _other_times(table, sensors, origin)
    cells = table[found[0]]
    date = tables.find_column(table, "date", origin)
    if date in found[1:] and is_clock(str(cells.iloc[0])):
        return (table[date].astype(str) + " " + cells.astype(str)).rename((date, found[0]))
    return cells.rename((found[0],))


def _other_times(table: pd.DataFrame, sensors: Sequence[Hashable], origin: str) -> pd.Series | None:
    """Times in columns for the year, month, day and so on, in the index, or under another name."""
    for start in range(table.shape[1]):
        parts = []
        for column, form in zip(table.columns[start:], _DATE_PARTS, strict=False):
            name = tables.split_unit(str(column))[0]
            if column in sensors or not re.fullmatch(form, name, re.IGNORECASE):
                break
            parts.append(column)
        if len(parts) > 1:
            return from_parts(table, parts, origin).rename(tuple(parts))
    dated = isinstance(table.index, pd.DatetimeIndex | pd.TimedeltaIndex)
    if dated or tables.plain(table.index.name) in _TIME:
        return table.index.to_series(name=())
    first = table.iloc[:, 0]
    if _ISO_DATE.match(str(first.iloc[0])) and (first.name == "" or first.nunique() > 1):
        return first.rename((first.name,))
    return None


def _steps(table: pd.DataFrame, sensors: Sequence[Hashable], origin: str) -> pd.DataFrame:
    """Drop the empty rows that are not steps.

    With a time column that is all of them. Without one, an empty row between two others holds a
    step's place, while those at the end are what a spreadsheet leaves behind.
    """
    filled = (table != "").any(axis=1).to_numpy()
    if not filled.any():
        raise FlowUQError(f"{origin} has no readings below its header. Give it some.")
    dashes = set(table.iloc[0]) - {""} == {"-"}
    if (dashes or not filled.all()) and _time_cells(table[filled], sensors, origin) is not None:
        return table[filled].iloc[int(dashes) :]
    if dashes:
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
