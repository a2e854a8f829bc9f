"""A predictor's held-out errors, as the error process is fitted to them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules.offsets import run_lengths
from flowuq.datamodules.problem import Problem
from flowuq.datamodules.split import two_or_more
from flowuq.numerics.chunks import row_chunks
from flowuq.numerics.partition import compact_groups
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.process.places import places_of

MOST_ERRORS = 2**27
FEWEST_ROWS = 50
# Errors are cut off here for the fit, so that no spurious vector becomes a pattern.
CLIP = 5.0


@dataclass(frozen=True, eq=False)
class ErrorRecord:
    errors: Tensor
    """(rows, points): (truth − mean) / std, NaN in gaps. In float16 while it is the whole field."""
    block: Tensor
    """(rows,)."""
    depth: Tensor
    """(rows,): each row's place, from 1, in its stretch of consecutive steps within one block."""
    usual_std: Tensor
    """(points,): how much an error of one matters there."""
    places: Tensor
    """(points, axes)."""
    variable: Tensor
    """(points,)."""

    @classmethod
    def of(
        cls,
        problem: Problem,
        held_out: Callable[[Tensor], Distribution],
        blocks: Tensor,
        most_rows: int,
    ) -> "ErrorRecord":
        """`blocks` is −1 where `held_out` has no prediction. A long block gives its last rows."""
        targets, layout = problem.targets, problem.examples.layout
        labels = blocks[blocks >= 0].unique()
        each = min(most_rows, max(FEWEST_ROWS, MOST_ERRORS // targets.width)) // len(labels)
        rows = torch.cat([(blocks == label).nonzero()[-each:, 0] for label in labels]).sort().values
        errors = torch.empty(len(rows), targets.width, dtype=torch.float16)
        usual_std = torch.zeros(targets.width)
        for chunk in row_chunks(len(rows), targets.width, 2**19):
            prediction = held_out(rows[chunk])
            scores = (targets[rows[chunk]] - prediction.mean).div_(prediction.std)
            errors[chunk] = scores.clamp_(-1e4, 1e4)
            usual_std += prediction.std.sum(0) / len(rows)

        block = two_or_more(blocks[rows])
        starts = problem.examples.series.depth[problem.examples.asked[rows]] == 1
        starts[1:] |= (problem.examples.asked[rows].diff() > 1) | (block.diff() != 0)
        places, variable = places_of(layout, targets.steps)
        return cls(errors, block, run_lengths(starts), usual_std, places, variable)

    def at(self, points: Tensor) -> "ErrorRecord":
        return replace(
            self,
            errors=self.errors[:, points].float(),
            usual_std=self.usual_std[points],
            places=self.places[points],
            variable=self.variable[points],
        )

    def during(self, rows: Tensor) -> "ErrorRecord":
        """`rows` marks whole blocks."""
        return replace(
            self, errors=self.errors[rows], block=self.block[rows], depth=self.depth[rows]
        )

    def clipped(self, points: slice) -> Tensor:
        """(rows, those points): the errors without gaps or outliers, in float32."""
        return self.errors[:, points].float().nan_to_num().clamp_(-CLIP, CLIP)

    def coarse(self, count: int) -> tuple[Tensor, Tensor]:
        """The errors' means over about `count` cells, (rows, cells), and the cells' places.

        Each error counts at its usual size, so the patterns go where the errors are large.
        """
        cell, cells = torch.empty_like(self.variable), 0
        for variable in self.variable.unique():
            own = (self.variable == variable).nonzero()[:, 0]
            share = int(np.ceil(count * len(own) / len(cell)))
            for group in compact_groups(self.places[own].numpy(), share):
                cell[own[group]], cells = cells, cells + 1
        sums, sizes = torch.zeros(cells, len(self.errors)), cell.bincount()[:, None]
        for chunk in row_chunks(len(cell), len(self.errors), 2**19):
            part = self.clipped(chunk)
            sums.index_add_(0, cell[chunk], part.mul_(self.usual_std[chunk]).T.contiguous())
        places = torch.zeros(cells, self.places.shape[1]).index_add_(0, cell, self.places)
        return (sums / sizes).T, places / sizes
