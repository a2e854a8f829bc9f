"""Times as people write them in a table."""

import re
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from flowuq.console import note
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.numerals import is_missing, is_number
from flowuq.datamodules.times import DAY, intervals, off_step
from flowuq.errors import FlowUQError

_DAY_AND_MONTH = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2\d{2,4}(?!\d)")
_CLOCK = re.compile(r"\d+:\d\d(:\d\d([.,]\d+)?)?")


def is_clock(text: str) -> bool:
    """Whether text is a time of day without its date."""
    return bool(_CLOCK.match(text))


def parse_times(cells: pd.Series, origin: str, step: float | None = None) -> np.ndarray:
    """A column of times as float64 or datetime64 (UTC), (rows,).

    A time of day alone becomes seconds. `step` can settle whether 01/02 puts the day first.
    """
    table = cells.to_frame("time")
    table.attrs = cells.attrs
    if (missing := cells.map(is_missing) if cells.dtype.kind == "O" else cells.isna()).any():
        where = tables.row_name(table, int(missing.argmax()), origin)
        raise FlowUQError(f"{where} has no time. Fill it in, or remove the row.")
    if cells.dtype.kind == "M":
        return _in_utc(cells)
    if cells.dtype.kind == "m":
        return cells.dt.total_seconds().to_numpy()
    if cells.dtype.kind in "fiu":
        return tables.numbers(table, "time", origin)
    texts = [str(cell).strip() for cell in cells]
    if is_number(texts[0]) and not re.match(r"\d+\.\d+\.\d+", texts[0]):
        return tables.numbers(table, "time", origin)
    if all(map(_CLOCK.fullmatch, texts)):
        return _seconds(texts)

    readings = [_dates(table, texts, day_first, origin) for day_first in _orders(texts)]
    if len(readings) == 1 or (same := readings[0] == readings[1]).all():
        return readings[0]
    skips = [off_step(intervals(np.unique(dates)), step or 1) for dates in readings]
    best = int(skips[1].sum() < skips[0].sum())
    row = int(same.argmin())
    where = tables.row_name(table, row, origin)
    if not step or skips[0].sum() == skips[1].sum() or skips[best].mean() >= 0.5:
        raise FlowUQError(
            f"{where}: {texts[row]} could have the day or the month first. "
            "Write dates as year-month-day."
        )
    day = readings[best][row].astype("datetime64[D]")
    note(f"{where}: reading {texts[row]} as {day}, which fits the training data's spacing.")
    return readings[best]


def from_parts(table: pd.DataFrame, columns: Sequence[Hashable], origin: str) -> pd.Series:
    """Dates from columns of the year, the month, and any of the day, hour, minute and second."""
    names = ("year", "month", "day", "hour", "minute", "second")
    given = {n: tables.numbers(table, c, origin) for n, c in zip(names, columns, strict=False)}
    parts = pd.DataFrame({"day": 1} | given, table.index)
    parts["year"] = _full_year(parts["year"])
    dates = pd.to_datetime(parts.where(parts.abs() < 1e4), errors="coerce")
    if (unread := dates.isna()).any():
        where = tables.row_name(table, int(unread.argmax()), origin)
        raise FlowUQError(f"{where}: {tables.listed(columns)} do not make a date. Correct them.")
    return dates


def _full_year(year: Any) -> Any:
    """Two digits mean 1969 to 2068."""
    return year + 1900 * (year < 100) + 100 * (year < 69)


def _seconds(clocks: list[str]) -> np.ndarray:
    """Times of day as seconds, counting on past midnight where that keeps them in one order."""
    parts = [f"{clock}:0".replace(",", ".").split(":")[:3] for clock in clocks]
    seconds = np.array(parts, dtype=float) @ [3600, 60, 1]
    unwrapped = np.unwrap(seconds, period=DAY)
    if seconds.max() > DAY or len(set(np.sign(np.diff(unwrapped))) - {0}) > 1:
        return seconds
    return unwrapped - DAY * (unwrapped.min() // DAY)


def _orders(texts: list[str]) -> list[bool]:
    """Which of day first (True) and month first (False) the dates allow."""
    for match in filter(None, map(_DAY_AND_MONTH.match, texts)):
        if match[2] == "." or int(match[1]) > 12:
            return [True]
        if int(match[3]) > 12:
            return [False]
    return [True, False] if any(map(_DAY_AND_MONTH.match, texts)) else [False]


def _dates(table: pd.DataFrame, texts: list[str], day_first: bool, origin: str) -> np.ndarray:
    def year_first(match: re.Match[str]) -> str:
        day, month = (match[1], match[3]) if day_first else (match[3], match[1])
        year = _full_year(int(match[0].split(match[2])[2]))
        # A month past 12 must fail, where the parser would swap it with the day.
        return f"{year}-{month:0>2}-{day:0>2}" if int(month) <= 12 else "?"

    # Without a year the parser would make one up.
    dated = [
        _DAY_AND_MONTH.sub(year_first, text, 1) if _DAY_AND_MONTH.match(text) else text
        for text in texts
    ]
    dated = [text if re.search(r"\d{4}|[a-z][ -]\d\d\b", text) else "?" for text in dated]
    with warnings.catch_warnings(action="ignore"):
        dates = _in_utc(pd.to_datetime(pd.Series(dated), format="mixed", utc=True, errors="coerce"))
    if (unread := np.isnat(dates)).any():
        row = int(unread.argmax())
        raise FlowUQError(
            f"{tables.row_name(table, row, origin)}: the time {texts[row][:40]!r} is not a date "
            "like the others. Write numbers, or dates as year-month-day."
        )
    return dates


def _in_utc(dates: pd.Series) -> np.ndarray:
    return pd.to_datetime(dates, utc=True).dt.tz_localize(None).to_numpy()
