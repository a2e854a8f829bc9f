"""The numbers by which wakes are compared with the literature."""

from typing import NamedTuple

import numpy as np

from flowuq.solvers.navier_stokes.flow import Flow
from flowuq.solvers.navier_stokes.sampling import Window


class Shedding(NamedTuple):
    strouhal: float
    drag: float
    lift: float
    lift_amplitude: float


def shedding(forces: np.ndarray, period: float) -> Shedding:
    """Means and amplitude over the last `period` of `forces`, (steps, 3): time, drag and lift."""
    times = forces[-1, 0] - np.linspace(0, period, 1000, endpoint=False)
    drag, lift = (np.interp(times, forces[:, 0], column) for column in forces.T[1:])
    return Shedding(1 / period, float(drag.mean()), float(lift.mean()), float(np.ptp(lift)) / 2)


def bubble_length(flow: Flow, rear: float) -> float:
    """How far the reversed flow reaches along y = 0 behind a body that ends at x = `rear`."""
    behind = np.linspace(0, 10, 5001)
    u = Window(flow.grid, rear + behind, np.zeros(1)).sample(flow, "velocity")[0, 0]
    return float(behind[u < 0].max(initial=0))
