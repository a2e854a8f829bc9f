"""New panels on a spline through an outline, a plain flap, and the measures of a shape."""

import numpy as np
from numba import njit

PROPORTIONS = (
    "thickness",
    "place of greatest thickness",
    "nose bluntness",
    "trailing-edge thickness",
    "thickness at 90% chord",
    "camber at 10% chord",
    "camber at 50% chord",
    "camber at 90% chord",
)

compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


def repanel(outline: np.ndarray, panels: int, bunching: float = 1.0) -> np.ndarray:
    """The same shape with `panels` + 1 points, cosine-spaced in arc length on each surface.

    The middle point is the leading edge: the point farthest from the trailing edge. With
    `bunching` below 1 the cosine stops short, which leaves longer panels at the trailing edge.
    """
    points = np.array(outline, float, order="C").view(complex)[:, 0].copy()
    return _repanel(points, panels // 2, float(bunching)).view(float).reshape(-1, 2)


def with_flap(outline: np.ndarray, flap: float, hinge: float) -> np.ndarray:
    """An outline from `repanel` with all behind x = `hinge` turned `flap` degrees down.

    The hinge is midway between the surfaces. The corners are rounded over a panel or two, so
    that no points cross, and the shape is smooth in both arguments.
    """
    nodes, middle = outline @ np.array([1, 1j]), len(outline) // 2
    top, bottom = (np.interp(hinge, *side.T) for side in (outline[middle::-1], outline[middle:]))
    pivot, turn = hinge + 0.5j * (top + bottom), np.radians(flap)
    width = np.hypot(0.015, 0.4 * turn * (top - bottom))
    share = (1 + np.tanh((nodes.real - hinge) / width)) / 2
    return (pivot + (nodes - pivot) * np.exp(-1j * turn * share)).view(float).reshape(-1, 2)


def proportions(outlines: np.ndarray) -> dict[str, np.ndarray]:
    """The usual measures of (shapes, points, 2) outlines from `repanel`, each (shapes,)."""
    nodes = np.ascontiguousarray(outlines, float).view(complex)[..., 0].copy()
    return dict(zip(PROPORTIONS, _proportions(nodes), strict=True))


@compiled
def heights(surface: np.ndarray, intervals: int) -> np.ndarray:
    """y at even stations from x = 0 to 1, of complex points that run from the nose to the tail."""
    found, node = np.empty(intervals + 1), 1
    for station in range(intervals + 1):
        x = station / intervals
        while node < len(surface) - 1 and surface[node].real < x:
            node += 1
        last, step = surface[node - 1], surface[node] - surface[node - 1]
        found[station] = (
            last.imag + min(max((x - last.real) / (step.real + 1e-15), 0), 1) * step.imag
        )
    return found


@compiled
def _proportions(nodes: np.ndarray) -> np.ndarray:
    found, middle = np.empty((len(PROPORTIONS), len(nodes))), nodes.shape[1] // 2
    for shape, outline in enumerate(nodes):
        level = (outline - outline[middle]) / ((outline[0] + outline[-1]) / 2 - outline[middle])
        upper, lower = heights(level[middle::-1].copy(), 100), heights(level[middle:], 100)
        thickness, camber = upper - lower, upper + lower
        most, place = thickness.max(), thickness.argmax() / 100
        cambers = camber[10] / 2, camber[50] / 2, camber[90] / 2
        thicknesses = most, place, thickness[1] / most, thickness[100], thickness[90]
        for row, value in enumerate(thicknesses + cambers):
            found[row, shape] = value
    return found


@compiled
def _repanel(points: np.ndarray, side: int, bunching: float) -> np.ndarray:
    arc, slope = _spline(points)
    tail, nearest = (points[0] + points[-1]) / 2, 1
    for point in range(1, len(points) - 1):
        if abs(points[point] - tail) > abs(points[nearest] - tail):
            nearest = point
    # At the leading edge the outline runs square to the line from the trailing edge.
    low, high = arc[nearest - 1], arc[nearest + 1]
    for _ in range(55):
        nose = (low + high) / 2
        place, tangent = _along(points, arc, slope, nose, nearest - 1)
        low, high = (nose, high) if ((place - tail).conjugate() * tangent).real > 0 else (low, nose)
    nodes = np.empty(2 * side + 1, np.complex128)
    for node in range(side + 1):
        share = (1 - np.cos(bunching * np.pi * node / side)) / (1 - np.cos(bunching * np.pi))
        nodes[side - node] = _along(points, arc, slope, nose * (1 - share), 0)[0]
        nodes[side + node] = _along(
            points, arc, slope, nose + (arc[-1] - nose) * share, nearest - 1
        )[0]
    return nodes


@compiled
def _spline(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Arc length and slope at each point, of a cubic spline with parabolic ends.

    SciPy's has no such end condition, and takes longer than the rest of a polar.
    """
    count = len(points)
    arc, above, slope = np.zeros(count), np.ones(count), np.empty(count, np.complex128)
    arc[1] = abs(points[1] - points[0])
    secant = (points[1] - points[0]) / arc[1]
    slope[0] = 2 * secant
    for row in range(1, count - 1):  # Thomas's elimination
        back, ahead = arc[row] - arc[row - 1], abs(points[row + 1] - points[row])
        arc[row + 1] = arc[row] + ahead
        last, secant = secant, (points[row + 1] - points[row]) * (1 / ahead)
        pivot = 1 / (2 * (back + ahead) - ahead * above[row - 1])
        above[row] = back * pivot
        slope[row] = (3 * (ahead * last + back * secant) - ahead * slope[row - 1]) * pivot
    slope[-1] = (2 * secant - slope[-2]) * (1 / (1 - above[-2]))
    for row in range(count - 2, -1, -1):
        slope[row] -= above[row] * slope[row + 1]
    return arc, slope


@compiled
def _along(
    points: np.ndarray, arc: np.ndarray, slope: np.ndarray, at: float, piece: int
) -> tuple[complex, complex]:
    """The spline's point and direction at an arc length, which is not before `piece`."""
    while piece < len(arc) - 2 and arc[piece + 1] < at:
        piece += 1
    length, chord = arc[piece + 1] - arc[piece], points[piece + 1] - points[piece]
    t = (at - arc[piece]) / length
    first, last = length * slope[piece] - chord, length * slope[piece + 1] - chord
    bend = (1 - t) * first - t * last
    place = points[piece] + t * chord + t * (1 - t) * bend
    return place, chord + (1 - 2 * t) * bend - t * (1 - t) * (first + last)
