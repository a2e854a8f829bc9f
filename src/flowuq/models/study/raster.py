"""A field's points as an image, in which patterns can be moved."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules.layout import Layout
from flowuq.models.study.motion import sample

FEWEST_POINTS = 16
PIXELS_PER_POINT = 2
ON_CURVE = 0.8
"""Points form a curve if one path through their spanning tree takes in this share of them."""


@dataclass(frozen=True, eq=False)
class Raster:
    """A grid is its own image, and points on a curve are one row. Others are resampled."""

    shape: tuple[int, ...]
    sources: Tensor
    """(variables, pixels, few): the columns that make up each pixel."""
    shares: Tensor
    """Their weights."""
    places: Tensor
    """(dimensions, points): where each column lies in the image, from −1 to 1."""
    counts: tuple[int, ...]
    """How many columns each variable has."""

    @classmethod
    def of(cls, layout: Layout) -> "Raster | None":
        """None where the points are too few, or span more than three dimensions."""
        from scipy.spatial import KDTree

        sizes = layout.valid.shape[1:]
        cells, first, cell_of = np.unique(
            layout.cells % np.prod(sizes), return_index=True, return_inverse=True
        )
        if len(cells) < FEWEST_POINTS:
            return None
        if sum(size > 1 for size in sizes) > 1:
            pixels, period = np.stack(np.unravel_index(cells, sizes), 1), None
        else:
            pixels, period = _scattered(layout.positions[first])
        pixels = pixels[:, np.ptp(pixels, axis=0) > 0][cell_of]
        if not 1 <= pixels.shape[1] <= 3:
            return None
        # A closed curve runs on past both ends, so that a front can cross the place of the cut.
        margin = period // 4 if period else 0
        shape = tuple(int(size) + 1 + 2 * margin for size in np.ceil(pixels.max(0)))
        centres = np.indices(shape).reshape(len(shape), -1).T - margin
        few = 1 + len(shape) * bool((pixels % 1).any())
        sources, shares = [], []
        for variable in range(len(layout.variables)):
            own = layout.columns(variable)
            nearest = list(range(1, min(few, own.stop - own.start) + 1))
            apart, found = KDTree(pixels[own], boxsize=period).query(centres, nearest)
            closeness = 1 / (apart**2 + 1e-9)
            sources.append(np.resize(found.T, (few, len(found))).T + own.start)
            shares.append(np.resize(closeness.T, (few, len(found))).T)
        weights = torch.from_numpy(np.stack(shares))
        return cls(
            shape,
            torch.from_numpy(np.stack(sources)),
            (weights / weights.sum(2, keepdim=True)).float(),
            torch.from_numpy((2 * (pixels + margin) + 1) / shape - 1).T.float().contiguous(),
            tuple(np.bincount(layout.variable_index).tolist()),
        )

    def images(self, fields: Tensor) -> Tensor:
        """From (…, steps × points) to (frames, variables, *shape)."""
        frames = fields.reshape(-1, sum(self.counts))
        return (frames[:, self.sources] * self.shares).sum(-1).unflatten(-1, self.shape)

    def frames(self, images: Tensor) -> Tensor:
        """From (frames, variables, *shape) to (frames, points)."""
        parts = []
        for variable, places in enumerate(self.places.split(list(self.counts), 1)):
            at = places.reshape(1, len(places), *[1] * (len(places) - 1), -1)
            parts.append(sample(images[None, :, variable], at).reshape(len(images), -1))
        return torch.cat(parts, 1)


def _scattered(positions: np.ndarray) -> tuple[np.ndarray, int | None]:
    """(points, dimensions) places in pixels, and the period if they form a closed curve."""
    positions = positions[:, np.ptp(positions, axis=0) > 0]
    if positions.shape[1] > 1 and (order := _along_curve(positions)) is not None:
        steps = np.linalg.norm(positions[order] - positions[np.roll(order, 1)], axis=1)
        return order.argsort()[:, None], len(order) if steps[0] <= 2 * steps[1:].max() else None
    # Lines at the coordinates' quantiles put pixels where a mesh is fine.
    side = round((PIXELS_PER_POINT * len(positions)) ** (1 / max(1, positions.shape[1])))
    pixels = np.empty_like(positions)
    for axis, values in enumerate(positions.T):
        if len(lines := np.unique(values)) > side:
            lines = np.unique(np.quantile(values, np.linspace(0, 1, side)))
        pixels[:, axis] = np.interp(values, lines, np.arange(len(lines)))
    return pixels, None


def _along_curve(positions: np.ndarray) -> np.ndarray | None:
    """The points in order along the curve that they lie on, such as an airfoil's surface."""
    from scipy.sparse import coo_matrix, csgraph
    from scipy.spatial import KDTree

    count = len(positions)
    apart, nearest = KDTree(positions).query(positions, FEWEST_POINTS)
    edges = np.arange(count).repeat(FEWEST_POINTS), nearest.ravel()
    tree = csgraph.minimum_spanning_tree(coo_matrix((apart.ravel() + 1e-300, edges)))
    end = 0
    for _ in range(2):
        hops = csgraph.dijkstra(tree, directed=False, indices=end, unweighted=True)
        end = int(hops.argmax())
    return hops.argsort(kind="stable") if ON_CURVE * count <= hops.max() < np.inf else None
