"""The inviscid shallow-water equations on a doubly periodic grid.

    ∂q/∂t + ∂f/∂x + ∂g/∂y = 0,    q = (h, hu, hv),
    f = (hu, hu² + ½ g h², huv),  g = (hv, huv, hv² + ½ g h²).

Conservative finite differences of point values: Rusanov's (local Lax–Friedrichs) splitting of the
flux, fifth-order WENO reconstruction of each half (Jiang and Shu 1996), and the classical
fourth-order Runge–Kutta step.
"""

from collections.abc import Callable

import numba
import numpy as np

from flowuq.errors import FlowUQError
from flowuq.solvers.threads import in_threads

GHOSTS = 3
"""Cells that a face's stencil reaches to either side."""
SMOOTHNESS_FLOOR = 1e-6

# Without the GIL, plain threads give runs in parallel. NaN stays meaningful, to detect a blow-up.
kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


def simulate(
    initial: np.ndarray,
    *,
    spacing: tuple[float, float],
    gravity: float,
    time_step: float,
    steps_between: int,
    snapshots: int,
    progress: Callable[[float], None] = lambda runs_done: None,
) -> np.ndarray:
    """Advance each of `initial`, (runs, 3, y, x) as (h, hu, hv), with a thread for each core.

    `spacing` is (dy, dx). Returns (runs, snapshots, 3, y, x): the state after every
    `steps_between` steps, without the initial one. The depth must stay positive.
    """
    if initial.ndim != 4 or initial.shape[1] != 3:
        raise FlowUQError(f"The initial state is {initial.shape}. Give it as (runs, 3, y, x).")
    if not (np.isfinite(initial).all() and (initial[:, 0] > 0).all()):
        raise FlowUQError("The initial state is dry or not finite. Give a positive depth.")
    states = np.empty((len(initial), snapshots, *initial.shape[1:]))
    dy, dx = map(float, spacing)

    def run(index: int) -> None:
        state = np.array(initial[index], dtype=np.float64, order="C")
        for snapshot in states[index]:
            _advance(state, steps_between, float(time_step), dy, dx, float(gravity))
            if not (state[0] > 0).all():
                raise FlowUQError(
                    f"Shallow-water run {index} blew up or ran dry with a time step of "
                    f"{time_step:g}. Use a smaller step or a smaller disturbance."
                )
            snapshot[:] = state

    for done, _ in enumerate(in_threads(run, range(len(initial))), start=1):
        progress(done)
    return states


def gaussian_bumps(centres: np.ndarray, cells: int, width: float, height: float) -> np.ndarray:
    """Still water of depth 1 + height · exp(−r² / 2 width²) on [−½, ½]², (runs, 3, y, x).

    `centres` is (runs, 2) as (x, y). Summing the periodic images keeps the bump smooth at the edge.
    """
    reach = int(np.ceil(8 * width))
    images = np.arange(-reach, reach + 1)
    offsets = (cell_centres(cells) - centres[..., None] + 0.5) % 1 - 0.5
    along = np.exp(-0.5 * ((offsets[..., None] + images) / width) ** 2).sum(axis=-1)
    state = np.zeros((len(centres), 3, cells, cells))
    state[:, 0] = 1 + height * along[:, 1, :, None] * along[:, 0, None, :]
    return state


def cell_centres(cells: int) -> np.ndarray:
    """Of equal cells across [−½, ½]."""
    return (np.arange(cells) + 0.5) / cells - 0.5


@kernel
def _advance(
    state: np.ndarray, steps: int, time_step: float, dy: float, dx: float, gravity: float
) -> None:
    """Take Runge–Kutta steps in place.

    Work arrays hold the ghosted grid as one flat line. Neighbours along x are 1 apart and along y
    a row apart, so the same long, vectorised loops serve both directions.
    """
    _, ny, nx = state.shape
    row = nx + 2 * GHOSTS
    current = np.empty((3, ny + 2 * GHOSTS, row))
    current[:, GHOSTS:-GHOSTS, GHOSTS:-GHOSTS] = state
    _wrap(current)
    stage, following = current.copy(), current.copy()
    stage_line = stage.reshape(3, -1)
    rate = np.empty_like(stage_line)
    work = np.empty((5, stage_line.shape[1]))
    now, trial, total, slope = current.ravel(), stage.ravel(), following.ravel(), rate.ravel()

    for _ in range(steps):
        for weight, lead in ((1 / 6, 0.5), (1 / 3, 0.5), (1 / 3, 1.0), (1 / 6, 0.0)):
            slope[:] = 0.0
            _subtract_divergence(stage_line, rate, work, 1, 1, row, dx, gravity)
            _subtract_divergence(stage_line, rate, work, 2, row, row, dy, gravity)
            for i in range(now.size):
                total[i] += weight * time_step * slope[i]
                trial[i] = now[i] + lead * time_step * slope[i]
            _wrap(stage)
        _wrap(following)
        for i in range(now.size):
            now[i] = trial[i] = total[i]
    state[:] = current[:, GHOSTS:-GHOSTS, GHOSTS:-GHOSTS]


