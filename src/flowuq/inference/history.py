"""What a model remembers of the readings so far. A batch is one step of it, a stream many."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from flowuq.console import note
from flowuq.datamodules import times
from flowuq.datamodules.examples import Inputs, Scaling, Series
from flowuq.datamodules.missing_codes import is_code
from flowuq.datamodules.offsets import entries_before, steps_left
from flowuq.datamodules.readers import tables
from flowuq.inference.given import NoiseLike, noise_std
from flowuq.uncertainty.digits import last_digit
from flowuq.uncertainty.novelty import Novelty
from flowuq.uncertainty.watch import EVIDENCE, NEVER, Findings, Watch

if TYPE_CHECKING:
    from flowuq.inference.surrogate import Surrogate

# Standardised readings are held within this, so that absurd ones still give finite numbers.
LARGEST_READING = 1e6
USUAL_READING = 3
"""Standard deviations. A code such as −999 must lie well beyond them to count as one."""


@dataclass(frozen=True, eq=False)
class Checked:
    """Rows of readings, with the steps behind them and what the checks made of them."""

    series: Series
    """The rows as they were given."""
    steps: np.ndarray
    """(steps, sensors), standardised: earlier readings, then the rows. NaN where missing."""
    dropped_at: np.ndarray | None
    """(steps, sensors): the step from which an outlier counts as missing, if there is any."""
    depth: np.ndarray
    """(steps,): how many steps of the same run end at each."""
    places: np.ndarray
    """(rows,): where each row is among the steps."""
    parameters: Tensor
    """(rows, parameters), standardised."""
    noise: Tensor
    """(rows, sensors), standardised: the variance beyond that of training, as known by then."""
    margin: Tensor
    """(rows,): how many times that variance the bands allow for, where it is an estimate."""
    outside: Tensor
    """(rows,): whether the row, with its window, is unlike any in training."""
    notes: tuple[str, ...]
    ahead: int
    """The most later steps that a row's window may hold."""

    def inputs(self, rows: Tensor, offsets: Tensor) -> Inputs:
        """The windows of `rows`, NaN where a reading is missing or still to come."""
        at, lags = rows.numpy(), offsets.numpy()
        places = self.places[at]
        steps, depth = places[:, None] + lags, self.depth[places]
        windows, latest = self.steps.take(steps, 0, mode="clip"), places[:, None]
        if len(lags) > 1 - lags.min():  # some of the offsets are of later steps
            latest = latest + self._later[places, None]
            windows[steps > latest] = np.nan
            depth = entries_before(offsets, torch.from_numpy(-depth)).numpy()
        if self.dropped_at is not None:
            windows[self.dropped_at.take(steps, 0, mode="clip") <= latest[..., None]] = np.nan
        windows[np.arange(len(lags)) >= depth[:, None]] = 0
        found = windows, np.minimum(depth, len(lags)), self.parameters.numpy()[at]
        return Inputs(*map(torch.from_numpy, found))

    @cached_property
    def _later(self) -> np.ndarray:
        return _later_steps(self.depth, self.ahead)

    def explain(self) -> None:
        """Say what the checks made of the readings."""
        for each in self.notes:
            note(each)


