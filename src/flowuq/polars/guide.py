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
from flowuq.solvers.airfoil.layer_summary import layer_summary
from flowuq.solvers.airfoil.outline import compiled, repanel, with_flap
from flowuq.solvers.airfoil.panel import SHARP_GAP, linear_vortex

SIDE = 40  # panels on each surface
BUNCHING = 0.9  # leaves trailing-edge panels as long as XFOIL's, so that both see the same edge
SIGNS = np.array([1.0, -1.0])[:, None]  # of a quantity that a mirror negates, in each view
# (views, nodes from the leading edge): where each is on the outline.
SURFACES = SIDE - np.outer([1, -1], np.arange(SIDE + 1))
SPEED_NODES = SURFACES[:, [1, 2, 4, 7, 10, 13, 16, 19, 22, 25, 28, 31, 34, 37, 39]]
SHAPE_NODES = [1, 4, 10, 17, 24, 31, 36, 39, 40]
DETAIL_NODES = SURFACES[:, [3, 5, 6, 8, 38, 40]]
# Stretches of a surface, between nodes, and the least that the sum over each is taken to be.
BENDS = ((1, 4, 1e-3), (4, 8, 1e-4), (8, 14, 1e-5), (14, 22, 1e-5), (22, 31, 1e-5), (31, 39, 1e-5))
FALLS = ((1, 6, 5e-3), (6, 13, 5e-3), (13, 21, 5e-3), (21, 30, 5e-3))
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
    incidence: np.ndarray
    """(cases,): degrees from the chord line."""
    geometry: np.ndarray
    """(views, features, cases): those of `features` that are camber and thickness."""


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
    sums = layer_summary(track, marching.march(track, re, ncrit, trip), re, ncrit)
    transition, peak, drag = sums[:3].reshape(3, 2, cases)
    own = np.concatenate([sums[:1], np.log(sums[1:]), [trip, np.sqrt(trip + 0.002)]])

    heights = level.imag[:, SURFACES[:, SHAPE_NODES]].transpose(1, 2, 0)
    thickness = np.log(np.hypot(heights[0] - heights[1], 0.003))
    camber = np.vstack([(heights[0] + heights[1])[1:-1], sections.flap])
    log_drag = np.log(drag[0] + drag[1])
    incidence = flow.alpha - np.angle(chord, deg=True)[shape]
    signed = SIGNS[:, None] * [incidence, lift, moment, *camber[:, shape]]
    shared = np.array(
        2 * [[np.log(flow.re), flow.ncrit, flow.mach**2, log_drag, *thickness[:, shape]]]
    )
    speeds = np.arcsinh(speed.T[SPEED_NODES]) * -SIGNS[:, None]
    base = np.log(np.hypot(heights[0, -1] - heights[1, -1], 3e-4))[shape]
    details = [np.log(_waviness(speed)), speed.T[DETAIL_NODES] * -SIGNS[:, None], [[base]] * 2]
    top, bottom = heights[:, 3, shape]
    return Guide(
        np.concatenate(
            [own.reshape(-1, 2, cases).swapaxes(0, 1), speeds, signed, shared, *details], 1
        ),
        np.array([lift, log_drag, moment]),
        transition,
        peak,
        top - bottom,
        (top + bottom) / 2,
        sections.flap[shape],
        incidence,
        np.concatenate([signed[:, 3:-1], shared[:, 4:]], 1),
    )


def _opened(outlines: np.ndarray) -> np.ndarray:
    """Never quite sharp, so that a closing edge does not switch the panel method's equations."""
    gap = outlines[:, 0, 1] - outlines[:, -1, 1]
    extra = np.hypot(gap, 2 * SHARP_GAP) - gap
    opened = outlines.copy()
    opened[..., 1] += extra[:, None] * _OPENING
    return opened


@compiled
def _waviness(speed: np.ndarray) -> np.ndarray:
    """(views, BENDS + FALLS, cases): the speed's squared second differences, and its falls.

    The marched layer passes over short waves in the surface, but they turn XFOIL's.
    """
    sums = np.empty((2, len(BENDS) + len(FALLS), len(speed)))
    for case, row in enumerate(speed):
        for view, way in enumerate((-1, 1)):
            for index, (first, last, total) in enumerate(BENDS):
                for node in range(SIDE + way * first, SIDE + way * last, way):
                    total += (row[node - 1] - 2 * row[node] + row[node + 1]) ** 2
                sums[view, index, case] = total
            for index, (first, last, total) in enumerate(FALLS):
                for node in range(SIDE + way * first, SIDE + way * last, way):
                    fall = way * (row[node] - row[node + way])
                    total += fall + np.sqrt(fall * fall + 1e-5)
                sums[view, len(BENDS) + index, case] = total
    return sums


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
