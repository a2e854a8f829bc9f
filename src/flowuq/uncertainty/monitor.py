"""How well windows of readings fit those of training, and the noise that would explain a misfit."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from flowuq.uncertainty.gaussian import Gaussian, gap_patterns

MOST_LAGS, MOST_VALUES = 24, 160
SPAN = 32
"""The rows over which residuals are judged together."""
LEAST_OUTLIER = 6.0
NOISE_ITERATIONS = 10


def monitored_lags(sensors: int, available: int) -> int:
    return min(available, MOST_LAGS, max(2, MOST_VALUES // sensors))


@dataclass(frozen=True, eq=False)
class Monitor:
    """Windows are (rows, lags, sensors), standardised, newest first and NaN where missing.

    With noise of variance D on top of `usual` = N(μ, Σ), let P = (Σ + D)⁻¹ over the entries that
    were read, and w = P·(y − μ). The residual w_i / √P_ii says how far reading i is from what all
    the others predict of it. Those of the newest readings are N(0, 1), and independent in time.
    """

    usual: Gaussian
    outlier: float
    """A residual that held-out blocks never came near."""
    mean_square: Tensor
    """(sensors,): of residuals over `SPAN` rows, at its largest in held-out blocks, or 1."""

    @classmethod
    def fit(cls, windows: Tensor) -> "Monitor":
        """`windows` are consecutive and have no gaps."""
        exact = windows.new_zeros(windows.shape[2])
        plain = cls(Gaussian.fit(windows.flatten(1)), LEAST_OUTLIER, exact + 1)
        residuals = plain.newest(windows, exact)
        # New rows have residuals of about unit size, and these show how unevenly they come.
        residuals /= residuals.square().mean().sqrt().clamp(0.5, 1)
        squares = residuals.square().unfold(0, min(SPAN, len(windows)), 1).mean(2)
        outlier = max(LEAST_OUTLIER, 2 * float(residuals.abs().max()))
        return cls(plain.usual, outlier, squares.amax(0).clamp(min=1))

    @property
    def lags(self) -> int:
        return len(self.usual.mean) // len(self.mean_square)

    def residuals(self, window: Tensor, noise: Tensor) -> Tensor:
        """(lags, sensors): those of every reading of one window, under this noise variance."""
        precision = self._precision(window.isnan().flatten(), noise)
        return (self._apart(window) @ precision / precision.diag().sqrt()).view_as(window)

    def newest(self, windows: Tensor, noise: Tensor) -> Tensor:
        """(rows, sensors): the residuals of each window's newest readings, NaN where missing."""
        found, sensors = torch.empty_like(windows[:, 0]), len(noise)
        for rows, missing in gap_patterns(windows.flatten(1)):
            precision = self._precision(missing, noise)[:, :sensors]
            found[rows] = self._apart(windows[rows]) @ precision / precision.diag().sqrt()
        return found

    def likeliest_noise(self, windows: Tensor, least: Tensor) -> Tensor:
        """(sensors,): the variance that best explains the windows, or `least` if that is enough.

        The likelihood is stationary where Σ w_i² = Σ P_ii over each sensor's readings. Multiplying
        the variance by their ratio leads there.
        """
        groups = [
            (self._apart(windows[rows]), missing)
            for rows, missing in gap_patterns(windows.flatten(1))
        ]
        noise = least + windows.nan_to_num().square().amax((0, 1)).clamp(min=1)
        for _ in range(NOISE_ITERATIONS):
            sums = noise.new_zeros(2, len(self.usual.mean))
            for apart, missing in groups:
                precision = self._precision(missing, noise)
                sums[0] += (apart @ precision).square().sum(0)
                sums[1] += len(apart) * precision.diag()
            seen, expected = sums.view(2, self.lags, -1).sum(1)
            noise = (noise * seen / expected).nan_to_num().maximum(least)
        return noise.where(noise - least > (least + self._resolution) / 2, least)

    @cached_property
    def _resolution(self) -> Tensor:
        """(sensors,): the variance of an exact reading, given the others of its window."""
        return self.mean_square / self.usual.power(-1).diag().view(self.lags, -1).mean(0)

    def _apart(self, windows: Tensor) -> Tensor:
        return (windows.flatten(-2) - self.usual.mean).nan_to_num()

    def _precision(self, missing: Tensor, noise: Tensor) -> Tensor:
        return self.usual.precision(noise.repeat(self.lags), missing)
