"""Experts that each predict POD coefficients, averaged by their errors on held-out blocks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules.examples import Inputs
from flowuq.models.base import Fit, Predictor
from flowuq.models.reduced import LEAST_VARIANCE, Basis, Reduction
from flowuq.uncertainty.distribution import Distribution

if TYPE_CHECKING:
    from flowuq.datamodules.problem import Problem

# Treats this share of each expert's error as its own, so that near-ties share the weight.
EVENNESS = 0.01
LEAST_WEIGHT = 0.03
RANK_TOLERANCE = 1e-3


class Expert(ABC):
    lags: int
    """It serves only rows with at least this many readings."""

    @abstractmethod
    def __call__(self, inputs: Inputs) -> Tensor:
        """(rows, steps × rank) coefficients."""


@dataclass(frozen=True, eq=False)
class Candidate:
    kind: str
    expert: Expert
    held_out: Tensor
    """(rows, steps × rank): its prediction of each row from the other blocks."""


def bands(steps: int, rank: int) -> Tensor:
    """(steps × rank,): groups of outputs that share their choices: steps 1, 2 to 3, 4 to 7, …

    Modes never choose apart. The basis has seen the held-out blocks, which makes faint modes look
    less predictable than they are; the error summed over modes has no such bias.
    """
    return (torch.arange(steps) + 1).log2().long().repeat_interleave(rank)


@dataclass(frozen=True, eq=False)
class Rung:
    """The blend for rows that have at least `lags` readings."""

    lags: int
    experts: tuple[int, ...]
    weights: Tensor
    """(experts, outputs), summing to one over the experts."""
    variance: Tensor
    """(outputs,): the blend's held-out mean square error."""
    disagreement: float
    """The experts' usual variance about the blend, as a share of that error."""

    def blend(self, predictions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Mean, variance and epistemic share from (experts, rows, outputs) predictions.

        Up to half of the variance follows how far the experts disagree on each row.
        """
        mean, apart = _blend(predictions, self.weights)
        usual = min(self.disagreement, 0.5)
        doubt = usual * apart[:, None] / (self.disagreement * self.variance.sum() + 1e-300)
        return mean, self.variance * (1 - usual + doubt), doubt / (1 - usual + doubt)


def _blend(predictions: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    mean = (predictions * weights[:, None]).sum(0)
    return mean, ((predictions - mean).square_() @ weights[..., None]).sum((0, 2))


@dataclass(frozen=True, eq=False)
class Stack(Predictor):
    lags: int
    experts: tuple[Expert, ...]
    rungs: tuple[Rung, ...]
    outputs: Tensor
    """Which of the experts' coefficients the basis keeps."""
    basis: Basis

    def __call__(self, inputs: Inputs) -> Distribution:
        return self.basis.expand(self.coefficients(inputs))

    def coefficients(self, inputs: Inputs, known: list[Tensor] | None = None) -> Distribution:
        """`known` gives each expert's predictions for these rows, in place of asking it."""
        mean, variance = torch.empty(2, len(inputs), len(self.outputs))
        share = torch.empty(len(inputs), 1)
        reached = torch.tensor([rung.lags for rung in self.rungs[1:]]) <= inputs.depth[:, None]
        for level in reached.sum(1).unique():
            rung, rows = self.rungs[level], reached.sum(1) == level
            some = inputs[rows]
            predictions = [known[i][rows] if known else self.experts[i](some) for i in rung.experts]
            blended = rung.blend(torch.stack(predictions)[..., self.outputs])
            mean[rows], variance[rows], share[rows] = (part.float() for part in blended)
        return Distribution.gaussian(mean, variance, share)


def stack(
    problem: "Problem", reduction: Reduction, candidates: list[Candidate], rank: int | None = None
) -> Fit:
    """Choose the weights for each length of history, and the rank, from held-out errors."""
    truth, depth = reduction.coefficients.flatten(1), problem.depth
    steps, ladder = problem.targets.steps, sorted({c.expert.lags for c in candidates})
    band = bands(steps, reduction.rank)
    weights = {}
    for lags in ladder:
        able = torch.tensor([c.expert.lags <= lags for c in candidates])
        rows = depth >= lags
        errors = [c.held_out[rows] - truth[rows] for c in candidates if c.expert.lags <= lags]
        weights[lags] = truth.new_zeros(len(candidates), len(band))
        weights[lags][able] = _weights(torch.stack(errors), band)

    top, rows = weights[ladder[-1]], depth >= ladder[-1]
    blended = sum(weight * c.held_out[rows] for weight, c in zip(top, candidates, strict=True))
    if rank is None:
        rank = reduction.rank if problem.modes else _useful_rank(blended, truth[rows], reduction)
    outputs = torch.arange(len(band)).view(steps, -1)[:, :rank].flatten()

    used = [i for i in range(len(candidates)) if any(w[i, outputs].any() for w in weights.values())]
    chosen = [candidates[i] for i in used]
    rungs = []
    for lags in ladder:
        own, rows = weights[lags][used][:, outputs], depth >= lags
        members = own.any(1).nonzero()[:, 0].tolist()
        predictions = torch.stack([chosen[i].held_out[rows][:, outputs] for i in members])
        mean, apart = _blend(predictions, own[members])
        variance = (mean - truth[rows][:, outputs]).square().mean(0) + LEAST_VARIANCE
        # A rung is needed from the longest history that its experts really use.
        needs = max(chosen[i].expert.lags for i in members) if lags == ladder[-1] else lags
        rungs = [rung for rung in rungs if rung.lags < needs]
        rungs.append(
            Rung(
                needs, tuple(members), own[members], variance, float(apart.mean() / variance.sum())
            )
        )

    predictor = Stack(
        rungs[-1].lags,
        tuple(c.expert for c in chosen),
        tuple(rungs),
        outputs,
        reduction.basis(rank),
    )

    def held_out(rows: Tensor) -> Distribution:
        known = [candidate.held_out[rows] for candidate in chosen]
        return predictor.basis.expand(predictor.coefficients(problem.held_out_inputs[rows], known))

    energy = truth[:, outputs].square().mean(0)
    return Fit(predictor, held_out, choices=_choices(rungs[-1], chosen, energy, rank))


def _weights(errors: Tensor, band: Tensor) -> Tensor:
    """Non-negative weights, summing to one, with the least square error in each band.

    `errors` is (experts, rows, outputs), and the result (experts, outputs).
    """
    from scipy.optimize import nnls

    weights = errors.new_empty(len(errors), len(band))
    for index in band.unique():
        part = errors[..., band == index].flatten(1)
        size = part.norm(dim=1) + 1e-150
        part = part / size[:, None]
        root = np.linalg.cholesky((part @ part.T).numpy() + EVENNESS * np.eye(len(part)))
        # min wᵀGw with Σw = 1 is a multiple of the minimiser of wᵀGw − 2Σw.
        scaled = nnls(root.T, np.linalg.solve(root, (size.min() / size).numpy()), maxiter=1000)[0]
        best = torch.from_numpy(scaled) * (size.min() / size)
        best[best < min(LEAST_WEIGHT * best.sum(), best.max())] = 0
        weights[:, band == index] = (best / best.sum())[:, None]
    return weights


def _useful_rank(predicted: Tensor, truth: Tensor, reduction: Reduction) -> int:
    """The fewest modes whose held-out predictions leave out next to nothing beside the error."""
    energy = predicted.square().view(-1, reduction.rank).mean(0)
    error = (predicted - truth).square().view(-1, reduction.rank).mean(0).sum()
    dropped = energy.flip(0).cumsum(0).flip(0)
    return max(1, int((dropped > RANK_TOLERANCE * (error + reduction.pod.leftover.sum())).sum()))


def _choices(rung: Rung, chosen: list[Candidate], energy: Tensor, rank: int) -> dict[str, Any]:
    shares = rung.weights @ energy / energy.sum()
    weights = {
        f"{chosen[i].kind}, history {chosen[i].expert.lags - 1}": round(float(share), 3)
        for i, share in zip(rung.experts, shares, strict=True)
    }
    ranked = dict(sorted(weights.items(), key=lambda item: -item[1]))
    return {"rank": rank, "history": rung.lags - 1, "weights": ranked}
