"""The checks of readings, as far as one window allows them, with no branch on any value."""

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules.examples import Scaling
from flowuq.datamodules.missing_codes import CODES, FILL_ABOVE
from flowuq.inference.history import are_codes
from flowuq.uncertainty.monitor import SPAN, Monitor
from flowuq.uncertainty.novelty import Novelty
from flowuq.uncertainty.orbit import ON_ORBIT


class HasGap:
    """Whether (lags, sensors) readings in physical units hold NaN, infinity or a code like −999."""

    def __init__(self, scaling: Scaling) -> None:
        codes = CODES[:, None].repeat(len(scaling.unit), 1)
        self.codes = torch.from_numpy(np.where(are_codes(codes, scaling), codes, np.float32("inf")))

    def __call__(self, readings: Tensor) -> Tensor:
        # A code lies far out, so it is a sensor's least or greatest reading.
        ends = torch.stack([readings.amin(0), readings.amax(0)])
        return ~(readings.abs().sum() < FILL_ABOVE) | (ends[:, None] == self.codes).any()


class IsNovel:
    """`Novelty` for a standardised (lags, sensors) window, newest first, and its parameters."""

    def __init__(self, novelty: Novelty, lags: int) -> None:
        self.novelty = novelty
        self.precision = novelty.precision(torch.zeros(len(novelty.stuck_after)).double())
        self.is_recent = torch.arange(lags)[:, None] < novelty.stuck_after
        self.can_show = novelty.stuck_after <= lags

    def __call__(self, window: Tensor, parameters: Tensor) -> Tensor:
        apart = torch.cat([window[:1], parameters[None]], 1) - self.novelty.usual.mean
        is_far = (apart @ self.precision * apart).sum() > self.novelty.threshold
        has_moved = ((window != window[:1]) & self.is_recent).any(0)
        return is_far | (self.can_show & ~has_moved).any()


class IsUnfit:
    """Whether a `Watch` that began with this window would have to act on its residuals.

    It would drop an outlier or estimate noise, and so predict from other readings than these.
    """

    def __init__(self, monitor: Monitor, lags: int) -> None:
        self.monitor, exact = monitor, torch.zeros_like(monitor.mean_square)
        own, sensors = torch.arange(monitor.lags), len(exact)
        self.steps = (torch.arange(lags - monitor.lags + 1)[:, None] + own).flatten()
        # Each of the oldest rows has only those behind it, which end the last of the windows.
        weights = [
            torch.from_numpy(
                monitor.weights(exact, own.flip(0).lt(lost).repeat_interleave(sensors))
            )
            for lost in own
        ]
        self.weights = torch.cat([w.roll(lost * sensors, 0) for lost, w in enumerate(weights)], 1)
        self.bias = -monitor.usual.mean @ torch.cat(weights, 1)
        self.limits = torch.from_numpy(monitor.limits(exact)[:, min(lags, SPAN)].copy())

    def __call__(self, window: Tensor) -> Tensor:
        sensors = window.shape[1]
        windows = window.index_select(0, self.steps).view(-1, len(self.weights))
        residuals = (windows[-1:] @ self.weights + self.bias).view(-1, sensors)
        if len(windows) > 1:
            newer = windows[:-1] @ self.weights[:, :sensors] + self.bias[:sensors]
            residuals = torch.cat([newer, residuals])
        sizes = torch.stack([residuals[:SPAN].square().sum(0), residuals[:SPAN].sum(0).square()])
        is_unfit = (residuals.abs().max() > self.monitor.outlier) | (sizes > self.limits).any()
        if orbit := self.monitor.orbit:
            is_unfit |= orbit.whole(windows[:1, : orbit.centres[0].numel()])[0] > ON_ORBIT
        return is_unfit
