"""Gives a surrogate its calibration and its bounds, from predictions of held-out blocks."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules.bounds import limits
from flowuq.datamodules.problem import Problem
from flowuq.errors import FlowUQError
from flowuq.inference.surrogate import Surrogate
from flowuq.models.base import ConditioningPredictor, Fit
from flowuq.numerics.chunks import row_chunks
from flowuq.uncertainty.bounds import fit_curves, plain_bounds
from flowuq.uncertainty.censored import Bound
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.held_out import error_sizes, sampled, start_up_end
from flowuq.uncertainty.remoteness import Period, Remoteness, Unfamiliarity, widened
from flowuq.uncertainty.settings import CalibrationSettings

HeldOut = Callable[[Tensor], Distribution]
BENDING_VALUES = 2**21


def bounds_of(problem: Problem, settings: CalibrationSettings) -> tuple[Bound, ...]:
    """Bounds that only clip."""
    layout, declared = problem.examples.layout, problem.snapshots.bounds
    runs = (
        None
        if problem.snapshots.parameters is None or problem.in_time
        else problem.snapshots.trajectory
    )
    found = limits(
        problem.examples.frames, layout, declared, settings.resting_share, settings.near_zero, runs
    )
    return plain_bounds(found, np.tile(layout.variable_index, problem.targets.steps))


def calibrated(
    surrogate: Surrogate, problem: Problem, fit: Fit, blocks: Tensor, settings: CalibrationSettings
) -> tuple[Surrogate, Fit]:
    """`blocks` is (rows,): each row's block, or −1 where it has no held-out prediction.

    The held-out predictions of the returned fit are widened as the surrogate widens new ones.
    """
    if blocks.max() < 0:
        raise FlowUQError("This model holds no data out to calibrate on. Set calibrate=false.")
    raw, unfamiliarity = fit.held_out, None
    rows, sizes = error_sizes(raw, problem.targets, blocks)
    start = start_up_end(rows, sizes, settings.start_up) if problem.in_time else 0
    blocks = blocks.where(torch.arange(len(blocks)) >= start, -1)
    # A predictor with a likelihood for its readings knows best which of them are strange.
    if (
        problem.sensors.names
        and len(rows) > 1
        and not isinstance(fit.predictor, ConditioningPredictor)
    ):
        readings, later = problem.held_out_windows(1).windows[:, 0], rows >= start
        unfamiliarity, factor = Unfamiliarity.fit(
            readings, problem.blocks, rows[later], sizes[later], settings.distance_share
        )
        fit = replace(fit, held_out=lambda rows: widened(raw(rows), factor[rows]))
    time, period = problem.examples.series.time, None
    if problem.in_time and time is not None and time[-1] > time[0]:
        period = Period(time[[0, -1]], settings.longest_horizon)
    surrogate = replace(
        surrogate,
        calibration=fit.calibrate(fit.held_out, problem.targets, blocks, problem.in_time, settings),
        remoteness=Remoteness(unfamiliarity, period),
    )
    if surrogate.bounds:
        surrogate = _bent(surrogate, problem, fit.held_out, blocks, settings.bound_smoothing)
    return surrogate, fit


def _bent(
    surrogate: Surrogate, problem: Problem, held_out: HeldOut, blocks: Tensor, smoothing: float
) -> Surrogate:
    rows, _, _ = sampled(problem.targets, blocks, BENDING_VALUES)
    unbounded = replace(surrogate, bounds=())
    predictions = (
        (
            unbounded.physical(unbounded.calibrated(held_out(rows[chunk]))),
            problem.examples.truth(rows[chunk].numpy()),
        )
        for chunk in row_chunks(len(rows), problem.targets.width, BENDING_VALUES)
    )
    return replace(surrogate, bounds=fit_curves(surrogate.bounds, predictions, smoothing))
