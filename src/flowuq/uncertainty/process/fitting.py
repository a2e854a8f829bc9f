"""The `process` settings, and the fit of an error process to a predictor's held-out errors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from flowuq.datamodules.problem import Problem
from flowuq.numerics.sampling import stratified_indices
from flowuq.schema.settings import Settings
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.process.dynamics import fit_dynamics
from flowuq.uncertainty.process.lasting import passing_heaviness, regional_biases, trend_evidence
from flowuq.uncertainty.process.local import Leftover
from flowuq.uncertainty.process.model import Dynamics, ErrorProcess
from flowuq.uncertainty.process.patterns import Taper, leading_coefficients, regressed
from flowuq.uncertainty.process.record import ErrorRecord
from flowuq.uncertainty.process.trials import Trial, fit_narrowing

CELLS_PER_PATTERN, ROWS_PER_PATTERN, MOST_PATTERN_VALUES = 6, 16, 2**26
CLUSTER = 4
# Observations a step, and their noise as a share of the error, that bands are calibrated with.
TRIALS = ((3, 0.0), (12, 0.3), (48, 0.0), (192, 0.1))
# A gross error is this much larger than all but one in 10,000 held-out ones, and at least 6 std.
GROSS_MARGIN, LEAST_GROSS = 1.5, 6.0


@dataclass(frozen=True)
class ProcessFit(Settings):
    rank: PositiveInt
    earlier: Annotated[float, Field(ge=0, le=4)]
    regions: tuple[PositiveInt, ...]
    drift: NonNegativeFloat
    trial_blocks: PositiveInt
    trial_steps: PositiveInt

    def __call__(
        self, problem: Problem, held_out: Callable[[Tensor], Distribution], blocks: Tensor
    ) -> ErrorProcess:
        """Fit to `held_out(rows)`, calibrated predictions by models that never saw those rows.

        `blocks` is (rows,): each row's held-out block, or −1 where it has no prediction.
        """
        width = problem.targets.width
        rank = min(self.rank, max(8, MOST_PATTERN_VALUES // width), max(1, width // 2))
        whole = ErrorRecord.of(problem, held_out, blocks, ROWS_PER_PATTERN * self.rank)
        cells, cell_places = whole.coarse(CELLS_PER_PATTERN * rank)
        sample = whole.at(_clusters(whole.places, len(cell_places) // 3))

        def fitted(
            record: ErrorRecord, cells: Tensor, regions: int
        ) -> tuple[Tensor, Tensor, Dynamics]:
            windows = Taper.over(cell_places, regions)
            coefficients = leading_coefficients(cells, windows(cell_places), rank)
            return *regressed(record, windows, coefficients), fit_dynamics(
                coefficients, record.depth, self.earlier
            )

        def without(block: Tensor, regions: int) -> _Fold:
            held = sample.block == block
            parts = fitted(sample.during(~held), cells[~held], regions)
            unseen = sample.during(held)
            leftover = Leftover.of(unseen, parts[0])
            return _Fold(unseen, leftover, _assembled(*parts, leftover, sample))

        last, *earlier = sample.block.unique().flip(0)[::2][: self.trial_blocks]
        candidates = {regions: without(last, regions) for regions in self.regions}
        regions = min(candidates, key=lambda n: candidates[n].error(self.trial_steps, rank // 4))
        folds = [candidates[regions], *(without(block, regions) for block in earlier)]
        trials = [
            fold.trial(self.trial_steps, count, noise, (part + 2 * turn) % len(TRIALS))
            for turn, fold in enumerate(folds)
            for part, (count, noise) in enumerate(TRIALS)
        ]
        share = float(np.mean([fold.leftover.share for fold in folds]))
        leftover = replace(folds[0].leftover, share=share)
        bias = self.drift * trend_evidence(problem.targets.frames) if problem.in_time else 0.0
        largest = np.quantile(sample.errors.abs().nan_to_num().numpy(), 1 - 1e-4)
        return replace(
            _assembled(*fitted(whole, cells, regions), leftover, whole),
            narrowing=fit_narrowing(trials),
            largest_error=max(LEAST_GROSS, GROSS_MARGIN * float(largest)),
            drift=regional_biases(whole, bias) if bias else None,
            passing_heaviness=passing_heaviness(sample),
        )


@dataclass(frozen=True)
class ProcessPlan(Settings):
    with_sensors: ProcessFit
    without_sensors: ProcessFit


@dataclass(frozen=True, eq=False)
class _Fold:
    """A process at some of the points, and the block that it was fitted without."""

    unseen: ErrorRecord
    leftover: Leftover
    process: ErrorProcess

    def trial(self, steps: int, count: int, noise: float, part: int = 0) -> Trial:
        """On a run of the block's steps. The `part`s of a long block do not overlap."""
        rows = torch.arange(len(self.unseen.depth))
        start = max(0, len(rows) - steps) * part // (len(TRIALS) - 1)
        return Trial.run(self.process, self.unseen, rows[start : start + steps], count, noise)

    def error(self, steps: int, count: int) -> float:
        misses = self.trial(steps, count, 0.0).misses
        return float((misses * self.unseen.usual_std).square().nanmean())


def _assembled(
    patterns: Tensor, variance: Tensor, dynamics: Dynamics, leftover: Leftover, record: ErrorRecord
) -> ErrorProcess:
    patterns, local = leftover.split(patterns, variance, record)
    return ErrorProcess(patterns.half(), dynamics, local, usual_std=record.usual_std)


def _clusters(places: Tensor, count: int) -> Tensor:
    """Points spread over the field, each with its nearest neighbours, which show the local part."""
    from scipy.spatial import KDTree

    if len(places) <= count * CLUSTER or len(places) <= CLUSTER:
        return torch.arange(len(places))
    seeds = places[stratified_indices(len(places), count)]
    return torch.from_numpy(KDTree(places.numpy()).query(seeds.numpy(), CLUSTER)[1]).unique()
