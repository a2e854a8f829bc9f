"""Weights the experts, and picks the rank and the history, by errors on held-out blocks."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from flowuq.datamodules.examples import Inputs
from flowuq.datamodules.problem import Problem
from flowuq.models.base import Fit
from flowuq.models.linear.blend import BlendedExperts, Expert, HistoryBlend, weighted_mean
from flowuq.models.reduced import LEAST_VARIANCE, Basis, Reduction
from flowuq.numerics.chunks import row_chunks
from flowuq.numerics.rows import KEPT_ROWS, ByRow, by_row
from flowuq.numerics.sampling import stratified_indices, stratified_rows
from flowuq.schema.settings import Settings
from flowuq.uncertainty.distribution import Distribution

ERRORS_AT_ONCE = 2**20
ROUND_OFF = 1e-4
STRETCHES = 10


@dataclass(frozen=True)
class Blending(Settings):
    evenness: PositiveFloat
    least_weight: NonNegativeFloat
    rank_tolerance: NonNegativeFloat
    drift: NonNegativeFloat


@dataclass(frozen=True, eq=False)
class Candidate:
    kind: str
    expert: Expert
    held_out: ByRow[Tensor]
    """(rows, steps × rank): its prediction of each row from the other blocks."""


def from_other_blocks(problem: Problem, predict: Callable[[int, Tensor], Tensor]) -> ByRow[Tensor]:
    """Each row as `predict(its block, rows)` gives it. Blocks count as in `problem.held`."""

    def held_out(rows: Tensor) -> Tensor:
        blocks = problem.held[:, rows].byte().argmax(0)
        parts = [predict(block, rows[blocks == block]) for block in blocks.unique().tolist()]
        return torch.cat(parts)[blocks.argsort(stable=True).argsort()]

    return by_row(held_out, len(problem.blocks))


def relative_errors(
    problem: Problem, reduction: Reduction, candidates: list[Candidate], lags: int
) -> list[float]:
    """Each one's held-out error over the size of the truth, on rows that have `lags` readings."""
    rows = stratified_rows(problem.depth >= lags, KEPT_ROWS)
    truth = reduction[rows]
    return [float((each.held_out[rows] - truth).norm() / truth.norm()) for each in candidates]


def step_groups(steps: int, rank: int) -> Tensor:
    """(steps × rank,): groups of outputs that share their choices: steps 1, 2 to 3, 4 to 7, …

    Modes never choose apart. The basis has seen the held-out blocks, which makes faint modes look
    less predictable than they are; the error summed over modes has no such bias.
    """
    return (torch.arange(steps) + 1).log2().long().repeat_interleave(rank)


def fit_blend(
    problem: Problem,
    reduction: Reduction,
    candidates: list[Candidate],
    settings: Blending,
) -> Fit:
    """One blend for each length of history, of the candidates that need no more."""
    scored = stratified_indices(len(problem.blocks), KEPT_ROWS)
    truth, depth = reduction[scored], problem.depth[scored].clamp(max=problem.lags)
    steps, ladder = problem.targets.steps, sorted({c.expert.lags for c in candidates})
    group = step_groups(steps, reduction.rank)
    weights, grams = {}, torch.zeros(())
    # The rows that fill a long window count for the shorter ones too.
    for lags, longer in reversed(list(itertools.pairwise([*ladder, problem.lags + 1]))):
        able = [index for index, c in enumerate(candidates) if c.expert.lags <= lags]
        own = scored[(depth >= lags) & (depth < longer)]
        grams = grams + _error_grams(candidates, reduction, own, group)
        weights[lags] = truth.new_zeros(len(candidates), len(group))
        shares = [_weights(gram[able][:, able], settings) for gram in grams]
        weights[lags][able] = torch.stack(shares, 1)[:, group]

    @cache
    def predicted(candidate: int) -> Tensor:
        return candidates[candidate].held_out[scored].float()

    top, rows = weights[ladder[-1]], depth >= ladder[-1]
    members = top.any(1).nonzero()[:, 0].tolist()
    blended, _ = weighted_mean([predicted(i)[rows] for i in members], top[members])
    rank = reduction.rank
    if settings.rank_tolerance and not problem.modes:
        rank = _useful_rank(blended, truth[rows], reduction, settings.rank_tolerance)
    basis = reduction.basis(rank)
    outputs = torch.arange(len(group)).view(steps, -1)[:, :rank].flatten()

    # The last blend serves from the longest history that its experts really use.
    longest = max(c.expert.lags for w, c in zip(top, candidates, strict=True) if w.any())
    weights = {lags: weights[lags] for lags in ladder if lags < longest} | {longest: top}
    used = [i for i in range(len(candidates)) if any(w[i].any() for w in weights.values())]
    chosen = [candidates[i] for i in used]
    blends = []
    for lags, every in weights.items():
        own, rows = every[used][:, outputs], depth >= lags
        members = own.any(1).nonzero()[:, 0].tolist()
        mean, apart = weighted_mean(
            [predicted(used[i])[rows][:, outputs] for i in members], own[members]
        )
        errors = mean - truth[rows][:, outputs]
        std = (errors.square().mean(0) + LEAST_VARIANCE).sqrt().float()
        blends.append(
            HistoryBlend(
                lags,
                tuple(members),
                own[members],
                std,
                _field_std(errors, basis),
                float(apart.mean()),
            )
        )
    drift = -_trend(errors).float() * settings.drift * problem.in_time
    some = problem.held_out_inputs[stratified_indices(len(problem.blocks), 64)]
    tolerance = ROUND_OFF * float(blends[-1].coefficient_std.norm())
    experts = tuple(_single_precision(c.expert, some, tolerance) for c in chosen)
    # Rows stay a sequence even if exact readings need no history, since noisy ones will.
    predictor = BlendedExperts(
        max(longest, min(2, ladder[-1])), experts, tuple(blends), basis.modes, drift
    )

    # With the experts' predictions known, only the depth of a window matters.
    depths = replace(problem.inputs(1), depth=problem.depth)

    def held_out(rows: Tensor) -> Distribution:
        known = [c.held_out[rows].float() for c in chosen]
        return predictor.in_parts(depths[rows], known)(slice(None))

    return Fit(predictor, held_out, choices=_choices(problem, blends[-1], chosen, rank))


