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
        variances, rest = values.new_zeros(len(axes)), 0.0
        for block in blocks.unique():
            others = values[blocks != block]
            held = values[blocks == block] - others.mean(0)
            own = leading_modes(others - others.mean(0), len(axes))
            along = held @ own.T
            variances[: len(own)] += along.square().sum(0) / rows
            rest += float((held - along @ own).square().sum()) / rows / max(1, width - len(own))
        return cls(mean, axes, variances.clamp(min=rest + 1e-9), rest + 1e-9)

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

    def precision(self, noise_variance: Tensor) -> Tensor:
        """Of values with independent noise of variance (width,) added."""
        return torch.cholesky_inverse(
            torch.linalg.cholesky(self.covariance + noise_variance.diag())
        )

    def distance(self, values: Tensor, noise_variance: Tensor) -> Tensor:
        """(rows,) squared Mahalanobis distance of the entries that are not NaN."""
        distances = values.new_zeros(len(values))
        for rows, missing in gap_patterns(values):
            covariance = (self.covariance + noise_variance.diag())[~missing][:, ~missing]
            apart = (values[rows] - self.mean)[:, ~missing]
            root = torch.linalg.cholesky(covariance)
            distances[rows] = (
                torch.linalg.solve_triangular(root, apart.T, upper=False).square().sum(0)
            )
        return distances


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
