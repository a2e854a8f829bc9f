"""The Navier–Stokes solver against published values, and against jax-cfd.

python benchmarks/flow_solver.py cylinder
python benchmarks/flow_solver.py airfoil
python benchmarks/flow_solver.py peer      # needs `pip install jax-cfd`
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from flowuq.config import component
from flowuq.solvers.navier_stokes.forces import Shedding, bubble_length, shedding

Advance = Callable[[], np.ndarray]
"""Moves a solver on by one time unit; returns time, drag and lift at each step, (steps, 3)."""

STROUHAL, DRAG, LIFT_AMPLITUDE = (0.164, 0.164), (1.33, 1.38), (0.32, 0.35)


def miss(value: float, published: tuple[float, float]) -> float:
    """How far `value` is outside the published range, as a fraction."""
    return value / float(np.clip(value, *published)) - 1


def compare(case: str, quantity: str, value: float, published: tuple[float, float]) -> None:
    quoted = " to ".join(f"{end:g}" for end in dict.fromkeys(published))
    print(f"| {case} | {quantity} | {value:.4f} | {quoted} | {miss(value, published):+.1%} |")


def validate(name: str, case: str, published: dict[str, tuple[float, float]], **settings) -> None:
    source = component("dataset", name, **settings)
    state, flow = source.settled(), source.start()
    assert state["settled"], f"{case} did not settle"
    flow.restore(state)
    if np.isfinite(period := float(state["period"])):
        found = shedding(flow.advance(flow.time + period), period)._asdict()
    else:
        found = {"drag": flow.step()[1], "bubble_length": bubble_length(flow, rear=0.5)}
    for quantity, values in published.items():
        compare(case, quantity.replace("_", " "), found[quantity], values)


def cylinder() -> None:
    shedding_values = {"strouhal": STROUHAL, "drag": DRAG, "lift_amplitude": LIFT_AMPLITUDE}
    validate("cylinder", "cylinder, Re 100", shedding_values)
    steady_values = {"drag": (1.50, 1.59), "bubble_length": (2.13, 2.35)}
    validate("cylinder", "cylinder, Re 40", steady_values, reynolds=40)


def airfoil() -> None:
    for angle, published in {
        0: {"drag": (0.12, 0.12)},
        10: {"lift": (0.414, 0.418), "drag": (0.165, 0.165)},
    }.items():
        validate("airfoil_wake", f"NACA 0012, {angle}°", published, angle=angle, flap=0)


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


def until_forces_settle(advance: Advance, cap: float) -> tuple[Shedding | None, float]:
    """Run until two cycles in a row agree within 0.2% in St and Cd, or for `cap` seconds.

    The first time unit holds the compilation, and is not timed.
    """
    forces = advance()
    started = time.perf_counter()
    while (seconds := time.perf_counter() - started) < cap:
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


def peer(cap: float = 60.0) -> None:
    """Each solver's grids, cheapest first. Accurate means St within 2% and Cd within 3%."""
    ladders = {
        "flowuq": {f"{n} cells": partial(flowuq_solver, n) for n in (10, 16, 25)},
        "jax-cfd": {
            f"{n} cells, {size} D wide": partial(jax_cfd_solver, n, size)
            for n, size in ((8, 24), (12, 24), (12, 32), (16, 32))
        },
    }
    print("| solver | grid | St | Cd | Cl amplitude | accurate | seconds |\n" + "| --- " * 7 + "|")
    for solver, ladder in ladders.items():
        for grid, start in ladder.items():
            found, seconds = until_forces_settle(start(), cap)
            if found is None:
                print(f"| {solver} | {grid} | | | | not settled | over {cap:.0f} |")
                break
            accurate = (
                abs(miss(found.strouhal, STROUHAL)) <= 0.02 and abs(miss(found.drag, DRAG)) <= 0.03
            )
            print(
                f"| {solver} | {grid} | {found.strouhal:.4f} | {found.drag:.3f} "
                f"| {found.lift_amplitude:.3f} | {'yes' if accurate else 'no'} | {seconds:.2f} |"
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cylinder, airfoil, peer)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    part = parts[parser.parse_args().part]
    if part is not peer:
        print("| flow | quantity | flowuq | published | outside by |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as empty:
        os.environ["FLOWUQ_CACHE"] = empty
        part()
