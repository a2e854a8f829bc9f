"""No slip on a body that the grid does not follow: the immersed-boundary projection.

With B the map from the stream function to the velocity at surface markers, an impulse g at the
markers adds the vorticity Bᵀg. The one that stops the fluid there solves

    B (−∇²)⁻¹ Bᵀ g = −(B ψ + U∞)        (Colonius and Taira, 2008).

The body is fixed, so that matrix is inverted once.
"""

import numpy as np
from scipy import sparse

from flowuq.errors import FlowUQError
from flowuq.solvers.navier_stokes.bodies import surface_markers
from flowuq.solvers.navier_stokes.grid import BODY_MARGIN, Box, Grid
from flowuq.solvers.navier_stokes.poisson import Poisson

MARKER_SPACING = 1.2
"""In cells. Much closer and the markers' conditions repeat each other; much wider leaks."""
INSET = 0.26
"""In cells. In a shear flow the smoothed force stops the fluid this far outside the markers:
half the mean distance between two points drawn from the kernel. Setting the markers as far
inside puts the wall where it belongs, which removes the method's leading error."""


class ImmersedBoundary:
    def __init__(self, grid: Grid, poisson: Poisson, outline: np.ndarray) -> None:
        spacing = np.diff(grid.x).min()
        self._poisson, self._cell_area = poisson, spacing**2
        self._patch = rows, columns = grid.within(Box.around(outline, BODY_MARGIN * spacing))
        x, y = grid.x[rows], grid.y[columns]
        if not np.allclose(np.r_[np.diff(x), np.diff(y)], spacing):
            raise FlowUQError("The grid is not uniform round the body. Give it a Zone.round_body.")

        markers = surface_markers(outline, MARKER_SPACING * spacing, INSET * spacing)
        self._to_velocity = _marker_velocity(markers, x, y, spacing)
        self._to_vorticity = self._to_velocity.T.tocsr()
        self._free_stream = np.repeat([1.0, 0.0], len(markers))
        self._to_modes = poisson.to_modes[columns]
        self._from_modes = np.ascontiguousarray(poisson.from_modes[:, columns])

        source, stream = grid.zeros(), grid.zeros()
        responses = []
        for impulse in np.eye(2 * len(markers)):
            source[rows] = self._vorticity(impulse) @ self._to_modes
            poisson.solve_modes(source, stream)
            responses.append(self._velocity(stream))
        # The weakest mode is a uniform pressure inside the body, which moves nothing but
        # discretisation error. Left in, it makes the forces jump from one grid to the next.
        strengths, modes = (part[..., 1:] for part in np.linalg.eigh(np.array(responses)))
        self._inverse = ((modes / strengths) @ modes.T).astype(np.float32)

    def project(
        self, vorticity: np.ndarray, vorticity_modes: np.ndarray, stream_modes: np.ndarray
    ) -> np.ndarray:
        """Remove the slip from all three, in place. Returns the impulse on the body, (2,)."""
        slip = self._velocity(stream_modes) + self._free_stream
        impulse = -(self._inverse @ slip.astype(np.float32))
        added = self._vorticity(impulse)
        vorticity[self._patch] += added
        vorticity_modes[self._patch[0]] += added @ self._to_modes
        self._poisson.solve_modes(vorticity_modes, stream_modes)
        return -self._cell_area * impulse.reshape(2, -1).sum(axis=1, dtype=float)

    def _velocity(self, stream_modes: np.ndarray) -> np.ndarray:
        return self._to_velocity @ (stream_modes[self._patch[0]] @ self._from_modes).ravel()

    def _vorticity(self, impulse: np.ndarray) -> np.ndarray:
        return (self._to_vorticity @ impulse).astype(np.float32).reshape(-1, len(self._to_modes))


def _kernel(cells: np.ndarray) -> np.ndarray:
    """The three-point discrete delta function of Roma, Peskin and Berger (1999)."""
    r = np.abs(cells).clip(max=1.5)
    near = (1 + np.sqrt(np.abs(1 - 3 * r**2))) / 3
    far = (5 - 3 * r - np.sqrt(np.abs(1 - 3 * (1 - r) ** 2))) / 6
    return np.where(r < 0.5, near, far)


def _marker_velocity(
    markers: np.ndarray, x: np.ndarray, y: np.ndarray, spacing: float
) -> sparse.csr_array:
    """B, (2·markers, nodes): every u, then every v, from differences of ψ between nodes."""
    offsets = [(nodes - at[:, None]) / spacing for nodes, at in zip((x, y), markers.T, strict=True)]
    x_value, y_value = (_kernel(cells) for cells in offsets)
    x_slope, y_slope = (
        (_kernel(cells - 0.5) - _kernel(cells + 0.5)) / spacing for cells in offsets
    )
    factors = zip(np.vstack([x_value, -x_slope]), np.vstack([y_slope, y_value]), strict=True)
    rows = [sparse.csr_array(np.outer(*pair).reshape(1, -1)) for pair in factors]
    return sparse.vstack(rows, format="csr")
