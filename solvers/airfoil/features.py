"""What potential flow and a boundary layer say about a case, as numbers that a network can use.

Both surfaces are described in the same words, the lower as if the airfoil were upside down. So
mirroring an airfoil and its angle swaps the two surfaces' features and negates the signed ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flowuq.solvers.airfoil.boundary_layer import boundary_layer, share_before
from flowuq.solvers.airfoil.outline import repanel
from flowuq.solvers.airfoil.panel import PotentialFlow, linear_vortex

SIDE = 48  # panels on each surface
BUNCHING = 0.92  # leaves trailing-edge panels as long as XFOIL's, so that both see the same edge

# Nodes count from the leading edge. A boundary layer's track starts on the other surface, beyond
# any stagnation point, and takes every second node where the flow changes slowly.
TRACK = np.r_[-18:-6:2, -6:12, 12 : SIDE - 1 : 2]
SPEED_NODES = np.array([1, 3, 6, 10, 14, 18, 22, 26, 30, 34, 38, 42, 45, 47])
LAYER_STATIONS = np.searchsorted(TRACK, [12, 22, 30, 36, 42, 46])
WEDGE_NODE = 44


@dataclass(frozen=True, eq=False)
class Section:
    """All that depends on the shape alone."""

    flow: PotentialFlow
    arc: np.ndarray
    """(nodes,): distance along the outline from the leading edge, negative on top."""
    tilt: float
    """Degrees from the x axis to the chord line."""
    tail: tuple[float, float]
    """The root of the trailing edge's thickness, and how much thicker it is just ahead."""

    @classmethod
    def of(cls, outline: np.ndarray) -> "Section":
        flow = linear_vortex(repanel(outline, 2 * SIDE, BUNCHING))
        nodes = flow.points
        arc = np.concatenate([[0], np.abs(np.diff(nodes)).cumsum()])
        chord = (nodes[0] + nodes[-1]) / 2 - nodes[SIDE]
        gap, ahead = (
            ((nodes[SIDE - node] - nodes[SIDE + node]) / chord).imag for node in (SIDE, WEDGE_NODE)
        )
        tail = (np.sqrt(max(gap, 0) + 1e-4), ahead - gap)
        return cls(flow, (arc - arc[SIDE]).astype(np.float32), np.angle(chord, deg=True), tail)


@dataclass(frozen=True, eq=False)
class Aerodynamics:
    """Arrays over (features, cases)."""

    upper: np.ndarray
    lower: np.ndarray
    signed: np.ndarray
    """Angle to the chord line, lift and moment, which a mirror negates."""
    unsigned: np.ndarray
    loads: np.ndarray
    """Inviscid lift, drag by Squire and Young's formula, and inviscid moment."""


def aerodynamics(
    sections: Sequence[Section], angles: Sequence[np.ndarray], reynolds: np.ndarray
) -> Aerodynamics:
    """The cases are each section at its own `angles`, in turn. `reynolds` is (cases,)."""
    pairs, counts = list(zip(sections, angles, strict=True)), [len(each) for each in angles]
    speed = np.concatenate([s.flow.speed(alpha).T for s, alpha in pairs], 1, dtype=np.float32)
    lift, _, moment = np.concatenate([s.flow.loads(alpha) for s, alpha in pairs]).T
    arc = np.repeat(np.stack([s.arc for s in sections], 1), counts, axis=1)
    tail = np.repeat(np.transpose([s.tail for s in sections]), counts, axis=1)
    incidence = np.concatenate([alpha - s.tilt for s, alpha in pairs])

    reynolds = reynolds.astype(np.float32)
    upper, upper_drag = _surface(-speed[::-1], -arc[::-1], reynolds)
    lower, lower_drag = _surface(speed, arc, reynolds)
    drag = upper_drag + lower_drag
    return Aerodynamics(
        upper,
        lower,
        np.vstack([incidence, lift, moment], dtype=np.float32),
        np.vstack([np.log(reynolds), np.log(drag), tail], dtype=np.float32),
        np.vstack([lift, drag, moment]),
    )


def _surface(
    speed: np.ndarray, arc: np.ndarray, reynolds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Features and drag of the surface that the later half of (nodes, cases) runs down."""
    along, position = speed[SIDE + TRACK], arc[SIDE + TRACK]
    step = np.diff(position, axis=0)
    layer = boundary_layer(along, step, reynolds)

    def reach(shares: np.ndarray) -> np.ndarray:
        return position[0] + (shares * step).sum(0)

    transition, growth = reach(layer.laminar), layer.amplification
    theta = layer.momentum_thickness[LAYER_STATIONS - 1]
    edge = np.maximum(along[LAYER_STATIONS], 0.1)
    # (θ / U) dU/ds: a turbulent layer separates where this falls to about −0.004.
    deceleration = theta[1:] * np.diff(np.log(edge), axis=0)
    deceleration /= np.diff(position[LAYER_STATIONS], axis=0)
    # Read ahead of the trailing edge, where potential flow stagnates and real flow does not.
    drag = 2 * theta[-2] * edge[-2] ** 3.3
    features = [
        np.arcsinh(speed[SIDE + SPEED_NODES]),
        np.log(np.maximum(along.max(0), 0.5)),
        transition,
        np.log(np.maximum(transition, 0) + 0.02),
        np.arcsinh(along[0] + (layer.laminar * np.diff(along, axis=0)).sum(0)),
        reach(layer.attached),
        reach(share_before(growth, 3)),
        np.minimum(growth[0] + (layer.attached[1:] * np.diff(growth, axis=0)).sum(0), 15),
        np.log1p(np.minimum(growth[LAYER_STATIONS[[1, 3, 4]] - 1], 30)),
        np.log(theta),
        np.arcsinh(500 * deceleration),
        np.log(drag),
    ]
    return np.vstack(features), drag
