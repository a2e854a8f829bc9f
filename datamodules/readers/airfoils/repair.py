"""Puts a list of points into Selig order and unit chord, or says why it is not an airfoil.

The steps are compiled, since an optimiser sends thousands of shapes through them. Points are
complex, and each fault is raised as its message and the values that belong in it.
"""

import numpy as np

from flowuq.errors import FlowUQError
from flowuq.solvers.airfoil.outline import compiled, heights

FEWEST_POINTS = 9
MOST_POINTS = 20_000
THINNEST, THICKEST = 0.002, 0.75
FLATBACK = 0.04  # chords: a trailing edge this thick may lean, or have its base drawn
LONGEST_MEND = 0.05  # chords of a missing last point

SIDES = ("upper", "lower")
UPRIGHT = "is no longer than it is tall. Put x, along the chord, first."
DISORDERED = (
    "has one surface only, or its points are out of order. "
    "List them from the trailing edge round the nose and back."
)
SHORT = "is cut short: its {side} surface ends at x = {0:.3f} of the chord. Add the missing points."
DOUBLED = (
    "doubles back on its {side} surface at x = {0:.3f} of the chord. "
    "Look there for a mistyped or misplaced point."
)
SPIKED = (
    "has a spike on its {side} surface at x = {0:.3f} of the chord. "
    "Look there for a mistyped point."
)
CROSSED = "has surfaces that cross at x = {0:.2f} of the chord. Look there for a wrong sign."
MISSCALED = (
    f"is {{0:.1%}} thick. An airfoil is {THINNEST:.1%} to {THICKEST:.0%} thick; "
    "check that x and y have the same units."
)
BACKWARDS = "faces backwards. Put its round nose at the smallest x."


def standard_outline(points: np.ndarray, source: str) -> np.ndarray:
    """The outline of (points, 2) in any usual order and units. It is moved and scaled, not turned.

    `source` names the points in messages.
    """
    if points.ndim != 2 or points.shape[1] != 2:
        raise FlowUQError(
            f"{source} has shape {points.shape}. Give (points, 2): a row for each x and y."
        )
    if not FEWEST_POINTS <= len(points) <= MOST_POINTS:
        raise FlowUQError(
            f"{source} has {len(points)} points. An airfoil needs {FEWEST_POINTS} to "
            f"{MOST_POINTS:,}."
        )
    if not np.abs(points).max() < 1e30:
        bad = (np.abs(points) < 1e30).all(axis=1).argmin()
        raise FlowUQError(
            f"{source} has {points[bad].tolist()} as point {bad + 1}. Mend or delete it."
        )
    try:
        outline = _one_loop(_unit_chord(np.array(points, float, order="C")).view(complex).ravel())
        outline = _close_tail(_counterclockwise(outline))
        _check_surfaces(outline)
    except ValueError as fault:
        message, value, side = (*fault.args, 0, 0)[:3]
        raise FlowUQError(f"{source} {str(message).format(value, side=SIDES[side])}") from None
    return outline.view(float).reshape(-1, 2)


@compiled
def _unit_chord(points: np.ndarray) -> np.ndarray:
    """In place, on (points, 2)."""
    x, y = points[:, 0], points[:, 1]
    nose_x, nose_y, length = x.min(), y[x.argmin()], x.max() - x.min()
    if y.max() - y.min() >= length:
        raise ValueError(UPRIGHT)
    # A cambered nose pokes out ahead of the origin that its designer measured the chord from.
    if abs(nose_x) <= 0.01 * length and abs(nose_y) <= 0.1 * length:
        nose_x = nose_y = 0.0
    chord = x.max() - nose_x
    for point in range(len(x)):
        x[point], y[point] = (x[point] - nose_x) / chord, (y[point] - nose_y) / chord
    return points


