"""Many small dense networks as one batched computation, and what their outputs mean."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from flowuq.errors import FlowUQError

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "silu": functional.silu,
    "tanh": torch.tanh,
}
LEAST_SCALE = 1e-3
MOST_WEIGHTS = 600_000_000


class Networks(nn.Module, ABC):
    """Several networks that are trained and asked together."""

    @abstractmethod
    def forward(self, features: Tensor, joined: Tensor) -> Tensor:
        """An encoder's two sets of features, to (members, rows, outputs)."""

    @abstractmethod
    def only(self, members: Tensor) -> Self:
        """The networks that a (members,) boolean picks, ready to predict."""

    @abstractmethod
    def stored_fields(self) -> dict[str, Any]:
        """The arguments that make it again, for a saved model."""


class Perceptrons(Networks):
    """Dense networks of one shape, which take one batched product for each layer.

    For each layer, `weights` is (members, inputs, outputs) and `biases` (members, 1, outputs).
    The joined features are more inputs of the layer `join_at`, where 0 is the first.
    """

    def __init__(
        self, weights: Sequence[Tensor], biases: Sequence[Tensor], activation: str, join_at: int
    ) -> None:
        super().__init__()
        self.weights, self.biases = nn.ParameterList(weights), nn.ParameterList(biases)
        self.activation, self.join_at = activation, join_at
        self.requires_grad_(False)

    @classmethod
    def glorot(
        cls,
        members: int,
        sizes: Sequence[int],
        joined: int,
        join_at: int,
        activation: str,
        generator: torch.Generator,
    ) -> Self:
        if (count := members * sizes[-1] * sizes[-2]) > MOST_WEIGHTS:
            raise FlowUQError(
                f"The networks' last layers would have {count:,} weights, and the limit is "
                f"{MOST_WEIGHTS:,}. Set model.head=reduced, or use fewer members or components."
            )
        weights = []
        for layer, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
            inputs += joined * (layer == join_at)
            bound = math.sqrt(6 / (inputs + outputs))
            weights.append(
                torch.empty(members, inputs, outputs).uniform_(-bound, bound, generator=generator)
            )
        biases = [torch.zeros(members, 1, outputs) for outputs in sizes[1:]]
        return cls(weights, biases, activation, join_at).requires_grad_()

    def layers(self) -> Iterator[tuple[Tensor, Tensor]]:
        return zip(self.weights.parameters(), self.biases.parameters(), strict=True)

    def forward(self, features: Tensor, joined: Tensor) -> Tensor:
        *_, (weight, bias) = self.layers()
        return torch.baddbmm(bias, self.last_inputs(features, joined), weight)

    def last_inputs(self, features: Tensor, joined: Tensor) -> Tensor:
        """(members, rows, width): what the last layer is given."""
        x = features
        for layer, (weight, bias) in enumerate(self.layers()):
            x = ACTIVATIONS[self.activation](x) if layer else x.expand(len(weight), -1, -1)
            if layer == self.join_at and joined.shape[1]:
                x = torch.cat([x, joined.to(x.dtype).expand(len(weight), -1, -1)], -1)
            if layer < len(self.weights) - 1:
                x = torch.baddbmm(bias, x, weight)
        return x

    def only(self, members: Tensor) -> Self:
        fields, picked = self.stored_fields(), slice(None) if members.all() else members
        for name in ("weights", "biases"):
            fields[name] = [each[picked] for each in fields[name]]
        return type(self)(**fields)

    def stored_fields(self) -> dict[str, Any]:
        return {
            "weights": [each.data for each in self.weights],
            "biases": [each.data for each in self.biases],
            "activation": self.activation,
            "join_at": self.join_at,
        }


def mixture_width(components: int, outputs: int) -> int:
    return components * (1 + 2 * outputs)


def mixture_parts(raw: Tensor, components: int) -> tuple[Tensor, ...]:
    """The columns for the logits, the locations and the scales, each (..., components, some)."""
    each = raw.unflatten(-1, (components, -1))
    outputs = each.shape[-1] // 2
    return each.split([1, outputs, outputs], -1)


def mixture(raw: Tensor, components: int) -> tuple[Tensor, Tensor, Tensor]:
    """Read a last layer, (..., width), as a Gaussian mixture, in float32 at any precision.

    Gives log-weights (..., components), and locations and scales (..., components, outputs).
    """
    logits, loc, scale = mixture_parts(raw.float(), components)
    return logits[..., 0].log_softmax(-1), loc, functional.softplus(scale) + LEAST_SCALE
