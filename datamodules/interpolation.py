"""The field between its points: multilinear on a grid, and linear on a triangulation otherwise."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from flowuq.datamodules import geometry
from flowuq.datamodules.coordinates import compass
from flowuq.datamodules.layout import Layout

# Coordinates that were rounded on their way through a file still hit their point.
LEAST_WEIGHT = 1e-4
# How far from a mesh's nearest point a place may be, in edges: within its hull, and beyond it.
INNER_REACH, OUTER_REACH = 1.5, 0.75

Stencils = tuple[np.ndarray, np.ndarray]
"""Indices and weights, each (places, corners). Weights sum to one, or are zero outside."""


@dataclass(frozen=True, eq=False)
class Interpolator:
    layout: Layout

    def __call__(self, positions: np.ndarray, variable: np.ndarray) -> Stencils:
        """The columns round each of (places, axes) positions, of its (places,) variable.

        A place is outside if it is over half a cell past the edge, or its nearest corner is masked.
        Other masked corners give their weight to the rest.
        """
        layout = self.layout
        cells, weights = _on_grid(layout, positions) if layout.is_grid else self._mesh(positions)
        cells = cells + layout.valid[0].size * variable[:, None]
        valid = layout.valid.values.reshape(-1)[cells]
        is_inside = (weights * valid).max(1) >= weights.max(1) - LEAST_WEIGHT
        weights = weights * (valid & (weights > LEAST_WEIGHT) & is_inside[:, None])
        weights /= weights.sum(1, keepdims=True).clip(min=LEAST_WEIGHT)
        # Unused corners repeat the nearest one, so that no further point need be read.
        nearest = np.take_along_axis(cells, weights.argmax(1)[:, None], 1)
        columns = np.searchsorted(layout.cells, np.where(weights > 0, cells, nearest))
        return columns.clip(max=layout.size - 1), weights

    @cached_property
    def _mesh(self) -> "_Mesh":
        return _Mesh(self.layout)


def _on_grid(layout: Layout, positions: np.ndarray) -> Stencils:
    cells, weights = np.zeros((len(positions), 1), dtype=np.int64), np.ones((len(positions), 1))
    for dim in layout.space:
        ticks = layout.valid[dim].values.astype(float)
        is_longitude = compass(layout.valid[dim]) == "lon"
        index, share = _on_axis(ticks, positions[:, layout.axes.index(dim)], is_longitude)
        cells = np.hstack([cells * len(ticks) + each[:, None] for each in index.T])
        weights = np.hstack([weights * each[:, None] for each in share.T])
    return cells, weights


def _on_axis(ticks: np.ndarray, at: np.ndarray, is_longitude: bool) -> Stencils:
    if len(ticks) == 1:
        offset = geometry.wrapped(at - ticks) if is_longitude else at - ticks
        is_there = np.abs(offset) <= 1e-3 * np.abs(ticks)
        return np.zeros((len(at), 1), dtype=np.int64), is_there[:, None].astype(float)
    ticks, order = np.unique(np.unwrap(ticks, period=360) if is_longitude else ticks, True)
    if is_longitude:
        if 0 < ticks[0] + 360 - ticks[-1] < 1.5 * np.diff(ticks).max():
            ticks, order = np.r_[ticks, ticks[0] + 360], np.r_[order, order[0]]
        middle = (ticks[0] + ticks[-1]) / 2
        at = middle + geometry.wrapped(at - middle)
    below = (np.searchsorted(ticks, at) - 1).clip(0, len(ticks) - 2)
    share = (at - ticks[below]) / np.diff(ticks)[below]
    is_inside, share = np.abs(share - 0.5) <= 1, share.clip(0, 1)
    return order[np.c_[below, below + 1]], np.c_[1 - share, share] * is_inside[:, None]


class _Mesh:
    """Scattered points, or a curvilinear grid with its masked cells."""

    def __init__(self, layout: Layout) -> None:
        from scipy.spatial import KDTree

        positions, self.globe = layout.cell_positions, geometry.globe_axes(layout)
        # Of cells at one place, as along a seam, a valid one stands for them all.
        cells = np.argsort(~layout.valid.values.any(0).ravel(), kind="stable")
        cells = cells[np.isfinite(positions[cells]).all(1)]
        self.points, first = np.unique(self._cartesian(positions[cells]), True, axis=0)
        self.cells, self.tree = cells[first], KDTree(self.points)

    def __call__(self, positions: np.ndarray) -> Stencils:
        places = self._cartesian(positions)
        distance, nearest = self.tree.query(places)
        spacing = self.tree.query(self.points[nearest], [2])[0][:, 0]
        corners = np.repeat(nearest[:, None], self.points.shape[1] + 1, 1)
        weights = np.eye(1, corners.shape[1]).repeat(len(places), 0)
        if len(self.points) == 1:
            return self.cells[corners], weights * np.isclose(places, self.points).all(1)[:, None]
        if (between := np.flatnonzero(distance > LEAST_WEIGHT * spacing)).size:
            found, shares = self._barycentric(places[between])
            in_hull = shares.min(1) > -1e-9
            within = between[in_hull], slice(found.shape[1])
            corners[within], weights[within] = found[in_hull], shares[in_hull].clip(min=0)
            # A triangulation also spans bodies and bays, with edges far longer than their ends'.
            reach = OUTER_REACH * self._edge_lengths[nearest[between]]
            reach[in_hull] = INNER_REACH * np.median(self._edge_lengths[found[in_hull]], axis=1)
            weights[between[distance[between] > reach]] = 0
        return self.cells[corners], weights

    def _cartesian(self, positions: np.ndarray) -> np.ndarray:
        return geometry.cartesian(positions, *self.globe or (None, None))

    def _flat(self, places: np.ndarray) -> np.ndarray:
        """Coordinates along just the directions that the points fill."""
        return (self._unrolled(places) - self._span[0]) @ self._span[1]

    def _unrolled(self, places: np.ndarray) -> np.ndarray:
        """A globe in stereographic projection, which keeps Delaunay triangles as they are."""
        if not self.globe:
            return places
        # The tilt keeps the projection's pole off the points of a symmetric global mesh.
        middle = self.points[:, :3].mean(0) + np.array([1e-3, 2e-3, 3e-3])
        sphere = places[:, :3] @ np.linalg.svd(middle[None])[2].T
        height = np.linalg.norm(sphere, axis=1) + places[:, :3] @ middle / np.linalg.norm(middle)
        return np.column_stack([np.degrees(2 * sphere[:, 1:] / height[:, None]), places[:, 3:]])

    @cached_property
    def _span(self) -> tuple[np.ndarray, np.ndarray]:
        points = self._unrolled(self.points)
        _, spread, axes = np.linalg.svd(points - points.mean(0), full_matrices=False)
        return points.mean(0), axes[spread > 1e-6 * spread[0]].T

    @cached_property
    def _triangulation(self) -> Any:
        """SciPy's; for points along a line, their order on it."""
        from scipy.spatial import Delaunay

        flat = self._flat(self.points)
        return flat[:, 0].argsort() if flat.shape[1] == 1 else Delaunay(flat)

    def _barycentric(self, places: np.ndarray) -> Stencils:
        """The corners of each place's simplex, and its weights; some are negative outside them."""
        flat, mesh = self._flat(places), self._triangulation
        if flat.shape[1] == 1:
            index, shares = _on_axis(self._flat(self.points)[:, 0], flat[:, 0], False)
            return index, np.where(shares.any(1, keepdims=True), shares, -1)
        simplex = mesh.find_simplex(flat)
        corners = mesh.simplices[simplex]
        edges = (mesh.points[corners[:, 1:]] - mesh.points[corners[:, :1]]).swapaxes(1, 2)
        shares = (np.linalg.pinv(edges) @ (flat - mesh.points[corners[:, 0]])[..., None])[..., 0]
        return corners, np.where(simplex[:, None] < 0, -1, np.c_[1 - shares.sum(1), shares])

    @cached_property
    def _edge_lengths(self) -> np.ndarray:
        """(points,): the median length of the edges at each point."""
        if isinstance(mesh := self._triangulation, np.ndarray):
            these, those = np.r_[mesh[:-1], mesh[1:]], np.r_[mesh[1:], mesh[:-1]]
        else:
            starts, those = mesh.vertex_neighbor_vertices
            these = np.repeat(np.arange(len(self.points)), np.diff(starts))
        lengths = pd.Series(np.linalg.norm(self.points[these] - self.points[those], axis=1))
        return lengths.groupby(these).median().reindex(range(len(self.points)), fill_value=0).values
