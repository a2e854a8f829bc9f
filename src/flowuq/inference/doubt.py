"""What gaps and noise in a window add to the variance of a prediction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from flowuq.numerics.factors import Picked, Pointwise, Values, dense
from flowuq.uncertainty.distribution import Distribution


@dataclass(frozen=True, eq=False)
class Doubt:
    """What is not known of a window, as it shows in the prediction."""

    spread: Tensor | None
    """(draws, points): a factor of the covariance that it adds, unless only marginals matter."""
    variance: Values
    """(points,), or (rows, 1, points) where the rows differ."""
    coefficients: "Doubt | None"

    @classmethod
    def shown_by(cls, trial: Distribution, central: int, factor: float) -> "Doubt":
        """`trial` predicts from so many `central` windows, then from each with errors added."""
        means = trial.mean.unflatten(0, (-1, central))
        spread = (means[1:] - means[0]).flatten(0, 1)
        spread.mul_(factor / math.sqrt(len(spread)))
        coefficients = cls.shown_by(own, central, factor) if (own := trial.coefficients) else None
        return cls(spread, torch.linalg.vecdot(spread, spread, dim=0), coefficients)

    @classmethod
    def picked(cls, doubts: Sequence["Doubt"], which: Tensor) -> "Doubt":
        """Row i has `doubts[which[i] − 1]`, or none at all where `which` is zero."""
        variances = [dense(each.variance) for each in doubts]
        table = torch.stack([torch.zeros_like(variances[0]), *variances])
        inner = [each.coefficients for each in doubts if each.coefficients]
        return cls(None, Picked(table[:, None], which), cls.picked(inner, which) if inner else None)

    @property
    def marginal(self) -> "Doubt":
        return replace(self, spread=None)

    def added_to(self, prediction: Distribution) -> Distribution:
        """By the law of total variance. Both are standardised."""
        coefficients, own = prediction.coefficients, prediction.held("scale")
        if coefficients and self.coefficients:
            coefficients = self.coefficients.added_to(coefficients)
        share = prediction.held("epistemic_share")
        return prediction.changed(
            scale=Pointwise(_with_doubt, own, self.variance),
            epistemic_share=Pointwise(_share_with_doubt, own, self.variance, share),
            spread=None if self.spread is None else self.spread.expand(len(prediction), -1, -1),
            coefficients=coefficients,
        )


def _with_doubt(scale: Tensor, doubt: Tensor) -> Tensor:
    return torch.addcmul(doubt, scale, scale, out=scale).sqrt_()


def _share_with_doubt(scale: Tensor, doubt: Tensor, share: Tensor) -> Tensor:
    variance = scale[:, :1].square_()
    return variance.div_(variance + doubt)[:, 0].mul_(share)
