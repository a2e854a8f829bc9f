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
from flowuq.datamodules.examples import Inputs, Series
from flowuq.datamodules.fills import is_code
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


@dataclass(frozen=True, eq=False)
class Checked:
    """Rows of readings, with the steps behind them and what the checks made of them."""

    series: Series
    """The rows as they were given."""
    steps: Tensor
    """(steps, sensors), standardised: earlier readings, then the rows. NaN where missing."""
    dropped_at: Tensor
    """(steps, sensors): the step from which an outlier counts as missing."""
    depth: Tensor
    """(steps,): how many steps of the same run end at each."""
    places: Tensor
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
        places = self.places[rows]
        steps = (places[:, None] + offsets).clamp_(0, len(self.steps) - 1)
        windows, later = self.steps[steps], self._later[places, None]
        if (self.dropped_at < NEVER).any():
            windows[self.dropped_at[steps] <= (places[:, None] + later)[..., None]] = torch.nan
        windows[offsets > later] = torch.nan
        depth = entries_before(offsets, -self.depth[places])
        return Inputs(windows, depth, self.parameters[rows]).cut(depth)

    @cached_property
    def _later(self) -> Tensor:
        return steps_left(self.depth).clamp_(max=self.ahead)

    def explain(self) -> None:
        """Say what the checks made of the readings."""
        for each in self.notes:
            note(each)


