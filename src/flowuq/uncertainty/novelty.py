"""Whether a row's present readings and parameters are like any in training."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from flowuq.uncertainty.gaussian import Gaussian, runs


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
        distances = usual.distance(inputs, inputs.new_full((width,), cls.TOLERANCE))
        chi_square_bound = width + 5 * math.sqrt(2 * width) + 5
        threshold = max(2 * float(distances.quantile(0.99)), chi_square_bound)
        return cls(usual, threshold, 2 * _run_lengths(readings).amax(0) + 4)

    def __call__(self, readings: Tensor, parameters: Tensor, noise_variance: Tensor) -> Tensor:
        """(rows,) booleans for (rows, sensors) readings with that much extra noise."""
        inputs, exact = (
            torch.cat([readings, parameters], 1),
            parameters.new_zeros(parameters.shape[1]),
        )
        distances = [
            self.usual.distance(
                inputs[rows], torch.cat([noise_variance[rows.start], exact]) + self.TOLERANCE
            )
            for rows in runs(noise_variance)
        ]
        return torch.cat(distances) > self.threshold

    def stuck(self, readings: Tensor) -> Tensor:
        """(rows, sensors) booleans for consecutive readings."""
        return _run_lengths(readings) >= self.stuck_after


def _run_lengths(readings: Tensor) -> Tensor:
    """How many equal readings end at each row, (rows, sensors)."""
    row = torch.arange(len(readings))[:, None]
    changed = readings != readings.roll(1, 0)
    return row + 1 - (row * changed).cummax(0).values
