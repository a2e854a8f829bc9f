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
# About how far the log of a factor would be off, if a single step were tried.
STEP_NOISE = 1.5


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
            mean, variance = estimate.marginals()
            shares[index] = variance / process.variance
            truth.sub_(mean)[points] = torch.nan
        return cls(record.errors[rows], misses, shares)

    def judged(self) -> tuple[np.ndarray, np.ndarray]:
        """The shares that tell something, and their misses in widths of a fair narrowed band."""
        known = self.misses.isfinite()
        if not (judged := known & (self.shares < LARGEST_SHARE)).any():
            return np.empty(0), np.empty(0)
        band = max(float(np.quantile(self.errors[known].abs().numpy(), LEVEL)), 1e-6)
        shares = self.shares[judged]
        return shares.numpy(), (self.misses[judged].abs() / shares.sqrt()).numpy() / band


def fit_narrowing(trials: list[Trial]) -> Narrowing:
    """Factors with which a band holds the misses as well as it held the errors, at every share.

    So whatever the prediction's own calibration allows for, such as drift, is still allowed for.
    """
    judged = [trial.judged() for trial in trials]
    shares, sizes = (np.concatenate(each) for each in zip(*judged, strict=True))
    if len(shares) < 20 * KNOTS:
        return Narrowing()
    edges = [len(shares) * knot // KNOTS for knot in range(1, KNOTS)]
    groups = np.split(shares.argpartition(edges), edges)
    log_shares = np.log([np.median(shares[group]) for group in groups])
    logs = np.log([max(np.quantile(sizes[group], LEVEL), 1e-3) for group in groups])
    # Short trials are noisy, so a factor counts as far as it stands out from that noise.
    noise = STEP_NOISE**2 / sum(len(trial.misses) for trial in trials)
    factors = np.exp(logs**3 / (logs**2 + noise))
    return Narrowing((*log_shares.tolist(), 0.0), (*factors.tolist(), 1.0))
