"""The speed of the shallow-water solver against Clawpack's SharpClaw.

Both solvers use WENO5 and classical Runge–Kutta on the same grid, with the same fixed steps, on one
thread.
"""

import contextlib
import tempfile
from collections.abc import Iterator
from functools import partial

import numpy as np
from timing import Ratio, race

from flowuq.solvers.shallow_water import gaussian_bumps, simulate

GRAVITY = 9.8
DURATION = 0.1


def ours(initial: np.ndarray, steps: int) -> np.ndarray:
    spacing = 1 / initial.shape[-1]
    return simulate(
        initial[None],
        spacing=(spacing, spacing),
        gravity=GRAVITY,
        time_step=DURATION / steps,
        steps_between=steps,
        snapshots=1,
    )[0, 0]


def sharpclaw(initial: np.ndarray, steps: int) -> np.ndarray:
    # Importing PyClaw starts a log file in the current folder.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        from clawpack import pyclaw, riemann

    solver = pyclaw.SharpClawSolver2D(riemann.shallow_roe_with_efix_2D)
    solver.weno_order = 5
    solver.all_bcs = pyclaw.BC.periodic
    solver.time_integrator = "RK"
    solver.a = np.diag([0.5, 0.5, 1.0], k=-1)
    solver.b = np.array([1, 2, 2, 1]) / 6
    solver.c = np.array([0, 0.5, 0.5, 1])
    solver.cfl_max, solver.cfl_desired = 1.0, 0.9
    solver.dt_variable = False
    solver.dt = solver.dt_initial = DURATION / steps

    domain = pyclaw.Domain([-0.5, -0.5], [0.5, 0.5], initial.shape[1:])
    state = pyclaw.State(domain, num_eqn=3)
    state.problem_data["grav"] = GRAVITY
    state.q[:] = initial.transpose(0, 2, 1)
    solution = pyclaw.Solution(state, domain)
    solver.setup(solution)
    status = solver.evolve_to_time(solution, DURATION)
    assert status["numsteps"] == steps
    return solution.q.transpose(0, 2, 1)


def bump(cells: int) -> np.ndarray:
    return gaussian_bumps(np.array([[0.1, -0.2]]), cells, width=0.05, height=1.0)[0]


def shallow_water() -> Iterator[Ratio]:
    """Errors are normalised L1, against flowuq on a grid three times as fine."""
    for cells, steps in ((64, 100), (128, 200)):
        fine = ours(bump(3 * cells), 3 * steps)[0, 1::3, 1::3]
        works = [partial(solver, bump(cells), steps) for solver in (ours, sharpclaw)]
        errors = [np.abs(work()[0] - fine).sum() / np.abs(fine - 1).sum() for work in works]
        our_time, their_time = race(*works, rounds=3)
        work = f"shallow water, {cells} × {cells}, error {errors[0]:.3f}"
        yield Ratio(work, our_time, f"SharpClaw, error {errors[1]:.3f}", their_time)
