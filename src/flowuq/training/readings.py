"""What a surrogate learns of its sensors, beside its predictor."""

from dataclasses import replace

import numpy as np
import torch

from flowuq.datamodules.problem import Problem
from flowuq.models.base import ConditioningPredictor, Predictor, SequentialPredictor
from flowuq.numerics.sampling import stratified_rows
from flowuq.uncertainty.digits import rounding_variance
from flowuq.uncertainty.gaussian import MOST_ROWS
from flowuq.uncertainty.monitor import MOST_LAGS, Monitor, monitored_lags
from flowuq.uncertainty.windows import WindowModel

MONITORED_ROWS = 16384


def window_lags(problem: Problem, predictor: Predictor) -> int:
    """Clean readings may need little history. Filling gaps and undoing noise needs more."""
    if predictor.lags == 1 or isinstance(predictor, SequentialPredictor):
        return predictor.lags
    return max(predictor.lags, min(MOST_LAGS, problem.longest_history))


def window_model(problem: Problem, predictor: Predictor) -> WindowModel | None:
    needs_none = isinstance(predictor, ConditioningPredictor | SequentialPredictor)
    if needs_none or not problem.sensors.names:
        return None
    lags, problem = window_lags(problem, predictor), _at_every_sample(problem)
    rows = stratified_rows(problem.depth >= lags, MOST_ROWS)
    return WindowModel.fit(problem.inputs(lags, rows, problem.generator("windows")))


def monitor(problem: Problem, predictor: Predictor) -> Monitor | None:
    """None for a predictor with its own likelihood, which expects more than training showed."""
    if not problem.sensors.names or isinstance(predictor, ConditioningPredictor):
        return None
    problem = _at_every_sample(problem).without_future()
    # A filter may remember more steps than most of a short or broken record's windows have.
    longest = (
        problem.longest_history if isinstance(predictor, SequentialPredictor) else problem.lags
    )
    lags = min(window_lags(problem, predictor), longest, monitored_lags(len(problem.sensors.names)))
    if lags * len(problem.sensors.names) == 1:
        return None  # a lone reading has nothing to be checked against
    # Separate trajectories may all start unlike they go on, so their first rows count too.
    rows = (problem.depth >= (lags if problem.in_time else 1)).nonzero()[-MONITORED_ROWS:, 0]
    inputs = problem.inputs(lags, rows, problem.generator("monitor"))
    unread = torch.arange(lags) >= inputs.depth[:, None]
    scaling = problem.reading_scaling
    rounding = rounding_variance(scaling(problem.examples.series.readings[-MOST_ROWS:]), scaling)
    return Monitor.fit(inputs.windows.masked_fill_(unread[..., None], torch.nan), rounding)


def _at_every_sample(problem: Problem) -> Problem:
    """For its inputs alone: fast probes have windows between the snapshots too."""
    if not problem.snapshots.probes:
        return problem
    rows = np.arange(len(problem.examples.series))
    return replace(problem, examples=replace(problem.examples, rows=rows))
