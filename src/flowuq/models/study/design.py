"""Which runs to add to a study."""

import torch
from torch import Tensor

from flowuq.models.study.interpolant import Interpolant
from flowuq.models.study.morphing import NEAR_RUNS, nearness
from flowuq.numerics.sampling import stratified_indices

JUDGED = 512


def most_informative(
    interpolant: Interpolant, surprise: Tensor, candidates: Tensor, count: int
) -> list[int]:
    """Which of the (rows, parameters) `candidates` to run, best first; none that has been run.

    Each lowers most the kriging variance summed over the candidates, given those before it. That
    sum counts for more near runs with a large `surprise`, (runs,).
    """
    near = nearness(interpolant.distances(candidates, interpolant.runs), NEAR_RUNS)
    judged = stratified_indices(len(candidates), JUDGED)
    weights = near[judged] @ surprise + surprise.median() + 1e-12
    covariance = interpolant.covariance(candidates)
    is_new = torch.cdist(candidates, interpolant.runs, p=1).amin(1) > 1e-6
    chosen: list[int] = []
    while len(chosen) < count and is_new.any():
        variance = covariance.diag().clamp(min=1e-12)
        gain = weights @ covariance[judged].square() / variance
        best = int(gain.where(is_new, -1).argmax())
        covariance = covariance.addr(covariance[best], covariance[best] / variance[best], alpha=-1)
        is_new &= (candidates - candidates[best]).abs().sum(1) > 1e-6
        chosen.append(best)
    return chosen
