"""Potential flow round an outline. One solve, for streams along x and along y, serves all angles.

`hess_smith` is the classical method and the paper's. Its error is first order in the panel size
and large at a thin trailing edge, so `linear_vortex`, second order, guides our own models.
"""

from dataclasses import dataclass

import numpy as np

SHARP_GAP = 1e-4  # chords


@dataclass(frozen=True, eq=False)
class PotentialFlow:
    points: np.ndarray
    """(n,) complex: where on the surface the speeds are."""
    spans: np.ndarray
    """(n,) complex: the piece of outline that each point stands for."""
    basis: np.ndarray
    """(2, n): surface speed at 0° and at 90°."""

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
    _, _, log_distance, angle = _panel_view(middles, nodes)
    np.fill_diagonal(angle, -np.pi)
    # A source's velocity along and into the surface at each middle. A vortex's is turned by 90°.
    frame = np.column_stack([tangent.real, tangent.imag])
    turned = frame[:, ::-1] * (-1, 1)
    cos, sin, stretch = frame @ frame.T, turned @ frame.T, -np.diff(log_distance, axis=1)
    along, inward = stretch * cos - angle * sin, stretch * sin + angle * cos
    along, inward = (
        np.column_stack([along, -inward.sum(1)]),
        np.column_stack([inward, along.sum(1)]),
    )
    strengths = np.linalg.solve(
        np.vstack([inward, along[0] + along[-1]]), -np.vstack([turned, frame[0] + frame[-1]])
    )
    return PotentialFlow(middles, spans, (along @ strengths + frame).T)


def linear_vortex(outline: np.ndarray) -> PotentialFlow:
    """A vortex sheet, linear on each panel, that makes the outline a streamline (Drela 1989)."""
    nodes = outline @ np.array([1, 1j])
    count, length = len(nodes), np.abs(np.diff(nodes))
    x, y, log_distance, angle = _panel_view(nodes, nodes)
    # The integrals of ln r and of (s / length) ln r along each panel.
    plain = x * log_distance[:, :-1] - (x - length) * log_distance[:, 1:] - length + y * angle
    radial = np.exp(2 * log_distance) * (log_distance / 2 - 0.25)
    ramp = (x * plain + np.diff(radial, axis=1)) / length

    # Unknowns: the sheet's strength at each node, which is the speed, and the stream function.
    system, stream = np.zeros((count + 1, count + 1)), np.zeros((count + 1, 2))
    system[:count, : count - 1] -= (plain - ramp) / (2 * np.pi)
    system[:count, 1:count] -= ramp / (2 * np.pi)
    system[:count, count] = -1
    stream[:count] = np.column_stack([-nodes.imag, nodes.real])
    system[count, [0, count - 1]] = 1
    if abs(nodes[0] - nodes[-1]) > SHARP_GAP:
        system[:count, [0, count - 1]] += np.outer(_base_outflow(nodes), [-0.5, 0.5])
    else:
        # The end nodes coincide, so one's equation gives way to extrapolating the speed.
        system[count - 1], stream[count - 1] = 0, 0
        system[count - 1, [0, 1, 2, count - 3, count - 2, count - 1]] = 1, -2, 1, -1, 2, -1
    speeds = np.linalg.solve(system, stream)[:count]
    return PotentialFlow(nodes, (np.roll(nodes, -1) - np.roll(nodes, 1)) / 2, speeds.T)


def _base_outflow(nodes: np.ndarray) -> np.ndarray:
    """Stream function at the nodes of unit flow leaving a blunt base along the edge's bisector."""
    bisector = np.sign(np.sign(nodes[0] - nodes[1]) + np.sign(nodes[-1] - nodes[-2]))
    tangent = np.sign(nodes[0] - nodes[-1])
    offsets = nodes[:, None] - nodes[[-1, 0]]
    # Dividing by −bisector lays the logarithm's cut along the wake.
    ends = offsets * (np.log(np.where(offsets == 0, 1, offsets / -bisector)) - 1)
    integral = (ends[:, 0] - ends[:, 1]) / tangent
    outflow = bisector / tangent
    return -(outflow.imag * integral.imag + outflow.real * integral.real) / (2 * np.pi)


def _panel_view(points: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each point's x and y in each panel's frame, ln r to each node, and the angle subtended."""
    dx, dy = points.real[:, None] - nodes.real, points.imag[:, None] - nodes.imag
    length, tangent = np.abs(np.diff(nodes)), np.sign(np.diff(nodes))
    cos, sin = tangent.real.copy(), tangent.imag.copy()
    x, y = dx[:, :-1] * cos + dy[:, :-1] * sin, dy[:, :-1] * cos - dx[:, :-1] * sin
    square = dx * dx + dy * dy
    return x, y, np.log(square + 1e-60) / 2, np.arctan2(y * length, square[:, :-1] - x * length)


def _stream(alpha: np.ndarray) -> np.ndarray:
    radians = np.radians(np.atleast_1d(alpha))
    return np.column_stack([np.cos(radians), np.sin(radians)])
