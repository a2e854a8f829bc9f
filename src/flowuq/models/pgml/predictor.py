"""A trained guided network: theory, features, layers, and the correction to an estimate."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules.examples import Inputs, Scaling
from flowuq.errors import FlowUQError
from flowuq.models.neural.layers import ACTIVATIONS, Perceptrons
from flowuq.models.neural.predictor import Encoder, NetworkPredictor
from flowuq.models.pgml.theory import Guidance, Known, Theory
from flowuq.uncertainty.distribution import Distribution

LARGEST_LOG_FACTOR = 5.0
FARTHEST = 5.0  # scaled features stop this far outside their training range


@dataclass(frozen=True, eq=False)
class Guide:
    """A theory, fed in physical units."""

    theory: Theory
    plain: Encoder | None
    """What the first layer gets, for a theory that gives no inputs."""
    reading_scaling: Scaling
    parameter_scaling: Scaling

    def __call__(self, inputs: Inputs) -> Guidance:
        """The theory's answer, with `inputs` filled in."""
        answer = self.theory(Known(inputs, self.reading_scaling, self.parameter_scaling))
        if self.plain:
            answer = replace(answer, inputs=self.plain(inputs)[0].numpy())
        name = type(self.theory).__name__
        for values in (answer.inputs, answer.features, answer.estimate):
            if values is None:
                continue
            if np.ndim(values) != 2 or len(values) != len(inputs):
                raise FlowUQError(
                    f"The theory {name} gave shape {np.shape(values)} for {len(inputs)} rows. "
                    "It must give (rows, features)."
                )
            if not np.isfinite(values).all():
                raise FlowUQError(f"The theory {name} gave NaN or infinity. Check its inputs.")
        return answer


def first_width(guidance: Guidance) -> int:
    return np.asarray(guidance.inputs).shape[1]


def stacked(guidance: Guidance) -> Tensor:
    """Inputs and then features, (width, views, rows). A second view is the mirror image."""
    views = [view for view in (guidance, guidance.mirrored) if view]
    first, (rows, joined) = first_width(guidance), views[0].features.shape
    values = np.empty((first + joined, len(views), rows), dtype=np.float32)
    for index, view in enumerate(views):
        values[:first, index], values[first:, index] = np.asarray(view.inputs).T, view.features.T
    return torch.from_numpy(values)


@dataclass(frozen=True, eq=False)
class GuidedEncoder(Encoder):
    """Its features are (rows, features, views)."""

    lags: int
    guide: Guide
    scaling: Scaling
    low: Tensor
    high: Tensor
    """(width,): the scaled features' range in training."""

    def __call__(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        return self.encoded(self.guide(inputs))[:2]

    def encoded(self, guidance: Guidance) -> tuple[Tensor, Tensor, Tensor]:
        """The two sets of features, and each row's square distance outside their range."""
        centre, unit, low, high = (
            each[:, None, None]
            for each in (self.scaling.centre, self.scaling.unit, self.low, self.high)
        )
        values = stacked(guidance).sub_(centre).div_(unit)
        own = values[:, :1]
        beyond = own.clamp(low, high).sub_(own).square_().sum(0).T
        by_row = values.clamp_(low - FARTHEST, high + FARTHEST).permute(2, 0, 1)
        first = first_width(guidance)
        return by_row[:, :first], by_row[:, first:], beyond


class MirroredPerceptrons(Perceptrons):
    """Averages each row's output with its mirror image's, f(x) = (g(x) ± g(mirror x)) / 2."""

    def __init__(self, signs: Tensor, **perceptrons: Any) -> None:
        """`signs` is (outputs,): −1 where the mirror negates a last-layer output, else 1."""
        super().__init__(**perceptrons)
        self.signs = signs

    def stored_fields(self) -> dict[str, Any]:
        return super().stored_fields() | {"signs": self.signs}

    def forward(self, features: Tensor, joined: Tensor) -> Tensor:
        rows, _, views = features.shape
        # Rows run along the last axis, which makes layers this narrow twice as fast on a CPU.
        x, joined = (part.permute(1, 2, 0).flatten(1)[None] for part in (features, joined))
        for layer, (weight, bias) in enumerate(self.layers()):
            if layer:
                x = ACTIVATIONS[self.activation](x)
            if layer == self.join_at:
                x = torch.cat([x, joined.to(x.dtype).expand(len(x), -1, -1)], 1)
            x = torch.baddbmm(bias.mT, weight.mT, x.expand(len(weight), -1, -1))
        if views == 2:
            x = x[..., :rows].addcmul(x[..., rows:], self.signs.to(x)[:, None]) / 2
        return x.mT


@dataclass(frozen=True, eq=False)
class Correction:
    """target = estimate + c, or estimate · exp(c) for a positive output."""

    target_scaling: Scaling
    positive: Tensor
    """(outputs,) boolean."""

    def between(self, estimate: Tensor, targets: Tensor) -> Tensor:
        """The c that leads to these standardised targets."""
        truth = self.target_scaling.restored(targets)
        return torch.where(self.positive, (truth / estimate).log(), truth - estimate).float()

    def applied(self, estimate: Tensor, c: Distribution) -> Distribution:
        """The standardised targets. A factor's spread is carried over to first order."""
        estimate, scaling = estimate[:, None], self.target_scaling
        product = estimate * c.loc.clamp(-LARGEST_LOG_FACTOR, LARGEST_LOG_FACTOR).exp()
        loc = torch.where(self.positive, product, estimate + c.loc)
        scale = torch.where(self.positive, product * c.scale, c.scale)
        return replace(
            c, loc=((loc - scaling.centre) / scaling.unit).float(), scale=scale / scaling.unit
        )


@dataclass(frozen=True, eq=False)
class GuidedPredictor(NetworkPredictor):
    encoder: GuidedEncoder
    correction: Correction | None
    caution: float
    """Members that agree may all be wrong outside training, so doubt grows with the distance."""

    @property
    def knows_mirror_images(self) -> bool:
        return bool(self.encoder.guide.theory.negated_by_mirror)

    def outputs(self, inputs: Inputs) -> Distribution:
        guidance = self.encoder.guide(inputs)
        features, joined, beyond = self.encoder.encoded(guidance)
        raw = self.from_features(features, joined)
        growth = 1 + self.caution**2 * beyond
        share = (1 - (1 - raw.epistemic_share) / growth).expand_as(raw.std)
        wide = replace(raw, scale=raw.scale * growth.sqrt()[..., None], epistemic_share=share)
        if self.correction is None:
            return wide
        return self.correction.applied(torch.tensor(guidance.estimate), wide)
