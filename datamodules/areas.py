"""How much length, area or volume each point of a grid or a mesh stands for."""

import math

import numpy as np

from flowuq.datamodules.geometry import cartesian, unwrapped
from flowuq.numerics.chunks import row_chunks

NEIGHBOURS = 12
# Beyond these numbers of points, by dimension, triangulating takes longer than training.
MOST_TRIANGULATED = {2: 300_000, 3: 30_000}


def cell_areas(positions: np.ndarray, lat: int | None = None, lon: int | None = None) -> np.ndarray:
    """(*space): relative sizes of the cells round `positions`, (*space, axes). All are positive.

    `lat` and `lon` say which axes are degrees on a globe. Points at one place share its cell, and
    a point with no position counts as a usual one.
    """
    shape, points = positions.shape[:-1], positions.reshape(-1, positions.shape[-1]).astype(float)
    located = np.isfinite(points).all(1)
    if not located.any():
        return np.ones(shape)
    points = points[located]
    if lon is not None:
        points[:, lon] = unwrapped(points[:, lon])
    areas = _of_lattice(points, lat)
    if areas is None and located.all() and len(shape) > 1 and min(shape) > 1:
        areas = _of_curvilinear(cartesian(points, lat, lon).reshape(*shape, -1))
    if areas is None:
        places, place, sharers = np.unique(points, axis=0, return_inverse=True, return_counts=True)
        areas = (_of_cloud(places, lat, lon) / sharers)[place.ravel()]
    every = np.full(located.shape, np.median(areas))
    every[located] = areas.clip(min=1e-12 * areas.max())
    return every.reshape(shape)


def _of_lattice(points: np.ndarray, lat: int | None) -> np.ndarray | None:
    """The product of the spacings, if the points take every combination of their coordinates."""
    axes = [np.unique(values, return_inverse=True) for values in points.T]
    shape = [len(ticks) for ticks, _ in axes]
    if math.prod(shape) > len(points):
        return None
    cell = np.ravel_multi_index([index for _, index in axes], shape)
    if not (sharers := np.bincount(cell, minlength=math.prod(shape))).all():
        return None
    areas = 1 / sharers[cell]
    for axis, (ticks, index) in enumerate(axes):
        if len(ticks) > 1:
            edges = cell_edges(ticks)
            if axis == lat:
                edges = np.sin(np.radians(edges.clip(-90, 90)))
            areas *= np.diff(edges)[index]
    return areas


def cell_edges(centres: np.ndarray) -> np.ndarray:
    """Midway between sorted `centres`, and as far beyond the first and the last."""
    return np.convolve(np.pad(centres, 1, "reflect", reflect_type="odd"), [0.5, 0.5], "valid")


def _of_curvilinear(grid: np.ndarray) -> np.ndarray | None:
    """√det(JᵀJ) for the Jacobian J of (*space, axes) coordinates, unless most cells are flat."""
    jacobian = np.stack(np.gradient(grid, axis=tuple(range(grid.ndim - 1))), axis=-1)
    metric = np.einsum("...ai,...aj->...ij", jacobian, jacobian)
    square = np.linalg.det(metric).clip(min=0)
    is_flat = square <= 1e-10 * np.einsum("...ii->...i", metric).prod(-1)
    return None if is_flat.mean() > 0.5 else np.sqrt(square).ravel()


def _of_cloud(points: np.ndarray, lat: int | None, lon: int | None) -> np.ndarray:
    """Shares of a triangulation where distinct points fill their space, else from their density."""
    from scipy.spatial import KDTree

    if len(points) <= NEIGHBOURS:
        return np.ones(len(points))
    embedded = cartesian(points, lat, lon)
    tree, dimension = KDTree(embedded), _dimension(embedded)
    chunks = row_chunks(len(points), NEIGHBOURS)
    reach = np.concatenate([tree.query(embedded[c], [NEIGHBOURS + 1])[0][:, 0] for c in chunks])
    ball = math.pi ** (dimension / 2) / math.gamma(dimension / 2 + 1)
    by_density = ball * reach**dimension / NEIGHBOURS

    _, spread, axes = np.linalg.svd(centred := points - points.mean(0), full_matrices=False)
    flat = centred @ axes[spread > 1e-6 * spread[0]].T
    if flat.shape[1] != dimension or len(points) > MOST_TRIANGULATED.get(dimension, 0):
        return by_density
    shares = _triangulated(flat, embedded, reach)
    return np.where(shares > 0, shares.clip(min=0.01 * by_density), by_density)


def _dimension(points: np.ndarray) -> int:
    """1 for points along a curve, 2 on a surface: the power of the radius in a ball's count.

    It is judged on a random few, which have none of a mesh's regularity.
    """
    from scipy.spatial import KDTree

    count = min(len(points), np.clip(len(points) // 4, 64, 1024))
    some = points[np.random.default_rng(0).choice(len(points), count, replace=False)]
    near, far = KDTree(some).query(some, [5, 13])[0].clip(min=1e-300).T
    estimate = np.log(3) / max(np.median(np.log(far / near)), 1e-3)
    return int(np.clip(round(estimate), 1, points.shape[1]))


def _triangulated(flat: np.ndarray, embedded: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Each point's share of its Delaunay simplices, without those that span a body or a coast."""
    from scipy.spatial import Delaunay

    corners = Delaunay(flat).simplices
    edges = embedded[corners[:, 1:]] - embedded[corners[:, :1]]
    volumes = np.sqrt(np.linalg.det(edges @ edges.swapaxes(1, 2)).clip(min=0))
    volumes[np.linalg.norm(edges, axis=2).max(1) > 2 * reach[corners].max(1)] = 0
    each = np.repeat(volumes / math.factorial(corners.shape[1]), corners.shape[1])
    return np.bincount(corners.ravel(), each, len(flat))
