"""Values on a grid or at scattered points, resampled to the pixels of a map.

Where each pixel takes its value from is worked out once, and serves every panel and frame.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import Delaunay, KDTree

from flowuq.datamodules.areas import cell_edges

FEWEST_TO_TRIANGULATE = 100
# A triangle this many times longer than those at its corners bridges a hole.
BRIDGE = 5

Sources = tuple[np.ndarray, np.ndarray]
"""The points that each pixel blends and their weights, both (corners, height, width)."""


@dataclass(frozen=True, eq=False)
class Resampler:
    points: np.ndarray
    weights: np.ndarray
    """NaN where a pixel has no value."""

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """(height, width), from the bottom row up. A grid's `values` are (y, x)."""
        return (values.ravel()[self.points] * self.weights).sum(0)


@dataclass(frozen=True, eq=False)
class Plane:
    """The axes of a grid, or the coordinates of points, which a slab holds at several depths."""

    x: np.ndarray
    y: np.ndarray
    is_grid: bool
    is_slab: bool

    @property
    def is_dotted(self) -> bool:
        """Whether the points are too few, or too nearly in line, to fill the space between."""
        return not self.is_grid and (
            self.is_slab
            or len(self.x) < FEWEST_TO_TRIANGULATE
            or abs(np.corrcoef(self.x, self.y)[0, 1]) > 0.999
        )

    @property
    def limits(self) -> np.ndarray:
        """(2, 2): the ends of the map along x, then along y."""
        if self.is_grid:
            return np.array([cell_edges(np.sort(axis))[[0, -1]] for axis in (self.x, self.y)])
        limits = np.array([[axis.min(), axis.max()] for axis in (self.x, self.y)])
        spans = np.ptp(limits, axis=1, keepdims=True)
        return limits + self.is_dotted * np.where(spans, spans, 1) * [-0.04, 0.04]

    def raster(self, width: int, height: int) -> Resampler:
        start, pitch = self.limits[:, 0], np.ptp(self.limits, axis=1) / (width, height)
        across, up = (np.arange(count) + 0.5 for count in (width, height))
        x, y = (self.x - start[0]) / pitch[0], (self.y - start[1]) / pitch[1]
        if self.is_grid:
            cells = _cell_of(up, y)[:, None] * len(x) + _cell_of(across, x)
            return Resampler(cells[None], np.ones((1, 1, 1), np.float32))
        sources = _dots if self.is_dotted else _triangles
        return Resampler(*sources(np.stack([x, y], 1), np.stack(np.meshgrid(across, up), -1)))


def _cell_of(pixels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    order = centres.argsort()
    return order[np.searchsorted(cell_edges(centres[order])[1:-1], pixels)]


def _dots(points: np.ndarray, pixels: np.ndarray) -> Sources:
    radius = np.clip(0.45 * np.sqrt(pixels[..., 0].size / len(points)), 1.3, 7)
    distance, nearest = KDTree(points).query(pixels, distance_upper_bound=radius)
    return nearest[None] % len(points), np.where(np.isfinite(distance), 1, np.nan)[None]


def _triangles(points: np.ndarray, pixels: np.ndarray) -> Sources:
    """Linear within each Delaunay triangle, but for those that bridge a hole."""
    mesh = Delaunay(points)
    corners = points[mesh.simplices]
    longest = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(1)
    local = np.full(len(points), np.inf)
    np.minimum.at(local, mesh.simplices, longest[:, None])
    is_drawn = longest <= BRIDGE * local[mesh.simplices].max(1)

    found = mesh.find_simplex(pixels)
    affine = mesh.transform[found]
    first = np.einsum("...ij,...j->i...", affine[..., :2, :], pixels - affine[..., 2, :])
    weights = np.stack([*first, 1 - first.sum(0)]).astype(np.float32)
    weights[:, (found < 0) | ~is_drawn[found]] = np.nan
    return np.moveaxis(mesh.simplices[found], -1, 0).astype(np.intp, order="C"), weights
