"""How the patterns' coefficients move: a vector autoregression, and a slow part beside it."""

import torch
from torch import Tensor

from flowuq.uncertainty.process.model import Dynamics

# Shares of the patterns, from the first, that get a second lag and a slow part.
SECOND_LAG, SLOW = 0.3, 0.6
# The slow part forgets over this many stretches, and holds at most this share of the variance.
SLOW_STRETCHES, MOST_SLOW = 2.5, 0.5
SHORTEST_STRETCH = 4


def fit_dynamics(coefficients: Tensor, depth: Tensor) -> Dynamics:
    """From (windows, rows, rank) coefficients, whose windows are copies of one record.

    `depth` is (rows,): each row's place, from 1, in its stretch of consecutive steps.
    """
    coefficients, rank = coefficients.double(), coefficients.shape[2]
    stretch = (depth == 1).cumsum(0) - 1
    lengths = stretch.bincount()
    if lengths.max() < SHORTEST_STRETCH:
        return Dynamics(torch.zeros(rank, rank).double(), torch.eye(rank).double())
    fast = _autoregression(coefficients, (depth > 2).nonzero()[:, 0])

    # The slow part holds what the means of whole stretches do.
    count = round(SLOW * rank)
    sums = coefficients.new_zeros(len(coefficients), len(lengths), count)
    sums.index_add_(1, stretch, coefficients[..., :count])
    share = (sums.square().sum(0) / lengths[:, None]).sum(0) / len(depth)
    share = ((share + share.mean()) / 2).clamp(max=MOST_SLOW)
    memory = 1 - 1 / (SLOW_STRETCHES * float(lengths.square().sum() / lengths.sum()))

    loading = torch.eye(rank, len(fast) + count, dtype=torch.float64)
    loading[:count, :count] = (1 - share).sqrt().diag()
    loading[:count, len(fast) :] = share.sqrt().diag()
    return Dynamics(torch.block_diag(fast, memory * torch.eye(count).double()), loading)


def _autoregression(coefficients: Tensor, rows: Tensor) -> Tensor:
    """The transition of the whitened state (a[t], leading a[t − 1]), fitted to reach `rows`."""
    rank = coefficients.shape[2]
    lagged = round(SECOND_LAG * rank)

    def states(at: Tensor) -> Tensor:
        both = coefficients[:, at], coefficients[:, at - 1, :lagged]
        return torch.cat(both, 2).flatten(0, 1) / len(at) ** 0.5

    before, after = states(rows - 1), states(rows)
    identity = torch.eye(rank + lagged, dtype=torch.float64)
    # A pattern that repeats exactly makes the second lag redundant.
    covariance = before.T @ before + 1e-4 * identity
    root = torch.linalg.cholesky((covariance + after.T @ after) / 2)
    whitening = torch.linalg.solve_triangular(root, identity, upper=False)
    regression = torch.linalg.solve(covariance, before.T @ after[:, :rank]).T
    newest = whitening[:rank, :rank] @ regression @ root

    # Each entry is shrunk by its own signal-to-noise ratio, so convection stays and chance goes.
    noise = (1 - newest.square().sum(1, keepdim=True)).clamp(min=1e-9) / len(rows)
    newest = newest * newest.square() / (newest.square() + noise)
    transition = whitening @ torch.cat([root[:rank, :rank] @ newest, root[:lagged]])
    left, gains, right = torch.linalg.svd(transition)
    return left * gains.clamp(max=1 - 0.2 / len(rows)) @ right
