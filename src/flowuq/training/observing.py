"""Gives a trained model its error process, for samples, quantities and observations."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from flowuq.datamodules.clock import Clock
from flowuq.datamodules.problem import Problem
from flowuq.datamodules.times import time_step
from flowuq.inference.surrogate import Surrogate
from flowuq.models.base import Fit
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.process.fitting import ProcessPlan

FEWEST_ROWS = 4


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
        inputs = problem.held_out_inputs[rows]
        inputs = replace(inputs, windows=inputs.windows[:, : fit.predictor.lags])
        return surrogate.calibrated(fit.predictor(inputs))

    process = plan.for_problem(problem)(
        problem, predicted, blocks if is_held_out else problem.blocks
    )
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
