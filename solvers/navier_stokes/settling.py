"""Runs a flow until its wake has forgotten the start.

The vorticity at points all over the wake is recorded. The wake is periodic when its present
state repeats an earlier one, and steady when all recent states are the same. Unlike a test on
the lift alone, this waits for the far wake and finds cycles that hold several lift peaks.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from flowuq.solvers.navier_stokes.flow import Flow
from flowuq.solvers.navier_stokes.grid import Box

State = dict[str, np.ndarray]
Report = Callable[[float, State], None]
"""Takes the fraction done, and a state from which the work can be resumed."""

LONGEST_PERIOD = 12.0
RECORD_INTERVAL = 0.02
PROBES_PER_AXIS = 24


class Recurrence(NamedTuple):
    period: float
    """The shortest time after which the state comes back; infinite if it never leaves."""
    mismatch: float
    """The distance left after that time, as a fraction of the farthest that the state goes. For
    a steady state, that farthest distance as a fraction of the state itself."""


def recurrence(times: np.ndarray, states: np.ndarray, tolerance: float) -> Recurrence:
    """How nearly the last of `states`, (times, probes), repeats an earlier one.

    The shortest period with a mismatch under `tolerance` wins; failing that, the least mismatch.
    """
    distance = np.linalg.norm(states - states[-1], axis=1)
    size = np.linalg.norm(states[-1])
    if times[-1] - times[0] < LONGEST_PERIOD / 2 or not size:
        return Recurrence(math.inf, 1.0)  # too early to tell
    best = Recurrence(math.inf, float(distance.max() / size))
    for i in range(len(times) - 6, 4, -1):
        if best.mismatch < tolerance:
            break
        if distance[i] <= min(distance[i - 1], distance[i + 1], distance[i:].max() / 2):
            near = slice(i - 4, i + 5)
            spline = make_interp_spline(times[near], states[near] - states[-1], k=5)
            slope, at = spline.derivative(), times[i]
            for _ in range(4):  # Gauss–Newton
                at -= spline(at) @ slope(at) / max(slope(at) @ slope(at), np.finfo(float).tiny)
                at = np.clip(at, times[i - 1], times[i + 1])
            mismatch = float(np.linalg.norm(spline(at)) / distance[i:].max())
            if mismatch < best.mismatch:
                best = Recurrence(float(times[-1] - at), mismatch)
    return best


def settle(
    flow: Flow,
    wake: Box,
    tolerance: float,
    time_limit: float,
    report: Report,
    resume: State | None = None,
) -> State:
    """Advance until the vorticity in `wake` is steady or periodic, or until `time_limit`.

    Returns the flow's state, whether it has `settled`, and its `period`, infinite if it has none.
    """
    probes = tuple(
        slice(part.start, part.stop, math.ceil((part.stop - part.start) / PROBES_PER_AXIS))
        for part in flow.grid.within(wake)
    )
    history = np.append(flow.time, flow.vorticity[probes])[None]
    if resume:
        flow.restore(resume)
        history = resume["history"]

    done = 0.0
    while True:
        records, pause = [], flow.time + 1
        while flow.time < pause:
            due = flow.time + RECORD_INTERVAL
            while flow.time < due:
                flow.step()
            records.append(np.append(flow.time, flow.vorticity[probes]))
        history = np.vstack([history[history[:, 0] > flow.time - LONGEST_PERIOD], records])

        period, mismatch = recurrence(history[:, 0], history[:, 1:], tolerance)
        settled = mismatch < tolerance
        if settled or flow.time >= time_limit:
            period = period if settled else math.inf
            return flow.state() | {"settled": np.array(settled), "period": np.array(period)}
        done = max(done, flow.time / time_limit, math.log(mismatch, tolerance))
        report(done, flow.state() | {"history": history})
