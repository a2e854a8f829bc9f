"""Passes over the tiles. Each fills the holes with a covariance learnt from the pass before."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from flowuq.datamodules.snapshots import allocate
from flowuq.holes.conditioning import Conditioned, condition
from flowuq.holes.covariance import WINDOW_VALUES, Moments, Prior, inverse, windows_of
from flowuq.holes.likeness import Likeness
from flowuq.holes.record import HoledRecord
from flowuq.holes.stencils import SMALL, Design, Tiling
from flowuq.numerics.chunks import row_chunks
from flowuq.solvers.threads import in_threads

EARLY_PRIOR_WINDOWS = 20.0

TileEstimate: TypeAlias = tuple[np.ndarray, np.ndarray, Conditioned]
"""A tile, some rows, and the estimates there."""


@dataclass(frozen=True, eq=False)
class Filler:
    """The state between passes."""

    record: HoledRecord
    tiling: Tiling
    prior: Prior
    filled: np.ndarray | None = None
    """The record's anomalies, with the last pass's estimates in the holes."""

    def estimator(
        self, tile: np.ndarray, design: Design
    ) -> Callable[[np.ndarray, float], Conditioned]:
        """A function of rising rows, and of how many windows the prior counts as.

        A row's own window is left out of its covariance. Otherwise a pass would do little but
        repeat the estimates of the one before.
        """
        record, filled = self.record, self.filled
        stencil = self.tiling.stencil(tile, design, record.reach)
        prior = self.prior(stencil)
        moments = None if filled is None else Moments.of(record, filled, stencil, prior)
        seen = np.isfinite(record.anomalies[tile]).sum(1)
        # Where points are mostly missing, the windows tell little but the earlier estimates.
        scarcity = max(1, len(record.slots) / 2 / max(np.quantile(seen, 0.2), 1))

        def estimate(rows: np.ndarray, prior_windows: float) -> Conditioned:
            precision, count = (
                moments.precision(prior_windows * scarcity) if moments else (inverse(prior), 0)
            )
            parts = []
            for chunk in row_chunks(len(rows), len(precision), WINDOW_VALUES):
                slots, own = record.slots[rows[chunk]], None
                if moments and filled is not None:
                    own = windows_of(filled, stencil, slots) / np.sqrt(count)
                    own[~moments.counted[rows[chunk]]] = 0
                windows = windows_of(record.anomalies, stencil, slots)
                parts.append(condition(precision, windows, len(tile), own))
            mean, variance, unrest = map(np.concatenate, zip(*parts, strict=True))
            if moments:
                # Estimates lack the part that neighbours cannot tell, so only values showed it.
                variance *= count / (seen + prior_windows)
            return Conditioned(mean, variance, unrest)

        return estimate

    def estimates(
        self, tiles: Iterable[np.ndarray], design: Design, prior_windows: float
    ) -> Iterator[TileEstimate]:
        """For the rows of each tile that have holes."""

        def of_tile(tile: np.ndarray) -> TileEstimate | None:
            if not len(rows := self.record.rows_with_holes(tile)):
                return None
            return tile, rows, self.estimator(tile, design)(rows, prior_windows)

        return filter(None, in_threads(of_tile, tiles))

    def after_pass(self) -> "Filler":
        """An early pass, over every tile."""
        filled = allocate(self.record.anomalies.shape, self.record.anomalies.dtype)
        filled[:] = self.record.anomalies
        for tile, rows, found in self.estimates(self.tiling.tiles, SMALL, EARLY_PRIOR_WINDOWS):
            filled[tile, self.record.slots[rows, None]] = found.mean
        return replace(self, filled=filled)

    def likeness(self) -> Likeness:
        assert self.filled is not None
        return Likeness.of(self.record, self.filled, self.tiling.variable)

    def restandardised(self) -> "Filler":
        """With the means and variances of the filled record, which changes in place."""
        assert self.filled is not None
        self.record.restandardise(self.filled, self.tiling.variable)
        return replace(self, prior=Prior.fit(self.record, self.tiling))

    def reveal(self, rows: np.ndarray, values: np.ndarray) -> None:
        """Put (rows, points) standardised values into the record, except where they are NaN."""
        assert self.filled is not None
        row, point = np.isfinite(values).nonzero()
        for target in self.record.anomalies, self.filled:
            target[point, self.record.slots[rows[row]]] = values[row, point]
        self.record.restandardise(self.filled, self.tiling.variable)
