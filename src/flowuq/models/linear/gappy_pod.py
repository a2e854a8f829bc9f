"""`model=gappy_pod`: the POD coefficients that best fit the present readings."""

from dataclasses import dataclass

import torch
from pydantic import PositiveInt
from torch import Tensor

from flowuq.datamodules.problem import Problem
from flowuq.errors import FlowUQError
from flowuq.models.base import Fit, Model
from flowuq.models.linear.experts import LinearExpert
from flowuq.models.linear.weighting import Blending, Candidate, fit_blend
from flowuq.models.reduced import Reduction, reduce
from flowuq.numerics.rows import KEPT_ROWS, by_row
from flowuq.numerics.sampling import stratified_rows
from flowuq.trainer import Trainer

MOST_SCORED_ROWS = 512
AS_IT_IS = Blending(evenness=1, least_weight=0, rank_tolerance=0, drift=0)


@dataclass(frozen=True)
class GappyPOD(Model):
    """a = argmin |Φ_sensors·a − readings| (Everson and Sirovich 1995)."""

    rank: PositiveInt | None
    max_rank: PositiveInt = 64

    @staticmethod
    def expresses(problem: Problem) -> bool:
        snapshots, examples = problem.snapshots, problem.examples
        return (
            snapshots.reads_itself
            and examples.layout is snapshots.layout
            and examples.steps is None
            and bool(problem.sensors.names)
        )

    def fit(self, problem: Problem, trainer: Trainer) -> Fit:
        if not self.expresses(problem):
            raise FlowUQError(
                "model=gappy_pod needs sensors that read the very field it rebuilds, as in "
                "task=field or task=coefficients. Use model=gp for anything else."
            )
        expert, rank = self.least_squares(problem, trainer)
        # Errors on the training rows shape the bands. They flatter, as the basis has seen those
        # rows, so the bands' size is left to the framework's cross-validation.
        fitted = by_row(lambda rows: expert(problem.held_out_windows(1, rows)), len(problem.blocks))
        candidate = Candidate("least squares", expert, fitted)
        blend = fit_blend(problem, reduce(problem, rank, trainer.device), [candidate], AS_IT_IS)
        return Fit(blend.predictor, choices={"rank": rank})

    def least_squares(self, problem: Problem, trainer: Trainer) -> tuple[LinearExpert, int]:
        """The map from readings to coefficients, and how many of those there are."""
        columns, field = problem.sensors.columns, problem.targets.frames.scaling
        readings = problem.reading_scaling
        gain = readings.unit / field.unit[columns]
        offset = (readings.centre - field.centre[columns]) / field.unit[columns]
        rank = problem.modes or self.rank
        if rank is None:
            most = min(len(columns), self.max_rank)
            values = problem.held_out_windows(1).windows[:, 0] * gain + offset
            rank = _best_rank(problem, reduce(problem, 2 * most + 16, trainer.device), values, most)
        inverse = _inverse(reduce(problem, rank, trainer.device).pod.modes[:, columns].double())
        unread = inverse.new_zeros(len(problem.examples.parameter_names), inverse.shape[1])
        weights = torch.cat([gain[:, None] * inverse, unread])
        return LinearExpert(1, weights, offset @ inverse), inverse.shape[1]


def _inverse(modes_at_sensors: Tensor) -> Tensor:
    return torch.linalg.pinv(modes_at_sensors, rtol=1e-6)


def _best_rank(problem: Problem, wide: Reduction, values: Tensor, most: int) -> int:
    """The rank that best rebuilds each block from its (rows, sensors) `values`.

    Each block gets a POD of the other blocks, found cheaply within the span of a `wide` POD.
    """
    at_sensors = wide.pod.modes[:, problem.sensors.columns].double()
    errors = torch.zeros(min(most, wide.rank))
    for fitted, held in zip(problem.fitted, problem.held, strict=True):
        rows, others = (
            stratified_rows(held, MOST_SCORED_ROWS),
            wide[stratified_rows(fitted, KEPT_ROWS)],
        )
        centre = others.mean(0)
        modes = torch.linalg.eigh(others.T.cov().view(wide.rank, -1)).eigenvectors.T.flip(0)
        measured, wanted = values[rows] - centre @ at_sensors, wide[rows] - centre
        for rank in range(1, len(errors) + 1):
            estimate = measured @ _inverse(modes[:rank] @ at_sensors) @ modes[:rank]
            errors[rank - 1] += (estimate - wanted).square().sum()
    return int(errors.argmin()) + 1
