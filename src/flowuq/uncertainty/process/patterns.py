"""The leading patterns of errors, without the far correlations that a short record makes up.

The sample covariance is multiplied by a taper Σ_j w_j(x) w_j(x'), of one constant window and a bell
for each region. That is the covariance of the windowed copies w_j·z of the record taken together
(a modulated ensemble; Bishop and Hodyss 2009), so patterns and dynamics come from those copies.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from flowuq.numerics.chunks import row_chunks
from flowuq.numerics.partition import compact_groups
from flowuq.uncertainty.process.record import ErrorRecord

# With n regions, distant points keep this over √n of their sample covariance.
FAR_SHARE = 1.25
ROWS_PER_PATTERN = 4
LEAST_ENERGY = 1e-9


@dataclass(frozen=True, eq=False)
class Taper:
    centres: Tensor
    """(regions, axes)."""
    width: float

    @classmethod
    def over(cls, places: Tensor, regions: int) -> "Taper":
        groups = [places[group] for group in compact_groups(places.numpy(), regions)]
        radius = np.mean([group.var(0, correction=0).sum() for group in groups]) ** 0.5
        return cls(torch.stack([group.mean(0) for group in groups]), 2 * float(radius) or 1.0)

    def __call__(self, places: Tensor) -> Tensor:
        """(windows, points), with squares that sum to one at each point."""
        far = FAR_SHARE / len(self.centres) ** 0.5
        if far >= 1:
            return torch.ones(1, len(places))
        bells = (1 - far) * self.shares(places)
        return torch.cat([torch.full((1, len(places)), far), bells]).sqrt()

    def shares(self, places: Tensor) -> Tensor:
        """(regions, points): a bell for each region. They sum to one at each point."""
        bells = (-2 * (torch.cdist(self.centres, places) / self.width).square()).softmax(0)
        # Far smaller values would make subnormal products, which processors handle slowly.
        return bells.clamp_(min=1e-12)


def leading_coefficients(cells: Tensor, windows: Tensor, rank: int) -> Tensor:
    """(windows, rows, rank): the principal components of the windowed copies of (rows, cells).

    Summed over the windows, each has a mean square of one.
    """
    rows, cells, windows = len(cells), cells.double(), windows.double()
    copies = cells * windows[:, None]
    # The copies' rows have the same spectrum as the cells, and a short record has fewer of them.
    by_rows = len(windows) * rows < cells.shape[1]
    flat = copies.flatten(0, 1)
    gram = flat @ flat.T if by_rows else cells.T @ cells * (windows.T @ windows)
    energy, axes = torch.linalg.eigh(gram / rows)
    energy = energy.clamp(min=1e-30)
    resolved = int((energy > LEAST_ENERGY * energy[-1]).sum())
    rank = max(1, min(rank, resolved, len(windows) * rows // ROWS_PER_PATTERN))
    energy, axes = energy[-rank:].flip(0), axes[:, -rank:].flip(1)
    if by_rows:
        return (axes * rows**0.5 * (energy > 1e-30)).float().unflatten(0, (-1, rows))
    return copies.float() @ (axes / energy.sqrt()).float()


def regressed(record: ErrorRecord, windows: Taper, coefficients: Tensor) -> tuple[Tensor, Tensor]:
    """The errors' covariance with each coefficient, (points, rank), and their own variance."""
    places = record.places
    copies, rows, rank = coefficients.shape
    side_by_side = coefficients.transpose(0, 1).flatten(1) / rows
    patterns, variance = torch.empty(len(places), rank), torch.empty(len(places))
    for chunk in row_chunks(len(places), rows + copies * rank, 2**20):
        errors = record.clipped(chunk)
        variance[chunk] = errors.square().mean(0)
        each = (errors.T @ side_by_side).unflatten(1, (copies, rank))
        patterns[chunk] = (windows(places[chunk]).T[:, None] @ each)[:, 0]
    return patterns, variance
