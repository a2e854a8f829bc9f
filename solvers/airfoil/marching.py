"""A boundary layer marched from the stagnation point, smooth in everything that it is given.

Laminar: Thwaites (1949). Transition: a trip, or the e^N envelope of Drela and Giles (1987).
Turbulent: the momentum integral with a quarter-power friction law. A layer slows down only as
fast as it can without separating; beyond that its edge speed stays above the inviscid one, and
this `excess` stands for a bubble or a stall. Every switch is rounded off, and only square roots
are taken, so that the surfaces of many cases are marched side by side in vector registers.
"""

import numpy as np
from numba import njit

from flowuq.solvers.airfoil.outline import compiled

STEPS = 36
LANES = 64
# These and the constants of `_step` are the textbooks', adjusted to XFOIL's transition and drag.
LAMINAR_SEPARATION = 0.098  # Thwaites' −λ
TURBULENT_SEPARATION = 0.002  # −(θ / U) dU/ds
LAG = 2.6
SPEED, ARC, X = range(3)  # what `tracks` gives at each station
EDGE, THETA, GRADIENT, AMPLIFICATION, LAMINAR = range(5)  # and what `march` gives

inlined = njit(forceinline=True, fastmath=True, error_model="numpy")


@compiled
def tracks(speed: np.ndarray, arc: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Speed, arc length and x at stations from the stagnation point to each trailing edge.

    All three are (cases, nodes), round an outline in Selig order, and negative on top. The result
    is (3, STEPS + 1, surfaces), positive downstream, with every upper surface and then every lower.
    """
    cases, nodes = speed.shape
    found = np.empty((3, STEPS + 1, 2 * cases))
    for case in range(cases):
        start = _stagnation(speed[case])
        for side in range(2):
            sign, end = 2.0 * side - 1, 1.0 + side * (nodes - 3)
            for station in range(STEPS + 1):
                share = station / STEPS
                at = start + (end - start) * share * (0.6 + 0.4 * share)
                found[SPEED, station, side * cases + case] = sign * _spline(speed, case, at)
                found[ARC, station, side * cases + case] = sign * _spline(arc, case, at)
                found[X, station, side * cases + case] = sign * _spline(x, case, at)
    return found


@compiled
def march(track: np.ndarray, re: np.ndarray, ncrit: np.ndarray, trip: np.ndarray) -> np.ndarray:
    """The layer along `tracks`, (5, STEPS + 1, surfaces). The other arguments are (surfaces,).

    LAMINAR is the share of the step before a station that lies ahead of transition.
    """
    layer = np.empty((5, STEPS + 1, len(re)))
    for first in range(0, len(re), LANES):
        some = slice(first, first + LANES)
        lanes = np.ascontiguousarray(track[:, :, some])
        _march_lanes(lanes, re[some], ncrit[some], trip[some], layer[:, :, some])
    return layer


@compiled
def _march_lanes(
    track: np.ndarray, re: np.ndarray, ncrit: np.ndarray, trip: np.ndarray, layer: np.ndarray
) -> None:
    speed, arc, x = track[SPEED], track[ARC], track[X]
    # Rows of a fixed length show the compiler that lanes do not overlap, so it vectorises them.
    state = np.empty(6 * LANES)
    for each in range(len(re)):
        # Hiemenz's flow holds for the first step.
        edge = _above(speed[1, each], 0.01, 0.005)
        theta = np.sqrt(0.075 * (arc[1, each] - arc[0, each]) / (edge * re[each]))
        # A trip ahead of the stagnation point is not on this layer's way.
        on_the_way = _share(trip[each] - x[0, each], trip[each] - x[0, each], 5e-4)
        for row, value in enumerate((edge, theta, 0.075, 0.0, 1.0, on_the_way)):
            state[row * LANES + each] = value
    for station in range(STEPS + 1):
        for each in range(len(re) if station > 1 else 0):
            tripped = _share(x[station - 1, each] - trip[each], x[station, each] - trip[each], 2e-3)
            (
                state[EDGE * LANES + each],
                state[THETA * LANES + each],
                state[GRADIENT * LANES + each],
                state[AMPLIFICATION * LANES + each],
                state[LAMINAR * LANES + each],
            ) = _step(
                state[EDGE * LANES + each],
                state[THETA * LANES + each],
                state[GRADIENT * LANES + each],
                state[AMPLIFICATION * LANES + each],
                speed[station, each],
                arc[station, each] - arc[station - 1, each],
                re[each],
                ncrit[each],
                tripped * state[5 * LANES + each],
            )
        for row in range(5):
            for each in range(len(re)):
                layer[row, station, each] = state[row * LANES + each]


@inlined
def _step(
    u: float,
    theta: float,
    gradient: float,
    growth: float,
    inviscid: float,
    ds: float,
    re: float,
    ncrit: float,
    tripped: float,
) -> tuple[float, float, float, float, float]:
    """The next station's edge speed, θ, λ, N and laminar share, from this one's first four."""
    wanted = _above(inviscid, 0.01, 0.005) / u - 1
    viscous = ds / (re * theta * theta * u)  # Δu / u for each unit of λ

    least = -LAMINAR_SEPARATION * viscous
    as_laminar = _above(wanted, least, -0.2 * least)
    bubble = as_laminar - wanted
    # The profile follows λ with a lag, so it passes over short waves in the surface.
    gradient = (gradient + LAG * as_laminar) / (1 + LAG * viscous)
    shape = 1.54 + 0.142 / (gradient + 0.155) + 6.7 * bubble / (bubble + 0.144)
    grown = growth + _amplification(shape, re * u * theta) * ds / theta
    share = _share(ncrit - growth, ncrit - grown, 0.25) * (1 - tripped)

    least = -TURBULENT_SEPARATION * ds / theta
    as_turbulent = _above(wanted, least, -0.3 * least)
    gain = 1 + share * as_laminar + (1 - share) * as_turbulent
    ratio = 1 / gain
    cube, middle = ratio**3, (1 + ratio) / 2
    swept = (cube * ratio**2 + 4 * middle**5 + 1) / 6 * share * ds
    smooth = np.sqrt((theta * cube) ** 2 + 0.45 * swept * ratio / (re * u))
    friction = 0.0108 / np.sqrt(np.sqrt(re * u * (smooth + 5e-4 * ds)))
    rough = smooth * (np.sqrt(ratio) - 1) + friction * ds * middle**3
    return u * gain, smooth + (1 - share) * rough, gradient, grown, share


@inlined
def _amplification(shape: float, theta_reynolds: float) -> float:
    """θ dN/ds, by rational fits to the envelope. It sets in round the critical Re_θ."""
    inverse = 1 / (shape - 1)
    square = (inverse / 0.629) ** 2
    onset = (theta_reynolds / (15 + 41 * square + 127 * square**6)) ** 8
    slope = 0.028 * (shape - 1) - 0.0345 / (1 + (3.87 * inverse - 2.52) ** 2 / 4) ** 4
    stretch = -0.05 + inverse * (2.7 + inverse * (3 * inverse - 5.5))
    return 1.5 * onset / (1 + onset) * _above(slope * stretch, 0.0, 1e-4)


@inlined
def _above(value: float, least: float, width: float) -> float:
    """The greater of two, with the corner rounded over `width`."""
    return (value + least + np.sqrt((value - least) ** 2 + width * width)) / 2


@inlined
def _share(first: float, last: float, width: float) -> float:
    """The share of the way from `first` to `last` that is positive, rounded over `width`."""
    reach = np.sqrt(first * first + width * width) + np.sqrt(last * last + width * width)
    return (1 + (first + last) / reach) / 2


@inlined
def _spline(values: np.ndarray, case: int, at: float) -> float:
    """The cubic B-spline of a row's values, at a fractional node."""
    node = min(max(int(at), 1), values.shape[1] - 3)
    t = at - node
    a, b = values[case, node - 1], values[case, node]
    c, d = values[case, node + 1], values[case, node + 2]
    cubic = 3 * (c - a) + t * (3 * (a - 2 * b + c) + t * (d - a + 3 * (b - c)))
    return (a + 4 * b + c + t * cubic) / 6


@compiled
def _stagnation(speed: np.ndarray) -> float:
    """The fractional node, nearest the nose, at which the speed's spline changes sign."""
    row, nodes = speed.reshape(1, -1), len(speed)
    low = nodes // 2
    while low > 4 and _spline(row, 0, float(low)) > 0:
        low -= 1
    while low < nodes - 6 and _spline(row, 0, low + 1.0) < 0:
        low += 1
    at = low + 0.5
    for _ in range(6):  # Newton's method
        slope = (_spline(row, 0, at + 1e-4) - _spline(row, 0, at - 1e-4)) / 2e-4
        at = min(max(at - _spline(row, 0, at) / max(slope, 1e-9), low), low + 1.0)
    return at
