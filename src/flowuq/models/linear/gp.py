"""`model=gp`: Gaussian-process means on POD coefficients, blended by held-out error."""

import math
from dataclasses import dataclass

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from flowuq.console import progress
from flowuq.datamodules.problem import Problem
from flowuq.models.base import Fit, Model
from flowuq.models.linear.kalman import kalman_candidates
from flowuq.models.linear.regional import MOST_FEATURES, regional_candidate
from flowuq.models.linear.ridge import ridge_candidates
from flowuq.models.linear.weighting import Blending, Candidate, fit_blend, relative_errors
from flowuq.models.reduced import Reduction, reduce
from flowuq.trainer import Trainer


@dataclass(frozen=True)
class GaussianProcess(Model):
    rank: PositiveInt
    widths: tuple[PositiveFloat, ...]
    centres: PositiveInt
    recency: NonNegativeFloat
    windows: tuple[PositiveInt, ...]
    history_gain: NonNegativeFloat
    kalman_modes: PositiveInt
    kalman_ridges: tuple[PositiveFloat, ...]
    regions: NonNegativeInt
    blending: Blending

    def fit(self, problem: Problem, trainer: Trainer) -> Fit:
        reduction = reduce(problem, self.rank, trainer.device)
        candidates = self.candidates(problem, reduction, trainer.device)
        return fit_blend(problem, reduction, candidates, self.blending)

    def candidates(self, problem: Problem, reduction: Reduction, device: str) -> list[Candidate]:
        longest = problem.longest_history
        ladder = sorted({1, *(lags for lags in self.windows if 1.4 * lags < longest), longest})
        found: list[Candidate] = []
        widths, best = self.widths, math.inf

        def attempt(lags: int, fades: bool) -> list[float]:
            """The held-out errors of the linear expert and of each kernel."""
            settings = (widths, self.centres, self.recency, device)
            new = list(ridge_candidates(problem, reduction, lags, fades, *settings))
            found.extend(new)
            return relative_errors(problem, reduction, new, longest)

        with progress("Fitting kernel models", len(ladder)) as done:
            for count, lags in enumerate(ladder, 1):
                errors = attempt(lags, fades=True)
                # History that still pays this well is averaging noise, which fading would waste.
                if lags > 4 and min(errors) < self.history_gain * best:
                    attempt(lags, fades=False)
                elif lags > 1 and min(errors) > self.history_gain * best and widths:
                    widths = (widths[errors.index(min(errors[1:]), 1) - 1],)
                best = min(best, *errors)
                done(count)
        if longest > 1 and problem.examples.steps is None:
            found += kalman_candidates(
                problem, reduction, ladder, self.kalman_modes, self.kalman_ridges
            )
        if problem.snapshots.probes and self.regions and problem.examples.steps is None:
            most = MOST_FEATURES // len(problem.sensors.names)
            lags = max(each for each in ladder if each <= max(most, 1))
            found.append(regional_candidate(problem, reduction, lags, self.regions))
        return found
