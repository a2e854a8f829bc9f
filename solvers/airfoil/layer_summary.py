"""A marched boundary layer as a few smooth numbers. High powers stand in for maxima and steps."""

import numpy as np

from flowuq.solvers.airfoil.marching import AMPLIFICATION, EDGE, LAMINAR, SPEED, THETA, X
from flowuq.solvers.airfoil.outline import compiled

(
    TRANSITION,  # x / c
    PEAK,  # the greatest inviscid speed
    DRAG,  # by Squire and Young's formula
    PEAK_PLACE,  # (x / c)²
    TURN_SPEED,  # the edge speed at transition
    TURN_RE,  # Re_θ there
    TURN_EXCESS,  # the square of the excess there
    BUBBLE,  # the length that is laminar and separated
    STALL,  # the length that is turbulent and separated
    NOSE_EXCESS,  # the square of the greatest excess near the nose
    ONSET,  # x / c where waves begin to grow
    RUN,  # x / c of transition again, above zero
) = range(WHOLE := 12)
STATIONS = (12, 19, 24, 28, 32, 36)


@compiled
def layer_summary(
    track: np.ndarray, layer: np.ndarray, re: np.ndarray, ncrit: np.ndarray
) -> np.ndarray:
    """(numbers, surfaces), from `tracks` and `march`. All but the first are kept well above zero.

    After those of the whole layer come θ, edge speed, excess and N at each of `STATIONS`.
    """
    sums = np.zeros((WHOLE + 4 * len(STATIONS), len(re)))
    for station in range(1, layer.shape[1]):
        for each in range(len(re)):
            x, share = track[X, station, each], layer[LAMINAR, station, each]
            stride = abs(x) - abs(track[X, station - 1, each])
            edge, inviscid = layer[EDGE, station, each], track[SPEED, station, each]
            excess, peak = (1 - inviscid / edge) ** 2, inviscid**32
            turning = layer[LAMINAR, station - 1, each] - share
            attached = 1 / (1 + (excess / 0.02**2) ** 2)
            sums[TRANSITION, each] += share * stride
            sums[PEAK, each] += peak
            sums[PEAK_PLACE, each] += peak * x * x
            sums[TURN_SPEED, each] += turning * edge
            sums[TURN_RE, each] += turning * layer[THETA, station, each] * edge * re[each]
            sums[TURN_EXCESS, each] += turning * excess
            sums[BUBBLE, each] += share * (1 - attached) * stride**2 / (abs(stride) + 1e-4)
            sums[STALL, each] += (1 - share) * (1 - attached) * stride**2 / (abs(stride) + 1e-4)
            sums[NOSE_EXCESS, each] += excess**4 / (1 + (x / 0.3) ** 4) ** 4
            sums[ONSET, each] += stride / (1 + (layer[AMPLIFICATION, station, each] / 2.5) ** 4)
    for each in range(len(re)):
        start, left = abs(track[X, 0, each]), layer[LAMINAR, -1, each]
        edge, theta = layer[EDGE, -1, each], layer[THETA, -1, each]
        sums[TRANSITION, each] += start
        sums[DRAG, each] = 2 * theta * edge**3 * np.sqrt(np.sqrt(edge))
        sums[PEAK_PLACE, each] = sums[PEAK_PLACE, each] / sums[PEAK, each] + 1e-4
        sums[PEAK, each] = np.sqrt(np.sqrt(np.sqrt(np.sqrt(np.sqrt(sums[PEAK, each])))))
        # A layer that stays laminar counts as turning at the trailing edge.
        sums[TURN_SPEED, each] = np.hypot(sums[TURN_SPEED, each] + left * edge, 0.1)
        sums[TURN_RE, each] = np.hypot(sums[TURN_RE, each] + left * theta * edge * re[each], 10)
        sums[TURN_EXCESS, each] += left * (1 - track[SPEED, -1, each] / edge) ** 2
        sums[TURN_EXCESS, each] = np.hypot(sums[TURN_EXCESS, each], 3e-4)
        sums[BUBBLE, each] += 0.01
        sums[STALL, each] += 0.05
        sums[NOSE_EXCESS, each] = np.sqrt(np.sqrt(sums[NOSE_EXCESS, each] + 0.02**8))
        sums[ONSET, each] = np.hypot(sums[ONSET, each] + start, 0.02)
        sums[RUN, each] = np.hypot(sums[TRANSITION, each], 0.02)
        for index, station in enumerate(STATIONS):
            edge, row = layer[EDGE, station, each], WHOLE + 4 * index
            grown = layer[AMPLIFICATION, station, each] / (ncrit[each] + 1)
            sums[row, each], sums[row + 1, each] = layer[THETA, station, each], edge
            sums[row + 2, each] = np.hypot(1 - track[SPEED, station, each] / edge, 0.02)
            sums[row + 3, each] = 0.3 + grown / (1 + grown / 4)
    return sums
