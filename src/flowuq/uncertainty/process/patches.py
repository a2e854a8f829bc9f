"""One step's observations, whitened against the local part a neighbourhood at a time.

A few hundred observations are one patch, which is exact. More are cut into compact groups, and each
group is conditioned on its neighbours alone (a block form of Vecchia 1988), so the cost is linear.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules.observations import Observations
from flowuq.numerics.partition import compact_groups
from flowuq.numerics.whitening import whitening_of
from flowuq.uncertainty.process.model import ErrorProcess, LocalPart

MOST_IN_ONE_PATCH, GROUP_SIZE, NEIGHBOURS = 256, 96, 8
# Of the local variance: keeps repeated, noiseless observations from being singular.
LEAST_NOISE = 1e-4


@dataclass(frozen=True, eq=False)
class Patch:
    """Observations times L⁻¹, where L Lᵀ is the covariance of their local part and noise."""

    members: Tensor
    """(size,): earlier groups' neighbours, then the patch's own, then later groups' neighbours."""
    own: slice
    points: Tensor
    """The points of the field whose local part it estimates."""
    whitening: Tensor
    """(size, size): L⁻¹."""
    design: Tensor
    """(size, rank): the whitened observations of each pattern."""
    value: Tensor
    """(size,), whitened."""
    corners: Tensor
    """The points that its observations read."""
    local_design: Tensor
    """(size, corners): the whitened observations of a unit of local part at each corner."""


def patches_of(process: ErrorProcess, seen: Observations, design: Tensor) -> list[Patch]:
    """`design` is (observations, rank): what each would read of each pattern."""
    local, patches = process.local, []
    for members, own, points in _neighbourhoods(local, seen):
        some = seen[members]
        corners, at = some.columns.unique(return_inverse=True)
        reads = some.weights.new_zeros(len(some), len(corners))
        reads.scatter_add_(1, at, some.weights * local.std[some.columns])
        covariance = reads @ local.correlation(corners, corners).double() @ reads.T
        # Interpolation averages some of the local part away, but an instrument meets all of it.
        covariance.diagonal().copy_(reads.sum(1).square() * (1 + LEAST_NOISE) + some.variance)
        whitening = whitening_of(covariance)
        whitened = whitening @ design[members], whitening @ some.value
        patches.append(
            Patch(members, own, points, whitening, *whitened, corners, (whitening @ reads).float())
        )
    return patches


def _neighbourhoods(local: LocalPart, seen: Observations) -> list[tuple[Tensor, slice, Tensor]]:
    """The `members`, `own` and `points` of each patch."""
    if len(seen) <= MOST_IN_ONE_PATCH:
        return [(torch.arange(len(seen)), slice(None), torch.arange(len(local.std)))]
    from scipy.spatial import KDTree

    places = (seen.of(local.places) / seen.weights.sum(1, keepdim=True)).numpy()
    groups = compact_groups(places, -(-len(seen) // GROUP_SIZE))
    order = np.concatenate(groups)
    ends = np.cumsum([len(group) for group in groups])
    tree = KDTree(places[order])
    near = tree.query(tree.data, NEIGHBOURS + 1)[1]
    group_of_point = np.searchsorted(ends, tree.query(local.places.numpy())[1], side="right")
    points = torch.from_numpy(group_of_point.argsort(kind="stable")).split(
        np.bincount(group_of_point, minlength=len(groups)).tolist()
    )
    found = []
    for start, end, served in zip([0, *ends], ends, points, strict=False):
        members = np.union1d(near[start:end], np.arange(start, end))
        own = slice(*np.searchsorted(members, [start, end]))
        found.append((torch.from_numpy(order[members]), own, served))
    return found
