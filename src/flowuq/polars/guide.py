"""What a panel method and a marched boundary layer tell the shipped networks about a case.

Each case has two views. The first describes the upper surface; the second describes the lower as
if the airfoil were upside down. So mirroring an airfoil and its angle swaps the views.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from flowuq.solvers.airfoil import marching
from flowuq.solvers.airfoil.conditions import Conditions
from flowuq.solvers.airfoil.marching import AMPLIFICATION, EDGE, LAMINAR, THETA
from flowuq.solvers.airfoil.outline import compiled, repanel, with_flap
from flowuq.solvers.airfoil.panel import SHARP_GAP, linear_vortex

SIDE = 40  # panels on each surface
BUNCHING = 0.9  # leaves trailing-edge panels as long as XFOIL's, so that both see the same edge
SIGNS = np.array([1.0, -1.0])[:, None]  # of a quantity that a mirror negates, in each view
# (views, nodes from the leading edge): where each is on the outline.
SURFACES = SIDE - np.outer([1, -1], np.arange(SIDE + 1))
SPEED_NODES = SURFACES[:, [1, 2, 4, 7, 10, 13, 16, 19, 22, 25, 28, 31, 34, 37, 39]]
SHAPE_NODES = [1, 4, 10, 17, 24, 31, 36, 39, 40]
STATIONS = (12, 19, 24, 28, 32, 36)  # of the boundary layer
LAYER_FEATURES = 12 + 4 * len(STATIONS)
SUMMARY = [3, 5, 6, 7, 8, 9, 30, 34, 38, 41, 44, 48, 53, 56, 58, 60, 62, 68, 69, 70, 71, 73, 74, 76]
_SIDES = np.sign(np.arange(-SIDE, SIDE + 1))
_OPENING = np.linspace(1, -1, 2 * SIDE + 1) ** 3 / 2


@dataclass(frozen=True, eq=False)
class Sections:
    """All that depends on the shape alone. Each array is (shapes, ...)."""

    plain: np.ndarray
    """(nodes, 2): the outline without its flap."""
    nodes: np.ndarray
    """(nodes,) complex: the outline that the flow sees."""
    basis: np.ndarray
    """(2, nodes): the inviscid speed at 0° and at 90°, negative on top."""
    flap: np.ndarray
    """Degrees."""
    hinge: np.ndarray
    """x, or the usual one where there is no flap."""

    @classmethod
    def of(cls, outlines: Sequence[np.ndarray], flaps: Sequence[tuple[float, float]]) -> Self:
        """`flaps` has each outline's deflection and hinge."""
        plain = np.array([repanel(outline, 2 * SIDE, BUNCHING) for outline in outlines])
        opened = _opened(plain)
        flows = [
            linear_vortex(with_flap(outline, *flap) if flap[0] else outline)
            for outline, flap in zip(opened, flaps, strict=True)
        ]
        nodes, basis = np.array([f.points for f in flows]), np.array([f.basis for f in flows])
        flap, hinge = np.array(flaps, float).T
        return cls(plain, nodes, basis, flap, np.where(flap == 0, 0.75, hinge))


@dataclass(frozen=True, eq=False)
class Guide:
    features: np.ndarray
    """(views, features, cases)."""
    loads: np.ndarray
    """(3, cases): inviscid lift, the logarithm of Squire and Young's drag, and inviscid moment.

    Lift and moment are for Mach 0.
    """
    transition: np.ndarray
    """(views, cases): x / c."""
    peak: np.ndarray
    """(views, cases): about the greatest inviscid speed."""
    thickness: np.ndarray
    camber: np.ndarray
    """(cases,): in chords, near 40% of the chord."""
    flap: np.ndarray

    @property
    def summary(self) -> np.ndarray:
        """The few features that measurements of a hundred airfoils can be fitted to."""
        return self.features[:, SUMMARY]


