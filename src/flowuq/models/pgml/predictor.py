"""A trained guided network: theory, features, layers, and the correction to an estimate."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules.examples import Inputs, Scaling
from flowuq.errors import FlowUQError
from flowuq.models.layers import Layers
from flowuq.models.network_predictor import Encoder, NetworkPredictor
from flowuq.models.pgml.theory import Guidance, Known, Theory
from flowuq.uncertainty.distribution import Distribution

LARGEST_LOG_FACTOR = 5.0
FARTHEST = 5.0  # scaled features stop this far outside their training range


@dataclass(frozen=True, eq=False)
class Guide:
    """A theory, fed in physical units."""

    theory: Theory
    plain: Encoder
    """What the first layer gets unless the theory says otherwise."""
    reading_scaling: Scaling
    parameter_scaling: Scaling

    def __call__(self, inputs: Inputs) -> tuple[Tensor, int, Tensor | None]:
        """All features, (views, rows, width); how many are the first layer's; and the estimate.

        The second view, if there is one, is the mirror image.
        """
        answer = self.theory(Known(inputs, self.reading_scaling, self.parameter_scaling))
        views = [self._features(view, inputs) for view in (answer, answer.mirrored) if view]
        estimate = answer.estimate
        return (
            torch.stack([torch.cat(view, 1) for view in views]),
            views[0][0].shape[1],
            None if estimate is None else self._checked(estimate, inputs),
        )

    def _features(self, view: Guidance, inputs: Inputs) -> tuple[Tensor, Tensor]:
        first = self.plain(inputs)[0] if view.inputs is None else self._checked(view.inputs, inputs)
        return first, self._checked(view.features, inputs)

    def _checked(self, values: np.ndarray, inputs: Inputs) -> Tensor:
        values = np.asarray(values, dtype=np.float32)
        name = type(self.theory).__name__
        if values.ndim != 2 or len(values) != len(inputs):
            raise FlowUQError(
                f"The theory {name} gave shape {values.shape} for {len(inputs)} rows. "
                "It must give (rows, features)."
            )
        if not np.isfinite(values).all():
            raise FlowUQError(f"The theory {name} gave NaN or infinity. Check it and its inputs.")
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
        return self.encoded(inputs)[0]

    def encoded(self, inputs: Inputs) -> tuple[tuple[Tensor, Tensor], Tensor, Tensor | None]:
        """The two sets of features, how far each row's lie outside training, and the estimate."""
        features, first, estimate = self.guide(inputs)
        features = features.sub_(self.scaling.centre).div_(self.scaling.unit)
        beyond = (features[0] - features[0].clamp(self.low, self.high)).norm(dim=1, keepdim=True)
        by_row = features.clamp_(self.low - FARTHEST, self.high + FARTHEST).permute(1, 2, 0)
        return (by_row[:, :first], by_row[:, first:]), beyond, estimate


@dataclass(frozen=True, eq=False)
class MirroredLayers(Layers):
    """Averages each row's output with its mirror image's, f(x) = (g(x) ± g(mirror x)) / 2."""

    signs: Tensor
    """(outputs,): −1 where the mirror negates a last-layer output, else 1."""

    def __call__(self, features: Tensor, joined: Tensor) -> Tensor:
        rows, _, views = features.shape
        raw = super().__call__(*(x.permute(2, 0, 1).flatten(0, 1) for x in (features, joined)))
        if views == 1:
            return raw
        return raw[:, :rows].addcmul(raw[:, rows:], self.signs.to(raw)) / 2


@dataclass(frozen=True, eq=False)
class Correction:
    """target = estimate + c, or estimate · exp(c) for a positive output."""

    target_scaling: Scaling
    positive: Tensor
    """(outputs,) boolean."""

    def between(self, estimate: Tensor, targets: Tensor) -> Tensor:
        """The c that leads to these standardised targets."""
        truth = targets * self.target_scaling.unit + self.target_scaling.centre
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

    def outputs(self, inputs: Inputs) -> Distribution:
        features, beyond, estimate = self.encoder.encoded(inputs)
        raw = self.from_features(*features)
        growth = 1 + (self.caution * beyond).square()
        share = 1 - (1 - raw.epistemic_share) / growth
        wide = replace(
            raw,
            scale=raw.scale * growth.sqrt()[..., None],
            epistemic_share=share.expand_as(raw.std),
        )
        if self.correction is None or estimate is None:
            return wide
        return self.correction.applied(estimate, wide)
