"""The cylinder at Re 100, from one start to a settled St and Cd, by flowuq and by its peers."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from flow_solver import DRAG, STROUHAL, miss
from timing import Ratio

from flowuq.experiment.config import component
from flowuq.solvers.navier_stokes.forces import Shedding, shedding

Advance = Callable[[], np.ndarray]
"""Moves a solver on by one time unit; returns time, drag and lift at each step, (steps, 3)."""

LONGEST_SECONDS = 120


def flowuq_solver(resolution: int) -> Advance:
    flow = component("dataset", "cylinder", resolution=resolution).start()
    return lambda: flow.advance(flow.time + 1)


def jax_cfd_solver(resolution: int, size: int) -> Advance:
    """jax-cfd's default finite-volume scheme in a periodic square of side `size`.

    It has no bodies and no inflow, so both are forcing terms: one stops the fluid in the
    cylinder, and one restores the stream before it wraps round. The start has flowuq's vortex.
    """
    import jax
    import jax.numpy as jnp
    from jax_cfd.base import equations, grids, initial_conditions

    cells, steps = size * resolution, 3 * resolution
    grid = grids.Grid((cells, cells), domain=((-0.4 * size, 0.6 * size), (-size / 2, size / 2)))
    faces = [grid.mesh(offset) for offset in grid.cell_faces]
    # Like flowuq's markers, the solid is set in from the surface: jax-cfd does best that way.
    solid = [jnp.clip((0.5 - jnp.hypot(x, y)) * resolution, 0, 1) for x, y in faces]
    fringe = [jnp.clip(x - (0.6 * size - 4), 0, 2) for x, _ in faces]

    def forcing(velocity):
        return tuple(
            -steps * inside * u.array - rate * (u.array - stream)
            for u, inside, rate, stream in zip(velocity, solid, fringe, (1, 0), strict=True)
        )

    step = equations.semi_implicit_navier_stokes(1, 1 / 100, 1 / steps, grid, forcing=forcing)

    def step_with_forces(velocity, _):
        momentum = [(inside * u.data).sum() for u, inside in zip(velocity, solid, strict=True)]
        return step(velocity), 2 * steps * jnp.array(momentum) / resolution**2

    def spin(x, y):
        squared = (x - 1.2) ** 2 + y**2 + 1e-6
        return 3 * 0.15 / 2 * (1 - jnp.exp(-squared / 0.15)) / squared

    start = (lambda x, y: 1 - y * spin(x, y), lambda x, y: (x - 1.2) * spin(x, y))
    velocity, now = initial_conditions.initial_velocity_field(start, grid), 0
    run = jax.jit(lambda velocity: jax.lax.scan(step_with_forces, velocity, length=steps))

    def advance() -> np.ndarray:
        nonlocal velocity, now
        velocity, forces = run(velocity)
        now += 1
        return np.column_stack([now - 1 + np.arange(steps) / steps, forces])

    return advance


def until_forces_settle(advance: Advance) -> tuple[Shedding | None, float]:
    """Run until two cycles in a row agree within 0.2% in St and Cd, or for too long.

    The first time unit holds the compilation, and is not timed.
    """
    forces = advance()
    started = time.perf_counter()
    while (seconds := time.perf_counter() - started) < LONGEST_SECONDS:
        forces = np.vstack([forces, advance()])
        at, lift = forces[:, 0], forces[:, 2]
        rises = np.flatnonzero((lift[:-1] < 0) & (lift[1:] >= 0))[-3:]
        crossings = [np.interp(0, lift[i : i + 2], at[i : i + 2]) for i in rises]
        cycles = [
            shedding(forces[: end + 1], period)
            for end, period in zip(rises[1:], np.diff(crossings), strict=True)
        ]
        if len(cycles) == 2 and np.allclose(cycles[0][:2], cycles[1][:2], rtol=2e-3):
            return cycles[1], time.perf_counter() - started
    return None, seconds


def first_accurate(ladder: dict[str, Callable[[], Advance]]) -> tuple[str, float]:
    """The cheapest grid with St within 2% and Cd within 3% of the published values."""
    for grid, start in ladder.items():
        found, seconds = until_forces_settle(start())
        if found is None:
            return f"{grid}, stopped before it settled", seconds
        text = f"{grid}: St {found.strouhal:.4f}, Cd {found.drag:.3f}"
        if abs(miss(found.strouhal, STROUHAL)) <= 0.02 and abs(miss(found.drag, DRAG)) <= 0.03:
            return text, seconds
    return f"{text}, not yet accurate", seconds


def cylinder() -> Iterator[Ratio]:
    ours, our_time = first_accurate(
        {f"{n} cells a diameter": partial(flowuq_solver, n) for n in (10, 16, 25)}
    )
    grids = ((8, 24), (12, 24), (12, 32), (16, 32))
    theirs, their_time = first_accurate(
        {f"{n} cells, {size} wide": partial(jax_cfd_solver, n, size) for n, size in grids}
    )
    yield Ratio(f"cylinder, {ours}", our_time, f"jax-cfd, {theirs}", their_time)
