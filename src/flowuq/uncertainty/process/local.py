"""The size, the range, the roughness and the memory of what the patterns leave out."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from flowuq.uncertainty.process.dynamics import fit_common_dynamics
from flowuq.uncertainty.process.model import Dynamics, LocalPart
from flowuq.uncertainty.process.places import in_ranges
from flowuq.uncertainty.process.record import ErrorRecord

NEIGHBOUR_RANKS = (2, 3, 4, 7, 13)
PAIRED_POINTS = 256
POWERS = (0.25, 0.5, 0.75, 1.0, 1.25, 1.5)
# Earlier steps in the state of the local part. A smooth flow needs them for its steep spectrum.
EARLIER = 3
LEAST_SHARE = 1e-6
# The least variance of a point, of the mean: one that was quiet in training need not stay so.
QUIET = 0.1


@dataclass(frozen=True)
class Leftover:
    """Measured on errors that the patterns were not fitted to, since they flatter their own."""

    share: float
    """Of the variance, on average over the points."""
    range: float
    power: float
    dynamics: Dynamics

    @classmethod
    def of(cls, unseen: ErrorRecord, patterns: Tensor) -> "Leftover":
        """What least squares on (points, rank) `patterns` leaves of the `unseen` errors."""
        errors, basis = unseen.clipped(slice(None)), torch.linalg.qr(patterns).Q
        freedom = (1 - basis.square().sum(1)).clamp(min=0.05)
        residuals = (errors - errors @ basis @ basis.T) / freedom.sqrt()
        share = float(residuals.square().mean() / errors.square().mean().clamp(min=1e-12))
        in_space = _correlation(residuals, unseen.places, unseen.variable)
        return cls(
            min(share, 1.0), *in_space, fit_common_dynamics(residuals, unseen.depth, EARLIER)
        )

    def split(
        self, patterns: Tensor, variance: Tensor, record: ErrorRecord
    ) -> tuple[Tensor, LocalPart]:
        """The patterns, shrunk to leave this share of `variance`, and the local part that fills it.

        Half of what they must give up is taken evenly, and half where they leave most already.
        The variances are scaled to a mean of one, since the prediction's bands set their size.
        """
        level = float(variance.mean().clamp(min=1e-12))
        variance = (variance / level).clamp(min=QUIET)
        explained = patterns.square().sum(1).clamp(min=1e-20)
        left = (1 - explained / level / variance).clamp(min=LEAST_SHARE)
        usual = float((left * variance).mean())
        left = (left + max(0, self.share - usual) * (1 + left / usual) / 2).clamp(max=1)
        places = in_ranges(record.places, record.variable, self.range)
        shrunk = patterns * ((1 - left) * variance / explained).sqrt()[:, None]
        return shrunk, LocalPart((left * variance).sqrt(), places, self.power, self.dynamics)


def _correlation(residuals: Tensor, places: Tensor, variable: Tensor) -> tuple[float, float]:
    """The range and the power of exp(−(distance / range)^power), from pairs of near points."""
    first = torch.arange(0, len(places), max(1, len(places) // PAIRED_POINTS))
    apart = (places[first, None] - places).norm(dim=2)
    apart[variable[first, None] != variable] = torch.inf
    ranks = [rank - 1 for rank in NEIGHBOUR_RANKS if rank <= len(places)]
    nearest = apart.topk(min(NEIGHBOUR_RANKS[-1], len(places)), largest=False)
    distance, second = nearest.values[:, ranks].flatten(), nearest.indices[:, ranks].flatten()
    if not (usable := distance.isfinite() & (distance > 0)).any():
        return 1.0, 1.0
    first = first.repeat_interleave(len(ranks))[usable]
    distance, second = distance[usable], second[usable]

    # The typical difference between two points matters more than their correlation itself.
    directions = torch.nn.functional.normalize(residuals, dim=0)
    difference = (directions[:, first] - directions[:, second]).norm(dim=0) / 2**0.5
    ranges = distance.median() * torch.logspace(-2.5, 1.5, 49)
    scaled = (distance / ranges[:, None]) ** torch.tensor(POWERS)[:, None, None]
    misfit = ((-(-scaled).expm1()).sqrt() - difference).square().sum(2)
    power, reach = np.unravel_index(int(misfit.argmin()), misfit.shape)
    return float(ranges[reach]), POWERS[power]
