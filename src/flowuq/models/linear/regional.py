"""Ridge regression in which each region of the field leans on the sensors that it moves with.

Few snapshots cannot tell which of many delayed readings matter. How strongly a region follows a
sensor, over all delays together, they can tell, and that sets the sensor's ridge there.
"""

import torch
from torch import Tensor

from flowuq.datamodules.geometry import balanced_places
from flowuq.datamodules.problem import Problem
from flowuq.models.linear.experts import LinearExpert, fading
from flowuq.models.linear.weighting import Candidate, from_other_blocks
from flowuq.models.reduced import Reduction
from flowuq.numerics.partition import compact_groups
from flowuq.numerics.sampling import stratified_rows

MOST_FEATURES, MOST_ROWS = 384, 16384
RIDGES = torch.tensor([0.003, 0.01, 0.03, 0.1]).double()
"""Per row, for features whose variances sum to one."""
# Over n rows, chance alone gives a squared correlation of 1 / n. These are in that unit.
DISCOUNT, LEAST_RELEVANCE = 0.7, 0.1


def regional_candidate(
    problem: Problem, reduction: Reduction, lags: int, regions: int
) -> Candidate:
    """For a problem of one frame a row, with the best ridge on the held-out blocks."""
    rows = stratified_rows(problem.depth >= lags, MOST_ROWS)
    inputs, truth = problem.held_out_windows(lags, rows), reduction[rows]
    sensors = inputs.windows.shape[2]
    stretch = fading(lags, sensors, inputs.parameters.shape[1])
    stretch /= (inputs.flat(lags) * stretch).var(0).sum().sqrt().clamp(min=1e-6)
    features = inputs.flat(lags) * stretch
    # Each parameter counts as one more sensor.
    source = torch.cat(
        [torch.arange(sensors).repeat(lags), sensors + torch.arange(inputs.parameters.shape[1])]
    )
    groups = compact_groups(balanced_places(problem.examples.layout), regions)
    parts = (reduction.pod.modes[:, group].double() for group in groups)
    overlaps = torch.stack([part @ part.T for part in parts])

    def fit(some: Tensor, ridges: Tensor) -> list[LinearExpert]:
        x, y = features[some], truth[some]
        path = _weights(x - x.mean(0), y - y.mean(0), source, overlaps, ridges)
        return [LinearExpert(lags, stretch[:, None] * w, y.mean(0) - x.mean(0) @ w) for w in path]

    # A block that holds every usable row has nothing to learn from, and predicts the mean.
    mean = LinearExpert(lags, truth.new_zeros(len(stretch), reduction.rank), 0 * truth[0])
    fitted, held = problem.fitted[:, rows], problem.held[:, rows]
    folds = [fit(some, RIDGES) if some.any() else [mean] * len(RIDGES) for some in fitted]
    errors = [
        [(expert(inputs[own]) - truth[own]).square().sum() for expert in path]
        for path, own in zip(folds, held, strict=True)
    ]
    best = int(torch.tensor(errors).sum(0).argmin())
    held_out = from_other_blocks(
        problem, lambda block, some: folds[block][best](problem.held_out_windows(lags, some))
    )
    return Candidate("regional linear", fit(rows >= 0, RIDGES[best, None])[0], held_out)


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
