"""New panels on a spline through an outline, and the measures of a shape."""

import numpy as np


def repanel(outline: np.ndarray, panels: int, bunching: float = 1.0) -> np.ndarray:
    """The same shape with `panels` + 1 points, cosine-spaced in arc length on each surface.

    The middle point is the leading edge: the point farthest from the trailing edge. With
    `bunching` below 1 the cosine stops short, which leaves longer panels at the trailing edge.
    """
    spline = _Spline(outline)
    tail = (outline[0] + outline[-1]) / 2
    nearest = np.argmax(np.square(outline - tail).sum(axis=1))
    trial = np.linspace(spline.arc[nearest - 1], spline.arc[nearest + 1], 65)
    reach = np.square(spline(trial) - tail).sum(axis=1)
    best = np.clip(np.argmax(reach), 1, len(trial) - 2)
    before, peak, after = reach[best - 1 : best + 2]
    nose = trial[best] + (trial[1] - trial[0]) * (before - after) / (before - 2 * peak + after) / 2
    spacing = 1 - np.cos(np.linspace(0, bunching * np.pi, panels // 2 + 1))
    spacing /= spacing[-1]
    upper, lower = nose * (1 - spacing[::-1]), nose + (spline.arc[-1] - nose) * spacing[1:]
    return spline(np.concatenate([upper, lower]))


def proportions(outlines: np.ndarray) -> dict[str, np.ndarray]:
    """The usual measures of (shapes, points, 2) outlines from `repanel`, each (shapes,)."""
    nodes = outlines @ np.array([1, 1j])
    middle = nodes.shape[1] // 2
    nose, tail = nodes[:, [middle]], (nodes[:, :1] + nodes[:, -1:]) / 2
    x = np.linspace(0, 1, 101)
    upper, lower = (
        np.array([np.interp(x, side.real, side.imag) for side in (half - nose) / (tail - nose)])
        for half in (nodes[:, middle::-1], nodes[:, middle:])
    )
    thickness, camber = upper - lower, (upper + lower) / 2
    return {
        "thickness": thickness.max(1),
        "place of greatest thickness": x[thickness.argmax(1)],
        "nose bluntness": thickness[:, 1] / thickness.max(1),
        "trailing-edge thickness": thickness[:, -1],
        "thickness at 90% chord": thickness[:, 90],
        "camber at 10% chord": camber[:, 10],
        "camber at 50% chord": camber[:, 50],
        "camber at 90% chord": camber[:, 90],
    }


class _Spline:
    """A cubic spline in arc length with parabolic ends.

    SciPy's has no such end condition, and takes longer to import than a polar takes to predict.
    """

    def __init__(self, points: np.ndarray):
        step = np.hypot(*np.diff(points, axis=0).T)
        secant = np.diff(points, axis=0) / step[:, None]
        below, above = np.r_[0, step[1:], 1], np.r_[1, step[:-1], 0]
        diagonal = np.r_[1, 2 * (step[1:] + step[:-1]), 1]
        inner = 3 * (step[1:, None] * secant[:-1] + step[:-1, None] * secant[1:])
        right = np.vstack([2 * secant[0], inner, 2 * secant[-1]]) @ np.array([1, 1j])
        slope = np.array(_solve_tridiagonal(*(a.tolist() for a in (below, diagonal, above, right))))
        self.arc = np.r_[0, step.cumsum()]
        self.points, self.slope = points, np.column_stack([slope.real, slope.imag])

    def __call__(self, arc: np.ndarray) -> np.ndarray:
        piece = np.clip(np.searchsorted(self.arc, arc) - 1, 0, len(self.arc) - 2)
        length = (self.arc[piece + 1] - self.arc[piece])[:, None]
        t = (arc - self.arc[piece])[:, None] / length
        chord = self.points[piece + 1] - self.points[piece]
        first, last = length * self.slope[piece] - chord, length * self.slope[piece + 1] - chord
        return self.points[piece] + t * chord + t * (1 - t) * ((1 - t) * first - t * last)


def _solve_tridiagonal(below: list, diagonal: list, above: list, right: list) -> list:
    for row in range(1, len(right)):
        factor = below[row] / diagonal[row - 1]
        diagonal[row] -= factor * above[row - 1]
        right[row] -= factor * right[row - 1]
    right[-1] /= diagonal[-1]
    for row in range(len(right) - 2, -1, -1):
        right[row] = (right[row] - above[row] * right[row + 1]) / diagonal[row]
    return right
