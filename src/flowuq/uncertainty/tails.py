"""The shape of a standardised error: a Gaussian, or a heavier-tailed scale mixture of them."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor

from flowuq.numerics.interpolation import interpolated

REACH, STEPS = 8.0, 4096


def mean_absolute(loc: Tensor, scale: Tensor | float) -> Tensor:
    """E|X| for X ~ N(loc, scale²)."""
    z = loc / (scale * math.sqrt(2))
    return loc * z.erf() + z.square().neg_().exp_().mul_(scale * math.sqrt(2 / math.pi))


@dataclass(frozen=True)
class Tails:
    """Z = s·N(0, 1) with unit variance, where log s has standard deviation `heaviness`.

    s takes three values (the Gauss–Hermite rule), which keeps every score in closed form.
    """

    heaviness: float = 0.0

    @cached_property
    def parts(self) -> list[tuple[float, float]]:
        """(probability, standard deviation) of each Gaussian."""
        if self.heaviness == 0:
            return [(1.0, 1.0)]
        weights = np.array([1, 4, 1]) / 6
        scales = np.exp(self.heaviness * math.sqrt(3) * np.array([-1, 0, 1]))
        scales /= math.sqrt(weights @ scales**2)
        return list(zip(weights.tolist(), scales.tolist(), strict=True))

    def cdf(self, z: Tensor) -> Tensor:
        total = torch.zeros_like(z)
        for weight, scale in self.parts:
            total.add_((z / (-scale * math.sqrt(2))).erfc_(), alpha=weight / 2)
        return total

    def density(self, z: Tensor) -> Tensor:
        square, total = z.square(), torch.zeros_like(z)
        for weight, scale in self.parts:
            # Far smaller values would be subnormal, which processors handle slowly.
            bell = (square * (-0.5 / scale**2)).clamp_(min=-60).exp_()
            total.add_(bell, alpha=weight / (scale * math.sqrt(2 * math.pi)))
        return total

    def log_density(self, z: Tensor) -> Tensor:
        # Factoring out the widest Gaussian keeps the sum finite however far out z lies.
        half_square, widest = z.square().mul_(-0.5), self.parts[-1][1]
        total = torch.full_like(z, self.parts[-1][0] / widest)
        for weight, scale in self.parts[:-1]:
            ratio = (half_square * (scale**-2 - widest**-2)).clamp_(min=-60).exp_()
            total.add_(ratio, alpha=weight / scale)
        return total.log_().add_(half_square, alpha=widest**-2).sub_(math.log(2 * math.pi) / 2)

    def quantile(self, probability: float) -> float:
        normal = NormalDist().inv_cdf(probability)
        return (
            math.copysign(np.interp(abs(normal), *self._table), normal)
            if self.heaviness
            else normal
        )

    def from_normal(self, normal: Tensor) -> Tensor:
        """The values of Z at the same probabilities as the standard normal values `normal`."""
        if not self.heaviness:
            return normal
        place = normal.add(REACH).mul_(STEPS / (2 * REACH)).clamp_(0, STEPS - 1)
        return interpolated(self._even_table.to(normal.dtype), place)[0]

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        """Standard normal values from zero up, and Z at the same probabilities."""
        z = torch.linspace(0, 1, 4096, dtype=torch.float64).square() * 8 * self.parts[-1][1]
        return -torch.special.ndtri(self.cdf(-z)).numpy(), z.numpy()

    @cached_property
    def _even_table(self) -> Tensor:
        """(1, STEPS + 1): Z at even steps of the normal value."""
        normal = np.linspace(-REACH, REACH, STEPS + 1)
        return torch.from_numpy(np.sign(normal) * np.interp(np.abs(normal), *self._table))[None]
