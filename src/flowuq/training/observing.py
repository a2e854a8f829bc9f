"""What a trained model needs in order to use observations."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from flowuq.datamodules.clock import Clock
from flowuq.datamodules.problem import Problem
from flowuq.datamodules.times import time_step
from flowuq.inference.surrogate import Surrogate
from flowuq.models.base import Fit
from flowuq.uncertainty.process.fitting import ProcessPlan


def with_process(
    surrogate: Surrogate, plan: ProcessPlan, problem: Problem, fit: Fit, blocks: Tensor
) -> Surrogate:
    """The calibrated `surrogate`, with the process of its errors on the held-out `blocks`.

    Only a model of one frame a row gets one: a forecast's rows have no single time.
    """
    series, layout = problem.examples.series, problem.examples.layout
    if problem.examples.steps is not None or series.time is None or (blocks >= 0).sum() < 4:
        return surrogate
    fitter = plan.for_problem(problem)
    noise, snapshots = problem.noise, problem.snapshots
    usual_noise = np.zeros(len(layout.variables))
    if snapshots.reads_itself and layout is snapshots.layout:
        usual_noise[layout.variable_index] = noise.typical_level * noise.reference(snapshots)
    return replace(
        surrogate,
        process=fitter(problem, lambda rows: surrogate.calibrated(fit.held_out(rows)), blocks),
        clock=Clock(series.time[-1:], time_step(series.time)),
        observation_noise=tuple(usual_noise.tolist()),
    )
