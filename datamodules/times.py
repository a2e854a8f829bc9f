"""Times as people write them, and how many steps lie between them."""

import re
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from flowuq.console import note
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.numerals import is_missing, is_number
from flowuq.errors import FlowUQError

DAY = 86400.0
YEAR = 365.2425 * DAY
_JITTER = 0.25
"""How far a stamp may be from its place, in steps."""
_DRIFT = 0.01
"""How far two clocks may drift apart over a long interval, as a share of it."""
_RATE = 0.05
"""How far the mean spacing may be from the step, as a share of it."""
_SHORT = 10
"""Intervals of fewer steps show the rate; longer ones may be pauses."""
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2\d{2,4}(?!\d)")
_CLOCK = re.compile(r"\d+:\d\d(:\d\d([.,]\d+)?)?")


def is_dated(time: np.ndarray) -> bool:
    """Whether times are dates, and not bare numbers."""
    return time.dtype.kind == "M"


def are_alike(these: np.ndarray, those: np.ndarray) -> bool:
    """Whether both are dates or both numbers, so that they can be compared."""
    return is_dated(these) == is_dated(those)


def since(time: np.ndarray, origin: Any) -> np.ndarray:
    """How long after `origin` each time is, as floats, in seconds for dates."""
    if time.dtype.kind in "Mm":
        return (time - origin) / np.timedelta64(1, "s")
    return time.astype(float) - np.asarray(origin, float)


def later(time: Any, elapsed: np.ndarray) -> np.ndarray:
    """The inverse of `since`. Dates keep microseconds."""
    return time + (np.rint(1e6 * elapsed).astype("timedelta64[us]") if is_dated(time) else elapsed)


def intervals(time: np.ndarray) -> np.ndarray:
    """Differences of consecutive times as floats, in seconds for dates, (rows - 1,)."""
    return since(time[1:], time[:-1])


def whole_steps(gaps: np.ndarray, step: float) -> np.ndarray:
    """How many steps each interval spans, or 0 where that is not a positive whole number.

    Stamps may jitter or be rounded (30 Hz to two decimals), and every calendar month is one step.
    Each interval is judged alone, so rows that come one by one count as they would together.
    """
    step = YEAR / 12 if _is_month(step) else step
    counts = np.rint(np.clip(gaps, 0, 1e15 * step) / step)
    # Rounding two stamps to some digit moves their difference by up to one of that digit.
    decimal = 10 ** np.floor(np.log10(0.7 * step))
    digit = max([decimal, *(unit for unit in (60, 3600, DAY) if unit < 0.7 * step)])
    is_rounded = _is_multiple(gaps, digit) & ~_is_multiple(np.array(step), digit)
    slack = np.maximum(np.maximum(_JITTER, _DRIFT * counts) * step, 1.01 * digit * is_rounded)
    return np.where(np.abs(gaps - counts * step) < slack, counts, 0).astype(np.int64)


def steps_between(
    time: np.ndarray,
    step: float,
    where: Callable[[int], str] = lambda row: "The readings",
    trajectory: np.ndarray | None = None,
) -> np.ndarray:
    """The steps from each time to the next, (rows - 1,): 1, or more where rows were skipped.

    Times that do not rise by whole steps, or rise at another rate, are refused, and `where` names
    a row for the message. From one trajectory to the next counts as 1.
    """
    gaps, dated = intervals(time), is_dated(time)
    if len(gaps) == 1 and abs(gaps[0] - step) < _JITTER * step:  # a stream's usual case
        return np.ones(1, dtype=np.int64)
    within = np.ones(len(gaps), dtype=bool) if trajectory is None else np.diff(trajectory) == 0
    counts = np.where(within, whole_steps(gaps, step), 1)
    if (backward := within & (gaps <= 0)).any():
        row = int(backward.argmax()) + 1
        raise FlowUQError(
            f"{where(row)}: the time {stamp(time[row])} "
            f"{'comes twice' if gaps[row - 1] == 0 else 'is earlier than the one before'}. Give "
            "each time once, or tell separate runs apart with a trajectory column."
        )
    if counts.all():
        short = within & (counts < _SHORT)
        expected = counts[short].sum() * step
        if abs(gaps[short].sum() - expected) <= _RATE * expected + step / 2:
            return counts
        row, moved = int(short.argmax()) + 1, gaps[short].sum() / counts[short].sum()
    else:
        row = int(counts.argmin()) + 1
        moved = gaps[row - 1]
    raise FlowUQError(
        f"{where(row)}: the time moves on by {spelled(moved, dated)}, but the model uses past "
        f"readings that are {spelled(step, dated)} apart. Give readings at that spacing, with "
        "times in the training data's unit (seconds, for dates). Steps may be skipped. If the "
        "training snapshots were only numbered, train with dataset.time_step."
    )


def off_step(gaps: np.ndarray, step: float) -> np.ndarray:
    """Which intervals are not a single step."""
    return whole_steps(gaps, step) != 1


def time_step(time: np.ndarray) -> float | None:
    """The spacing, in seconds for dates, or None if the times keep to none.

    It is a mean over the record, so rounded stamps give the true step. Skipped steps, and the step
    back from the end of one trajectory to the start of the next, are allowed for.
    """
    gaps = intervals(np.asarray(time))
    gaps = gaps[(gaps > 0) & np.isfinite(gaps)]
    if not gaps.size:
        return None
    usual = np.quantile(gaps, 0.5, method="lower")
    counts = whole_steps(gaps, gaps[np.abs(gaps - usual) < 0.51 * usual].mean())
    if (counts == 1).mean() <= 0.5 or (counts == 0).mean() > 0.25:
        return None
    short = (counts > 0) & (counts < _SHORT)
    return float(f"{gaps[short].sum() / counts[short].sum():.12g}")


def is_even(time: np.ndarray) -> bool:
    """Whether the intervals differ by no more than calendar months do."""
    gaps = intervals(time)
    return not len(gaps) or bool(0 < gaps.max() <= 1.11 * gaps.min())


def spelled(interval: float, dated: bool) -> str:
    if dated and _is_month(interval):
        return "a month"
    for unit, seconds in ("days", DAY), ("hours", 3600), ("seconds", 1):
        if dated and (abs(interval) > seconds or seconds == 1):
            return f"{interval / seconds:.4g} {unit}"
    return f"{interval:.6g}"


def stamp(time: np.generic) -> str:
    """One time, for a message."""
    if isinstance(time, np.datetime64):
        return str(np.datetime_as_string(time, unit="auto"))
    return f"{time:.12g}"


def _is_multiple(values: np.ndarray, unit: float) -> np.ndarray:
    return np.abs(values - unit * np.rint(values / unit)) < 0.01 * unit


def _is_month(step: float) -> bool:
    return 30 * DAY < step <= 31 * DAY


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