class History:
    """Takes rows in order of time, any number at once, with the same result.

    It works in NumPy, whose calls on one row take a third of the time of PyTorch's.
    """

    def __init__(self, surrogate: "Surrogate", noise: NoiseLike = None) -> None:
        self.surrogate, self.lags, scaling = surrogate, surrogate.lags, surrogate.reading_scaling
        self.centre, self.unit = scaling.centre.numpy(), scaling.unit.numpy()
        beyond = noise_std(noise, surrogate.sensor_names) ** 2 - surrogate.noise_std.numpy() ** 2
        self.declared = beyond.clip(min=0) / self.unit**2
        self.steps = self.recent = np.empty((0, len(beyond)))
        self.depth = np.empty(0, dtype=np.int64)
        self.time: np.ndarray | None = None
        """The last row's, (1,), if it had one."""
        self.is_fresh = True
        self.watch = surrogate.monitor and Watch(surrogate.monitor, self.declared, scaling)
        self._no_parameters = torch.empty(1, 0, dtype=torch.float64)
        self._as_declared = torch.tensor(self.declared[None]), torch.ones(1, dtype=torch.float64)
        """One row's noise and margin, where the checks add nothing."""

    def extend(self, series: Series, new_trajectory: bool = False) -> Checked:
        """Check the next rows. Nothing changes if they are refused."""
        surrogate = self.surrogate
        if self.is_fresh and (tail := self._tail_before(series)):
            self.steps, self.depth = self._standardised(tail.readings), tail.depth.numpy()
        moves = self._moves(series, new_trajectory)
        readings = self._standardised(series.readings)
        if len(moves) == 1 == moves[0] and (checked := self._uneventful(series, readings)):
            return checked
        steps, depth, new = self._laid_out(readings, moves)
        found = Findings(steps, len(self.steps), self.declared)
        if self.watch:
            self.watch.scan(found, depth)
        noise, margin, places = found.noise[new], found.margin[new], found.start + new
        parameters = surrogate.parameter_scaling(series.parameters)
        allowed = torch.from_numpy(noise * margin[:, None])
        outside = surrogate.novelty(torch.from_numpy(readings), parameters, allowed).numpy()
        outside = outside | found.unfit[new] | self._stuck(readings, found.is_rounded[new])
        kept = slice(-EVIDENCE - self.lags, None)
        self.steps, self.depth = found.sound[kept], depth[kept]
        self.time, self.is_fresh = None if series.time is None else series.time[-1:], False
        if ahead := surrogate.ahead:
            next_outside = np.minimum.accumulate(np.where(outside, places, NEVER)[::-1])[::-1]
            outside = next_outside - places <= _later_steps(depth, ahead)[places]
        notes, flags = tuple(self._notes(series, found, places)), torch.from_numpy(outside)
        by_row = parameters, torch.from_numpy(noise), torch.from_numpy(margin), flags
        return Checked(series, steps, found.dropped_at, depth, places, *by_row, notes, ahead)

    def _uneventful(self, series: Series, readings: np.ndarray) -> Checked | None:
        """The same for the next step, if it is like those of training, as most of a stream's are.

        Otherwise nothing changes.
        """
        surrogate, novelty = self.surrogate, self.surrogate.novelty
        if not (self.watch and isinstance(novelty, Novelty)) or self.is_fresh:
            return None
        (centre, precision), parameters, values = self._usual, self._no_parameters, readings[0]
        if series.parameters.size:
            parameters = surrogate.parameter_scaling(series.parameters)
            values = np.concatenate([values, parameters[0]])
        apart = values - centre
        if not apart @ precision @ apart <= novelty.threshold:
            return None
        steps = np.concatenate([self.steps, readings])
        depth = np.concatenate([self.depth, self.depth[-1:] + 1])
        if not self.watch.lets_pass(steps[-depth[-1] :]):
            return None
        is_stuck = self._stuck(readings, self.watch.verdict.is_rounded)
        kept = slice(-EVIDENCE - self.lags, None)
        self.steps, self.depth, self.time = steps[kept], depth[kept], series.time
        by_row = parameters, *self._as_declared, torch.from_numpy(np.atleast_1d(is_stuck))
        places = np.array([len(steps) - 1])
        return Checked(series, steps, None, depth, places, *by_row, (), surrogate.ahead)

    @cached_property
    def _usual(self) -> tuple[np.ndarray, np.ndarray]:
        novelty = self.surrogate.novelty
        assert isinstance(novelty, Novelty)
        return novelty.usual.mean.numpy(), novelty.precision(torch.tensor(self.declared)).numpy()

    def _notes(self, series: Series, found: Findings, places: np.ndarray) -> Iterator[str]:
        names = self.surrogate.sensor_names
        if found.dropped_at is not None:
            outliers = np.argwhere(found.dropped_at < NEVER)
            step, sensor = outliers[0]
            row = int(places.searchsorted(step))
            where = f"row {row + 1}" if series.time is None else times.stamp(series.time[row])
            yield (
                f"{len(outliers)} of the readings fit neither the other sensors nor their own "
                f"past, and count as missing. The first outlier is {names[sensor]} at {where}."
            )
        noise = found.noise[-1]
        if len(series) > 1 and not found.unfit[-1] and (is_noisy := noise > self.declared).any():
            std = np.sqrt(noise * self.unit**2 + self.surrogate.noise_std.numpy() ** 2)
            each = [f"{names[i]} {std[i]:.2g}" for i in np.flatnonzero(is_noisy)]
            yield f"The readings show noise, which the bands allow for: {tables.listed(each)}."

    def _tail_before(self, series: Series) -> Series | None:
        """The last training readings, if the times of `series` carry straight on from theirs."""
        tail, step = self.surrogate.tail, self.surrogate.time_step
        if tail is None or tail.time is None or series.time is None or step is None:
            return None
        if not times.are_alike(tail.time, series.time):
            return None
        gap = times.intervals(np.concatenate([tail.time[-1:], series.time[:1]]))
        return None if times.off_step(gap, step).any() else tail

    def _moves(self, series: Series, new_trajectory: bool) -> np.ndarray:
        """(rows,): the steps from the row before to each row, or 0 where its history starts afresh.

        That is so in a new trajectory, and after a pause that outlasts the longest window.
        """
        moves, step = np.ones(len(series), dtype=np.int64), self.surrogate.reading_step
        if series.time is not None and step is not None:
            if len(series) > 1:
                moves[1:] = times.whole_steps(times.intervals(series.time), step)
            if self.time is not None and not new_trajectory:
                moves[:1] = times.steps_between(np.concatenate([self.time, series.time[:1]]), step)
        if series.trajectory is not None:
            moves[1:] *= np.diff(series.trajectory) == 0
        moves[0] *= len(self.steps) and not new_trajectory
        return moves * (moves < self.lags)

    def _laid_out(self, readings: np.ndarray, moves: np.ndarray) -> tuple[np.ndarray, ...]:
        """The steps, with a gap for each skipped one; their depths; each row's new step."""
        places = np.maximum(moves, 1).cumsum() - 1
        new = np.full((places[-1] + 1, readings.shape[1]), np.nan)
        # The step before the first of each one's run.
        before = np.full(len(new), -1 - self.depth[-1] if len(self.depth) else -1)
        starts = places[moves == 0]
        new[places], before[starts] = readings, starts - 1
        depth = np.arange(len(new)) - np.maximum.accumulate(before)
        return np.concatenate([self.steps, new]), np.concatenate([self.depth, depth]), places

    def _standardised(self, readings: np.ndarray) -> np.ndarray:
        """With NaN in place of codes."""
        with np.errstate(over="ignore"):
            found = (readings - self.centre) / self.unit
        if not (np.abs(found) > USUAL_READING).any():
            return found
        if (coded := are_codes(readings, self.surrogate.reading_scaling)).any():
            code, found[coded] = readings[coded][0], np.nan
            note(f"Readings of {code:g} are unlike any in training, and count as missing.")
        return found.clip(-LARGEST_READING, LARGEST_READING)

    def _stuck(self, readings: np.ndarray, is_rounded: np.ndarray) -> np.ndarray | bool:
        """(rows,): whether a sensor has repeated itself for longer than it ever did."""
        novelty = self.surrogate.novelty
        if not isinstance(novelty, Novelty) or not readings.size:
            return False
        joined = np.concatenate([self.recent, readings])
        if not (joined[1:] == joined[:-1]).any():
            self.recent = joined[-1:]
            return False
        self.recent = joined[-int(novelty.stuck_after.max()) :]
        stuck = novelty.stuck(torch.from_numpy(joined)).numpy()[-len(readings) :] & ~is_rounded
        if (monitor := self.surrogate.monitor) and (rows := stuck.any(1)).any():
            # A sensor that varies by less than its last digit has every right to repeat itself.
            alone = torch.from_numpy(readings[rows, None])
            digit = last_digit(alone, self.surrogate.reading_scaling)[:, 0]
            stuck[rows] &= (digit**2 < monitor.usual.covariance.diag()[: stuck.shape[1]]).numpy()
        return stuck.any(1)


def are_codes(readings: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Judged by the training data alone, so that no row depends on later ones."""
    centre, reach = scaling.centre.numpy(), USUAL_READING * scaling.unit.numpy()
    return is_code(readings, centre - reach, centre + reach)


def _later_steps(depth: np.ndarray, most: int) -> np.ndarray:
    return steps_left(torch.from_numpy(depth)).numpy().clip(max=most)
