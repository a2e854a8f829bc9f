"""Times as people write them, and whether they are evenly spaced."""

import re
import warnings

import numpy as np
import pandas as pd

from flowuq.commands.console import note
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.numerals import is_missing, is_number
from flowuq.errors import FlowUQError

DAY = 86400.0
_MONTH = (28 * DAY, 31 * DAY)
_TOLERANCE = 0.05
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2\d{2,4}(?!\d)")
_CLOCK = re.compile(r"\d+:\d\d(:\d\d(\.\d+)?)?")


def intervals(time: np.ndarray) -> np.ndarray:
    """Differences of consecutive times as floats, in seconds for dates, (rows - 1,)."""
    if time.dtype.kind in "Mm":
        return np.diff(time) / np.timedelta64(1, "s")
    return np.diff(time.astype(float))


def off_step(gaps: np.ndarray, step: float) -> np.ndarray:
    """Which intervals are not `step`, beyond rounding. All calendar months are the same step."""
    shortest, longest = _MONTH if _MONTH[0] <= step <= _MONTH[1] else (step, step)
    return (gaps < shortest * (1 - _TOLERANCE)) | (gaps > longest * (1 + _TOLERANCE))


def time_step(time: np.ndarray) -> float | None:
    """The usual spacing, in seconds for dates, or None if there is none.

    The step back from the end of one trajectory to the start of the next is passed over.
    """
    gaps = intervals(np.asarray(time))
    gaps = gaps[gaps > 0]
    if not gaps.size:
        return None
    step = float(np.quantile(gaps, 0.5, method="lower"))
    return step if off_step(gaps, step).mean() <= 0.25 else None


def is_even(time: np.ndarray) -> bool:
    step = time_step(time)
    return len(time) < 2 or (step is not None and not off_step(intervals(time), step).any())


def spelled(interval: float, dated: bool) -> str:
    if dated and _MONTH[0] <= interval <= _MONTH[1]:
        return "a month"
    for unit, seconds in ("days", DAY), ("hours", 3600), ("seconds", 1):
        if dated and (abs(interval) > seconds or seconds == 1):
            return f"{interval / seconds:.4g} {unit}"
    return f"{interval:.6g}"


def is_clock(text: str) -> bool:
    """Whether text is a time of day without its date."""
    return bool(_CLOCK.match(text))


def parse_times(cells: pd.Series, origin: str, step: float | None = None) -> np.ndarray:
    """A column of times as float64 or datetime64 (UTC), (rows,).

    A time of day alone becomes seconds. `step` can settle whether 01/02 puts the day first.
    """
    table = cells.to_frame("time")
    table.attrs = cells.attrs
    if any(missing := [is_missing(cell) for cell in cells]):
        where = tables.row_name(table, missing.index(True), origin)
        raise FlowUQError(f"{where} has no time. Fill it in, or remove the row.")
    if cells.dtype.kind == "M":
        return _in_utc(cells)
    if cells.dtype.kind == "m":
        return cells.dt.total_seconds().to_numpy()
    texts = [str(cell).strip() for cell in cells]
    if is_number(texts[0]) and not re.match(r"\d+\.\d+\.\d+", texts[0]):
        return tables.numbers(table, "time", origin)
    if all(map(_CLOCK.fullmatch, texts)):
        clocks = [[float(part) for part in f"{text}:0".split(":")[:3]] for text in texts]
        return np.array(clocks) @ [3600, 60, 1]

    readings = [_dates(table, texts, day_first, origin) for day_first in _orders(texts)]
    if len(readings) == 1 or (same := readings[0] == readings[1]).all():
        return readings[0]
    fitting = [dates for dates in readings if step and not off_step(intervals(dates), step).any()]
    row = int(same.argmin())
    where = tables.row_name(table, row, origin)
    if len(fitting) != 1:
        raise FlowUQError(
            f"{where}: {texts[row]} could have the day or the month first. "
            "Write dates as year-month-day."
        )
    day = fitting[0][row].astype("datetime64[D]")
    note(f"{where}: reading {texts[row]} as {day}, which fits the training data's spacing.")
    return fitting[0]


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
        year = int(match[0].split(match[2])[2])
        century = 0 if year > 99 else 1900 if year > 68 else 2000
        # A month past 12 must fail, where the parser would swap it with the day.
        return f"{year + century}-{month:0>2}-{day:0>2}" if int(month) <= 12 else "?"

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
