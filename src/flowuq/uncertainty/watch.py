"""Follows readings as they come: sets outliers aside, learns each sensor's noise, spots faults."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from flowuq.datamodules.examples import Scaling
from flowuq.numerics.repeats import Remembered
from flowuq.uncertainty.digits import last_digit, rounding_variance
from flowuq.uncertainty.misfit import Misfit
from flowuq.uncertainty.monitor import SPAN, Monitor
from flowuq.uncertainty.verdict import Verdict

EVIDENCE = 256
"""The most steps that the noise is estimated from."""
SETTLING = 12
"""It takes this many steps to tell new noise from a fault."""
LONGEST_SPIKE = 2
DIGIT_STEPS = 4
"""Rounding can spoil the bands before any residual shows it, so the first digits are looked at."""
DROWNED = 0.15
"""With this noise variance on most sensors, the rate may be wrong, which no one sensor explains."""
ECHO_LAGS = 4
NEVER = 2**62
_POWERS = np.arange(3.0).reshape(1, 3, 1)


class Findings:
    """What is made of the new steps of a record, which are those from `start` on."""

    def __init__(self, steps: np.ndarray, start: int, declared: np.ndarray) -> None:
        self.start, new = start, len(steps) - start
        self.sound = steps.copy()
        """(steps, sensors): the readings without their outliers."""
        self.dropped_at: np.ndarray | None = None
        """(steps, sensors): the step from which a reading counts as missing, if any does."""
        self.noise = declared[None].repeat(new, 0)
        """(new steps, sensors): the likeliest variance."""
        self.margin = np.ones(new)
        """(new steps,): how many times that variance the bands should allow for."""
        self.is_rounded = np.zeros(self.noise.shape, dtype=bool)
        """(new steps, sensors): whether that is no more than the rounding of the digits."""
        self.unfit = np.zeros(new, dtype=bool)
        """(new steps,): whether noise fails to explain the window, or may yet fail to."""

    def drop(self, step: int, sensors: np.ndarray | int, noticed: int) -> None:
        if self.dropped_at is None:
            self.dropped_at = np.full(self.sound.shape, NEVER)
        self.sound[step, sensors], self.dropped_at[step, sensors] = np.nan, noticed


class Watch:
    """The state of one record. Each step's findings rest on the steps up to it alone.

    Between events the verdict stands, so many steps are judged at once. An event is a residual far
    too large, a `SPAN` of them too large, small or one-sided, or a fresh estimate falling due.
    """

    def __init__(self, monitor: Monitor, declared: np.ndarray, scaling: Scaling) -> None:
        self.monitor, self.declared, self.scaling = monitor, declared, scaling
        self.verdict, self.limits = Verdict.clean(declared), Remembered(monitor.limits, SPAN)
        self.terms = np.zeros((SPAN, 3, len(declared)))
        """The `_terms` of the latest residuals."""
        self.age, self.due = 0, NEVER
        """Steps since a change was noticed, and the age at which to estimate it again."""
        self.head_start, self.before = 0, declared
        """How many steps earlier it may have begun, and the noise until then."""
        self.settled_at = 0
        """The age from which noise can be told from a fault."""
        self.seen = self.spikes = 0
        """Steps so far, and steps in a row with outliers on one sensor or on several at once."""
        self.last_spike: int | None = None
        """The sensor, if the latest step with outliers had just one."""

    def scan(self, found: Findings, depth: np.ndarray) -> None:
        """Fill in what is `found` of the new standardised readings. `depth` is (steps,)."""
        steps, step, reach = found.sound, found.start, SPAN
        record = _Record(steps, depth, np.arange(self.monitor.lags))
        while step < len(steps):
            ends = np.arange(step, min(len(steps), step + min(reach, self.due - self.age)))
            new = self.monitor.newest(record.windows(ends), self.verdict.noise)
            terms = np.concatenate([self.terms, _terms(new)])
            is_peak, has_shifted = (np.abs(new) > self.monitor.outlier).any(1), self._shifted(terms)
            if 0 <= (last := DIGIT_STEPS - 1 - self.seen) < len(new):
                has_shifted[last] |= self._rounding(steps[step - self.seen :][:DIGIT_STEPS]).any()
            is_event = is_peak | has_shifted
            is_event[-1] |= self.age + len(new) == self.due
            if quiet := int(first) if is_event[first := is_event.argmax()] else len(new):
                self.spikes, reach = 0, min(2 * quiet + 1, 512)
                self.terms, self.age = terms[quiet : quiet + SPAN], self.age + quiet
            elif is_peak[0] and self.spikes < LONGEST_SPIKE:
                self._drop_outliers(record, step, found)
                reach = 2
            else:
                if (is_peak[0] or has_shifted[0]) and (self.due == NEVER or self.age > SPAN):
                    self._begin(int(depth[step]), bool(is_peak[0]))
                self._estimate(record, step)
                reach = 2
            self._write_verdict(found, done := ends[: max(1, quiet)], record)
            step, self.seen = step + len(done), self.seen + len(done)

    def lets_pass(self, steps: np.ndarray) -> bool:
        """Take the last of a run's `steps` in a few calls, if `scan` would find nothing there."""
        monitor = self.monitor
        if self.verdict.noise is not self.declared or len(steps) < monitor.lags:
            return False
        window, (weights, bias, least, most) = steps[: -monitor.lags - 1 : -1], self._uneventful
        new = window.ravel() @ weights + bias
        terms = np.concatenate([self.terms[1:], new**_POWERS])
        totals = terms.sum(0)
        if not (((least <= totals) & (totals <= most)).all() and abs(new).max() <= monitor.outlier):
            return False
        if monitor.orbit and monitor.orbit.is_left(window[None], self.declared.mean())[0]:
            return False
        self.terms, self.spikes, self.age, self.seen = terms, 0, self.age + 1, self.seen + 1
        return True

    @cached_property
    def _uneventful(self) -> tuple[np.ndarray, ...]:
        """From a whole window to its residuals, and the range of the sum of `SPAN` `_terms`."""
        usual, (squares, sums) = self.monitor.usual, self.limits(self.declared)[:, SPAN]
        weights = self.monitor.weights(torch.tensor(self.declared), usual.mean.isnan())
        most = np.stack([np.full_like(sums, SPAN), np.sqrt(sums), squares])
        return weights, -usual.mean.numpy() @ weights, most * [[1], [-1], [0]], most

    def _write_verdict(self, found: Findings, steps: np.ndarray, record: "_Record") -> None:
        verdict, first = self.verdict, int(steps[0]) - found.start
        done = slice(first, first + len(steps))
        found.noise[done], found.is_rounded[done] = verdict.noise, verdict.is_rounded
        found.margin[done] = verdict.margin
        if verdict.is_fault or verdict.is_unsettled:
            found.unfit[done] = True
        elif orbit := self.monitor.orbit:
            noise = verdict.margin * verdict.noise.sum() / len(verdict.noise)
            found.unfit[done] |= orbit.is_left(record.windows(steps), noise)

    def _shifted(self, terms: np.ndarray) -> np.ndarray:
        """For each step after the first `SPAN`: whether the `SPAN` up to it defy the verdict."""
        totals, noise = terms.cumsum(0), self.verdict.noise
        counts, sums, squares = (totals[SPAN:] - totals[:-SPAN]).swapaxes(0, 1)
        most_square, most_sum = self.limits(noise)[:, counts.astype(int), np.arange(len(noise))]
        defies = squares > most_square
        if not self.verdict.is_fault:
            defies |= sums * sums > most_sum
        if noise is not self.declared:
            defies |= (noise > self.declared) & (counts == SPAN) & (squares < SPAN / 5)
        return defies.any(1)

    def _drop_outliers(self, record: "_Record", step: int, found: Findings) -> None:
        """Drop the worst readings until the newest fit. A single new one leaves the step sound."""
        window, dropped = record.windows(np.array([step]))[0], []
        while True:
            residuals = self.monitor.residuals(window, self.verdict.noise)
            if (sizes := np.nan_to_num(np.abs(residuals)))[0].max() <= self.monitor.outlier:
                break
            lag, sensor = divmod(int(sizes.argmax()), window.shape[1])
            # A blemish that shows only steps later cannot be pinned on one sensor.
            blamed = np.isfinite(window[lag]) if lag else sensor
            window[lag, blamed] = np.nan
            found.drop(step - lag, blamed, step)
            dropped.append((lag, sensor))
        spike = dropped[0][1] if [lag for lag, _ in dropped] == [0] else None
        is_unrelated = None not in (spike, self.last_spike) and spike != self.last_spike
        self.spikes, self.last_spike = 1 if is_unrelated else self.spikes + 1, spike
        found.unfit[step - found.start] = spike is None
        self.terms, self.age = np.concatenate([self.terms[1:], _terms(residuals[:1])]), self.age + 1
        self.due = max(self.due, self.age + 1)

    def _begin(self, depth: int, is_sudden: bool) -> None:
        # A run's first steps are too few to show a misfit, so it may have been there all along.
        is_early = depth < self.monitor.lags
        earlier = depth - 1 if is_early else self.spikes + 1 if is_sudden else SPAN
        self.head_start = min(earlier, self.seen)
        self.age, self.before = 0, self.verdict.noise
        self.settled_at = max(SETTLING - self.head_start, SETTLING // 2 * is_early)

    def _estimate(self, record: "_Record", step: int) -> None:
        self.spikes, self.age = 0, self.age + 1
        declared, lags = self.declared, self.monitor.lags
        count = min(self.age + self.head_start, EVIDENCE, step + 1)
        windows = record.windows(np.arange(step, step - max(1, count - lags // 2), -lags))
        known = torch.tensor(self.before), torch.tensor(declared)
        misfit = Misfit(self.monitor, torch.from_numpy(windows), count, *known)
        is_unsettled = self.age < self.settled_at
        since = record.steps[step + 1 - count : step + 1]
        white = np.maximum(misfit.white.numpy(), self._rounding(since))
        lasting = None if is_unsettled else misfit.lasting.numpy()
        self.terms = np.zeros_like(self.terms)
        if (white == declared).all() and (lasting is None or not lasting.any()):
            self.verdict, self.due = Verdict.clean(declared), NEVER
            return
        digit = last_digit(torch.from_numpy(since), self.scaling).amax(0).numpy()
        self.verdict = Verdict.of(declared, white, lasting, digit, count)
        if np.quantile(white - declared, 0.5, method="lower") > DROWNED:
            latest = record.windows(np.arange(step + 1 - min(count, 2 * SPAN), step + 1))
            if _echoes(self.monitor.newest(latest, white)):
                self.verdict = replace(self.verdict, is_fault=True)
        is_final = count == EVIDENCE and not self.verdict.is_fault
        self.due = NEVER if is_final else self.age + max(1, count // 2)
        if is_unsettled:
            self.due = min(self.due, self.settled_at, 2 * self.age)

    def _rounding(self, steps: np.ndarray) -> np.ndarray:
        """(sensors,): the variance of rounding that is new since training, if any of it matters."""
        variance = rounding_variance(torch.from_numpy(steps), self.scaling).numpy()
        variance *= (variance > 4 * self.monitor.rounding.numpy()) & (len(steps) >= DIGIT_STEPS)
        return variance * (variance > self.declared + self.monitor.resolution.numpy() / 50).any()


def _terms(residuals: np.ndarray) -> np.ndarray:
    """(steps, 3, sensors): 1, r and r² for each residual r, or zeros where there is none."""
    terms = np.zeros((len(residuals), 3, residuals.shape[1]))
    terms[:, 0] = is_known = residuals == residuals
    np.copyto(terms[:, 1], residuals, where=is_known)
    terms[:, 2] = terms[:, 1] ** 2
    return terms


def _echoes(residuals: np.ndarray) -> bool:
    """Whether (steps, sensors) residuals are correlated in time, by Box and Pierce's test."""
    terms = _terms(residuals)
    known, (counts, _, squares) = terms[:, 1], terms.sum(0)
    sums = np.stack([(known[lag:] * known[:-lag]).sum(0) for lag in range(1, ECHO_LAGS + 1)])
    read = squares > 0
    statistic = counts[read] * (sums[:, read] / squares[read]) ** 2
    return bool(statistic.sum() > statistic.size + 4 * math.sqrt(2 * statistic.size))


@dataclass(eq=False)
class _Record:
    steps: np.ndarray
    depth: np.ndarray
    lags: np.ndarray
    """0, 1, 2, … for each step of a window."""

    def windows(self, ends: np.ndarray) -> np.ndarray:
        windows = self.steps.take(ends[:, None] - self.lags, 0, mode="clip")
        windows[self.lags >= self.depth[ends, None]] = np.nan
        return windows
