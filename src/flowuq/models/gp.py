"""`model=gp`: Gaussian-process means on POD coefficients, blended by held-out error."""

from dataclasses import dataclass

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from flowuq.console import progress
from flowuq.datamodules.problem import Problem
from flowuq.models.base import Fit, Model
from flowuq.models.kalman import kalman_candidates
from flowuq.models.reduced import Reduction, reduce
from flowuq.models.ridge import ridge_candidates
from flowuq.models.stack import Candidate, stack
from flowuq.trainer import Trainer


def longest_history(problem: Problem) -> int:
    """The longest window that three in five training rows can fill."""
    return min(problem.lags, int(problem.depth.double().quantile(0.4, interpolation="lower")))


@dataclass(frozen=True)
class GaussianProcess(Model):
    rank: PositiveInt
    widths: tuple[PositiveFloat, ...]
    centres: PositiveInt
    recency: NonNegativeFloat

    def fit(self, problem: Problem, trainer: Trainer) -> Fit:
        reduction = reduce(problem, self.rank, trainer.device)
        return stack(problem, reduction, self.candidates(problem, reduction, trainer.device))

    def candidates(self, problem: Problem, reduction: Reduction, device: str) -> list[Candidate]:
        longest = longest_history(problem)
        ladder = sorted({1, *(lags for lags in (2, 4, 12, 32) if 1.4 * lags < longest), longest})
        found: list[Candidate] = []
        with progress("Fitting kernel models", len(ladder)) as done:
            for count, lags in enumerate(ladder, 1):
                found += ridge_candidates(
                    problem, reduction, lags, self.widths, self.centres, self.recency, device
                )
                done(count)
        if longest > 1 and problem.examples.steps is None:
            found += kalman_candidates(problem, reduction, ladder)
        return found
