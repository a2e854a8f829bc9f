"""Thinning of long series."""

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
