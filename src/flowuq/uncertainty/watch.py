"""Follows readings as they come: sets outliers aside, learns each sensor's noise, spots faults."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from flowuq.datamodules.examples import Scaling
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


@dataclass(frozen=True, eq=False)
class Findings:
    noise: Tensor
    """(steps, sensors): the likeliest variance at each step."""
    margin: Tensor
    """(steps,): how many times that variance the bands should allow for."""
    is_rounded: Tensor
    """(steps, sensors): whether that is no more than the rounding of the digits."""
    unfit: Tensor
    """(steps,): whether noise fails to explain the window, or may yet fail to."""
    dropped_at: Tensor
    """(steps, sensors): the step from which a reading counts as missing, or `NEVER`."""

    @classmethod
    def none(cls, steps: Tensor, declared: Tensor) -> "Findings":
        no = torch.zeros_like(steps, dtype=torch.bool)
        never = torch.full_like(steps, NEVER, dtype=torch.long)
        return cls(declared.repeat(len(steps), 1), steps.new_ones(len(steps)), no, no.any(1), never)


class Watch:
    """The state of one record. Each step's findings rest on the steps up to it alone.

    Between events the verdict stands, so many steps are judged at once. An event is a residual far
    too large, a `SPAN` of them too large, small or one-sided, or a fresh estimate falling due.
    """

    def __init__(self, monitor: Monitor, declared: Tensor, scaling: Scaling) -> None:
        self.monitor, self.declared, self.scaling = monitor, declared, scaling
        self.verdict = Verdict.clean(declared)
        self.residuals = declared.new_full((SPAN - 1, len(declared)), math.nan)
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

    def scan(self, steps: Tensor, depth: Tensor, start: int) -> Findings:
        """Judge (steps, sensors) standardised readings from `start` on. `depth` is (steps,)."""
        record = _Record(steps.clone(), depth, self.monitor.lags)
        found, step, reach = Findings.none(steps, self.declared), start, SPAN
        while step < len(steps):
            ends = torch.arange(step, min(len(steps), step + min(reach, self.due - self.age)))
            windows = record.windows(ends)
            new = self.monitor.newest(windows, self.verdict.noise)
            is_peak, has_shifted = (new.abs() > self.monitor.outlier).any(1), self._shifted(new)
            if 0 <= (last := DIGIT_STEPS - 1 - self.seen) < len(new):
                first = record.steps[step - self.seen :][:DIGIT_STEPS]
                has_shifted[last] |= self._rounding(first).any()
            is_event = is_peak | has_shifted
            is_event[-1] |= self.age + len(new) == self.due
            if quiet := int(is_event.int().argmax()) if is_event.any() else len(new):
                self.spikes, reach = 0, min(2 * quiet + 1, 1024)
                self._accept(new[:quiet])
            elif is_peak[0] and self.spikes < LONGEST_SPIKE:
                self._drop_outliers(record, step, found)
                reach = 2
            else:
                if (is_peak[0] or has_shifted[0]) and (self.due == NEVER or self.age > SPAN):
                    self._begin(int(depth[step]), bool(is_peak[0]))
                self._estimate(record, step)
                reach = 2
            done = slice(step, step := step + max(1, quiet))
            self._record(found, done, record)
            self.seen += done.stop - done.start
        return found

    def _record(self, found: Findings, done: slice, record: "_Record") -> None:
        verdict, orbit = self.verdict, self.monitor.orbit
        found.noise[done], found.is_rounded[done] = verdict.noise, verdict.is_rounded
        found.margin[done] = verdict.margin
        found.unfit[done] |= verdict.is_fault or verdict.is_unsettled
        if orbit:
            windows = record.windows(torch.arange(done.start, done.stop))
            found.unfit[done] |= orbit.is_left(windows, verdict.margin * found.noise[done])

    def _accept(self, residuals: Tensor) -> None:
        self.residuals = torch.cat([self.residuals, residuals])[1 - SPAN :]
        self.age += len(residuals)

    def _shifted(self, new: Tensor) -> Tensor:
        """(steps,): whether the `SPAN` residuals up to each of the new ones defy the verdict."""
        spans = torch.cat([self.residuals, new]).unfold(0, SPAN, 1)
        counts, squares = spans.isfinite().sum(2), spans.square().nansum(2)
        is_noisy = self.verdict.noise > self.declared
        # Noise is steadier than the flow, whose residuals come in bursts.
        own = self.monitor.resolution
        usual = 1 + (self.monitor.mean_square - 1) * own / (own + self.verdict.noise)
        too_large = squares > usual * (1.5 * counts + 5 * (2 * counts).sqrt())
        too_small = is_noisy & (counts == SPAN) & (squares < SPAN / 5)
        one_sided = (spans.nansum(2).square() > 20 * usual * counts) & (not self.verdict.is_fault)
        return (too_large | too_small | one_sided).any(1)

    def _drop_outliers(self, record: "_Record", step: int, found: Findings) -> None:
        """Drop the worst readings until the newest fit. A single new one leaves the step sound."""
        window, dropped = record.windows(torch.tensor([step]))[0], []
        while True:
            residuals = self.monitor.residuals(window, self.verdict.noise)
            if (sizes := residuals.abs().nan_to_num())[0].max() <= self.monitor.outlier:
                break
            lag, sensor = divmod(int(sizes.argmax()), window.shape[1])
            # A blemish that shows only steps later cannot be pinned on one sensor.
            blamed = window[lag].isfinite() if lag else sensor
            window[lag, blamed] = record.steps[step - lag, blamed] = math.nan
            found.dropped_at[step - lag, blamed] = step
            dropped.append((lag, sensor))
        spike = dropped[0][1] if [lag for lag, _ in dropped] == [0] else None
        is_unrelated = None not in (spike, self.last_spike) and spike != self.last_spike
        self.spikes, self.last_spike = 1 if is_unrelated else self.spikes + 1, spike
        found.unfit[step] = spike is None
        self._accept(residuals[:1])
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
        windows = record.windows(torch.arange(step, step - max(1, count - lags // 2), -lags))
        misfit = Misfit(self.monitor, windows, count, self.before, declared)
        is_unsettled = self.age < self.settled_at
        since = record.steps[step + 1 - count : step + 1]
        white = misfit.white.maximum(self._rounding(since))
        lasting = None if is_unsettled else misfit.lasting
        self.residuals = self.residuals * math.nan
        if white.equal(declared) and (lasting is None or not lasting.any()):
            self.verdict, self.due = Verdict.clean(declared), NEVER
            return
        digit = last_digit(since, self.scaling).amax(0)
        self.verdict = Verdict.of(declared, white, lasting, digit, count)
        if (white - declared).median() > DROWNED:
            latest = record.windows(torch.arange(step + 1 - min(count, 2 * SPAN), step + 1))
            if _echoes(self.monitor.newest(latest, white)):
                self.verdict = replace(self.verdict, is_fault=True)
        is_final = count == EVIDENCE and not self.verdict.is_fault
        self.due = NEVER if is_final else self.age + max(1, count // 2)
        if is_unsettled:
            self.due = min(self.due, self.settled_at, 2 * self.age)

    def _rounding(self, steps: Tensor) -> Tensor:
        """(sensors,): the variance of rounding that is new since training, if any of it matters."""
        variance = rounding_variance(steps, self.scaling) * (len(steps) >= DIGIT_STEPS)
        variance = variance.where(variance > 4 * self.monitor.rounding, 0)
        return variance * (variance > self.declared + self.monitor.resolution / 50).any()


def _echoes(residuals: Tensor) -> bool:
    """Whether (steps, sensors) residuals are correlated in time, by Box and Pierce's test."""
    known = residuals.nan_to_num()
    sums = torch.stack([(known[lag:] * known[:-lag]).sum(0) for lag in range(1, ECHO_LAGS + 1)])
    statistic = residuals.isfinite().sum(0) * (sums / known.square().sum(0)).square()
    freedom = int(statistic.isfinite().sum())
    return float(statistic.nansum()) > freedom + 4 * math.sqrt(2 * freedom)


@dataclass(frozen=True, eq=False)
class _Record:
    steps: Tensor
    depth: Tensor
    lags: int

    def windows(self, ends: Tensor) -> Tensor:
        lags = torch.arange(self.lags)
        windows = self.steps[(ends[:, None] - lags).clamp_(min=0)]
        return windows.masked_fill_((lags >= self.depth[ends, None])[..., None], math.nan)
