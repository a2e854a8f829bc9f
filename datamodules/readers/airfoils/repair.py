"""Puts a list of points into Selig order and unit chord, or says why it is not an airfoil."""

import numpy as np

from flowuq.errors import FlowUQError

FEWEST_POINTS = 9
MOST_POINTS = 20_000
THICKNESS_RANGE = (0.002, 0.75)
FLATBACK = 0.04  # chords: a trailing edge this thick may lean, or have its base drawn
LONGEST_MEND = 0.05  # chords of a missing last point


def standard_outline(points: np.ndarray, source: str) -> np.ndarray:
    """The outline of (points, 2) in any usual order and units. It is moved and scaled, not turned.

    `source` names the points in messages.
    """
    try:
        outline = _close_tail(_counterclockwise(_one_loop(_unit_chord(points))))
        _check_surfaces(outline)
    except FlowUQError as fault:
        raise FlowUQError(f"{source} {fault}") from None
    return outline


def _unit_chord(points: np.ndarray) -> np.ndarray:
    if points.ndim != 2 or points.shape[1] != 2:
        raise FlowUQError(f"has shape {points.shape}. Give (points, 2): a row for each x and y.")
    if not FEWEST_POINTS <= len(points) <= MOST_POINTS:
        raise FlowUQError(
            f"has {len(points)} points. An airfoil needs {FEWEST_POINTS} to {MOST_POINTS:,}."
        )
    if (bad := np.flatnonzero(~(np.abs(points) < 1e30).all(axis=1))).size:
        raise FlowUQError(
            f"has {points[bad[0]].tolist()} as point {bad[0] + 1}. Mend or delete it."
        )
    length, height = np.ptp(points, axis=0)
    if height >= length:
        raise FlowUQError("is no longer than it is tall. Put x, along the chord, first.")
    nose = points[np.argmin(points[:, 0])]
    # A cambered nose pokes out ahead of the origin that its designer measured the chord from.
    if (np.abs(nose) > np.array([0.01, 0.1]) * length).any():
        points = points - nose
    return points / points[:, 0].max()


def _one_loop(points: np.ndarray) -> np.ndarray:
    """Trailing edge to trailing edge, with no repeated point and none on a blunt base."""
    strides = np.diff(points[:, 0])
    jump = int(np.argmax(np.abs(strides)))
    if abs(strides[jump]) > 0.85 and 1 < jump < len(points) - 3:
        first, second = (
            part if part[0, 0] < part[-1, 0] else part[::-1]
            for part in np.split(points, [jump + 1])
        )
        points = np.vstack([first[::-1], second])
    elif max(points[0, 0], points[-1, 0]) < 0.1:
        tail = int(np.argmax(points[:, 0]))
        blunt = tail + 1 < len(points) and points[tail + 1, 0] > 1 - 1e-4
        points = np.vstack([points[tail + blunt :], points[: tail + 1]])
    points = points[np.r_[True, np.hypot(*np.diff(points, axis=0).T) > 1e-6]]
    run, rise = np.abs(np.diff(points, axis=0)).T
    if not (along_chord := np.flatnonzero(run > 0.1 * rise)).size:
        raise FlowUQError("has no length. Put x, along the chord, first.")
    points = points[along_chord[0] : along_chord[-1] + 2]
    return points[_base_points(points) : len(points) - _base_points(points[::-1])]


def _base_points(points: np.ndarray) -> int:
    """How many of the first points draw a flatback's base: tall, steep, and ending in a corner."""
    steps = np.abs(np.diff(points, axis=0))
    slope = np.degrees(np.arctan2(steps[:, 1], steps[:, 0]))
    count = int(np.argmax(slope < 60))
    run, rise = steps[:count].sum(0)
    is_base = count and rise > FLATBACK / 2 and run < 0.05 and slope[count - 1] - slope[count] > 30
    return count if is_base else 0


def _counterclockwise(points: np.ndarray) -> np.ndarray:
    nose = int(np.argmin(points[:, 0]))
    if min(nose, len(points) - 1 - nose) < 3:
        raise FlowUQError(
            "has one surface only, or its points are out of order. "
            "List them from the trailing edge round the nose and back."
        )
    x, y = points.T
    return points if x @ np.roll(y, -1) >= y @ np.roll(x, -1) else points[::-1]


def _close_tail(outline: np.ndarray) -> np.ndarray:
    """Carry on a surface that stops one point short of the trailing edge."""
    upper_is_short = outline[0, 0] < outline[-1, 0]
    points = outline[::-1] if upper_is_short else outline
    tail, before, end = points[0], points[-2], points[-1]
    shortfall, stride = tail[0] - end[0], end[0] - before[0]
    base = abs(tail[1] - end[1])
    if shortfall <= max(2e-4, 0.5 * base) and (shortfall < 0.01 or base > FLATBACK):
        return outline
    if stride <= 0 or shortfall > np.clip(1.5 * stride, 0.01, LONGEST_MEND):
        raise FlowUQError(
            f"is cut short: its {'upper' if upper_is_short else 'lower'} surface ends at "
            f"x = {end[0]:.3f} of the chord. Add the missing points."
        )
    reached = end + (end - before) * shortfall / stride
    gap = (reached[1] - tail[1]) * (1 if upper_is_short else -1)
    points = np.vstack([points, reached if gap > 2.5e-4 else tail])
    return points[::-1] if upper_is_short else points


def _check_surfaces(outline: np.ndarray) -> None:
    nose = int(np.argmin(outline[:, 0]))
    upper, lower = outline[nose::-1], outline[nose:]
    for name, surface in (("upper", upper), ("lower", lower)):
        if (back := np.flatnonzero(np.diff(surface[:, 0]) < -0.003)).size:
            raise FlowUQError(
                f"doubles back on its {name} surface at x = {surface[back[0], 0]:.3f} of the "
                "chord. Look there for a mistyped or misplaced point."
            )
        steps = np.diff(surface, axis=0)
        turn = np.degrees(np.diff(np.arctan2(steps[:, 1], steps[:, 0])))
        spike = (np.abs(turn[1:-1]) > 25) & (turn[1:-1] * turn[:-2] < -200)
        spike &= (turn[1:-1] * turn[2:] < -200) & (np.abs(steps[1:-2, 1]) > 0.003)
        if spike.any():
            raise FlowUQError(
                f"has a spike on its {name} surface at x = {surface[2 + spike.argmax(), 0]:.3f} "
                "of the chord. Look there for a mistyped point."
            )
    x = np.linspace(0.01, 1, 100)
    thickness = np.interp(x, *upper.T) - np.interp(x, *lower.T)
    if thickness.min() < -1e-3:
        raise FlowUQError(
            f"has surfaces that cross at x = {x[thickness.argmin()]:.2f} of the chord. "
            "Look there for a wrong sign."
        )
    if not THICKNESS_RANGE[0] <= thickness.max() <= THICKNESS_RANGE[1]:
        raise FlowUQError(
            f"is {thickness.max():.1%} thick. An airfoil is {THICKNESS_RANGE[0]:.1%} to "
            f"{THICKNESS_RANGE[1]:.0%} thick; check that x and y have the same units."
        )
    if thickness[-4] - thickness[-1] > 2 * thickness[2] > 0:
        raise FlowUQError("faces backwards. Put its round nose at the smallest x.")
