"""Potential flow round an outline. One solve, for streams along x and along y, serves all angles.

`hess_smith` is the classical method and the paper's. Its error is first order in the panel size
and large at a thin trailing edge, so `linear_vortex`, second order, guides our own models.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from flowuq.solvers.airfoil.outline import compiled

SHARP_GAP = 1e-4  # chords
HESS_SMITH_TOLERANCE = 0.05  # in lift, within ±10°


@dataclass(frozen=True, eq=False)
class PotentialFlow:
    points: np.ndarray
    """(n,) complex: where on the surface the speeds are."""
    spans: np.ndarray
    """(n,) complex: the piece of outline that each point stands for."""
    basis: np.ndarray
    """(2, n): surface speed at 0° and at 90°."""

    @classmethod
    def at_nodes(cls, nodes: np.ndarray, basis: np.ndarray) -> "PotentialFlow":
        padded = np.concatenate([nodes[-1:], nodes, nodes[:1]])
        return cls(nodes, (padded[2:] - padded[:-2]) / 2, basis)

    def speed(self, alpha: np.ndarray) -> np.ndarray:
        """(angles, n), in freestream speeds; positive along the outline, so negative on top."""
        return _stream(alpha) @ self.basis

    def pressure(self, alpha: np.ndarray) -> np.ndarray:
        """Cp = 1 − speed², (angles, n)."""
        return 1 - self.speed(alpha) ** 2

    def loads(self, alpha: np.ndarray) -> np.ndarray:
        """(angles, 3): lift, pressure drag and the moment about (0.25, 0), by integrating Cp.

        The exact drag is zero; what is left measures the discretisation.
        """
        force = 1j * self.spans
        moment = -(np.conj(self.points - 0.25) * force).imag
        weights = np.stack([force.real, force.imag, moment])
        # Cp is quadratic in the stream's direction, so the surface is summed once for all angles.
        u, v = self.basis
        sums = np.stack([1 - u * u, -2 * u * v, 1 - v * v]) @ weights.T
        cos, sin = _stream(alpha).T
        along, across, pitch = (np.column_stack([cos * cos, cos * sin, sin * sin]) @ sums).T
        return np.column_stack([across * cos - along * sin, along * cos + across * sin, pitch])


def hess_smith(outline: np.ndarray) -> PotentialFlow:
    """A constant source on each panel and one vortex strength for all (Hess and Smith 1967).

    No flow crosses a panel's middle, and the two trailing-edge panels have equal speeds.
    """
    nodes = outline @ np.array([1, 1j])
    spans, middles = np.diff(nodes), (nodes[1:] + nodes[:-1]) / 2
    tangent = spans / np.abs(spans)
    frame = np.column_stack([tangent.real, tangent.imag])
    _, log_square, angle = _panel_view(middles, nodes)
    along, inward = _source_velocities(tangent.real.copy(), tangent.imag.copy(), log_square, angle)
    stream = np.vstack([frame[:, ::-1] * (-1, 1), frame[0] + frame[-1]])
    return PotentialFlow(middles, spans, (along @ np.linalg.solve(inward, -stream) + frame).T)


def linear_vortex(outline: np.ndarray) -> PotentialFlow:
    """A vortex sheet, linear on each panel, that makes the outline a streamline (Drela 1989)."""
    nodes = outline @ np.array([1, 1j])
    speeds = np.linalg.solve(*_vortex_equations(nodes, *_panel_view(nodes, nodes)))[:-1]
    return PotentialFlow.at_nodes(nodes, speeds.T)


def paper_lift(outline: np.ndarray, accurate: PotentialFlow, alpha: np.ndarray) -> np.ndarray:
    """Hess and Smith's lift, as in the paper, unless a thin trailing edge defeats their method."""
    angles = np.concatenate([[-10, 10], alpha])
    classical, truer = (f.loads(angles)[:, 0] for f in (_remembered(outline.tobytes()), accurate))
    return (classical if np.abs(classical - truer)[:2].max() < HESS_SMITH_TOLERANCE else truer)[2:]


@lru_cache(maxsize=256)
def _remembered(outline: bytes) -> PotentialFlow:
    """Two hundred panels cost half a polar, and a blade's few sections come again and again."""
    return hess_smith(np.frombuffer(outline).reshape(-1, 2))


