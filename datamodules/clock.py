"""The steps of a result, for measurements that were taken at any times."""

from dataclasses import dataclass

import numpy as np

from flowuq.datamodules import times
from flowuq.datamodules.snapshots import MAX_SNAPSHOTS
from flowuq.errors import FlowUQError

DATE = "days since 1970"
"""The parameter that tells a model with no sensors the date."""
# Times within this share of a step from a common beat are taken to be the steps themselves.
ON_THE_BEAT = 0.05


@dataclass(frozen=True, eq=False)
class Steps:
    time: np.ndarray
    """(steps,): every one, from the first to the last."""
    of_measured: np.ndarray
    """The step nearest to each measurement."""
    of_known: np.ndarray
    """The step of each of the times that were known to be steps."""


@dataclass(frozen=True, eq=False)
class Clock:
    """The beat of the training data, carried on in both directions."""

    last: np.ndarray
    """(1,): the last training time."""
    step: float | None
    """In seconds for dates. None where the times keep to no spacing; any time is then a step."""

    def steps(self, measured: np.ndarray, known: np.ndarray | None = None) -> Steps:
        """The steps that span the `measured` times, and the rising `known` ones of any readings."""
        every = measured if known is None else known
        for given in measured, every:
            if not times.are_alike(given, self.last):
                raise FlowUQError(
                    f"The times are like {times.stamp(given[0])}, but the training data's are like "
                    f"{times.stamp(self.last[0])}. Write them the same way."
                )
        if self.step is None:
            time = np.union1d(measured, every)
            return Steps(time, np.searchsorted(time, measured), np.searchsorted(time, every))
        marks = self._marks(measured) if known is None else known
        counts = np.r_[0, np.rint(np.diff(self._count(marks, marks[0]))).clip(min=1).cumsum()]
        beats = self._count(marks, marks[0]), self._count(measured, marks[0])
        nearest = np.searchsorted((beats[0][1:] + beats[0][:-1]) / 2, beats[1])
        index = counts[nearest] + np.rint(beats[1] - beats[0][nearest])
        spanned = index if known is None else np.r_[index, counts]
        if np.ptp(spanned) >= MAX_SNAPSHOTS:
            raise FlowUQError(
                f"The times from {times.stamp(min(measured.min(), every.min()))} to "
                f"{times.stamp(max(measured.max(), every.max()))} span {np.ptp(spanned):,.0f} "
                f"steps, and the limit is {MAX_SNAPSHOTS:,}. Check the earliest and the latest."
            )
        wanted = np.arange(spanned.min(), spanned.max() + 1)
        before = (np.searchsorted(counts, wanted, side="right") - 1).clip(min=0)
        time = self._later(marks[before], (wanted - counts[before]).astype(np.int64))
        return Steps(time, *((each - wanted[0]).astype(np.int64) for each in (index, counts)))

    def after(self, time: np.ndarray) -> np.ndarray:
        """One step after each time. Without a spacing, that is the same time."""
        return time if self.step is None else self._later(time, np.ones(len(time), dtype=np.int64))

    def _marks(self, measured: np.ndarray) -> np.ndarray:
        """Times to count from: the measured ones if each is a step apart, else the training's."""
        distinct = np.unique(measured)
        beats = self._count(distinct, distinct[0])
        is_beat = len(distinct) > 1 and (np.diff(beats) > 0.5).all()
        is_beat &= np.abs(beats - np.rint(beats)).max() < ON_THE_BEAT
        return distinct if is_beat and not self._months else self.last

    @property
    def _months(self) -> int:
        """How many calendar months a step is, if it is a whole number of them."""
        months = 12 * (self.step or 0) / times.YEAR
        is_whole = times.is_dated(self.last) and abs(months - round(months)) < 0.012 * months
        return round(months) * is_whole

    def _count(self, time: np.ndarray, origin: np.generic) -> np.ndarray:
        """Steps since `origin`. A whole calendar month is at the same count."""
        if self._months:
            months = time.astype("datetime64[M]") - origin.astype("datetime64[M]")
            return months.astype(float) / self._months
        assert self.step is not None
        return times.since(time, origin) / self.step

    def _later(self, time: np.ndarray, steps: np.ndarray) -> np.ndarray:
        if self._months:
            month = time.astype("datetime64[M]")
            start, day = month + self._months * steps, np.timedelta64(1, "D")
            last_day = (start + 1).astype(time.dtype) - day
            is_last_day = time >= (month + 1).astype(time.dtype) - day
            return np.where(is_last_day, last_day, np.minimum(start + (time - month), last_day))
        assert self.step is not None
        later = times.later(time, self.step * steps)
        is_numbered = self.last.dtype.kind in "iu" and (later == np.rint(later)).all()
        return later.astype(np.int64) if is_numbered else later


def days(time: np.ndarray) -> np.ndarray:
    """Dates as days since 1970."""
    return (time - np.datetime64(0, "D")) / np.timedelta64(1, "D")
