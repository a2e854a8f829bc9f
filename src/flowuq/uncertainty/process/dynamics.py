"""How the patterns' coefficients move: a vector autoregression, and a slow part beside it."""

import math

import torch
from torch import Tensor

from flowuq.numerics.whitening import whitening_of
from flowuq.uncertainty.process.model import Dynamics

# The share of the patterns, from the first, that get a slow part.
SLOW = 0.6
# The slow part forgets over this many stretches, and holds at most this share of the variance.
SLOW_STRETCHES, MOST_SLOW = 2.5, 0.5
SHORTEST_STRETCH = 4
SETTLING_STEPS, MOST_GROWTH = 32, 1.5
# The share of a state that is lost, at the least, over the length of the record.
LEAST_DECAY = 0.05


def fit_dynamics(coefficients: Tensor, depth: Tensor, earlier: float) -> Dynamics:
    """From (windows, rows, rank) coefficients, whose windows are copies of one record.

    `depth` is (rows,): each row's place, from 1, in its stretch of consecutive steps. The state
    holds `earlier` × rank coefficients from before the present step, the latest and leading first.
    """
    coefficients, rank = coefficients.double(), coefficients.shape[2]
    stretch = (depth == 1).cumsum(0) - 1
    lengths = stretch.bincount()
    if lengths.max() < SHORTEST_STRETCH:
        return Dynamics.forgetful(rank)
    lagged = min(round(earlier * rank), int(lengths.max()) // SHORTEST_STRETCH * rank)
    fast = _autoregression(coefficients, depth, lagged)

    # The slow part holds what the means of whole stretches do, unless the rest foresees it.
    count = round(SLOW * rank)
    sums = coefficients.new_zeros(len(coefficients), len(lengths), count)
    sums.index_add_(1, stretch, coefficients[..., :count])
    share = (sums.square().sum(0) / lengths[:, None]).sum(0) / len(depth)
    share = ((share + share.median()) / 2).clamp(max=MOST_SLOW)
    length = int(lengths.square().sum() // lengths.sum())
    foreseen = (fast.loading @ fast.transition.matrix_power(length)).square().sum(1)
    share *= 1 - (foreseen / fast.loading.square().sum(1))[:count]
    memory = 1 - 1 / (SLOW_STRETCHES * length)

    share, slow = torch.nn.functional.pad(share, (0, rank - count))[:, None], torch.eye(rank, count)
    return Dynamics(
        torch.block_diag(fast.transition, memory * slow[:count].double()),
        torch.cat([(1 - share).sqrt() * fast.loading, share.sqrt() * slow], 1),
    )


def fit_common_dynamics(series: Tensor, depth: Tensor, earlier: int) -> Dynamics:
    """Of rank one and unit variance, for all the columns of (rows, columns) `series` alike."""
    if not (size := series.square().mean().sqrt()) > 1e-12:
        return Dynamics.forgetful()
    found = fit_dynamics(series.T[..., None] / (size * series.shape[1] ** 0.5), depth, earlier)
    return Dynamics(found.transition, found.loading / found.loading.norm())


def _autoregression(coefficients: Tensor, depth: Tensor, lagged: int) -> Dynamics:
    """Of the state (a[t], a[t − 1], …), cut off `lagged` entries after a[t]."""
    rank = coefficients.shape[2]
    order = 1 + math.ceil(lagged / rank)
    rows = (depth > order).nonzero()[:, 0]

    def states(at: Tensor) -> Tensor:
        lags = [coefficients[:, at - lag, : rank + lagged - lag * rank] for lag in range(order)]
        return torch.cat(lags, 2)[..., : rank + lagged].flatten(0, 1) / len(at) ** 0.5

    before, after = states(rows - 1), states(rows)
    identity = torch.eye(rank + lagged, dtype=torch.float64)
    # A pattern that repeats exactly makes the second lag redundant.
    covariance = before.T @ before + 1e-4 * identity
    whitening = whitening_of(covariance)
    effects = after[:, :rank].T @ before @ whitening.T

    # Each entry is shrunk by its own signal-to-noise ratio, so convection stays and chance goes.
    unexplained = (after[:, :rank] - before @ whitening.T @ effects.T).square().sum(0)[:, None]
    effects = effects * effects.square() / (effects.square() + unexplained / len(rows) + 1e-30)
    transition = torch.cat([effects @ whitening, identity[:lagged]])
    residuals = after - before @ transition.T

    # The record's ends keep its covariance from being one that the transition preserves, and a
    # periodic flow would then seem noisy. Its mean over some further steps nearly is one.
    noise, stationary = residuals.T @ residuals + 1e-8 * identity, covariance / SETTLING_STEPS
    for _ in range(SETTLING_STEPS - 1):
        covariance = transition @ covariance @ transition.T + noise
        covariance *= min(1.0, MOST_GROWTH * len(identity) / float(covariance.trace()))
        stationary += covariance / SETTLING_STEPS
    root = torch.linalg.cholesky(stationary)
    whitened = torch.linalg.solve_triangular(root, transition @ root, upper=False)
    left, gains, right = torch.linalg.svd(whitened)
    return Dynamics(left * gains.clamp(max=1 - LEAST_DECAY / len(rows)) @ right, root[:rank])
