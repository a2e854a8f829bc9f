"""`model=gappy_pod`: the POD coefficients that best fit the present readings."""

from dataclasses import dataclass, replace

import torch
from pydantic import PositiveInt
from torch import Tensor

from flowuq.datamodules.problem import Problem
from flowuq.errors import FlowUQError
from flowuq.models.base import Fit, Model
from flowuq.models.linear.experts import LinearExpert
from flowuq.models.linear.weighting import Candidate, fit_blend
from flowuq.models.reduced import Reduction, reduce
from flowuq.trainer import Trainer

MOST_MODES = 64


@dataclass(frozen=True)
class GappyPOD(Model):
    """a = argmin |Φ_sensors·a − readings| (Everson and Sirovich 1995)."""

    rank: PositiveInt | None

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
        best, rank = self.least_squares(problem, trainer)
        # Nothing but the basis is learnt, so the training rows serve as held-out ones.
        candidate = Candidate("least squares", best, best(problem.held_out_inputs))
        fit = fit_blend(problem, self._reduction(problem, trainer), [candidate], rank)
        return replace(fit, choices={"rank": rank})

    def _reduction(self, problem: Problem, trainer: Trainer) -> Reduction:
        rank = self.rank or min(len(problem.sensors.columns), MOST_MODES)
        return reduce(problem, rank, trainer.device)

    def least_squares(self, problem: Problem, trainer: Trainer) -> tuple[LinearExpert, int]:
        """The map from readings to coefficients, and how many of those it fits."""
        columns, scaling = problem.sensors.columns, problem.targets.frames.scaling
        reduction = self._reduction(problem, trainer)
        truth, inputs = reduction.coefficients[:, 0], problem.held_out_inputs
        at_sensors = reduction.pod.modes[:, columns].double()
        to_field = problem.reading_scaling.unit / scaling.unit[columns]

        def expert(rank: int) -> LinearExpert:
            weights = truth.new_zeros(inputs.flat(1).shape[1], reduction.rank)
            weights[: len(columns), :rank] = to_field[:, None] * torch.linalg.pinv(
                at_sensors[:rank], rtol=1e-6
            )
            return LinearExpert(1, weights, truth.new_zeros(reduction.rank))

        def error(rank: int) -> Tensor:
            return (expert(rank)(inputs) - truth).square().sum()

        is_fixed = self.rank or problem.modes
        rank = (
            reduction.rank
            if is_fixed
            else min(range(1, reduction.rank + 1), key=lambda r: float(error(r)))
        )
        return expert(rank), rank
