"""Advection and diffusion of vorticity: ∂ω/∂t = −∇·(uω − ν∇ω), in finite volumes.

Each node owns the cell that reaches halfway to its neighbours. The volume flux through a face is
the difference of the stream function between its ends, so it is exactly free of divergence.
Vorticity at a face is the fifth-order upwind value (Wicker and Skamarock, 2002), which carries
vortices far on few cells and damps only what the grid cannot hold. Second order overall.
"""

import numpy as np
from numba import njit

from flowuq.solvers.navier_stokes.grid import RIM, Grid
from flowuq.solvers.navier_stokes.poisson import NEGLIGIBLE

f32 = np.float32

# Three-stage Runge–Kutta is stable up to these values of Δt·Σ|u|/Δx and Δt·Σ4ν/Δx².
ADVECTION_LIMIT = f32(1.43)
DIFFUSION_LIMIT = f32(2.51)


class Transport:
    """`stream` is everywhere the disturbance ψ: u = 1 + ∂ψ/∂y and v = −∂ψ/∂x."""

    def __init__(self, grid: Grid, viscosity: float) -> None:
        self._x, self._y = (
            np.array([width, 1 / width, viscosity / np.append(np.diff(nodes), np.inf)], f32)
            for nodes in (grid.x, grid.y)
            for width in [np.gradient(nodes)]
        )
        self._viscosity = f32(viscosity)

    def stage(
        self,
        start: np.ndarray,
        vorticity: np.ndarray,
        stream: np.ndarray,
        step: float,
        weight: float,
        out: np.ndarray,
        rows: slice,
    ) -> None:
        """out = (1 − weight)·start + weight·(ω + step·∂ω/∂t), on `rows`."""
        metrics = self._x, self._y
        _stage(
            start, vorticity, stream, f32(step), f32(weight), out, rows.start, rows.stop, *metrics
        )

    def stable_step(self, stream: np.ndarray) -> float:
        """The longest time step that is stable in every cell."""
        return 1 / _fastest_rate(stream, self._x[1], self._y[1], self._viscosity)


@njit(cache=True, fastmath=True)
def _advected(volume: f32, a: f32, b: f32, c: f32, d: f32, e: f32, f: f32) -> f32:
    """Vorticity that `volume` carries through the face in the middle of six values in line."""
    centred = f32(37 / 60) * (c + d) - f32(8 / 60) * (b + e) + f32(1 / 60) * (a + f)
    upwind = f32(10 / 60) * (d - c) - f32(5 / 60) * (e - b) + f32(1 / 60) * (f - a)
    return volume * centred - abs(volume) * upwind


@njit(cache=True, nogil=True, fastmath=True)
def _stage(
    start: np.ndarray,
    vorticity: np.ndarray,
    stream: np.ndarray,
    step: f32,
    weight: f32,
    out: np.ndarray,
    first: int,
    stop: int,
    x_metrics: np.ndarray,
    y_metrics: np.ndarray,
) -> None:
    """Metrics are (3, nodes): cell width, its reciprocal, and ν over the gap to the next node."""
    columns = vorticity.shape[1]
    height, per_height, y_conductance = y_metrics[0], y_metrics[1], y_metrics[2]
    west, east, north = np.zeros(columns, f32), np.zeros(columns, f32), np.zeros(columns, f32)
    # Loops count from zero and add their offsets, which lets LLVM drop Numba's test for negative
    # indices and vectorise them.
    for i in range(first - 1, stop):
        a, b, c = vorticity[i - 2], vorticity[i - 1], vorticity[i]
        d, e, f = vorticity[i + 1], vorticity[i + 2], vorticity[i + 3]
        left, here, right = stream[i - 1], stream[i], stream[i + 1]
        width, x_conductance = x_metrics[0, i], x_metrics[2, i]

        west, east = east, west
        for k in range(columns - 2 * RIM):
            j = k + RIM
            rise = (here[j + 1] - here[j - 1]) + (right[j + 1] - right[j - 1])
            carried = _advected(height[j] + f32(0.25) * rise, a[j], b[j], c[j], d[j], e[j], f[j])
            east[j] = carried - x_conductance * height[j] * (d[j] - c[j])
        if i < first:
            continue

        for k in range(columns - 2 * RIM + 1):
            j = k + RIM - 1
            volume = f32(0.25) * ((left[j] - right[j]) + (left[j + 1] - right[j + 1]))
            carried = _advected(volume, c[j - 2], c[j - 1], c[j], c[j + 1], c[j + 2], c[j + 3])
            north[j] = carried - y_conductance[j] * width * (c[j + 1] - c[j])

        base, result, scale = start[i], out[i], step * x_metrics[1, i]
        for k in range(columns - 2 * RIM):
            j = k + RIM
            lost = scale * per_height[j] * ((east[j] - west[j]) + (north[j] - north[j - 1]))
            value = base[j] + weight * (c[j] - base[j] - lost)
            result[j] = f32(0) if abs(value) < NEGLIGIBLE else value


@njit(cache=True, nogil=True, fastmath=True)
def _fastest_rate(
    stream: np.ndarray, per_width: np.ndarray, per_height: np.ndarray, viscosity: f32
) -> float:
    rows, columns = stream.shape
    fastest = np.zeros(columns, f32)
    for i in range(RIM, rows - RIM):
        left, here, right, across = stream[i - 1], stream[i], stream[i + 1], per_width[i]
        for k in range(columns - 2 * RIM):
            j = k + RIM
            up = per_height[j]
            u = f32(1) + f32(0.5) * up * (here[j + 1] - here[j - 1])
            v = f32(0.5) * across * (left[j] - right[j])
            advection = (abs(u) * across + abs(v) * up) / ADVECTION_LIMIT
            diffusion = f32(4) * viscosity * (across * across + up * up) / DIFFUSION_LIMIT
            fastest[j] = max(fastest[j], advection + diffusion)
    return float(fastest.max())