@compiled
def _source_velocities(
    cos: np.ndarray, sin: np.ndarray, log_square: np.ndarray, angle: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Velocity along and into the surface at each middle, of each source and then of the vortex.

    The second has a last row for the Kutta condition.
    """
    count = len(cos)
    along, inward = np.empty((count, count + 1)), np.empty((count + 1, count + 1))
    for row in range(count):
        angle[row, row] = -np.pi
        for panel in range(count):
            aligned = cos[row] * cos[panel] + sin[row] * sin[panel]
            crossed = cos[row] * sin[panel] - sin[row] * cos[panel]
            stretch = (log_square[row, panel] - log_square[row, panel + 1]) / 2
            along[row, panel] = stretch * aligned - angle[row, panel] * crossed
            inward[row, panel] = stretch * crossed + angle[row, panel] * aligned
        # A vortex's velocity is a source's, turned by 90°.
        along[row, count], inward[row, count] = -inward[row, :count].sum(), along[row, :count].sum()
    for column in range(count + 1):
        inward[count, column] = along[0, column] + along[-1, column]
    return along, inward


@compiled
def _vortex_equations(
    nodes: np.ndarray, offsets: np.ndarray, log_square: np.ndarray, angle: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The unknowns are the sheet's strength, which is the speed, at each node, and ψ inside."""
    count, (square, across, along) = len(nodes), (offsets[0], offsets[1], offsets[2])
    system, stream = np.zeros((count + 1, count + 1)), np.zeros((count + 1, 2))
    length, ramps = np.abs(nodes[1:] - nodes[:-1]), np.empty(count - 1)
    for row in range(count):
        for panel in range(count - 1):
            # The integrals of ln r and of (s / length) ln r along the panel.
            near, far, inverse = (
                log_square[row, panel],
                log_square[row, panel + 1],
                1 / length[panel],
            )
            x, y = (square[row, panel] - along[row, panel]) * inverse, across[row, panel] * inverse
            plain = (
                (x * near - (x - length[panel]) * far) / 2 - length[panel] + y * angle[row, panel]
            )
            radial = square[row, panel + 1] * (far - 1) - square[row, panel] * (near - 1)
            ramps[panel] = (x * plain + radial / 4) * inverse
            system[row, panel] = (ramps[panel] - plain) / (2 * np.pi)
        for panel in range(count - 1):
            system[row, panel + 1] -= ramps[panel] / (2 * np.pi)
        system[row, count], stream[row, 0], stream[row, 1] = -1, -nodes[row].imag, nodes[row].real
    system[count, 0] = system[count, count - 1] = 1
    if abs(nodes[0] - nodes[-1]) > SHARP_GAP:
        for row, outflow in enumerate(_base_outflow(nodes)):
            system[row, 0] -= outflow / 2
            system[row, count - 1] += outflow / 2
    else:
        # The end nodes coincide, so one's equation gives way to extrapolating the speed.
        system[count - 1, :], stream[count - 1, :] = 0, 0
        for node, weight in enumerate((1, -2, 1)):
            system[count - 1, node], system[count - 1, count - 1 - node] = weight, -weight
    return system, stream


@compiled
def _base_outflow(nodes: np.ndarray) -> np.ndarray:
    """Stream function at the nodes of unit flow leaving a blunt base along the edge's bisector."""
    top, bottom, base = nodes[0] - nodes[1], nodes[-1] - nodes[-2], nodes[0] - nodes[-1]
    bisector, tangent = top / abs(top) + bottom / abs(bottom), base / abs(base)
    bisector /= abs(bisector)
    outflow, found = bisector / tangent, np.empty(len(nodes))
    for node, place in enumerate(nodes):
        integral = 0j
        for offset, sign in (place - nodes[-1], 1), (place - nodes[0], -1):
            if offset:  # dividing by −bisector lays the logarithm's cut along the wake
                integral += sign * offset * (np.log(offset / -bisector) - 1) / tangent
        found[node] = -(outflow.conjugate() * integral).real / (2 * np.pi)
    return found


def _panel_view(points: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`_offsets`, ln r² from each point to each node, and the angle that each panel subtends."""
    offsets = _offsets(points, nodes.real.copy(), nodes.imag.copy())
    # NumPy's functions are vectorised, and Numba's are not.
    return offsets, np.log(offsets[0]), np.arctan2(offsets[1], offsets[2])


@compiled
def _offsets(points: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(3, points, nodes): r² to each node, and the cross and dot product of r with the next r."""
    found = np.ones((3, len(points), len(x)))
    for row, point in enumerate(points):
        for node in range(len(x)):
            found[0, row, node] = (point.real - x[node]) ** 2 + (point.imag - y[node]) ** 2 + 1e-60
        for node in range(len(x) - 1):
            dx, dy = point.real - x[node], point.imag - y[node]
            next_dx, next_dy = point.real - x[node + 1], point.imag - y[node + 1]
            found[1, row, node] = dx * next_dy - dy * next_dx
            found[2, row, node] = dx * next_dx + dy * next_dy
    return found


def _stream(alpha: np.ndarray) -> np.ndarray:
    radians = np.radians(np.atleast_1d(alpha))
    return np.array([np.cos(radians), np.sin(radians)]).T
