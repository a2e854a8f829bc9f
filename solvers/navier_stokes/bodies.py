"""Outlines of bodies, (vertices, 2), anticlockwise and closed: the last vertex is the first."""

import numpy as np

CORNER_ANGLE = np.radians(45)
CLOSEST = 0.7
"""Least distance between markers, in spacings. Closer ones fight with large opposed forces."""


def circle() -> np.ndarray:
    """Diameter 1, centred on the origin."""
    angle = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    return _closed(0.5 * np.column_stack([np.cos(angle), np.sin(angle)]))


def flapped_airfoil(section: np.ndarray, angle: float, flap: float) -> np.ndarray:
    """`section` (unit chord, Selig order) pitched nose-up by `angle` degrees about the origin.

    The Gurney flap is a plate of no thickness and height `flap` that hangs from the trailing
    edge, square to the chord.
    """
    trailing_edge = (section[0] + section[-1]) / 2
    plate = [trailing_edge, trailing_edge - [0, flap]] if flap else []
    outline = _closed(np.vstack([trailing_edge, section[1:-1], *plate]))
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    return outline @ np.array([[cos, -sin], [sin, cos]])


def contains(outline: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Whether each of `points`, (..., 2), is inside the body."""
    from matplotlib.path import Path  # not at the top: reading a config imports this module

    return Path(outline).contains_points(points.reshape(-1, 2)).reshape(points.shape[:-1])


def surface_markers(outline: np.ndarray, spacing: float, inset: float) -> np.ndarray:
    """Points about `spacing` apart and `inset` beneath the surface, (markers, 2).

    Every corner gets one. Where the body is too thin for that depth, they lie on its midline,
    and the two sides share them.
    """
    points, inward = _evenly_along(outline, spacing)
    candidates = points[:, None] + np.linspace(0, inset, 9)[:, None] * inward[:, None]
    depth = np.where(contains(outline, candidates), _distance(outline, candidates), 0)
    markers: list[np.ndarray] = []
    for point in candidates[np.arange(len(points)), depth.round(12).argmax(axis=1)]:
        if not markers or np.linalg.norm(markers - point, axis=1).min() > CLOSEST * spacing:
            markers.append(point)
    return np.array(markers)


def _closed(vertices: np.ndarray) -> np.ndarray:
    return np.vstack([vertices, vertices[:1]])


def _evenly_along(outline: np.ndarray, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """Points that divide each stretch between corners evenly, and the inward normals there."""
    vertices = outline @ [1, 1j]
    edges = np.diff(vertices)
    arc = np.append(0, np.abs(edges).cumsum())
    turns = np.abs(np.angle(edges[1:] / edges[:-1]))
    corners = arc[np.r_[True, turns > CORNER_ANGLE, True]]
    stations = np.concatenate(
        [
            start + np.linspace(0, length, max(1, round(length / spacing)), endpoint=False)
            for start, length in zip(corners[:-1], np.diff(corners), strict=True)
        ]
    )
    behind, points, ahead = (
        np.interp((stations + shift * spacing) % arc[-1], arc, vertices) for shift in (-0.1, 0, 0.1)
    )
    inward = 1j * np.exp(1j * np.angle(ahead - behind))
    return np.column_stack([points.real, points.imag]), np.column_stack([inward.real, inward.imag])


def _distance(outline: np.ndarray, points: np.ndarray) -> np.ndarray:
    """From each of `points`, (..., 2), to the nearest edge."""
    vertices = outline @ [1, 1j]
    edges = np.diff(vertices)
    offsets = (points @ [1, 1j])[..., None] - vertices[:-1]
    return np.abs(offsets - (offsets / edges).real.clip(0, 1) * edges).min(axis=-1)