@kernel
def _wrap(state: np.ndarray) -> None:
    """Fill the ghost cells periodically, from the inside out so that any grid size works."""
    ny, nx = state.shape[1] - 2 * GHOSTS, state.shape[2] - 2 * GHOSTS
    for component in range(3):
        grid = state[component]
        for ghost in range(GHOSTS):
            low = GHOSTS - 1 - ghost
            for j in range(GHOSTS, GHOSTS + ny):
                grid[j, low] = grid[j, low + nx]
                grid[j, GHOSTS + nx + ghost] = grid[j, GHOSTS + ghost]
        for ghost in range(GHOSTS):
            low = GHOSTS - 1 - ghost
            for i in range(grid.shape[1]):
                grid[low, i] = grid[low + ny, i]
                grid[GHOSTS + ny + ghost, i] = grid[GHOSTS + ghost, i]


@kernel
def _subtract_divergence(
    state: np.ndarray,
    rate: np.ndarray,
    work: np.ndarray,
    normal: int,
    stride: int,
    row: int,
    spacing: float,
    gravity: float,
) -> None:
    """Take one direction's flux differences from `rate`; `normal` indexes its momentum."""
    depth, momentum = state[0], state[normal]
    velocity, speed, flux, fastest, face = work[0], work[1], work[2], work[3], work[4]
    for i in range(depth.size):
        velocity[i] = momentum[i] / depth[i]
        speed[i] = abs(velocity[i]) + np.sqrt(gravity * depth[i])

    # Face i lies behind cell `first + i`, and its stencil starts GHOSTS strides before that cell.
    first = GHOSTS * row
    cells = depth.size - 2 * first
    faces = cells + stride
    start = first - GHOSTS * stride
    s0, s1, s2, s3, s4, s5 = _stencil(speed, start, stride)
    for i in range(faces):
        fastest[i] = max(s0[i], s1[i], s2[i], s3[i], s4[i], s5[i])

    for component in range(3):
        conserved = state[component]
        pressure = 0.5 * gravity if component == normal else 0.0
        for i in range(depth.size):
            flux[i] = conserved[i] * velocity[i] + pressure * depth[i] * depth[i]
        _face_fluxes(flux, conserved, fastest, face[:faces], start, stride)
        change, ahead = rate[component, first:], face[stride:]
        for i in range(cells):
            change[i] -= (ahead[i] - face[i]) * (1 / spacing)


@kernel
def _face_fluxes(
    flux: np.ndarray,
    conserved: np.ndarray,
    fastest: np.ndarray,
    face: np.ndarray,
    start: int,
    stride: int,
) -> None:
    """Reconstruct ½(f + a q) from behind each face and ½(f − a q) from ahead, and add them."""
    f0, f1, f2, f3, f4, f5 = _stencil(flux, start, stride)
    q0, q1, q2, q3, q4, q5 = _stencil(conserved, start, stride)
    for i in range(face.size):
        a = fastest[i]
        forward = _weno5(
            f0[i] + a * q0[i],
            f1[i] + a * q1[i],
            f2[i] + a * q2[i],
            f3[i] + a * q3[i],
            f4[i] + a * q4[i],
        )
        backward = _weno5(
            f5[i] - a * q5[i],
            f4[i] - a * q4[i],
            f3[i] - a * q3[i],
            f2[i] - a * q2[i],
            f1[i] - a * q1[i],
        )
        face[i] = 0.5 * (forward + backward)


@kernel
def _stencil(line: np.ndarray, start: int, stride: int) -> tuple[np.ndarray, ...]:
    """Six views, a stride apart. Loops that index views from zero vectorise; offsets do not."""
    return (
        line[start:],
        line[start + stride :],
        line[start + 2 * stride :],
        line[start + 3 * stride :],
        line[start + 4 * stride :],
        line[start + 5 * stride :],
    )


@numba.njit(inline="always")
def _weno5(a: float, b: float, c: float, d: float, e: float) -> float:
    """The value at the face between `c` and `d`, biased towards `a`.

    Three parabolas are blended with weights (1, 6, 3) / (ε + β)², where β is each one's roughness.
    The weights are put over a common denominator, which leaves a single division.
    """
    rough0 = SMOOTHNESS_FLOOR + 13 / 12 * (a - 2 * b + c) ** 2 + 0.25 * (a - 4 * b + 3 * c) ** 2
    rough1 = SMOOTHNESS_FLOOR + 13 / 12 * (b - 2 * c + d) ** 2 + 0.25 * (b - d) ** 2
    rough2 = SMOOTHNESS_FLOOR + 13 / 12 * (c - 2 * d + e) ** 2 + 0.25 * (3 * c - 4 * d + e) ** 2
    weight0 = (rough1 * rough2) ** 2
    weight1 = 6 * (rough0 * rough2) ** 2
    weight2 = 3 * (rough0 * rough1) ** 2
    return (
        weight0 * (2 * a - 7 * b + 11 * c)
        + weight1 * (5 * c - b + 2 * d)
        + weight2 * (2 * c + 5 * d - e)
    ) / (6 * (weight0 + weight1 + weight2))
