"""Whether a row's present readings and parameters are like any in training."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from flowuq.datamodules.offsets import run_lengths
from flowuq.uncertainty.gaussian import Gaussian


@dataclass(frozen=True, eq=False)
class Novelty:
    """Flags rows whose inputs lie far from those of training, or whose sensor has stuck."""

    usual: Gaussian
    threshold: float
    stuck_after: Tensor
    """(sensors,): this many equal readings in a row were never nearly reached in training."""

    # Readings rounded to two digits of their range are not strange.
    TOLERANCE = 1e-4

    @classmethod
    def fit(cls, readings: Tensor, parameters: Tensor, noise: Tensor) -> "Novelty":
        """`noise` is one draw of the training noise, shaped like `readings`."""
        inputs = torch.cat([readings + noise, parameters], 1)
        usual, width = Gaussian.fit(inputs), inputs.shape[1]
        distances = usual.distance(inputs.numpy(), np.full(inputs.shape, cls.TOLERANCE))
        chi_square_bound = width + 5 * math.sqrt(2 * width) + 5
        threshold = max(2 * float(np.quantile(distances, 0.99)), chi_square_bound)
        return cls(usual, threshold, 2 * _repeats(readings).amax(0) + 4)

    def __call__(self, readings: Tensor, parameters: Tensor, noise_variance: Tensor) -> Tensor:
        """(rows,) booleans for (rows, sensors) readings with that much extra noise."""
        inputs = np.concatenate([readings.numpy(), parameters.numpy()], 1)
        variance = np.full(inputs.shape, self.TOLERANCE)
        variance[:, : readings.shape[1]] += noise_variance.numpy()
        return torch.from_numpy(self.usual.distance(inputs, variance) > self.threshold)

    def precision(self, noise_variance: Tensor) -> Tensor:
        """The matrix of that distance, for rows without gaps that have this (sensors,) noise."""
        unread = len(self.usual.mean) - len(noise_variance)
        return self.usual.precision(functional.pad(noise_variance, (0, unread)) + self.TOLERANCE)

    def stuck(self, readings: Tensor) -> Tensor:
        """(rows, sensors) booleans for consecutive readings."""
        return _repeats(readings) >= self.stuck_after


def _repeats(readings: Tensor) -> Tensor:
    """How many equal readings end at each row, (rows, sensors)."""
    return run_lengths(readings != readings.roll(1, 0))
