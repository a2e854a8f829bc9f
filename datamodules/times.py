"""The arithmetic of times, be they numbers or dates: intervals, steps, and words for them."""

from collections.abc import Callable
from typing import Any

import numpy as np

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