@compiled
def _one_loop(points: np.ndarray) -> np.ndarray:
    """Trailing edge to trailing edge, with no repeated point and none on a blunt base."""
    x, count, jump = points.real, len(points), 1
    for point in range(1, count):
        if abs(x[point] - x[point - 1]) > abs(x[jump] - x[jump - 1]):
            jump = point
    first, second = points, points[:0]
    if abs(x[jump] - x[jump - 1]) > 0.85 and 2 < jump < count - 2:
        first = points[:jump][::-1].copy() if x[0] < x[jump - 1] else points[:jump]
        second = points[jump:] if x[jump] < x[-1] else points[jump:][::-1].copy()
    elif max(x[0], x[-1]) < 0.1:
        tail = x.argmax()
        blunt = tail + 1 < count and x[tail + 1] > 1 - 1e-4
        first, second = points[tail + blunt :], points[: tail + 1]

    loop, kept, last = np.empty(count + 1, np.complex128), 0, 9j
    for part in (first, second):
        for place in part:
            if abs(place - last) > 1e-6:
                loop[kept] = place
                kept += 1
            last = place
    start, end = _base_points(loop[:kept]), kept - _base_points(loop[:kept][::-1].copy())
    if end - start < 7:
        raise ValueError(DISORDERED)
    return loop[start:end]


@compiled
def _base_points(points: np.ndarray) -> int:
    """How many of the first points draw a base: upright, or steep, tall and ending in a corner."""
    upright, count, slope, last = 0, 0, 90.0, 90.0
    while count < len(points) - 1:
        step = points[count + 1] - points[count]
        last, slope = slope, np.degrees(np.arctan2(abs(step.imag), abs(step.real)))
        if slope < 60:
            break
        upright += upright == count and abs(step.real) <= 0.1 * abs(step.imag)
        count += 1
    base = points[count] - points[upright]
    is_base = abs(base.imag) > FLATBACK / 2 and abs(base.real) < 0.05 and last - slope > 30
    return count if is_base else upright


@compiled
def _counterclockwise(points: np.ndarray) -> np.ndarray:
    nose, area = points.real.argmin(), 0.0
    if min(nose, len(points) - 1 - nose) < 3:
        raise ValueError(DISORDERED)
    for point in range(len(points)):
        area += (points[point - 1].conjugate() * points[point]).imag
    return points if area >= 0 else points[::-1].copy()


@compiled
def _close_tail(outline: np.ndarray) -> np.ndarray:
    """Carry on a surface that stops one point short of the trailing edge."""
    upper_is_short = outline[0].real < outline[-1].real
    points = outline[::-1].copy() if upper_is_short else outline
    tail, before, end = points[0], points[-2], points[-1]
    shortfall, stride, base = (tail - end).real, (end - before).real, abs((tail - end).imag)
    if shortfall <= max(2e-4, 0.5 * base) and (shortfall < 0.01 or base > FLATBACK):
        return outline
    if stride <= 0 or shortfall > min(max(1.5 * stride, 0.01), LONGEST_MEND):
        raise ValueError(SHORT, end.real, 1 - upper_is_short)
    reached = end + (end - before) * (shortfall / stride)
    gap = (reached - tail).imag * (1 if upper_is_short else -1)
    mended = np.full(len(points) + 1, reached if gap > 2.5e-4 else tail)
    for point in range(len(points)):
        mended[point] = points[point]
    return mended[::-1].copy() if upper_is_short else mended


@compiled
def _check_surfaces(outline: np.ndarray) -> None:
    nose, thickness = outline.real.argmin(), np.zeros(100)  # at each 1% of the chord
    for side, surface in enumerate((outline[nose::-1].copy(), outline[nose:])):
        slopes = np.empty(len(surface) - 1)
        for point in range(len(slopes)):
            step = surface[point + 1] - surface[point]
            if step.real < -0.003:
                raise ValueError(DOUBLED, surface[point].real, side)
            slopes[point] = np.degrees(np.arctan2(step.imag, step.real))
        for point in range(2, len(slopes) - 1):
            turn = slopes[point] - slopes[point - 1]
            before, after = slopes[point - 1] - slopes[point - 2], slopes[point + 1] - slopes[point]
            is_tall = abs((surface[point] - surface[point - 1]).imag) > 0.003
            if is_tall and abs(turn) > 25 and max(turn * before, turn * after) < -200:
                raise ValueError(SPIKED, surface[point].real, side)
        for station, height in enumerate(heights(surface, 100)[1:]):
            thickness[station] += -height if side else height
    if thickness.min() < -1e-3:
        raise ValueError(CROSSED, (thickness.argmin() + 1) / 100)
    if not THINNEST <= thickness.max() <= THICKEST:
        raise ValueError(MISSCALED, thickness.max())
    if thickness[-4] - thickness[-1] > 2 * thickness[2] > 0:
        raise ValueError(BACKWARDS)
