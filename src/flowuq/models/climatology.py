"""The predictor with no fixed sensors: the mean and, where there are dates, cycles and a trend."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules.clock import DATE
from flowuq.datamodules.examples import Inputs
from flowuq.datamodules.problem import Problem
from flowuq.datamodules.times import DAY, YEAR
from flowuq.models.base import Fit, Model, Predictor, by_block
from flowuq.models.reduced import LEAST_VARIANCE
from flowuq.numerics.chunks import row_chunks
from flowuq.numerics.sampling import stratified_indices
from flowuq.trainer import Trainer
from flowuq.uncertainty.distribution import Distribution

CYCLES = {"year": YEAR / DAY, "day": 1.0}
MOST_HARMONICS = 4
# A cycle is tried if the record holds this many of it.
FEWEST_CYCLES = 1.9
# A trend goes on for this many lengths of the record beyond it, and then stays level.
TREND_REACH = 1.0
GAP_PASSES = 6
COMPARED_VALUES = 2**20


@dataclass(frozen=True)
class Calendar:
    """Functions of time: a constant, a trend if it has one, and a sine and cosine of each rate."""

    rates: tuple[float, ...] = ()
    """In radians per unit of the standardised date."""
    trend: tuple[float, ...] = ()
    """The standardised dates between which it rises."""

    def __call__(self, parameters: Tensor) -> Tensor:
        """(rows, terms), from the standardised date, (rows, 1), or from (rows, 0) with no dates."""
        terms = [parameters.new_ones(len(parameters), 1)]
        if self.trend:
            terms.append(parameters.clamp(*self.trend))
        terms += [wave(rate * parameters) for rate in self.rates for wave in (torch.sin, torch.cos)]
        return torch.cat(terms, 1)


@dataclass(frozen=True, eq=False)
class ClimatologyPredictor(Predictor):
    calendar: Calendar
    maps: Tensor
    """(terms, points): what each term of the calendar adds to the field."""
    variance: Tensor
    """(points,)."""
    lags: int = 1

    def __call__(self, inputs: Inputs) -> Distribution:
        mean = self.calendar(inputs.parameters).float() @ self.maps
        return Distribution.gaussian(mean, self.variance)


@dataclass(frozen=True)
class AnyTime:
    """In place of a check of the inputs: no date is outside the training data."""

    def __call__(self, readings: Tensor, parameters: Tensor, noise_variance: Tensor) -> Tensor:
        return torch.zeros(len(readings), dtype=torch.bool)


@dataclass(frozen=True)
class Climatology(Model):
    """Least squares at each point, on the terms with the least error on held-out blocks."""

    @staticmethod
    def is_needed(problem: Problem) -> bool:
        """Whether there is nothing but the time to predict from."""
        return not problem.sensors.names and problem.examples.parameter_names in ((), (DATE,))

    def fit(self, problem: Problem, trainer: Trainer) -> Fit:
        inputs, targets = problem.inputs(1), problem.targets
        calendar, choices = _chosen_calendar(problem)
        terms = calendar(inputs.parameters)
        everything = torch.ones(1, len(terms), dtype=torch.bool)
        solvers = _solvers(terms, torch.cat([problem.fitted, everything])).float()
        maps = torch.zeros(*solvers.shape[:2], targets.width)
        square, count = torch.zeros(2, targets.width)
        chunks = list(row_chunks(len(terms), targets.width))
        for _ in range(GAP_PASSES if targets.frames.has_gaps else 1):
            # Gaps hold the last pass's estimate, or they would flatten the cycles.
            estimate, maps = maps[-1], torch.zeros_like(maps)
            for rows in chunks:
                values = targets[rows]
                filled = (terms[rows].float() @ estimate).where(values.isnan(), values)
                maps += solvers[..., rows] @ filled
        for rows in chunks:
            errors = targets[rows] - terms[rows].float() @ maps[-1]
            square, count = square + errors.square().nansum(0), count + errors.isfinite().sum(0)
        variance = (square / count).nan_to_num(nan=1.0) + LEAST_VARIANCE
        predictor = ClimatologyPredictor(calendar, maps[-1], variance)

        def without(block: int, inputs: Inputs) -> Distribution:
            return replace(predictor, maps=maps[block])(inputs)

        return Fit(predictor, lambda rows: by_block(problem, rows, without), choices=choices)


def _solvers(terms: Tensor, fitted: Tensor) -> Tensor:
    """(fits, terms, rows): takes values to the least-squares maps on each fit's rows."""
    used = terms * fitted[..., None]
    return torch.linalg.pinv(used.mT @ used, rtol=1e-6, hermitian=True) @ used.mT


def _chosen_calendar(problem: Problem) -> tuple[Calendar, dict[str, int | bool]]:
    dates = problem.inputs(1).parameters
    if not dates.shape[1] or dates.min() == dates.max():
        return Calendar(), {}
    frames, days = problem.targets.frames, float(problem.parameter_scaling.unit)
    rows = stratified_indices(len(dates), 4096)
    points = stratified_indices(frames.shape[1], COMPARED_VALUES // len(rows))
    values = torch.cat(
        [
            problem.targets[rows[chunk]][:, points]
            for chunk in row_chunks(len(rows), frames.shape[1])
        ]
    )
    values, held = values.nan_to_num(), problem.held[:, rows]

    def errors(calendar: Calendar) -> Tensor:
        """(blocks,)."""
        terms = calendar(dates[rows])
        maps = _solvers(terms, problem.fitted[:, rows]).float() @ values
        misses = (values[own] - terms[own].float() @ m for own, m in zip(held, maps, strict=True))
        return torch.stack([miss.square().sum() for miss in misses])

    first, last = float(dates.min()), float(dates.max())
    spacing = days * float(dates.unique().diff().median())
    best, choices = Calendar(), dict[str, int | bool]()
    for name, period in CYCLES.items():
        resolved = np.clip(math.ceil(0.99 * period / spacing / 2) - 1, 0, MOST_HARMONICS)
        count = resolved * (days * (last - first) >= FEWEST_CYCLES * period)
        rates = (2 * math.pi * days / period * harmonic for harmonic in range(1, count + 1))
        tried = list(
            itertools.accumulate(rates, lambda c, r: Calendar((*c.rates, r)), initial=best)
        )
        choices[f"harmonics of the {name}"] = int(np.argmin([errors(c).sum() for c in tried]))
        best = tried[choices[f"harmonics of the {name}"]]
    reach = TREND_REACH * (last - first)
    rising = replace(best, trend=(first - reach, last + reach))
    gain = errors(best) - errors(rising)
    # The last block is the only one that a trend must reach from the past alone.
    choices["trend"] = bool(gain.sum() > 0 and gain[-1] > 0)
    return rising if choices["trend"] else best, choices
