"""Fits the level of XFOIL to its runs on generated shapes."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from flowuq.polars.bands import KNOTS, ErrorQuantiles
from flowuq.polars.fitting.descent import Schedule, laplace_loss, trained
from flowuq.polars.fitting.xfoil_runs import Runs
from flowuq.polars.network import MirrorNetwork
from flowuq.polars.xfoil_level import (
    HEADS,
    SPEED_UNIT,
    UNITS,
    XfoilLevel,
    decoded,
    decoded_surface,
    guided_estimate,
    surface_estimate,
)

WEIGHTS = (1, 1, 0.6, 0.25, 0.25)  # of each result in the loss
# Published airfoils, and the hard points that only a second try converges, need a wider band.
MARGIN = 1.2
RARE = 1e-4  # the share of a feature's values that may lie beyond each end of its range


def fit_xfoil_level(runs: Runs, held_out: Runs, schedule: Schedule) -> XfoilLevel:
    """`held_out` has other shapes, and calibrates the bands."""
    network = _network(runs, schedule)
    features = network.standardised(runs.guide.features)
    low, high = np.quantile(features, [RARE, 1 - RARE], axis=(0, 2))[..., None]
    level = XfoilLevel(
        network, low, high, ErrorQuantiles(np.tile(KNOTS, (5, 1))), ErrorQuantiles(KNOTS[None])
    )

    answer = level(held_out.guide, held_out.flow)
    ratios = (answer.results.mean - held_out.results) / answer.results.std
    known = surface_estimate(held_out.sections, held_out.shape, held_out.flow)
    speed = level.surface(answer, known)[0]
    pressure_ratios = ((speed.mean - held_out.surface[0]) / speed.std).reshape(1, -1)
    return replace(
        level,
        tails=ErrorQuantiles.of(MARGIN * ratios),
        pressure_tails=ErrorQuantiles.of(pressure_ratios),
    )


def _network(runs: Runs, schedule: Schedule) -> MirrorNetwork:
    estimate = guided_estimate(runs.guide, runs.flow)
    peak = np.log(np.maximum(runs.surface[0].max(1), 0.5) / runs.guide.peak)
    known = surface_estimate(runs.sections, runs.shape, runs.flow).astype(np.float32)
    both = np.array([known, runs.surface])
    # By case, so that a batch is gathered from whole rows.
    estimates, changes, peaks, surfaces = (
        torch.tensor(each).float().movedim(-1, 0).contiguous()
        for each in (estimate, (runs.results - estimate) / UNITS, peak, both)
    )
    weights = torch.tensor(WEIGHTS)

    def loss(network: MirrorNetwork, state: Tensor, cases: Tensor) -> Tensor:
        change, log_scale, peak = decoded(*network.heads[0](state), estimates[cases].T)
        errors = torch.stack(change) - changes[cases].T
        total = laplace_loss(errors, torch.stack(log_scale) - 2).mean(1) @ weights
        total += (torch.stack(peak) - peaks[cases].T).abs().mean()
        # The surface has fifty times the outputs, so a quarter of the batch is enough for it.
        few = len(cases) // 4
        known, truth = surfaces[cases[:few]].movedim(0, -1)
        outputs = network.heads[1](state[..., :few].contiguous())
        speed, speed_scale, theta, form = decoded_surface(*outputs, known)
        total += laplace_loss((speed - truth[0]) / SPEED_UNIT, speed_scale - 2).mean()
        return total + (theta - truth[1]).abs().mean() + (form - truth[2]).abs().mean()

    return trained(runs.guide.features, HEADS, loss, schedule)
