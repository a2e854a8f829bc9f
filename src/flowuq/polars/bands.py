"""Predictions with error bars, and the shape of held-out errors that turns them into intervals."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

# The half-widths, in standard deviations of a normal distribution, at which errors are counted.
KNOTS = np.array([0, 0.3, 0.67, 1.0, 1.3, 1.64, 1.96, 2.3, 2.6, 3.0])
USUAL = 6  # the knot of the 95% interval


@dataclass(frozen=True, eq=False)
class Estimate:
    """Arrays over (quantities, ...). `std` is the 95% interval's half-width over 1.96."""

    mean: np.ndarray
    std: np.ndarray


@dataclass(frozen=True, eq=False)
class Loads:
    """Lift, the logarithm of drag, and moment in a wind tunnel. Each array is (3, cases)."""

    mean: np.ndarray
    scatter: np.ndarray
    """The standard deviation of one section's own departure from the mean."""
    doubt: np.ndarray
    """That of its facility's."""
    skew: np.ndarray
    """How much more than theirs the variance is above the mean, and how much less below it."""
    attached: np.ndarray
    """(cases,): how far the mean is the learnt one, and not that of a stalled plate."""

    def spreads(self) -> np.ndarray:
        """(2, 3, cases): the standard deviations below the mean and above it."""
        return np.sqrt(self.scatter**2 + self.doubt**2 + [-self.skew, self.skew])

    def standardised(self, measured: np.ndarray) -> np.ndarray:
        """The errors, each in the standard deviation of its side."""
        return (measured - self.mean) / np.where(measured < self.mean, *self.spreads())


@dataclass(frozen=True, eq=False)
class ErrorQuantiles:
    quantiles: np.ndarray
    """(quantities, KNOTS): of each held-out |error| over the scale that was predicted for it."""

    @classmethod
    def of(cls, ratios: np.ndarray) -> Self:
        """`ratios` is (quantities, cases), NaN where nothing was measured."""
        levels = [2 * NormalDist().cdf(knot) - 1 for knot in KNOTS]
        return cls(np.nanquantile(np.abs(ratios), levels, axis=1).T * (KNOTS > 0))

    @property
    def std(self) -> np.ndarray:
        """(quantities, 1): what turns a predicted scale into `Estimate.std`."""
        return self.quantiles[:, USUAL, None] / KNOTS[USUAL]

    def half_widths(self, level: float) -> np.ndarray:
        """(quantities, 1): of the interval that holds the share `level`, in `Estimate.std`."""
        normal = -NormalDist().inv_cdf((1 - level) / 2)
        # Past the last knot the tail is taken to be exponential.
        beyond = max(normal / KNOTS[-1], 1) ** 2
        widths = np.array([[np.interp(normal, KNOTS, row)] for row in self.quantiles])
        return beyond * widths / self.std
