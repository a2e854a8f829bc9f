"""The true readings behind a window that has gaps or noise: one Gaussian conditioning step."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from flowuq.datamodules.examples import Inputs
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

    def conditioned(self, windows: Tensor, missing: Tensor, noise_variance: Tensor) -> Tensor:
        """The mean of the true (rows, lags, sensors) windows.

        All rows lack the same (lags, sensors) entries, and have the same (sensors,) noise.
        """
        gaps, apart = missing.flatten(), windows.flatten(1) - self.usual.mean
        precision = self._precision(tuple(noise_variance.tolist()))
        if gaps.any():
            apart[:, gaps], coupling = 0, precision[gaps]
            apart[:, gaps] = -torch.linalg.solve(coupling[:, gaps], coupling @ apart.T).T
        if noise_variance.any():
            apart -= (apart @ precision).mul_(noise_variance.repeat(self.lags))
        return apart.add_(self.usual.mean).view_as(windows)

    def errors(self, missing: Tensor, noise_variance: Tensor, margin: float = 1.0) -> Tensor:
        """(DRAWS, lags, sensors) errors of `conditioned`, if the noise has `margin` times the
        variance that it assumes. They are made on the same draws every time."""
        truth, noise = self._draws
        read = truth + noise * (margin * noise_variance).sqrt()
        return truth - self.conditioned(read, missing, noise_variance)

    @cached_property
    def _precision(self) -> Callable[[tuple[float, ...]], Tensor]:
        @lru_cache(maxsize=4)
        def under(noise_variance: tuple[float, ...]) -> Tensor:
            variance = self.usual.mean.new_tensor(noise_variance).repeat(self.lags)
            return self.usual.precision(variance) if variance.any() else self.usual.power(-1)

        return under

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
