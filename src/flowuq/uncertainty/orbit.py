"""The closed curve, or small surface, that the readings of a regular flow keep to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from flowuq.numerics.repeats import Remembered, alike
from flowuq.numerics.sampling import stratified_indices
from flowuq.numerics.whitening import whitening_of
from flowuq.uncertainty.gaussian import BLOCKS

MOST_CENTRES, MOST_LAGS = 256, 4
WIDTH = 2.0
JITTER = 1e-10
ON_ORBIT = 1e-6
"""A mean square distance of standardised readings."""


@dataclass(frozen=True, eq=False)
class Orbit:
    """A Gaussian cannot see a gain error on a periodic flow, since it accepts any amplitude.

    This measures the distance from the surface through the training windows, as the variance that
    a Gaussian process has left after seeing them: d² ≈ (1 − kᵀK⁻¹k)·WIDTH / 2.
    """

    centres: Tensor
    """(centres, lags, sensors)."""

    @classmethod
    def fit(cls, windows: Tensor) -> "Orbit | None":
        """None unless the last block of windows keeps to the surface through those before it."""
        windows = windows[stratified_indices(len(windows), MOST_CENTRES), :MOST_LAGS]
        cut = len(windows) * (BLOCKS - 1) // BLOCKS
        is_regular = cut and cls(windows[:cut]).distances(windows[cut:].numpy()).max() < ON_ORBIT
        return cls(windows) if is_regular else None

    def is_left(self, windows: np.ndarray, noise: float) -> np.ndarray:
        """(rows,): whether windows lie further off than this mean noise variance explains."""
        return self.distances(windows) > ON_ORBIT + 6 * noise

    def distances(self, windows: np.ndarray) -> np.ndarray:
        """(rows,): the mean square distance of the readings that are not NaN."""
        values = windows[:, : self.centres.shape[1]].reshape(len(windows), -1)
        read, found = ~np.isnan(values), np.zeros(len(values))
        for rows in alike(read):
            if (own := read[rows[0]]).any():
                found[rows] = self._surfaces(own)(torch.from_numpy(values[rows][:, own])).numpy()
        return found

    @cached_property
    def whole(self) -> "Surface":
        """For windows without gaps."""
        return Surface(self.centres.flatten(1))

    @cached_property
    def _surfaces(self) -> "Remembered[Surface]":
        return Remembered(self._surface, len(self.centres) ** 2)

    def _surface(self, read: Tensor) -> "Surface":
        return Surface(self.centres.flatten(1)[:, read])


class Surface:
    """Through (centres, values) points. Calling it gives the (rows,) distances of others."""

    def __init__(self, centres: Tensor) -> None:
        self.rate = 1 / (WIDTH * centres.shape[1])
        self.slopes, self.offsets = 2 * self.rate * centres.T, -self.rate * centres.square().sum(1)
        identity = torch.eye(len(centres), dtype=centres.dtype)
        self.whitening = whitening_of(self._kernel(centres) + JITTER * identity).T

    def __call__(self, values: Tensor) -> Tensor:
        return (1 - (self._kernel(values) @ self.whitening).square().sum(1)) * (WIDTH / 2)

    def _kernel(self, values: Tensor) -> Tensor:
        own = values.square().sum(1, keepdim=True) * self.rate
        return (self.offsets.addmm(values, self.slopes) - own).exp()
