"""A second estimate of the holes: each whole frame as a combination of the other frames.

A tile sees only its surroundings. Where a few patterns span the field, far values tell their
strengths too, and average the noise away.
"""

from dataclasses import dataclass

import numpy as np
import torch

from flowuq.datamodules.snapshots import allocate
from flowuq.holes.conditioning import Conditioned
from flowuq.holes.record import CACHED_VALUES, HoledRecord
from flowuq.numerics.chunks import row_chunks
from flowuq.numerics.pod import leading_modes

RANK, MOST_ROUNDS = 64, 30
WORTHWHILE = 0.97
"""The holes are refilled until a round leaves this share of the misfit at the known values."""
RIDGE = 0.01
"""As a share of a frame's sum of squares."""
TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Likeness:
    estimate: np.ndarray
    """(points, rows), in the units of the record's anomalies."""
    misfit: np.ndarray
    """(points,): its mean square error at the known values."""
    known_share: np.ndarray
    """(rows,): of each frame's values."""

    @classmethod
    def of(cls, record: HoledRecord, filled: np.ndarray, variable: np.ndarray) -> "Likeness":
        """Ridge regression of each frame of `filled` on the others, with the holes refilled.

        For the record U·S·Vᵀ and h = S² / (S² + ridge), frame t is missed by
        (x − U·h·S·Vᵀ)_t / (1 − 1/rows − Σ h·U_t²) when it is left out (Allen 1974).
        """
        points, rows = len(filled), len(record.slots)
        chunks = list(row_chunks(points, rows, CACHED_VALUES))
        # Within a variable, points count by their physical size, so quiet ones add little noise.
        usual = np.sqrt(np.bincount(variable, record.unit**2) / np.bincount(variable))[variable]
        size = np.divide(record.unit, usual, out=np.ones(points), where=usual > 0)[:, None]
        values, holes = (allocate((points, rows), np.dtype(kind)) for kind in (np.float32, bool))
        for chunk in chunks:
            values[chunk] = filled[chunk][:, record.slots] * size[chunk]
            holes[chunk] = np.isnan(record.anomalies[chunk])[:, record.slots]
        centre, squares = np.zeros((2, points, 1))
        before = np.inf
        for _ in range(MOST_ROUNDS):
            values -= (mean := values.mean(1, keepdims=True))
            centre += mean
            courses = leading_modes(torch.from_numpy(values), RANK, precise=False).numpy()
            patterns = values @ courses.T
            energy = np.square(patterns).sum(0)
            kept = energy / (energy + RIDGE * energy.sum() / rows + TINY)
            freedom = (1 - 1 / rows - kept @ courses**2).clip(min=RIDGE / rows)
            for chunk in chunks:
                missed = (values[chunk] - patterns[chunk] * kept @ courses) / freedom
                values[chunk] -= missed * holes[chunk]
                squares[chunk] = np.square(missed * ~holes[chunk]).sum(1, keepdims=True)
            if squares.sum() >= WORTHWHILE * before:
                break
            before = squares.sum()
        values += centre
        values /= size
        seen = rows - holes.sum(1, keepdims=True)
        # The usual misfit counts as one more value, for points that are hardly ever seen.
        misfit = (squares + squares.sum() / seen.sum() + TINY) / (seen + 1) / size**2
        return cls(values, misfit[:, 0], 1 - holes.mean(0))

    def against(
        self, found: Conditioned, tile: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """How far it is from a tile's own (rows, tile) estimates, and how much surer it looks."""
        doubt = found.variance * (found.unrest * self.known_share[rows])[:, None]
        return self.estimate[tile, rows[:, None]] - found.mean, doubt / self.misfit[tile]


def pull(apart: np.ndarray, odds: np.ndarray, trust: float) -> np.ndarray:
    """What to add to a tile's estimates, given `Likeness.against` them and a factor on its odds."""
    return apart * trust * odds / (1 + trust * odds)
