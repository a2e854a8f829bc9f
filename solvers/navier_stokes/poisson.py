"""A direct solver for −∇²ψ = ω on a stretched grid, with ψ = 0 on the boundary.

The second difference along y is diagonalised once. In its eigenvectors ("modes") the five-point
Laplacian falls apart into one tridiagonal system along x for each mode, so a solve is two
matrix products and one sweep (Lynch, Rice and Thomas, 1964). Second order in the spacing.
"""

import numpy as np
from numba import njit
from scipy.linalg import eigh_tridiagonal

from flowuq.solvers.navier_stokes.grid import RIM, Grid

NEGLIGIBLE = np.float32(1e-15)
"""Smaller values become zero, or their products would be subnormal, which CPUs handle slowly."""


class Poisson:
    """ψ = `solve_modes`(ω @ `to_modes`) @ `from_modes`; the two matrices are (y, y)."""

    def __init__(self, grid: Grid) -> None:
        below, above = _second_difference(grid.y)
        eigenvalues, vectors = eigh_tridiagonal(below + above, -np.sqrt(above[:-1] * below[1:]))
        root_width = np.sqrt(np.gradient(grid.y))[RIM:-RIM, None]
        self.to_modes = _with_rim(vectors * root_width)
        self.from_modes = _with_rim((vectors / root_width).T)

        self._below, self._above = (np.pad(side, RIM) for side in _second_difference(grid.x))
        eigenvalues = np.pad(eigenvalues, RIM, mode="edge")
        self._pivots = np.zeros(grid.shape)  # reciprocals, from the Thomas algorithm
        for i in range(RIM, len(grid.x) - RIM):
            eliminated = self._below[i] * self._above[i - 1] * self._pivots[i - 1]
            self._pivots[i] = 1 / (eigenvalues + self._below[i] + self._above[i] - eliminated)

    def solve_modes(self, vorticity: np.ndarray, out: np.ndarray) -> None:
        """The modes of ψ from those of ω, each (x, modes)."""
        _thomas(vorticity, out, self._below, self._above, self._pivots)


def _second_difference(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights of each interior node's lower and upper neighbour."""
    gaps, widths = np.diff(nodes), np.gradient(nodes)[RIM:-RIM]
    return 1 / (widths * gaps[RIM - 1 : -RIM]), 1 / (widths * gaps[RIM : 1 - RIM])


def _with_rim(matrix: np.ndarray) -> np.ndarray:
    flushed = np.where(np.abs(matrix) < NEGLIGIBLE, 0, matrix)
    return np.ascontiguousarray(np.pad(flushed, RIM), np.float32)


@njit(cache=True, nogil=True, fastmath=True)
def _thomas(
    source: np.ndarray, out: np.ndarray, below: np.ndarray, above: np.ndarray, pivots: np.ndarray
) -> None:
    rows, modes = source.shape
    # The long modes are ill-conditioned, so the recurrence itself runs in double precision.
    carried = np.zeros(modes)
    for i in range(RIM, rows - RIM):
        given, result, pivot, weight = source[i], out[i], pivots[i], below[i]
        for k in range(modes):
            value = (given[k] + weight * carried[k]) * pivot[k]
            carried[k] = value if abs(value) > NEGLIGIBLE else 0.0
            result[k] = carried[k]
    for i in range(rows - RIM - 2, RIM - 1, -1):
        result, pivot, weight = out[i], pivots[i], above[i]
        for k in range(modes):
            value = result[k] + weight * pivot[k] * carried[k]
            carried[k] = value if abs(value) > NEGLIGIBLE else 0.0
            result[k] = carried[k]
