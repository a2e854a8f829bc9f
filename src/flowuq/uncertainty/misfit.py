"""What would explain windows of readings that do not fit training: noise, rounding or a fault."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from flowuq.numerics.repeats import gap_patterns
from flowuq.uncertainty.gaussian import precision_of_read
from flowuq.uncertainty.monitor import Monitor

ITERATIONS = 8
SMOOTH_STEPS = 4.0
CLEAR_OFFSET = 30
"""Times the variance that the flow leaves to an offset: the constant part is then over 3σ."""


@dataclass(frozen=True, eq=False)
class Misfit:
    """Each sensor's errors since some step, as white noise or as that plus a lasting part.

    The lasting part has the correlation K in time: a third each of a constant, a slow wander and
    the sensor's own signal. That is how a wrong offset, drift, gain or wiring looks.
    """

    monitor: Monitor
    windows: Tensor
    """(windows, lags, sensors), which do not overlap."""
    age: int
    """The errors began this many steps ago. If that is within a window, there is only one."""
    before: Tensor
    """(sensors,): the noise variance until then."""
    least: Tensor
    """(sensors,): the variance that is known to be there."""

    @cached_property
    def white(self) -> Tensor:
        """(sensors,): the likeliest variance of white noise, or `least` if that is enough."""
        found = self._white[0]
        return found.where(
            found - self.least > (self.least + self.monitor.resolution) / 2, self.least
        )

    @cached_property
    def lasting(self) -> Tensor:
        """(sensors,): the variance of the lasting part, or zeros if white noise does as well."""
        white, _, plain_fit = self._white
        rest, lasting, fit = self._likeliest((white / 2).maximum(self.least), white / 2 + 1e-12)
        # Twice the gain in log-likelihood is χ² with under one degree of freedom for each sensor.
        sensors, gain = len(white), 2 * (fit - plain_fit) / float(self.monitor.mean_square.mean())
        # The flow's own slow changes last too, so a fault must stand out from them and from noise.
        stands_out = lasting > rest.maximum(CLEAR_OFFSET * self.monitor.offset_resolution)
        return lasting * stands_out * (gain > 10 + sensors + 2 * math.sqrt(sensors))

    @cached_property
    def _white(self) -> tuple[Tensor, Tensor, float]:
        largest = self.windows.nan_to_num().square().amax((0, 1)).clamp(min=1)
        return self._likeliest(self.least + largest / 10, 0 * largest)

    def _likeliest(self, white: Tensor, lasting: Tensor) -> tuple[Tensor, Tensor, float]:
        """The variances that these lead to, and their log-likelihood.

        With w = P·(y − μ), it is stationary where wᵀ·K·w = tr(P·K) for each part's K. Multiplying
        each variance by that ratio leads there.
        """
        (lags, sensors), shapes = self.windows.shape[1:], self._shapes
        earlier = (1 - shapes[0, :, :, 0].diag()).outer(self.before).flatten()
        groups = list(gap_patterns(self.windows.flatten(1)))
        sizes, least = torch.stack([white, lasting]), torch.stack([self.least, 0 * self.least])
        for _ in range(ITERATIONS):
            blocks = (shapes * sizes[:, None, None]).sum(0).diag_embed().transpose(1, 2)
            covariance = self.monitor.usual.covariance + blocks.reshape(lags * sensors, -1)
            covariance.diagonal().add_(earlier + 1e-13 * covariance.diag())
            seen, expected, fit = *sizes.new_zeros(2, lags, lags, sensors), 0.0
            for rows, missing in groups:
                precision, root = precision_of_read(covariance, missing)
                apart = (self.windows[rows].flatten(1) - self.monitor.usual.mean).nan_to_num()
                w = apart @ precision
                fit -= float((w * apart).sum() / 2 + len(rows) * root.diag().log().sum())
                w = w.view(-1, lags, sensors)
                seen += (w[:, None] * w[:, :, None]).sum(0)
                expected += len(rows) * precision.view(lags, sensors, lags, -1).diagonal(0, 1, 3)
            ratio = (shapes * seen).sum((1, 2)) / (shapes * expected).sum((1, 2))
            sizes = (sizes * ratio).nan_to_num().maximum(least)
        return sizes[0], sizes[1], fit

    @cached_property
    def _shapes(self) -> Tensor:
        """(2, lags, lags, sensors): the correlations in time of the two parts."""
        lags, sensors = self.windows.shape[1:]
        signal = self.monitor.usual.covariance.view(lags, sensors, lags, -1).diagonal(0, 1, 3)
        lag = torch.arange(lags, dtype=signal.dtype)
        apart, is_since = (lag[:, None] - lag)[..., None], (lag < self.age).to(lag)
        wander = (-0.5 * (apart / SMOOTH_STEPS).square()).exp()
        lasting = (1 + wander + signal / signal.diagonal().mean(1)) / 3
        shapes = torch.stack([(apart == 0).to(lag).expand_as(lasting), lasting])
        return shapes * is_since.outer(is_since)[..., None]