def _trend(errors: Tensor) -> Tensor:
    """(outputs,): the rise of (rows, outputs) errors over the record, where it is beyond doubt.

    A line is fitted to the means of ten stretches, and its slope is shrunk to zero at three
    standard errors.
    """
    if len(errors) < 2 * STRETCHES:
        return errors.new_zeros(errors.shape[1])
    means = torch.stack([part.mean(0) for part in errors.tensor_split(STRETCHES)])
    time = (torch.arange(STRETCHES, dtype=errors.dtype) + 0.5) / STRETCHES - 0.5
    slope = time @ means / (time @ time)
    scatter = (means - means.mean(0) - time.outer(slope)).square().sum(0) / (STRETCHES - 2)
    return slope * (1 - 9 * scatter / (time @ time) / slope.square()).nan_to_num().clamp(min=0)


def _single_precision(expert: Any, inputs: Inputs, tolerance: float) -> Expert:
    """The expert in float32, twice as fast and half the size, if that changes next to nothing."""
    tensors = {
        name: value.float() for name, value in vars(expert).items() if torch.is_tensor(value)
    }
    single = replace(expert, **tensors)
    return single if (single(inputs) - expert(inputs)).norm(dim=1).max() < tolerance else expert


def _field_std(errors: Tensor, basis: Basis) -> Tensor:
    """(steps × points,) rms of (rows, steps × rank) coefficient errors, correlations included."""
    by_step = errors.unflatten(1, (-1, len(basis.modes))).transpose(0, 1)
    root = (torch.linalg.qr(by_step, mode="r").R / len(errors) ** 0.5).float()
    chunks = row_chunks(len(basis.leftover), root.shape[0] * root.shape[1], 2**20)
    variance = torch.cat([(root @ basis.modes[:, chunk]).square_().sum(1) for chunk in chunks], 1)
    return (variance + basis.leftover).sqrt().flatten()


def _error_grams(
    candidates: list[Candidate], reduction: Reduction, rows: Tensor, group: Tensor
) -> Tensor:
    """(groups, candidates, candidates): inner products of their held-out errors on `rows`."""
    count = len(candidates)
    grams = torch.zeros(int(group.max()) + 1, count, count, dtype=torch.float64)
    for chunk in row_chunks(len(rows), count * len(group), ERRORS_AT_ONCE):
        errors = torch.stack([each.held_out[rows[chunk]].double() for each in candidates])
        errors -= reduction[rows[chunk]]
        for gram, part in zip(grams, errors.split(group.bincount().tolist(), 2), strict=True):
            gram.addmm_(flat := part.flatten(1), flat.T)
    return grams


def _weights(gram: Tensor, settings: Blending) -> Tensor:
    """Non-negative weights, summing to one, with the least square error.

    `gram` holds the inner products of the experts' errors.
    """
    from scipy.optimize import nnls

    size = gram.diag().sqrt() + 1e-150
    alike = (gram / size / size[:, None]).numpy()
    root = np.linalg.cholesky(alike + settings.evenness * np.eye(len(gram)))
    # min wᵀGw with Σw = 1 is a multiple of the minimiser of wᵀGw − 2Σw.
    scaled = nnls(root.T, np.linalg.solve(root, (size.min() / size).numpy()), maxiter=1000)[0]
    best = torch.from_numpy(scaled) * (size.min() / size)
    best[best < min(settings.least_weight * best.sum(), best.max())] = 0
    return best / best.sum()


def _useful_rank(predicted: Tensor, truth: Tensor, reduction: Reduction, tolerance: float) -> int:
    """The fewest modes whose held-out predictions leave out next to nothing beside the error."""
    energy = predicted.square().view(-1, reduction.rank).mean(0)
    error = (predicted - truth).square().view(-1, reduction.rank).mean(0).sum()
    dropped = energy.flip(0).cumsum(0).flip(0)
    return max(1, int((dropped > tolerance * (error + reduction.pod.leftover.sum())).sum()))


def _choices(
    problem: Problem, blend: HistoryBlend, chosen: list[Candidate], rank: int
) -> dict[str, Any]:
    def label(candidate: Candidate) -> str:
        history, future = problem.reach(candidate.expert.lags)
        return f"{candidate.kind}, history {history}" + f", future {future}" * bool(future)

    shares = blend.weights.mean(1)
    weights = {
        label(chosen[i]): round(float(share), 3)
        for i, share in zip(blend.experts, shares, strict=True)
    }
    ranked = dict(sorted(weights.items(), key=lambda item: -item[1]))
    return {"rank": rank, "history": blend.lags - 1, "weights": ranked}
