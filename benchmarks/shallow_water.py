"""The speed of the shallow-water solver against Clawpack's SharpClaw.

Both solvers use WENO5 and classical Runge–Kutta on the same grid, with the same fixed steps, on one
thread. Needs `pip install clawpack`, which needs gfortran.
"""

import contextlib
import tempfile
import time
from collections.abc import Callable

import numpy as np

from flowuq.solvers.shallow_water import gaussian_bumps, simulate

GRAVITY = 9.8
DURATION = 0.1
REPEATS = 3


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


def timed(solver: Callable, initial: np.ndarray, steps: int) -> tuple[float, np.ndarray]:
    """The least CPU time of a few runs, which leaves out compiling, and the final depth."""
    seconds = []
    for _ in range(REPEATS):
        start = time.process_time()
        final = solver(initial, steps)
        seconds.append(time.process_time() - start)
    return min(seconds), final[0]


def bump(cells: int) -> np.ndarray:
    return gaussian_bumps(np.array([[0.1, -0.2]]), cells, width=0.05, height=1.0)[0]


def main() -> None:
    print("Errors are normalised L1, against flowuq on a grid three times as fine.\n")
    print("| grid | steps | flowuq, s | SharpClaw, s | ratio | flowuq error | SharpClaw error |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for cells, steps in ((64, 100), (128, 200)):
        fine = ours(bump(3 * cells), 3 * steps)[0, 1::3, 1::3]
        results = [timed(solver, bump(cells), steps) for solver in (ours, sharpclaw)]
        seconds, depths = zip(*results, strict=True)
        errors = np.abs(np.array(depths) - fine).sum(axis=(1, 2)) / np.abs(fine - 1).sum()
        print(
            f"| {cells}×{cells} | {steps} | {seconds[0]:.3f} | {seconds[1]:.3f} "
            f"| {seconds[1] / seconds[0]:.1f} | {errors[0]:.3f} | {errors[1]:.3f} |"
        )


if __name__ == "__main__":
    main()
