"""A blend of experts that each predict POD coefficients."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import reduce

import torch
from torch import Tensor

from flowuq.datamodules.examples import Inputs
from flowuq.models.base import Parts, Predictor
from flowuq.uncertainty.distribution import Distribution


class Expert(ABC):
    lags: int
    """It serves only rows with at least this many readings."""

    @abstractmethod
    def __call__(self, inputs: Inputs) -> Tensor:
        """(rows, steps × rank) coefficients."""


@dataclass(frozen=True, eq=False)
class HistoryBlend:
    """The blend for rows that have at least `lags` readings."""

    lags: int
    experts: tuple[int, ...]
    weights: Tensor
    """(experts, outputs), summing to one over the experts."""
    coefficient_std: Tensor
    """(outputs,): the blend's held-out rms error."""
    field_std: Tensor
    """(steps × points,): the same in the field, with what the basis leaves out."""
    disagreement: float
    """The experts' usual variance about the blend, summed over the outputs."""

    def __call__(self, predictions: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """From each expert's (rows, outputs): the mean, a factor on the std, the epistemic share.

        Up to half of the variance follows how far the experts disagree on each row.
        """
        mean, apart = weighted_mean(predictions, self.weights)
        usual = min(self.disagreement / float(self.coefficient_std.square().sum()), 0.5)
        doubt = usual * apart.double()[:, None] / (self.disagreement + 1e-300)
        return mean, (1 - usual + doubt).sqrt(), doubt / (1 - usual + doubt)


def weighted_mean(predictions: list[Tensor], weights: Tensor) -> tuple[Tensor, Tensor]:
    """The weighted mean of (rows, outputs) predictions, and their (rows,) variance about it."""
    weights = weights.to(reduce(torch.promote_types, (each.dtype for each in predictions)))
    pairs = list(zip(predictions, weights, strict=True))
    mean, apart = weights.new_zeros(predictions[0].shape), weights.new_zeros(len(predictions[0]))
    for prediction, weight in pairs:
        mean.addcmul_(prediction, weight)
    for prediction, weight in pairs:
        apart.addmv_((prediction - mean).square_(), weight)
    return mean, apart


@dataclass(frozen=True, eq=False)
class BlendedExperts(Predictor):
    lags: int
    experts: tuple[Expert, ...]
    blends: tuple[HistoryBlend, ...]
    modes: Tensor
    """(rank, points)."""
    drift: Tensor
    """(outputs,): added to predictions of what comes after the training record."""

    def __call__(self, inputs: Inputs) -> Distribution:
        return self.in_parts(inputs)(slice(None))

    def in_parts(self, inputs: Inputs, known: list[Tensor] | None = None) -> Parts:
        """`known` gives each expert's held-out predictions of these training rows."""
        mean, factor, share = (torch.empty(len(inputs), n) for n in (len(self.drift), 1, 1))
        needs = torch.tensor([blend.lags for blend in self.blends[1:]])
        levels = (needs <= inputs.depth[:, None]).sum(1)
        present = levels.unique()
        for level in present:
            blend = self.blends[level]
            own = levels == level if len(present) > 1 else slice(None)
            some = inputs[own]
            predictions = [known[i][own] if known else self.experts[i](some) for i in blend.experts]
            blended = blend([self._kept(each) for each in predictions])
            mean[own], factor[own], share[own] = (part.float() for part in blended)
        if not known:
            mean += self.drift

        def part(rows: slice) -> Distribution:
            used, which = levels[rows].unique(return_inverse=True)
            blends = [self.blends[level] for level in used]

            def gaussian(loc: Tensor, stds: list[Tensor]) -> Distribution:
                std = factor[rows] * (stds[0] if len(stds) == 1 else torch.stack(stds)[which])
                return Distribution(
                    loc[:, None], std[:, None], loc.new_ones(len(loc), 1), share[rows]
                )

            by_step = mean[rows].unflatten(1, (-1, len(self.modes)))
            return replace(
                gaussian((by_step @ self.modes).flatten(1), [r.field_std for r in blends]),
                coefficients=gaussian(mean[rows], [r.coefficient_std for r in blends]),
            )

        return part

    def _kept(self, coefficients: Tensor) -> Tensor:
        """The coefficients of each step that the basis has modes for."""
        rank = len(self.modes)
        return coefficients.unflatten(1, (len(self.drift) // rank, -1))[..., :rank].flatten(1)
