"""Follows readings as they come: sets outliers aside, learns each sensor's noise, spots faults."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from flowuq.datamodules.examples import Scaling
from flowuq.uncertainty.monitor import SPAN, Monitor

EVIDENCE = 256
"""The most rows that the noise is estimated from."""
SETTLING = 8
"""It takes this many rows to tell new noise from a fault."""
LONGEST_SPIKE = 2
ECHO_LAGS = 3
MOST_DIGITS = 6
NEVER = 2**62


@dataclass(frozen=True, eq=False)
class Findings:
    noise: Tensor
    """(new steps, sensors): the variance to allow for at each."""
    unfit: Tensor
    """(new steps,): whether noise fails to explain the window, or may yet fail to."""
    is_rounded: Tensor
    """(new steps, sensors): whether the noise is no more than the rounding of the digits."""
    dropped_at: Tensor
    """(steps, sensors): the step from which a reading counts as missing, or `NEVER`."""


class Watch:
    """The state of one record. Each step's findings rest on the steps up to it alone.

    Between events the noise is fixed, so many steps are judged at once. An event is a residual far
    too large, `SPAN` of them too large or too small together, or a fresh estimate falling due.
    """

    def __init__(self, monitor: Monitor, declared: Tensor, scaling: Scaling) -> None:
        self.monitor, self.declared, self.scaling = monitor, declared, scaling
        self.noise = self.allowed = declared
        """The estimate, and what predictions allow for."""
        self.residuals = declared.new_full((SPAN - 1, len(declared)), math.nan)
        self.age, self.due = 0, NEVER
        """Steps since the noise last changed, and the age at which it is estimated again."""
        self.spikes = 0
        """Steps in a row that have had an outlier."""
        self.is_rounding = torch.zeros_like(declared, dtype=torch.bool)

    def scan(self, steps: Tensor, depth: Tensor, start: int) -> Findings:
        """Judge (steps, sensors) readings from `start` on. `depth` is (steps,)."""
        self.steps, self.depth = steps.clone(), depth
        noise, unfit = torch.empty_like(steps), torch.zeros(len(steps), dtype=torch.bool)
        rounded = torch.zeros_like(steps, dtype=torch.bool)
        self.dropped_at = torch.full_like(steps, NEVER, dtype=torch.long)
        step, reach = start, SPAN
        while step < len(steps):
            stop = min(len(steps), step + min(reach, self.due - self.age))
            new = self.monitor.newest(self._windows(torch.arange(step, stop)), self.noise)
            spans = torch.cat([self.residuals, new]).unfold(0, SPAN, 1)
            is_peak, has_shifted = (new.abs() > self.monitor.outlier).any(1), self._shifted(spans)
            is_event = is_peak | has_shifted
            is_event[-1] |= self.age + len(new) == self.due
            quiet = int(is_event.int().argmax()) if is_event.any() else len(new)
            if quiet:
                noise[step : step + quiet], rounded[step : step + quiet] = (
                    self.allowed,
                    self.is_rounding,
                )
                unfit[step : step + quiet] = self._unfit(spans[:quiet])
                self._accept(new[:quiet])
                self.spikes, step, reach = 0, step + quiet, min(2 * quiet + 1, 1024)
            if quiet < len(new):
                peak, shift = bool(is_peak[quiet]), bool(has_shifted[quiet])
                unfit[step] = self._event(step, peak, shift)
                noise[step], rounded[step], step = self.allowed, self.is_rounding, step + 1
        return Findings(noise[start:], unfit[start:], rounded[start:], self.dropped_at)

    def _event(self, step: int, is_peak: bool, has_shifted: bool) -> bool:
        """Deal with one step, and say whether it is unfit."""
        if is_peak and self.spikes < LONGEST_SPIKE and self.age + 1 < self.due:
            self.spikes += 1
            return self._drop_outliers(step)
        is_young = self.due < NEVER and self.age < SPAN
        if (is_peak or has_shifted) and not is_young:
            self.age = self.spikes if is_peak else SPAN // 2
        self.spikes, self.age = 0, self.age + 1
        span = self._estimate(step)
        return bool(self._unfit(span[None], ahead=0))

    def _drop_outliers(self, step: int) -> bool:
        """Drop the worst readings until the newest fit. One alone leaves the step sound."""
        window, dropped = self._windows(torch.tensor([step]))[0], []
        while (found := self.monitor.residuals(window, self.noise))[
            0
        ].abs().nan_to_num().max() > self.monitor.outlier:
            lag, sensor = divmod(int(found.abs().nan_to_num().argmax()), window.shape[1])
            window[lag, sensor] = self.steps[step - lag, sensor] = math.nan
            self.dropped_at[step - lag, sensor] = step
            dropped.append(lag)
        is_unfit = self._unfit(torch.cat([self.residuals, found[:1]]).T[None])
        self._accept(found[:1])
        return bool(is_unfit or dropped != [0])

    def _estimate(self, step: int) -> Tensor:
        """Fit the noise to the steps since it changed. Gives their (sensors, SPAN) residuals."""
        lags, declared = self.monitor.lags, self.declared
        ends = torch.arange(step, step - min(EVIDENCE, max(1, self.age - lags + 1)), -lags)
        noise = self.monitor.likeliest_noise(self._windows(ends), declared)
        # Readings from before the change thin out the first windows' noise.
        thinning = max(1.0, min(lags, int(self.depth[step])) / self.age)
        self.noise = declared + (noise - declared) * thinning
        is_noisy = self.noise > declared
        self.due = max(self.age + 1, int(1.4 * self.age)) if is_noisy.any() else NEVER

        span = declared.new_full((SPAN, len(declared)), math.nan)
        since = torch.arange(step + 1 - min(SPAN, self.age, step + 1), step + 1)
        span[-len(since) :] = self.monitor.newest(self._windows(since), self.noise)
        self.residuals = span[1:] if is_noisy.any() else span[1:] * math.nan
        self.is_rounding = is_noisy & (self.noise - declared <= self._digits(since).square())
        # Errors that last for several steps average out that much more slowly.
        echoes, counts = _autocorrelations(span.T[None])
        lasting = 1 + 2 * (echoes[0] - 2 / counts[0, :, None].sqrt()).nan_to_num().clamp(min=0).sum(
            1
        )
        caution = 1 + 2 / math.sqrt(min(self.age, EVIDENCE))
        self.allowed = declared + (self.noise - declared) * lasting * caution
        return span.T

    def _accept(self, residuals: Tensor) -> None:
        self.residuals = torch.cat([self.residuals, residuals])[1 - SPAN :]
        self.age += len(residuals)

    def _shifted(self, spans: Tensor) -> Tensor:
        """(steps,): whether (steps, sensors, SPAN) residuals show other noise than is assumed."""
        counts, squares = spans.isfinite().sum(2), spans.square().nansum(2)
        usual = self.monitor.mean_square.where(self.noise == self.declared, 1)
        too_large = squares > usual * (1.5 * counts + 5 * (2 * counts).sqrt())
        too_small = (self.noise > self.declared) & (counts == SPAN) & (squares < SPAN / 5)
        return (too_large | too_small).any(1)

    def _unfit(self, spans: Tensor, ahead: int = 1) -> Tensor:
        """(steps,): whether the noise found is too new to trust, or is no white noise at all."""
        judged = (self.noise > self.declared) & ~self.is_rounding
        if not judged.any():
            return torch.zeros(len(spans), dtype=torch.bool)
        echoes, counts = _autocorrelations(spans[:, judged])
        # Box and Pierce's statistic, which is χ² with ECHO_LAGS degrees of freedom for each sensor.
        each = (counts * echoes.square().sum(2)).nan_to_num()
        freedom = ECHO_LAGS * each.shape[1]
        is_lasting = (each.sum(1) > freedom + 3.5 * math.sqrt(2 * freedom)) | (each.amax(1) > 20)
        return is_lasting | (self.age + ahead + torch.arange(len(spans)) <= SETTLING)

    def _digits(self, steps: Tensor) -> Tensor:
        """(sensors,), standardised: the worth of the last digit of these readings."""
        values = self.scaling.restored(self.steps[steps]).abs()
        worth = 10 ** (values.log10().floor() - torch.arange(MOST_DIGITS)[:, None, None])
        is_last = (values / worth - (values / worth).round()).abs() * worth < 1e-7 * values
        found = worth.where(is_last, 0).amax(0).where(values.isfinite(), math.nan)
        usual = found.nanmedian(0).values / self.scaling.unit
        return usual.where(usual < 1, 0)

    def _windows(self, ends: Tensor) -> Tensor:
        lags = torch.arange(self.monitor.lags)
        windows = self.steps[(ends[:, None] - lags).clamp_(min=0)]
        return windows.masked_fill_((lags >= self.depth[ends, None])[..., None], math.nan)


def _autocorrelations(spans: Tensor) -> tuple[Tensor, Tensor]:
    """(…, ECHO_LAGS) about zero of (…, SPAN) residuals, and how many of those are not NaN."""
    known = spans.nan_to_num()
    products = [(known[..., lag:] * known[..., :-lag]).sum(-1) for lag in range(1, ECHO_LAGS + 1)]
    return torch.stack(products, -1) / known.square().sum(-1, keepdim=True), spans.isfinite().sum(
        -1
    )
