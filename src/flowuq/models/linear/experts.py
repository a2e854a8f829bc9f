"""Trained maps from a window of readings to POD coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from flowuq.datamodules.examples import Inputs
from flowuq.models.linear.blend import Expert
from flowuq.numerics.products import Change, Matrix

FAINTEST = -60
"""The log of a kernel's least value. Far smaller ones are subnormal, which is slow."""


def square_distances(a: Tensor, b: Tensor) -> Tensor:
    """(len(a), len(b)): |a_i − b_j|² for each pair of rows."""
    own, other = (torch.linalg.vector_norm(each, dim=1).square_() for each in (a, b))
    return other.addmm(a, b.T, alpha=-2).add_(own[:, None]).clamp_(min=0)


def fading(lags: int, sensors: int, parameters: int, fades: bool = True) -> Tensor:
    """Weights for `Inputs.flat(lags)`: their squares sum to one, and older readings may fade.

    Parameters weigh as much as all readings together.
    """
    age = torch.arange(lags, dtype=torch.float64) * fades
    recency = (age + 1) ** -0.5 * (-age / lags).exp()
    parts = [recency.repeat_interleave(sensors), recency.new_ones(parameters)]
    weights = torch.cat([part / part.norm() for part in parts])
    return weights / weights.norm()


class _Regression(Expert):
    weights: Tensor
    bias: Tensor

    def narrowed(self: Any, kept: Change) -> Expert:
        return replace(self, weights=kept(self.weights).contiguous(), bias=kept(self.bias))

    @cached_property
    def _weights(self) -> Matrix:
        return Matrix(self.weights)


@dataclass(frozen=True, eq=False)
class LinearExpert(_Regression):
    lags: int
    weights: Tensor
    """(window values, outputs)."""
    bias: Tensor

    def __call__(self, inputs: Inputs) -> Tensor:
        return self._weights.weighted(inputs.flat(self.lags).to(self.bias.dtype), self.bias)


@dataclass(frozen=True, eq=False)
class KernelExpert(_Regression):
    """bias + Σ_j exp(−|stretch·x − centre_j|²)·weights_j."""

    lags: int
    stretch: Tensor
    centres: Tensor
    weights: Tensor
    bias: Tensor

    def __call__(self, inputs: Inputs) -> Tensor:
        stretched = inputs.flat(self.lags).to(self.bias.dtype, copy=True).mul_(self.stretch)
        twice, less_squares = self._centres
        own = torch.linalg.vector_norm(stretched, dim=1, keepdim=True).square_()
        kernel = twice.weighted(stretched, less_squares).sub_(own).clamp_(FAINTEST, 0).exp_()
        return self._weights.weighted(kernel, self.bias)

    @cached_property
    def _centres(self) -> tuple[Matrix, Tensor]:
        return Matrix(2 * self.centres.T), -self.centres.square().sum(1)
