"""The closed curve, or small surface, that the readings of a regular flow keep to."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flowuq.numerics.sampling import stratified_indices
from flowuq.uncertainty.gaussian import BLOCKS, gap_patterns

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
        is_regular = cut and cls(windows[:cut]).distances(windows[cut:]).max() < ON_ORBIT
        return cls(windows) if is_regular else None

    def is_left(self, windows: Tensor, noise: Tensor) -> Tensor:
        """(rows,): whether windows lie further off than (rows, sensors) noise variance explains."""
        return self.distances(windows) > ON_ORBIT + 6 * noise.mean(1)

    def distances(self, windows: Tensor) -> Tensor:
        """(rows,): the mean square distance of the readings that are not NaN."""
        values = windows[:, : self.centres.shape[1]].flatten(1)
        found = values.new_zeros(len(values))
        for rows, missing in gap_patterns(values):
            if count := int((~missing).sum()):
                centres = self.centres.flatten(1)[:, ~missing]
                among, across = (
                    torch.cdist(centres, each).square_().div_(-WIDTH * count).exp_()
                    for each in (centres, values[rows][:, ~missing])
                )
                root = torch.linalg.cholesky(among + JITTER * torch.eye(len(among)))
                known = torch.linalg.solve_triangular(root, across, upper=False).square_().sum(0)
                found[rows] = (1 - known) * WIDTH / 2
        return found
