"""A Gaussian of standardised readings, fitted so that it holds for new ones too."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from flowuq.numerics.pod import leading_modes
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

    def distance(self, values: Tensor, noise_variance: Tensor) -> Tensor:
        """(rows,) squared Mahalanobis distance of the entries that are not NaN."""
        distances = values.new_zeros(len(values))
        for rows, missing in gap_patterns(values):
            apart = (values[rows] - self.mean).nan_to_num()
            distances[rows] = (apart @ self.precision(noise_variance, missing) * apart).sum(1)
        return distances


def precision_of_read(covariance: Tensor, missing: Tensor | None) -> tuple[Tensor, Tensor]:
    """The precision of the entries that were read, zero at the others, and their Cholesky root."""
    if missing is None or not missing.any():
        root = torch.linalg.cholesky(covariance)
        return torch.cholesky_inverse(root), root
    read = (~missing).nonzero()
    inverse, root = precision_of_read(covariance[read, read.T], None)
    return torch.zeros_like(covariance).index_put_((read, read.T), inverse), root


def gap_patterns(values: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Each distinct pattern of NaN, (width,), after the rows that have it."""
    missing = values.isnan()
    groups: dict[bytes, list[int]] = {}
    for row, pattern in enumerate(np.packbits(missing.numpy(), axis=1)):
        groups.setdefault(pattern.tobytes(), []).append(row)
    for rows in groups.values():
        yield torch.tensor(rows), missing[rows[0]]


def runs(*keys: Tensor) -> Iterator[slice]:
    """The stretches of consecutive rows over which none of the (rows, …) `keys` changes."""
    changes = torch.stack([(key[1:] != key[:-1]).flatten(1).any(1) for key in keys]).any(0)
    starts = [0, *(changes.nonzero()[:, 0] + 1).tolist()]
    return map(slice, starts, [*starts[1:], len(keys[0])])