def surface_speeds(sections: Sections, shape: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """(cases, nodes), inviscid and incompressible. Case i is of the section `shape[i]`."""
    turn, basis = np.radians(alpha)[:, None], sections.basis[shape]
    return np.cos(turn) * basis[:, 0] + np.sin(turn) * basis[:, 1]


def guide(sections: Sections, shape: np.ndarray, flow: Conditions) -> Guide:
    """Case i is the section `shape[i]` in `flow[i]`."""
    nodes, cases = sections.nodes, len(shape)
    chord = (nodes[:, 0] + nodes[:, -1]) / 2 - nodes[:, SIDE]
    level = (nodes - nodes[:, SIDE, None]) / chord[:, None]  # on the chord line
    x, arc = level.real * _SIDES, np.zeros(nodes.shape)
    np.abs(nodes[:, 1:] - nodes[:, :-1]).cumsum(axis=1, out=arc[:, 1:])

    speed = surface_speeds(sections, shape, flow.alpha)
    lift, moment = _compressed(speed, nodes, shape, np.radians(flow.alpha), flow.mach)
    re, ncrit = np.concatenate([flow.re, flow.re]), np.concatenate([flow.ncrit, flow.ncrit])
    trip = np.concatenate([flow.trip_top, flow.trip_bottom])
    track = marching.tracks(speed, arc[shape], x[shape])
    sums = _summary(track, marching.march(track, re, ncrit, trip), re, ncrit)
    transition, peak, drag = sums[:3].reshape(3, 2, cases)
    own = np.concatenate([sums[:1], np.log(sums[1:]), [trip, np.sqrt(trip + 0.002)]])

    heights = level.imag[:, SURFACES[:, SHAPE_NODES]].transpose(1, 2, 0)
    thickness = np.log(np.hypot(heights[0] - heights[1], 0.003))
    camber = np.vstack([(heights[0] + heights[1])[1:-1], sections.flap])
    log_drag = np.log(drag[0] + drag[1])
    signed = [flow.alpha - np.angle(chord, deg=True)[shape], lift, moment, *camber[:, shape]]
    shared = [np.log(flow.re), flow.ncrit, flow.mach**2, log_drag, *thickness[:, shape]]
    features = [
        own.reshape(-1, 2, cases).transpose(1, 0, 2),
        np.arcsinh(speed.T[SPEED_NODES]) * -SIGNS[:, None],
        SIGNS[:, None] * signed,
        [shared, shared],
    ]
    top, bottom = heights[:, 3, shape]
    return Guide(
        np.concatenate(features, 1),
        np.array([lift, log_drag, moment]),
        transition,
        peak,
        top - bottom,
        (top + bottom) / 2,
        sections.flap[shape],
    )


def _opened(outlines: np.ndarray) -> np.ndarray:
    """Never quite sharp, so that a closing edge does not switch the panel method's equations."""
    gap = outlines[:, 0, 1] - outlines[:, -1, 1]
    extra = np.hypot(gap, 2 * SHARP_GAP) - gap
    opened = outlines.copy()
    opened[..., 1] += extra[:, None] * _OPENING
    return opened


@compiled
def _compressed(
    speed: np.ndarray, nodes: np.ndarray, shape: np.ndarray, turn: np.ndarray, mach: np.ndarray
) -> np.ndarray:
    """Lift and moment at Mach 0, (2, cases). `speed` is then made compressible, in place."""
    loads, count = np.empty((2, len(shape))), speed.shape[1]
    for case in range(len(shape)):
        points, force, moment = nodes[shape[case]], 0j, 0.0
        tsien = (mach[case] / (1 + np.sqrt(1 - mach[case] ** 2))) ** 2
        for node in range(count):
            span = points[node + 1 - count] - points[node - 1]
            push = 0.5j * span * (1 - speed[case, node] ** 2)
            force += push
            moment -= ((points[node] - 0.25).conjugate() * push).imag
        for node in range(count):
            rise = tsien * speed[case, node] ** 2  # Kármán and Tsien's, with its pole rounded off
            speed[case, node] *= (1 - tsien) / (1 - rise / np.sqrt(1 + 4 * rise * rise))
        loads[0, case] = force.imag * np.cos(turn[case]) - force.real * np.sin(turn[case])
        loads[1, case] = moment
    return loads


@compiled
def _summary(track: np.ndarray, layer: np.ndarray, re: np.ndarray, ncrit: np.ndarray) -> np.ndarray:
    """(LAYER_FEATURES, surfaces): transition, and then positive numbers: peak speed, drag, ..."""
    sums = np.zeros((LAYER_FEATURES, len(re)))
    for station in range(1, layer.shape[1]):
        for each in range(len(re)):
            x, share = track[2, station, each], layer[LAMINAR, station, each]
            stride = abs(x) - abs(track[2, station - 1, each])
            edge, inviscid = layer[EDGE, station, each], track[0, station, each]
            excess, peak = (1 - inviscid / edge) ** 2, inviscid**32
            turning = layer[LAMINAR, station - 1, each] - share
            attached = 1 / (1 + (excess / 0.02**2) ** 2)
            sums[0, each] += share * stride
            sums[1, each] += peak
            sums[3, each] += peak * x * x
            sums[4, each] += turning * edge
            sums[5, each] += turning * layer[THETA, station, each] * edge * re[each]
            sums[6, each] += turning * excess
            sums[7, each] += share * (1 - attached) * stride**2 / (abs(stride) + 1e-4)
            sums[8, each] += (1 - share) * (1 - attached) * stride**2 / (abs(stride) + 1e-4)
            sums[9, each] += excess**4 / (1 + (x / 0.3) ** 4) ** 4
            sums[10, each] += stride / (1 + (layer[AMPLIFICATION, station, each] / 2.5) ** 4)
    for each in range(len(re)):
        start, left = abs(track[2, 0, each]), layer[LAMINAR, -1, each]
        edge, theta = layer[EDGE, -1, each], layer[THETA, -1, each]
        sums[0, each] += start
        sums[2, each] = 2 * theta * edge**3 * np.sqrt(np.sqrt(edge))
        sums[3, each] = sums[3, each] / sums[1, each] + 1e-4
        sums[1, each] = np.sqrt(np.sqrt(np.sqrt(np.sqrt(np.sqrt(sums[1, each])))))
        # A layer that stays laminar counts as turning at the trailing edge.
        sums[4, each] = np.hypot(sums[4, each] + left * edge, 0.1)
        sums[5, each] = np.hypot(sums[5, each] + left * theta * edge * re[each], 10)
        sums[6, each] += left * (1 - track[0, -1, each] / edge) ** 2
        sums[6, each] = np.hypot(sums[6, each], 3e-4)
        sums[7, each] += 0.01
        sums[8, each] += 0.05
        sums[9, each] = np.sqrt(np.sqrt(sums[9, each] + 0.02**8))
        sums[10, each] = np.hypot(sums[10, each] + start, 0.02)
        sums[11, each] = np.hypot(sums[0, each], 0.02)
        for index, station in enumerate(STATIONS):
            edge, row = layer[EDGE, station, each], 12 + 4 * index
            grown = layer[AMPLIFICATION, station, each] / (ncrit[each] + 1)
            sums[row, each], sums[row + 1, each] = layer[THETA, station, each], edge
            sums[row + 2, each] = np.hypot(1 - track[0, station, each] / edge, 0.02)
            sums[row + 3, each] = 0.3 + grown / (1 + grown / 4)
    return sums
