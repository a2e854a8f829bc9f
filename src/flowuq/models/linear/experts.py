"""Trained maps from a window of readings to POD coefficients."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flowuq.datamodules.examples import Inputs
from flowuq.models.linear.blend import Expert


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


@dataclass(frozen=True, eq=False)
class LinearExpert(Expert):
    lags: int
    weights: Tensor
    """(window values, outputs)."""
    bias: Tensor

    def __call__(self, inputs: Inputs) -> Tensor:
        return self.bias.addmm(inputs.flat(self.lags).to(self.bias.dtype), self.weights)


@dataclass(frozen=True, eq=False)
class KernelExpert(Expert):
    """bias + Σ_j exp(−|stretch·x − centre_j|²)·weights_j."""

    lags: int
    stretch: Tensor
    centres: Tensor
    weights: Tensor
    bias: Tensor

    def __call__(self, inputs: Inputs) -> Tensor:
        stretched = inputs.flat(self.lags).to(self.bias.dtype, copy=True).mul_(self.stretch)
        kernel = square_distances(stretched, self.centres).neg_().exp_()
        return self.bias.addmm(kernel, self.weights)
