"""One facility's departure from the tunnel's level, by Bayesian linear regression.

A residual is doubt · φ·w + scatter · (φ·u + ε). The weights w are the facility's, and serve every
airfoil. The weights u are one wind-tunnel model's own, so that its many points count as the one
sample that they are. φ are smooth functions of lift and Reynolds number, of unit length.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from flowuq.polars.bands import Estimate
from flowuq.polars.tunnel_level import Situation

LIFTS, LIFT_WIDTH = np.linspace(-2.4, 3.0, 10)[:, None], 0.6  # inviscid
LOG_RES, LOG_RE_WIDTH = np.linspace(np.log(3e4), np.log(1e7), 5)[:, None], 1.5
# The most of the doubt that a facility's tendency explains. The rest, in stall, is each airfoil's.
LARGEST_DEPARTURE = np.array([0.3, 0.1, 0.06])[:, None]
OWN_SHARE = 0.3  # of a model's scatter that is smooth
# What the evidence chooses among: how many times the usual a facility's departure and scatter are.
DEPARTURES, SCATTERS = (1.0, 2.0, 4.0, 8.0), (1.0, 1.5, 2.25, 3.5)
INDEPENDENT_POINTS = 20  # the most that one airfoil's are worth, since their errors go together
HUBER = 0.3  # in median misses


@dataclass(frozen=True, eq=False)
class Adaptation:
    """Arrays over lift, the logarithm of drag, and moment."""

    weights: np.ndarray
    """(3, functions)."""
    covariance: np.ndarray
    """(3, functions, functions)."""
    scatter: np.ndarray
    """(3, 1): this facility's, over the usual."""

    @classmethod
    def fitted(
        cls,
        situation: Situation,
        loads: Estimate,
        doubt: np.ndarray,
        measured: np.ndarray,
        airfoil: np.ndarray,
    ) -> Self:
        """`measured` is (3, cases), NaN where it is not; `airfoil` is (cases,)."""
        functions, parts = _functions(situation), []
        doubt, scatter = _shared_and_own(loads, doubt)
        for index, known in enumerate(np.isfinite(measured)):
            residual = (measured[index] - loads.mean[index]) / scatter[index]
            ratio = doubt[index] / scatter[index]
            parts.append(
                _posterior(functions.T[known], ratio[known], residual[known], airfoil[known])
            )
        weights, covariance, factor = map(np.array, zip(*parts, strict=True))
        return cls(weights, covariance, factor[:, None])

    def applied(
        self, situation: Situation, loads: Estimate, doubt: np.ndarray
    ) -> tuple[Estimate, np.ndarray]:
        functions = _functions(situation)
        doubt, scatter = _shared_and_own(loads, doubt)
        mean = loads.mean + doubt * (self.weights @ functions)
        left = np.sqrt((self.covariance @ functions * functions).sum(1))
        return Estimate(mean, self.scatter * scatter), doubt * left


def _shared_and_own(loads: Estimate, doubt: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shared = doubt / np.hypot(1, doubt / LARGEST_DEPARTURE)
    return shared, np.sqrt(loads.std**2 + doubt**2 - shared**2)


def _functions(situation: Situation) -> np.ndarray:
    """φ, (functions, cases): an offset, a slope, a part for stall, and local bumps."""
    lift, inviscid = situation.xfoil.mean[0], situation.inviscid_lift
    by_lift, by_re = (
        np.exp(-np.square((values - centres) / width) / 2)
        for values, centres, width in (
            (inviscid, LIFTS, LIFT_WIDTH),
            (situation.log_re, LOG_RES, LOG_RE_WIDTH),
        )
    )
    bumps = (by_lift[:, None] * by_re).reshape(-1, len(lift))
    trends = [np.ones_like(lift), lift, np.tanh(2 * (inviscid - lift))]
    functions = np.vstack([trends, by_re / 2, by_lift / 2, bumps / 3])
    return functions / np.linalg.norm(functions, axis=0)


def _posterior(
    functions: np.ndarray, ratio: np.ndarray, residual: np.ndarray, airfoil: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The mean and covariance of w, and the scatter. `functions` is (cases, functions)."""
    _, which, counts = np.unique(airfoil, return_inverse=True, return_counts=True)
    if not len(residual):
        return np.zeros(functions.shape[1]), np.eye(functions.shape[1]), 1.0
    identity, worth = np.eye(functions.shape[1]), np.minimum(INDEPENDENT_POINTS / counts, 1)[which]
    trust = worth
    members = [np.flatnonzero(which == each) for each in range(len(counts))]
    # Columns: what w multiplies, and last the residual.
    table = np.column_stack([ratio[:, None] * functions, residual]) / np.sqrt(1 - OWN_SHARE)
    own = functions * np.sqrt(OWN_SHARE / (1 - OWN_SHARE))
    for _ in range(4):
        # Each airfoil's u is eliminated in turn, so the cost is linear in the cases.
        gram = table.T * trust @ table
        for rows in members:
            weighted = own[rows].T * trust[rows]
            cross = weighted @ table[rows]
            gram -= cross.T @ np.linalg.solve(identity + weighted @ own[rows], cross)

        candidates = []
        for departure, scatter in product(DEPARTURES, SCATTERS):
            precision = identity / departure**2 + gram[:-1, :-1] / scatter**2
            weights = np.linalg.solve(precision, gram[:-1, -1] / scatter**2)
            surprise = (gram[-1, -1] - gram[:-1, -1] @ weights) / scatter**2
            surprise += np.linalg.slogdet(precision * departure**2)[1]
            surprise += 2 * trust.sum() * np.log(scatter) + np.log(departure)
            candidates.append((surprise, weights, precision, scatter))
        _, weights, precision, scatter = min(candidates, key=lambda each: each[0])

        # Huber's weights, since errors are skewed and it is their middle that is wanted.
        misses = np.abs(table @ np.r_[-weights, 1]) + 1e-9
        huber = np.minimum(HUBER * np.median(misses) / misses, 1)
        trust = worth * huber / huber.mean()
    return weights, np.linalg.inv(precision), scatter
