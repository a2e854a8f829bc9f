"""A Gaussian of standardised readings, fitted so that it holds for new ones too."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from flowuq.numerics.pod import leading_modes
from flowuq.numerics.repeats import Remembered, alike
from flowuq.numerics.sampling import stratified_indices

MOST_ROWS = 2048
BLOCKS = 5
MOST_OVER_MEDIAN = 10
LEAST_VARIANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Gaussian:
    """N(mean, axesᵀ·diag(variances)·axes), with the variance `rest` in every other direction."""

    mean: Tensor
    axes: Tensor
    variances: Tensor
    rest: float

    @classmethod
    def fit(cls, values: Tensor) -> "Gaussian":
        """Fit (rows, width) values of about unit size.

        The variance along the k-th axis is that of held-out blocks along the k-th axis of the
        other blocks. The sample's own eigenvalues would promise far too much when width ≈ rows.
        """
        values = values[stratified_indices(len(values), MOST_ROWS)]
        rows, width = values.shape
        mean = values.mean(0)
        axes = leading_modes(values - mean, min(width, max(1, rows * 3 // 5)))
        blocks = torch.arange(rows) * BLOCKS // rows
        by_block = values.new_zeros(len(blocks.unique()), len(axes) + 1)
        for block, found in zip(blocks.unique(), by_block, strict=True):
            others = values[blocks != block]
            held = values[blocks == block] - others.mean(0)
            own = leading_modes(others - others.mean(0), len(axes))
            along = held @ own.T
            found[: len(own)] = along.square().mean(0)
            found[-1] = (held - along @ own).square().sum(1).mean() / max(1, width - len(own))
        # One odd row, such as a simulation's first, must not blur all that the others show.
        variances = by_block.mean(0).minimum(MOST_OVER_MEDIAN * by_block.median(0).values)
        rest = float(variances[-1]) + LEAST_VARIANCE
        return cls(mean, axes, variances[:-1].clamp(min=rest), rest)

    def power(self, exponent: float) -> Tensor:
        """The covariance to that power, (width, width)."""
        along = self.variances**exponent
        if len(self.axes) == len(self.mean):
            return self.axes.T * along @ self.axes
        rest = self.rest**exponent
        return self.axes.T * (along - rest) @ self.axes + rest * torch.eye(len(self.mean)).double()

    @cached_property
    def covariance(self) -> Tensor:
        return self.power(1)

    def precision(self, noise_variance: Tensor, missing: Tensor | None = None) -> Tensor:
        """Of values with (width,) independent noise added; zero where they are `missing`."""
        return precision_of_read(self.covariance + noise_variance.diag(), missing)[0]

    def distance(self, values: np.ndarray, noise_variance: np.ndarray) -> np.ndarray:
        """(rows,) squared Mahalanobis distance of the entries that are not NaN.

        `values` and the variance of their noise are (rows, width).
        """
        missing, apart = self.apart(values)
        variance, distances = np.where(missing, np.inf, noise_variance), np.empty(len(values))
        for rows in alike(variance):
            own = apart[rows]
            distances[rows] = np.vecdot(own @ self._precisions(variance[rows[0]]), own)
        return distances

    def apart(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of (rows, width) values are missing, and values − mean with zeros there."""
        missing, apart = np.isnan(values), values - self._mean
        apart[missing] = 0
        return missing, apart

    @cached_property
    def _mean(self) -> np.ndarray:
        return self.mean.numpy()

    @cached_property
    def _precisions(self) -> Remembered[np.ndarray]:
        return Remembered(self._precision_under, len(self.mean) ** 2)

    def _precision_under(self, variance: Tensor) -> np.ndarray:
        return self.precision(variance.nan_to_num(posinf=0), variance.isinf()).numpy()


def precision_of_read(
    covariance: Tensor, missing: Tensor | None, columns: int | None = None
) -> tuple[Tensor, Tensor]:
    """The precision of the entries that were read, zero at the others, and their Cholesky root.

    With `columns`, only so many of its first columns are worked out.
    """
    if missing is not None and missing.any():
        read = (~missing).to(covariance.dtype)
        # A missing entry becomes an independent one of unit variance, which changes no other.
        alone = covariance * read.outer(read) + (1 - read).diag()
        precision, root = precision_of_read(alone, None, columns)
        return precision * read[:columns], root
    root = torch.linalg.cholesky(covariance)
    if columns is None:
        return torch.cholesky_inverse(root), root
    return torch.cholesky_solve(torch.eye(len(root), columns, dtype=root.dtype), root), root
