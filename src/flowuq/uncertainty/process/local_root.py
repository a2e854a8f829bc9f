"""A sparse square root of the local part's correlation, to draw from it and to project it.

The points are shuffled, and each is regressed on its nearest neighbours among the earlier ones
(Vecchia 1988). Early points lie far apart, so long ranges are kept too. The cost is linear.
"""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowuq.numerics.chunks import row_chunks

NEIGHBOURS = 10
# Keeps the regression of a point on a copy of itself from being singular.
JITTER = 1e-5


@dataclass(frozen=True, eq=False)
class LocalRoot:
    """R with R Rᵀ ≈ exp(−distance^power). Its methods take and return (points, columns)."""

    order: np.ndarray
    """The points in the order that they are drawn."""
    levels: list[tuple[slice, Any]]
    """Runs of them that need only earlier runs, with their sparse (run, earlier) regressions."""
    unexplained: np.ndarray
    """(points, 1), in that order: the standard deviation that each regression leaves."""

    @classmethod
    def of(cls, places: Tensor, power: float) -> "LocalRoot":
        from scipy.sparse import csr_array

        count = len(places)
        shuffled = np.random.default_rng(0).permutation(count)
        places = places[shuffled].double()
        near, level = _earlier_neighbours(places.numpy())
        parts = [
            _regression(places[chunk], places[near[chunk]], power)
            for chunk in row_chunks(count, NEIGHBOURS**2, 2**20)
        ]
        weights, left = (torch.cat(each).float().numpy() for each in zip(*parts, strict=True))
        left[0], order = 1, level.argsort(kind="stable")
        entries = weights[order].ravel(), order.argsort()[near[order]].ravel()
        matrix = csr_array((*entries, NEIGHBOURS * np.arange(count + 1)), (count, count))
        runs = itertools.pairwise(np.bincount(level).cumsum())
        levels = [(slice(start, stop), matrix[start:stop, :start]) for start, stop in runs]
        return cls(shuffled[order], levels, left[order])

    def times(self, white: Tensor) -> Tensor:
        """R · white."""
        field = np.multiply(white.numpy(), self.unexplained, order="C")
        for run, regression in self.levels:
            field[run] += regression @ field[: run.start]
        result = np.empty_like(field)
        result[self.order] = field
        return torch.from_numpy(result)

    def transposed_times(self, weights: Tensor) -> Tensor:
        """Rᵀ · weights."""
        carried = weights.contiguous().numpy()[self.order]
        for run, regression in reversed(self.levels):
            carried[: run.start] += regression.T @ carried[run]
        return torch.from_numpy(carried * self.unexplained)


def _earlier_neighbours(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(points, NEIGHBOURS) earlier points, padded with the first; and each point's level."""
    from scipy.spatial import KDTree

    near, level = np.zeros((len(places), NEIGHBOURS), np.int64), np.zeros(len(places), np.int64)
    start = 1
    while start < len(places):
        stop = min(len(places), start + 1 + start // 2)
        candidates = range(1, min(2 * NEIGHBOURS, stop) + 1)
        found = KDTree(places[:stop]).query(places[start:stop], candidates)[1]
        is_later = found >= np.arange(start, stop)[:, None]
        nearest = is_later.argsort(1, kind="stable")[:, :NEIGHBOURS]
        near[start:stop, : nearest.shape[1]] = np.take_along_axis(found * ~is_later, nearest, 1)
        while ((deeper := level[near[start:stop]].max(1) + 1) != level[start:stop]).any():
            level[start:stop] = deeper
        start = stop
    return near, level


def _regression(places: Tensor, neighbours: Tensor, power: float) -> tuple[Tensor, Tensor]:
    """Of (count, axes) places on (count, near, axes) neighbours: weights, and the std left."""
    offsets = neighbours - places[:, None]
    among = torch.cdist(offsets, offsets, compute_mode="donot_use_mm_for_euclid_dist")
    among, towards = (
        apart.pow_(power).clamp_(max=30).neg_().exp_() for apart in (among, offsets.norm(dim=2))
    )
    weights = torch.linalg.solve(among + JITTER * torch.eye(among.shape[1]), towards)
    return weights, (1 - (weights * towards).sum(1, keepdim=True)).clamp_(min=0).sqrt_()
