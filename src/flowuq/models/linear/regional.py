"""Ridge regression in which each region of the field leans on the sensors that it moves with.

Few snapshots cannot tell which of many delayed readings matter. How strongly a region follows a
sensor, over all delays together, they can tell, and that sets the sensor's ridge there.
"""

import torch
from torch import Tensor

from flowuq.datamodules.geometry import balanced_places
from flowuq.datamodules.problem import Problem
from flowuq.models.linear.experts import LinearExpert, fading
from flowuq.models.linear.weighting import Candidate
from flowuq.models.reduced import Reduction
from flowuq.numerics.partition import compact_groups

MOST_FEATURES = 384
RIDGES = torch.tensor([0.003, 0.01, 0.03, 0.1]).double()
"""Per row, for features whose variances sum to one."""
# Over n rows, chance alone gives a squared correlation of 1 / n. These are in that unit.
DISCOUNT, LEAST_RELEVANCE = 0.7, 0.1


def regional_candidate(
    problem: Problem, reduction: Reduction, lags: int, regions: int
) -> Candidate:
    """For a problem of one frame a row, with the best ridge on the held-out blocks."""
    inputs, truth, usable = (
        problem.held_out_inputs,
        reduction.coefficients[:, 0],
        problem.depth >= lags,
    )
    sensors = inputs.windows.shape[2]
    stretch = fading(lags, sensors, inputs.parameters.shape[1])
    stretch /= (inputs.flat(lags)[usable] * stretch).var(0).sum().sqrt().clamp(min=1e-6)
    features = inputs.flat(lags) * stretch
    # Each parameter counts as one more sensor.
    source = torch.cat(
        [torch.arange(sensors).repeat(lags), sensors + torch.arange(inputs.parameters.shape[1])]
    )
    groups = compact_groups(balanced_places(problem.examples.layout), regions)
    parts = (reduction.pod.modes[:, group].double() for group in groups)
    overlaps = torch.stack([part @ part.T for part in parts])

    def fit(rows: Tensor, ridges: Tensor) -> tuple[Tensor, Tensor]:
        x, y = features[rows], truth[rows]
        weights = _weights(x - x.mean(0), y - y.mean(0), source, overlaps, ridges)
        return weights, y.mean(0) - x.mean(0) @ weights

    held_out = truth.new_zeros(len(RIDGES), *truth.shape)
    for fitted, held in zip(problem.fitted, problem.held, strict=True):
        if (fitted & usable).any():
            weights, bias = fit(fitted & usable, RIDGES)
            held_out[:, held] = features[held] @ weights + bias[:, None]
    best = int((held_out - truth)[:, usable].square().sum((1, 2)).argmin())
    weights, bias = fit(usable, RIDGES[best, None])
    expert = LinearExpert(lags, stretch[:, None] * weights[0], bias[0])
    return Candidate("regional linear", expert, held_out[best])


def _weights(x: Tensor, y: Tensor, source: Tensor, overlaps: Tensor, ridges: Tensor) -> Tensor:
    """(ridges, features, rank), from centred (rows, features) and (rows, rank) coefficients.

    `source` is each feature's sensor, and `overlaps` the modes' (regions, rank, rank) inner
    products within each region. The regions' fields are joined and projected back on the modes.
    """
    gram, cross, energy = x.T @ x / len(x), x.T @ y / len(x), y.T @ y / len(x)
    variance, weights = source.bincount(gram.diag()), x.new_zeros(len(ridges), *cross.shape)
    for overlap in overlaps:
        within = cross @ overlap
        shared = source.bincount((within * cross).sum(1)) / (variance * (overlap * energy).sum())
        relevance = (len(x) * shared.nan_to_num(0, 0) - DISCOUNT).clamp(min=LEAST_RELEVANCE)
        penalty = ridges[:, None] * relevance.mean() / relevance[source]
        weights += torch.cholesky_solve(within, torch.linalg.cholesky(gram + penalty.diag_embed()))
    return weights @ torch.linalg.pinv(overlaps.sum(0), hermitian=True)
