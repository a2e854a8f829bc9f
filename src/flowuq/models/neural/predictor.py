"""A trained network: from inputs to features, through the layers, to a distribution."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from flowuq.datamodules.examples import Inputs
from flowuq.models.base import Parts, Predictor
from flowuq.models.linear.blend import Expert
from flowuq.models.neural.layers import Networks, Perceptrons, mixture, mixture_parts
from flowuq.models.reduced import Basis
from flowuq.numerics.products import Change, Matrix
from flowuq.uncertainty.distribution import Distribution


class Encoder(ABC):
    lags: int

    @abstractmethod
    def __call__(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Float32 features for the first layer, and those that join at a later one."""


def missing_history(inputs: Inputs, lags: int) -> Tensor:
    """(rows, 1): log(lags / the readings that a row has). With no history, (rows, 0)."""
    return (lags / inputs.depth.clamp(max=lags)).log()[:, None][:, : lags - 1]


@dataclass(frozen=True, eq=False)
class WindowEncoder(Encoder):
    """A linear map of the window and, with history, how much of it is missing."""

    lags: int
    projection: Tensor
    """(window values, features)."""

    def __call__(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        features = inputs.flat(self.lags) @ self.projection
        features = torch.cat([features, missing_history(inputs, self.lags)], 1)
        return features.float(), torch.empty(len(inputs), 0)


@dataclass(frozen=True, eq=False)
class NetworkPredictor(Predictor):
    lags: int
    encoder: Encoder
    layers: Networks
    components: int
    learns_scale: bool
    """Without it, the members' spread is all the uncertainty there is."""
    centre: Tensor
    unit: Tensor
    """(outputs,): the network predicts (target − centre) / unit."""
    basis: Basis | None

    def __call__(self, inputs: Inputs) -> Distribution:
        return self.expanded(self.outputs(inputs))

    def in_parts(self, inputs: Inputs) -> Parts:
        if self.basis is None:
            return super().in_parts(inputs)
        coefficients = self.outputs(inputs)
        return lambda rows: self.expanded(coefficients[rows])

    def expanded(self, outputs: Distribution) -> Distribution:
        return outputs if self.basis is None else self.basis.expand(outputs)

    def outputs(self, inputs: Inputs) -> Distribution:
        return self.from_features(*self.encoder(inputs))

    def members(self, features: Tensor, joined: Tensor) -> list[Distribution]:
        """Each network's own mixture."""
        log_weights, loc, scale = mixture(self.layers(features, joined), self.components)
        loc, weights = self.centre.addcmul(loc, self.unit), log_weights.exp()
        scale = (scale if self.learns_scale else torch.full_like(scale, 1e-6)) * self.unit
        no_share = loc.new_zeros(len(features), 1)
        return [Distribution(*parts, no_share) for parts in zip(loc, scale, weights, strict=True)]

    def from_features(self, features: Tensor, joined: Tensor) -> Distribution:
        """One network's own mixture, or the mean and variance of several together."""
        members = self.members(features, joined)
        if len(members) == 1:
            return members[0]
        means = torch.stack([member.mean for member in members])
        mean = means.mean(0)
        # `var` over a leading axis is ten times slower.
        epistemic = means.sub_(mean).square_().sum(0) / (len(members) - 1)
        variance = torch.stack([member.std for member in members]).square_().mean(0) + epistemic
        return Distribution.gaussian(mean, variance, epistemic / variance)

    def only(self, members: Tensor) -> "NetworkPredictor":
        return replace(self, layers=self.layers.only(members))


@dataclass(frozen=True, eq=False)
class NetworkExpert(Expert):
    lags: int
    network: NetworkPredictor

    def __call__(self, inputs: Inputs) -> Tensor:
        members = self.network.members(*self.network.encoder(inputs))
        return torch.stack([member.mean for member in members]).mean(0)

    def narrowed(self, kept: Change) -> Callable[[Inputs], Tensor]:
        network, layers = self.network, self.network.layers
        if network.components > 1 or not isinstance(layers, Perceptrons):
            return super().narrowed(kept)
        *_, last = layers.layers()
        weights, bias = (mixture_parts(each, 1)[1][:, :, 0] * network.unit for each in last)
        joint = Matrix(kept(weights.flatten(0, 1) / len(weights)).contiguous())
        return _MeanOfMembers(
            network.encoder, layers, joint, kept(network.centre + bias.mean(0)[0])
        )


@dataclass(frozen=True, eq=False)
class _MeanOfMembers:
    """It is linear in what the last layers are given, so it takes one product, and no scales."""

    encoder: Encoder
    layers: Perceptrons
    weights: Matrix
    bias: Tensor

    def __call__(self, inputs: Inputs) -> Tensor:
        given = self.layers.last_inputs(*self.encoder(inputs))
        return self.weights.weighted(given.transpose(0, 1).flatten(1), self.bias)
