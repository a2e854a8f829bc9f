"""Snapshots of a flow on a uniform grid of the caller's choosing."""

from typing import Literal

import numpy as np
from scipy.interpolate import make_interp_spline

from flowuq.solvers.navier_stokes.flow import Flow
from flowuq.solvers.navier_stokes.grid import Grid
from flowuq.solvers.navier_stokes.settling import Report, State

Field = Literal["vorticity", "velocity"]


class Window:
    """Cubic-spline interpolation from a flow's grid to the points `x` × `y`."""

    def __init__(self, grid: Grid, x: np.ndarray, y: np.ndarray) -> None:
        along_x, along_y = (make_interp_spline(at, np.eye(len(at))) for at in (grid.x, grid.y))
        self._x_value, self._x_slope = along_x(x).T, along_x(x, nu=1).T
        self._y_value, self._y_slope = along_y(y), along_y(y, nu=1)

    def sample(self, flow: Flow, field: Field) -> np.ndarray:
        """(components, y, x): the vorticity ∂v/∂x − ∂u/∂y, or the velocity's u and v."""
        if field == "vorticity":
            components = [self._y_value @ flow.vorticity.T @ self._x_value]
        else:
            components = [
                1 + self._y_slope @ flow.stream.T @ self._x_value,
                -self._y_value @ flow.stream.T @ self._x_slope,
            ]
        return np.array(components, np.float32)


def record(
    flow: Flow,
    window: Window,
    field: Field,
    times: np.ndarray,
    report: Report,
    resume: State | None = None,
) -> State:
    """Advance through `times`.

    Returns `frames`, (times, components, y, x), and `forces`, (steps, 3): the time and the drag
    and lift coefficients at every time step.
    """
    frames = np.empty((len(times), *window.sample(flow, field).shape), np.float32)
    forces, done = np.empty((0, 3)), 0
    if resume:
        flow.restore(resume)
        forces, done = resume["forces"], len(resume["frames"])
        frames[:done] = resume["frames"]

    for index in range(done, len(times)):
        forces = np.vstack([forces, flow.advance(times[index])])
        frames[index] = window.sample(flow, field)
        so_far: State = {"frames": frames[: index + 1], "forces": forces}
        report((index + 1) / len(times), flow.state() | so_far)
    return {"frames": frames, "forces": forces}
