"""How well windows of readings fit those of training."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from flowuq.numerics.repeats import Remembered, alike
from flowuq.uncertainty.gaussian import Gaussian, precision_of_read
from flowuq.uncertainty.orbit import Orbit

MOST_LAGS, MOST_VALUES = 24, 160
SPAN = 32
"""The rows over which residuals are judged together."""
LEAST_OUTLIER = 6.0


def monitored_lags(sensors: int) -> int:
    return min(MOST_LAGS, max(2, MOST_VALUES // sensors))


@dataclass(frozen=True, eq=False)
class Monitor:
    """Windows are (rows, lags, sensors), standardised, newest first and NaN where missing.

    With noise of variance D on top of `usual` = N(μ, Σ), let P = (Σ + D)⁻¹ over the entries that
    were read. The residual (P·(y − μ))_i / √P_ii says how far reading i is from what all the others
    predict of it. Those of the newest readings are about N(0, 1), and independent in time.
    """

    usual: Gaussian
    outlier: float
    """A residual that training never came near."""
    mean_square: Tensor
    """(sensors,): of `SPAN` residuals in a row, at its largest in training, or 1."""
    rounding: Tensor
    """(sensors,): the variance that rounding added to the training readings."""
    orbit: Orbit | None

    @classmethod
    def fit(cls, windows: Tensor, rounding: Tensor) -> "Monitor":
        """`windows` are in order of time. The Gaussian is fitted to those without gaps."""
        is_whole = windows.sum((1, 2)).isfinite()
        whole = windows if is_whole.all() else windows[is_whole]
        exact = windows.new_zeros(windows.shape[2])
        plain = cls(Gaussian.fit(whole.flatten(1)), LEAST_OUTLIER, exact + 1, rounding, None)
        parts = (plain.newest(part.numpy(), exact.numpy()) for part in windows.split(2048))
        residuals = torch.from_numpy(np.concatenate(list(parts)))
        # New rows have residuals of about unit size. These show how unevenly they come.
        residuals /= residuals.square().mean().sqrt().clamp(0.5, 1)
        squares = residuals.square().unfold(0, min(SPAN, len(windows)), 1).mean(2)
        outlier = max(LEAST_OUTLIER, 2 * float(residuals.abs().max()))
        orbit = Orbit.fit(whole) if len(whole) == len(windows) else None
        return cls(plain.usual, outlier, squares.amax(0).clamp(min=1), rounding, orbit)

    @cached_property
    def lags(self) -> int:
        return len(self.usual.mean) // len(self.mean_square)

    @cached_property
    def resolution(self) -> Tensor:
        """(sensors,): the variance of an exact reading, given the others of its window."""
        return self.mean_square / self.usual.power(-1).diag().view(self.lags, -1).mean(0)

    @cached_property
    def offset_resolution(self) -> Tensor:
        """(sensors,): the variance of a sensor's offset, as estimated from one window."""
        sensors = len(self.mean_square)
        precision = self.usual.power(-1).view(self.lags, sensors, self.lags, sensors)
        return self.mean_square / precision.sum((0, 2)).diag()

    def residuals(self, window: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """(lags, sensors): those of every reading of one window, under this noise variance."""
        (missing,), apart = self.usual.apart(window.reshape(1, -1))
        weights = self.weights(torch.tensor(noise), torch.tensor(missing), window.size)
        return (apart @ weights).reshape(window.shape)

    def newest(self, windows: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """(rows, sensors): the residuals of each window's newest readings, NaN where missing."""
        missing, apart = self.usual.apart(windows.reshape(len(windows), -1))
        found = np.empty((len(windows), len(noise)))
        for rows in alike(missing):
            found[rows] = apart[rows] @ self._newest_weights(noise, missing[rows[0]])
        return found

    def weights(self, noise: Tensor, missing: Tensor, count: int | None = None) -> np.ndarray:
        """(lags × sensors, count): from y − μ to the first `count` residuals, or the newest."""
        covariance = self.usual.covariance + noise.repeat(self.lags).diag()
        precision, _ = precision_of_read(covariance, missing, count or len(noise))
        return (precision / precision.diag().sqrt()).contiguous().numpy()

    @cached_property
    def _newest_weights(self) -> Remembered[np.ndarray]:
        return Remembered(self.weights, len(self.usual.mean) * len(self.mean_square))

    def limits(self, noise: Tensor) -> np.ndarray:
        """(2, SPAN + 1, sensors): the most that n residuals' squares, and squared sum, come to."""
        # Noise is steadier than the flow, whose residuals come in bursts.
        usual = 1 + (self.mean_square - 1) * self.resolution / (self.resolution + noise)
        count = np.arange(SPAN + 1)[:, None]
        return np.stack([1.5 * count + 5 * np.sqrt(2 * count), 20 * count]) * usual.numpy()
