"""Gives a trained model its error process, for samples, quantities and observations."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules.clock import Clock
from flowuq.datamodules.problem import Problem
from flowuq.datamodules.times import time_step
from flowuq.inference.surrogate import Surrogate
from flowuq.models.base import Fit, SequentialPredictor
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.process.dynamics import fit_common_dynamics
from flowuq.uncertainty.process.fitting import ProcessPlan
from flowuq.uncertainty.process.model import Dynamics, ErrorProcess

FEWEST_ROWS, MOST_READINGS = 4, 2**14


def with_process(
    surrogate: Surrogate, plan: ProcessPlan, problem: Problem, fit: Fit, blocks: Tensor
) -> Surrogate:
    """The calibrated `surrogate`, with the process of its errors on the held-out `blocks`.

    With nothing held out, its errors on its own training rows have to serve. Observations need
    held-out errors, and one frame a row: a forecast's rows have no single time.
    """
    series, layout = problem.examples.series, problem.examples.layout
    if len(blocks) < FEWEST_ROWS:
        return surrogate
    is_held_out = int((blocks >= 0).sum()) >= FEWEST_ROWS

    def predicted(rows: Tensor) -> Distribution:
        if is_held_out:
            return surrogate.calibrated(fit.held_out(rows))
        inputs = problem.held_out_inputs[rows].first(fit.predictor.lags)
        return surrogate.calibrated(fit.predictor(inputs))

    is_informed = problem.sensors.names or isinstance(fit.predictor, SequentialPredictor)
    settings = plan.with_sensors if is_informed else plan.without_sensors
    process = settings(problem, predicted, blocks if is_held_out else problem.blocks)
    if problem.snapshots.probes and problem.examples.asked.diff().median() > 1:
        process = _at_rate_of_readings(process, problem)
    if not is_held_out or problem.examples.steps is not None or series.time is None:
        return replace(surrogate, process=process)
    noise, snapshots = problem.noise, problem.snapshots
    usual_noise = np.zeros(len(layout.variables))
    if snapshots.reads_itself and layout is snapshots.layout:
        usual_noise[layout.variable_index] = noise.typical_level * noise.reference(snapshots)
    return replace(
        surrogate,
        process=process,
        clock=Clock(series.time[-1:], time_step(series.time)),
        observation_noise=tuple(usual_noise.tolist()),
    )


def _at_rate_of_readings(process: ErrorProcess, problem: Problem) -> ErrorProcess:
    """No errors are known between slow snapshots, so they are taken to move as the readings do."""
    readings = problem.readings[-MOST_READINGS:].nan_to_num()
    depth = problem.examples.series[-MOST_READINGS:].depth
    common = fit_common_dynamics(readings, depth, 1)
    each = torch.eye(process.patterns.shape[1]).double()
    parts = (torch.kron(each, part.contiguous()) for part in (common.transition, common.loading))
    return replace(
        process, dynamics=Dynamics(*parts), local=replace(process.local, dynamics=common)
    )
