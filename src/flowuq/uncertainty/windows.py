"""The true readings behind a window that has gaps or noise: one Gaussian conditioning step."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.linalg import solve_triangular

from flowuq.datamodules.examples import Inputs
from flowuq.numerics.repeats import Remembered
from flowuq.numerics.sampling import stratified_indices
from flowuq.uncertainty.gaussian import BLOCKS, MOST_ROWS, Gaussian

EXAMPLES, DRAWS = 16, 64


@dataclass(frozen=True, eq=False)
class WindowModel:
    """What windows of standardised readings were like in training, its noise included.

    A window is read as y = x + ε, with x ~ `usual` = N(μ, Σ) and ε ~ N(0, D). Given the entries
    that were read, x has the mean y − D·P·(y − μ), where P = (Σ + D)⁻¹ and the other entries of y
    are set to make P·(y − μ) vanish there.
    """

    usual: Gaussian
    examples: Inputs
    """A few typical windows, on which to try what an error in a window does to a prediction."""
    gap_factor: float
    """How much more a dead sensor's filled-in values err than the Gaussian expects."""

    @classmethod
    def fit(cls, inputs: Inputs) -> "WindowModel":
        some = stratified_indices(len(inputs), EXAMPLES)
        examples = inputs[some[torch.arange(EXAMPLES) % len(some)]]
        whole = cls(Gaussian.fit(inputs.windows.flatten(1)), examples, 1.0)
        return replace(whole, gap_factor=_gap_factor(whole, inputs.windows))

    @property
    def lags(self) -> int:
        return self.examples.windows.shape[1]

    def conditioned(
        self, windows: Tensor, missing: Tensor, noise_variance: Tensor, depth: Tensor | None = None
    ) -> Tensor:
        """The mean of the true (rows, lags, sensors) windows.

        All rows lack the same (lags, sensors) entries, and have the same (sensors,) noise. Each
        also lacks whatever lies beyond its `depth`.
        """
        depth = torch.full((len(windows),), self.lags) if depth is None else depth
        apart, noise = windows.flatten(1) - self.usual.mean, noise_variance.numpy()
        # In powers of two, so that rows of many depths share one factorisation.
        short = self.lags - int(depth.min())
        oldest = np.array(min(self.lags, short and 2 ** (short - 1).bit_length()))
        if short or missing.any():
            unread, lag, coupling, root = self._unread(noise, missing.numpy(), oldest)
            is_unread = lag >= depth[:, None]
            given = apart[:, unread].masked_fill_(is_unread, 0)
            apart[:, unread] = given
            # Each row lacks a leading part of `unread`, whose root is the leading part of `root`.
            half = solve_triangular(root.T, apart @ coupling, upper=True, left=False)
            half.masked_fill_(~is_unread, 0)
            apart[:, unread] = given.sub_(solve_triangular(root, half, upper=False, left=False))
        if noise.any():
            apart -= (apart @ self._precision(noise)).mul_(noise_variance.repeat(self.lags))
        return apart.add_(self.usual.mean).view_as(windows)

    def errors(
        self, missing: Tensor, noise_variance: Tensor, margin: float = 1.0, depth: int | None = None
    ) -> Tensor:
        """(DRAWS, lags, sensors) errors of `conditioned`, if the noise has `margin` times the
        variance that it assumes. They are made on the same draws every time."""
        truth, noise = self._draws
        read = truth + noise * (margin * noise_variance).sqrt()
        depths = torch.full((DRAWS,), depth or self.lags)
        return truth - self.conditioned(read, missing, noise_variance, depths)

    @cached_property
    def _precision(self) -> Remembered[Tensor]:
        return Remembered(self._precision_under, len(self.usual.mean) ** 2)

    def _precision_under(self, noise_variance: Tensor) -> Tensor:
        variance = noise_variance.repeat(self.lags)
        return self.usual.precision(variance) if variance.any() else self.usual.power(-1)

    @cached_property
    def _unread(self) -> Remembered[tuple[Tensor, ...]]:
        return Remembered(self._factorised, len(self.usual.mean) ** 2)

    def _factorised(self, noise: Tensor, missing: Tensor, oldest: Tensor) -> tuple[Tensor, ...]:
        """For the `missing` entries and then those of the `oldest` lags, from the last backwards:
        their places, the greatest depth that lacks each, their columns of P, and their own root."""
        lag = torch.arange(self.lags)[:, None].expand_as(missing).masked_fill(missing, self.lags)
        lag, order = lag.flatten().sort(descending=True, stable=True)
        is_kept = lag >= self.lags - oldest
        coupling = self._precision(noise.numpy())[unread := order[is_kept]].T
        return unread, lag[is_kept], coupling, torch.linalg.cholesky(coupling[unread])

    @cached_property
    def _draws(self) -> tuple[Tensor, Tensor]:
        """Windows and unit noise, whose second moments are exact along the leading axes."""
        usual, shape = self.usual, (DRAWS, *self.examples.windows.shape[1:])
        generator = torch.Generator().manual_seed(0)
        normal = torch.randn(DRAWS, 2, len(usual.mean), generator=generator, dtype=torch.float64)
        leading = usual.axes[: DRAWS // 2]
        along = normal @ leading.T
        exact = torch.linalg.qr(along.flatten(1)).Q.view_as(along) * math.sqrt(DRAWS)
        truth, noise = (normal + (exact - along) @ leading).unbind(1)
        return (usual.mean + truth @ usual.power(0.5)).view(shape), noise.reshape(shape)


def _gap_factor(whole: WindowModel, windows: Tensor) -> float:
    """Fit the first two thirds of the windows, and try filling in dead sensors on the rest."""
    rows, lags, sensors = windows.shape
    start = rows * 2 // 3
    if start < 2 * BLOCKS or sensors < 2 or lags * sensors > MOST_ROWS:
        return 1.0
    earlier = replace(whole, usual=Gaussian.fit(windows[:start].flatten(1)))
    later, exact = windows[start:][stratified_indices(rows - start, 32)], windows.new_zeros(sensors)
    ratios = []
    for dead in torch.arange(sensors).split(math.ceil(sensors / 4)):
        missing = torch.zeros(lags, sensors, dtype=torch.bool).index_fill_(1, dead, True)
        # Models lean on a sensor's level over the window far more than on single readings.
        made, expected = (
            errors[..., dead].mean(1).square().mean(0)
            for errors in (
                later - earlier.conditioned(later, missing, exact),
                earlier.errors(missing, exact),
            )
        )
        ratios.append(made / expected)
    return float(torch.cat(ratios).median().sqrt().clamp(1, 3))
