"""Time stepping of the vorticity and stream function."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from flowuq.errors import FlowUQError
from flowuq.solvers.navier_stokes.grid import RIM, Grid
from flowuq.solvers.navier_stokes.immersed_boundary import ImmersedBoundary
from flowuq.solvers.navier_stokes.poisson import Poisson
from flowuq.solvers.navier_stokes.row_threads import RowThreads
from flowuq.solvers.navier_stokes.transport import Transport
from flowuq.solvers.threads import one_blas_thread

RUNGE_KUTTA_WEIGHTS = (1, 1 / 4, 2 / 3)
"""The third-order scheme of Shu and Osher (1988)."""
RUNAWAY_SPEED = 100
"""A flow that needs steps this many times shorter than the bare stream does has blown up."""


class Flow:
    """A stream of speed 1 along x, past `outline` if there is one, started impulsively.

    `vorticity` is the initial field over the grid. Each time step is the fraction `courant` of
    the longest stable one.
    """

    def __init__(
        self,
        grid: Grid,
        reynolds: float,
        outline: np.ndarray | None = None,
        vorticity: np.ndarray | None = None,
        courant: float = 1.0,
    ) -> None:
        self.grid, self._courant = grid, courant
        self.time = 0.0
        self.vorticity, self.stream = grid.zeros(), grid.zeros()
        self._spares = grid.zeros(), grid.zeros()
        self._vorticity_modes, self._stream_modes = grid.zeros(), grid.zeros()
        self._threads = RowThreads(grid)
        self._transport = Transport(grid, 1 / reynolds)
        self._runaway_step = self._transport.stable_step(grid.zeros()) / RUNAWAY_SPEED
        with one_blas_thread():
            self._poisson = Poisson(grid)
            self._body = None if outline is None else ImmersedBoundary(grid, self._poisson, outline)
            if vorticity is not None:
                self.vorticity[RIM:-RIM, RIM:-RIM] = vorticity[RIM:-RIM, RIM:-RIM]
            self._vorticity_modes[:] = self.vorticity @ self._poisson.to_modes
            self._solve_stream(self.vorticity)

    def step(self, until: float = math.inf) -> np.ndarray:
        """Take one time step, shortened so that a whole number of them reaches `until`.

        Returns the middle of the step and the mean drag and lift coefficients over it, (3,).
        """
        step = self._transport.stable_step(self.stream)
        if not step > self._runaway_step:
            raise FlowUQError(
                f"The flow became unstable at t = {self.time:.3g}. "
                "Lower dataset.courant or raise dataset.resolution."
            )
        step *= self._courant
        if until < math.inf:
            step = (until - self.time) / math.ceil((until - self.time) / step)

        current, impulse = self.vorticity, np.zeros(2)
        targets = (*self._spares, self._spares[0])
        # The rows are already shared among the cores; BLAS threads would fight those.
        with one_blas_thread():
            for weight, out in zip(RUNGE_KUTTA_WEIGHTS, targets, strict=True):
                self._threads.run(partial(self._advance_rows, current, step, weight, out))
                impulse = weight * impulse + self._solve_stream(out)
                current = out
        self.vorticity, self._spares = current, (self.vorticity, self._spares[1])
        self.time += step
        return np.array([self.time - step / 2, *(2 * impulse / step)])

    def advance(self, until: float) -> np.ndarray:
        """Step to the time `until`. Returns time, drag and lift for each step, (steps, 3)."""
        forces = []
        while self.time < until and not math.isclose(self.time, until):
            forces.append(self.step(until))
        return np.reshape(forces, (-1, 3))

    def state(self) -> dict[str, np.ndarray]:
        """All that `restore` needs to carry on with the same digits."""
        return {
            "time": np.array(self.time),
            "vorticity": self.vorticity.copy(),
            "stream": self.stream.copy(),
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.time = float(state["time"])
        self.vorticity[:], self.stream[:] = state["vorticity"], state["stream"]

    def _advance_rows(
        self, current: np.ndarray, step: float, weight: float, out: np.ndarray, rows: slice
    ) -> None:
        self._transport.stage(self.vorticity, current, self.stream, step, weight, out, rows)
        np.matmul(out[rows], self._poisson.to_modes, out=self._vorticity_modes[rows])

    def _solve_stream(self, vorticity: np.ndarray) -> np.ndarray:
        """Update `stream` from the modes of `vorticity`. Returns the impulse on the body."""
        modes, impulse = self._stream_modes, np.zeros(2)
        self._poisson.solve_modes(self._vorticity_modes, modes)
        if self._body:
            impulse = self._body.project(vorticity, self._vorticity_modes, modes)
        self._threads.run(
            lambda rows: np.matmul(modes[rows], self._poisson.from_modes, out=self.stream[rows])
        )
        return impulse
