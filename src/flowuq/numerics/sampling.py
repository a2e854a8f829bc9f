"""Thinning of long series, and streams of random numbers."""

import numpy as np
import torch
from torch import Tensor


def stratified_indices(count: int, most: int) -> Tensor:
    """At most `most` rising indices below `count`, spread over the whole range.

    Each is drawn from its own stretch, since a fixed stride could lock onto a period of the data.
    """
    if count <= most:
        return torch.arange(count)
    edges = torch.arange(most + 1) * count // most
    within = torch.rand(most, generator=torch.Generator().manual_seed(0))
    return edges[:-1] + (within * edges.diff()).long()


def stratified_rows(allowed: Tensor, most: int) -> Tensor:
    """At most `most` of the indices at which a (rows,) boolean is true, spread over them."""
    rows = allowed.nonzero()[:, 0]
    return rows[stratified_indices(len(rows), most)]


def weighted_indices(weights: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """At most `most` rising indices, spread by (count,) `weights`, and what each stands for."""
    if len(weights) <= most:
        return torch.arange(len(weights)), weights
    total = weights.double().cumsum(0)
    within = torch.rand(most, generator=torch.Generator().manual_seed(0))
    drawn = torch.searchsorted(total, (torch.arange(most) + within) / most * total[-1])
    indices, counts = drawn.clamp(max=len(weights) - 1).unique(return_counts=True)
    return indices, counts.to(weights.dtype)


def seeded(seed: int, purpose: str) -> torch.Generator:
    """A stream of random numbers that no other seed or purpose shares."""
    state = np.random.SeedSequence([seed % 2**64, *purpose.encode()]).generate_state(1)
    return torch.Generator().manual_seed(int(state[0]))
