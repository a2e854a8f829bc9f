"""A blend of experts that each predict POD coefficients."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor

from flowuq.datamodules.examples import Inputs
from flowuq.models.base import Parts, Predictor
from flowuq.numerics.factors import LowRank, expanded
from flowuq.numerics.products import Change, Matrix
from flowuq.uncertainty.distribution import Distribution


class Expert(ABC):
    lags: int
    """It serves only rows with at least this many readings."""

    @abstractmethod
    def __call__(self, inputs: Inputs) -> Tensor:
        """(rows, steps × rank) coefficients."""

    def narrowed(self, kept: Change) -> Callable[[Inputs], Tensor]:
        """For the outputs that `kept` takes from a last axis. Override it to skip the others."""
        return partial(_narrowed, self, kept)


def _narrowed(expert: Expert, kept: Change, inputs: Inputs) -> Tensor:
    return kept(expert(inputs))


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
    stacked = torch.stack(predictions)
    weights = weights.to(stacked.dtype)[:, None]
    mean = (stacked * weights).sum(0)
    return mean, (weights @ stacked.sub_(mean).square_().mT).sum(0)[0]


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
        present = levels.unique().tolist()
        for level in present:
            blend = self.blends[level]
            own = (levels == level).nonzero()[:, 0] if len(present) > 1 else slice(None)
            if known:
                predictions = [self._kept(known[i][own]) for i in blend.experts]
            else:
                some = inputs[own]
                predictions = [self._narrowed[i](some) for i in blend.experts]
            mean[own], factor[own], share[own] = (part.float() for part in blend(predictions))
        if not known:
            mean += self.drift

        def part(rows: slice) -> Distribution:
            loc, ones = mean[rows, None], torch.ones_like(factor[rows])
            used = levels[rows].unique()
            weights = (factor[rows] * (levels[rows, None] == used))[:, None]
            scales = (LowRank(weights, Matrix(stds[used])) for stds in self._stds)
            coefficients = Distribution(loc, next(scales), ones, share[rows])
            field = expanded(loc, self._modes)
            return Distribution(field, next(scales), ones, share[rows], coefficients=coefficients)

        return part

    @cached_property
    def _modes(self) -> Matrix:
        return Matrix(self.modes)

    @cached_property
    def _stds(self) -> tuple[Tensor, Tensor]:
        """Each blend's, in the coefficients and in the field."""
        pairs = ((blend.coefficient_std, blend.field_std) for blend in self.blends)
        of_coefficients, of_field = map(torch.stack, zip(*pairs, strict=True))
        return of_coefficients, of_field

    @cached_property
    def _narrowed(self) -> list[Callable[[Inputs], Tensor]]:
        return [expert.narrowed(self._kept) for expert in self.experts]

    def _kept(self, coefficients: Tensor) -> Tensor:
        """The coefficients of each step that the basis has modes for."""
        rank = len(self.modes)
        by_step = coefficients.unflatten(-1, (len(self.drift) // rank, -1))
        return by_step[..., :rank].flatten(-2)