class History:
    """Takes rows in order of time, any number at once, with the same result."""

    def __init__(self, surrogate: "Surrogate", noise: NoiseLike = None) -> None:
        self.surrogate, scaling = surrogate, surrogate.reading_scaling
        declared = torch.from_numpy(noise_std(noise, surrogate.sensor_names))
        beyond = (declared.square() - surrogate.noise_std.square()).clamp(min=0)
        self.declared = beyond / scaling.unit.square()
        self.steps = self.recent = torch.empty(0, len(declared), dtype=torch.float64)
        self.depth = torch.empty(0, dtype=torch.long)
        self.time: np.ndarray | None = None
        """The last row's, (1,), if it had one."""
        self.is_fresh = True
        self.watch = surrogate.monitor and Watch(surrogate.monitor, self.declared, scaling)

    def extend(self, series: Series, new_trajectory: bool = False) -> Checked:
        """Check the next rows. Nothing changes if they are refused."""
        surrogate = self.surrogate
        if self.is_fresh and (tail := self._tail_before(series)):
            self.steps, self.time = self._standardised(tail.readings), None
            self.depth = tail.depth
        moves = self._moves(series, new_trajectory)
        readings = self._standardised(self._without_codes(series.readings))
        steps, depth, places = self._laid_out(readings, moves)
        findings = (
            self.watch.scan(steps, depth, len(self.steps))
            if self.watch
            else Findings.none(steps, self.declared)
        )
        sound = steps.where(findings.dropped_at == NEVER, torch.nan)
        noise, parameters = findings.noise[places], surrogate.parameter_scaling(series.parameters)
        margin = findings.margin[places]
        outside = findings.unfit[places] | surrogate.novelty(
            readings, parameters, noise * margin[:, None]
        )
        outside |= (self._stuck(readings) & ~findings.is_rounded[places]).any(1)
        kept = slice(-EVIDENCE - surrogate.lags, None)
        self.steps, self.depth = sound[kept], depth[kept]
        self.time, self.is_fresh = None if series.time is None else series.time[-1:], False
        notes = tuple(self._notes(series, findings, places))
        if ahead := surrogate.ahead:
            next_outside = places.where(outside, NEVER).flip(0).cummin(0).values.flip(0)
            outside = next_outside - places <= steps_left(depth)[places].clamp(max=ahead)
        found = places, parameters, noise, margin, outside, notes
        return Checked(series, steps, findings.dropped_at, depth, *found, ahead)

    def _notes(self, series: Series, findings: Findings, places: Tensor) -> Iterator[str]:
        names, unit = self.surrogate.sensor_names, self.surrogate.reading_scaling.unit
        is_outlier = findings.dropped_at < NEVER
        if count := int(is_outlier.sum()):
            step, sensor = is_outlier.nonzero()[0].tolist()
            row = int(torch.searchsorted(places, step))
            where = f"row {row + 1}" if series.time is None else times.stamp(series.time[row])
            yield (
                f"{count} of the readings fit neither the other sensors nor their own past, and "
                f"count as missing. The first outlier is {names[sensor]} at {where}."
            )
        last = int(places[-1])
        is_noisy = (findings.noise[last] > self.declared) & ~findings.unfit[last]
        if len(series) > 1 and is_noisy.any():
            variance = findings.noise[last] * unit.square() + self.surrogate.noise_std.square()
            found = [f"{names[i]} {variance[i].sqrt():.2g}" for i in is_noisy.nonzero()[:, 0]]
            yield f"The readings show noise, which the bands allow for: {tables.listed(found)}."

    def _tail_before(self, series: Series) -> Series | None:
        """The last training readings, if the times of `series` carry straight on from theirs."""
        tail, step = self.surrogate.tail, self.surrogate.time_step
        if tail is None or tail.time is None or series.time is None or step is None:
            return None
        if (tail.time.dtype.kind == "M") != (series.time.dtype.kind == "M"):
            return None
        gap = times.intervals(np.concatenate([tail.time[-1:], series.time[:1]]))
        return None if times.off_step(gap, step).any() else tail

    def _moves(self, series: Series, new_trajectory: bool) -> np.ndarray:
        """(rows,): the steps from the row before to each row, or 0 where its history starts afresh.

        That is so in a new trajectory, and after a pause that outlasts the longest window.
        """
        moves, step = np.ones(len(series), dtype=np.int64), self.surrogate.reading_step
        if series.time is not None and step is not None:
            moves[1:] = times.whole_steps(times.intervals(series.time), step)
            if self.time is not None and not new_trajectory:
                moves[:1] = times.steps_between(np.concatenate([self.time, series.time[:1]]), step)
        if series.trajectory is not None:
            moves[1:] *= np.diff(series.trajectory) == 0
        moves[0] *= len(self.steps) and not new_trajectory
        return moves * (moves < self.surrogate.lags)

    def _laid_out(self, readings: Tensor, moves: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """The steps, with a gap for each skipped one; their depths; and the rows' places."""
        kept = len(self.steps)
        places = torch.from_numpy(kept - 1 + moves.clip(min=1).cumsum())
        steps = readings.new_full((int(places[-1]) + 1, readings.shape[1]), torch.nan)
        steps[:kept], steps[places] = self.steps, readings
        index = torch.arange(len(steps))
        first = torch.full_like(index, -NEVER)
        first[:kept], first[places[moves == 0]] = index[:kept] + 1 - self.depth, places[moves == 0]
        return steps, index + 1 - first.cummax(0).values, places

    def _standardised(self, readings: np.ndarray) -> Tensor:
        return self.surrogate.reading_scaling(readings).clamp_(-LARGEST_READING, LARGEST_READING)

    def _without_codes(self, readings: np.ndarray) -> np.ndarray:
        """Judged by the training data alone, so that no row depends on later ones."""
        scaling = self.surrogate.reading_scaling
        centre, unit = scaling.centre.numpy(), scaling.unit.numpy()
        if not (coded := is_code(readings, centre - 3 * unit, centre + 3 * unit)).any():
            return readings
        note(
            f"Readings of {readings[coded][0]:g} are unlike any in training, and count as missing."
        )
        return np.where(coded, np.nan, readings)

    def _stuck(self, readings: Tensor) -> Tensor:
        """(rows, sensors): whether a sensor has repeated itself for longer than it ever did."""
        novelty = self.surrogate.novelty
        if not isinstance(novelty, Novelty) or not readings.numel():
            return readings.new_zeros(readings.shape, dtype=torch.bool)
        joined = torch.cat([self.recent, readings])
        self.recent = joined[-int(novelty.stuck_after.max()) :]
        stuck = novelty.stuck(joined)[-len(readings) :]
        if (monitor := self.surrogate.monitor) and (rows := stuck.any(1)).any():
            # A sensor that varies by less than its last digit has every right to repeat itself.
            digit = last_digit(readings[rows, None], self.surrogate.reading_scaling)[:, 0]
            stuck[rows] &= digit.square() < monitor.usual.covariance.diag()[: stuck.shape[1]]
        return stuck
