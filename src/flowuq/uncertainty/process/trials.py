"""Trying an error process on errors that it has not seen, with made-up observations of them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules.observations import Observations
from flowuq.uncertainty.process.filtering import Smoother
from flowuq.uncertainty.process.model import ErrorProcess, Narrowing
from flowuq.uncertainty.process.record import ErrorRecord

LEVEL = 0.95
KNOTS = 6
# Observations that leave more of the variance than this say too little to be judged apart.
LARGEST_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Trial:
    errors: Tensor
    """(rows, points): without the observations."""
    misses: Tensor
    """(rows, points): the error that is left, NaN at the observed points."""
    shares: Tensor
    """(rows, points): the variance that the process expects to be left."""

    @classmethod
    def run(
        cls, process: ErrorProcess, record: ErrorRecord, rows: Tensor, count: int, noise: float
    ) -> "Trial":
        """Filter `rows`, each with `count` fresh random points under noise of this std."""
        generator = torch.Generator().manual_seed(count)
        smoother, misses = Smoother(process), record.errors[rows]
        shares = torch.empty_like(misses)
        for index, truth in enumerate(misses):
            if not index or record.depth[rows[index]] == 1:
                state = smoother.init()
            points = torch.randperm(len(truth), generator=generator)[: min(count, len(truth) // 2)]
            points = points[truth[points].isfinite()]
            value = truth[points] + noise * torch.randn(len(points), generator=generator)
            variance = torch.full_like(value, noise**2)
            seen = Observations.at_points(torch.zeros_like(points), points, value, variance)
            state, (estimate,) = smoother.step(state, seen)
            mean, shares[index] = estimate.marginals()
            truth.sub_(mean)[points] = torch.nan
        return cls(record.errors[rows], misses, shares)


def fit_narrowing(trials: list[Trial]) -> Narrowing:
    """Factors with which a band holds the misses as well as it held the errors, at every share.

    So whatever the prediction's own calibration allows for, such as drift, is still allowed for.
    """
    parts = zip(*((trial.errors, trial.misses, trial.shares) for trial in trials), strict=True)
    errors, misses, shares = (torch.cat(each).flatten() for each in parts)
    judged = misses.isfinite() & (shares < LARGEST_SHARE)
    if judged.sum() < 20 * KNOTS:
        return Narrowing()
    shares, sizes = shares[judged].numpy(), (misses.abs() / shares.sqrt())[judged].numpy()
    band = max(float(np.quantile(errors[judged].abs().numpy(), LEVEL)), 1e-6)
    edges = [len(shares) * knot // KNOTS for knot in range(1, KNOTS)]
    groups = np.split(shares.argpartition(edges), edges)
    log_shares = [float(np.log(np.median(shares[group]))) for group in groups]
    factors = [float(np.quantile(sizes[group], LEVEL)) / band for group in groups]
    return Narrowing((*log_shares, 0.0), (*factors, 1.0))
