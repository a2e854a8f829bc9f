"""Many small dense networks as one batched computation, and what their outputs mean."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "silu": functional.silu,
    "tanh": torch.tanh,
}
LEAST_SCALE = 1e-3


@dataclass(frozen=True, eq=False)
class Layers:
    weights: tuple[Tensor, ...]
    """(members, inputs, outputs) for each layer."""
    biases: tuple[Tensor, ...]
    """(members, 1, outputs)."""
    activation: str
    join_at: int
    """The layer whose input the joined features are added to; 0 is the first."""

    @classmethod
    def glorot(
        cls,
        members: int,
        sizes: Sequence[int],
        joined: int,
        join_at: int,
        activation: str,
        generator: torch.Generator,
    ) -> "Layers":
        weights = []
        for layer, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
            inputs += joined * (layer == join_at)
            bound = math.sqrt(6 / (inputs + outputs))
            weights.append(
                torch.empty(members, inputs, outputs).uniform_(-bound, bound, generator=generator)
            )
        biases = tuple(torch.zeros(members, 1, outputs) for outputs in sizes[1:])
        return cls(tuple(weights), biases, activation, join_at)

    def __call__(self, features: Tensor, joined: Tensor) -> Tensor:
        """(rows, features) and (rows, joined) to (members, rows, outputs)."""
        members = len(self.weights[0])
        x = features.expand(members, -1, -1)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if layer:
                x = ACTIVATIONS[self.activation](x)
            if layer == self.join_at and joined.shape[1]:
                x = torch.cat([x, joined.to(x.dtype).expand(members, -1, -1)], -1)
            x = torch.baddbmm(bias, x, weight)
        return x

    def only(self, members: Tensor) -> "Layers":
        if members.all():
            return self
        weights, biases = (tuple(t[members] for t in part) for part in (self.weights, self.biases))
        return replace(self, weights=weights, biases=biases)


def mixture_width(components: int, outputs: int) -> int:
    return components * (1 + 2 * outputs)


def mixture(raw: Tensor, components: int) -> tuple[Tensor, Tensor, Tensor]:
    """Read a last layer, (..., width), as a Gaussian mixture, in float32 at any precision.

    Gives log-weights (..., components), and locations and scales (..., components, outputs).
    """
    each = raw.float().unflatten(-1, (components, -1))
    outputs = each.shape[-1] // 2
    logits, loc, scale = each.split([1, outputs, outputs], -1)
    return logits[..., 0].log_softmax(-1), loc, functional.softplus(scale) + LEAST_SCALE
