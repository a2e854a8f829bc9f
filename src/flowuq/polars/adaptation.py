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
OWN_SHARE = 0.6  # of a model's scatter that is smooth
# What the evidence chooses among: how many times the usual a facility's departure and scatter are.
DEPARTURES, SCATTERS = (1.0, 2.0, 4.0, 8.0), (1.0, 1.5, 2.25, 3.5)
TAIL_FREEDOM = 4  # of the Student's t that keeps a few wild points from deciding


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
        for index, known in enumerate(np.isfinite(measured)):
            residual = (measured[index] - loads.mean[index]) / loads.std[index]
            ratio = doubt[index] / loads.std[index]
            parts.append(
                _posterior(functions.T[known], ratio[known], residual[known], airfoil[known])
            )
        weights, covariance, scatter = map(np.array, zip(*parts, strict=True))
        return cls(weights, covariance, scatter[:, None])

    def applied(
        self, situation: Situation, loads: Estimate, doubt: np.ndarray
    ) -> tuple[Estimate, np.ndarray]:
        functions = _functions(situation)
        mean = loads.mean + doubt * (self.weights @ functions)
        left = np.sqrt((self.covariance @ functions * functions).sum(1))
        return Estimate(mean, self.scatter * loads.std), doubt * left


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
    identity, trust = np.eye(functions.shape[1]), np.ones(len(residual))
    members = [np.flatnonzero(airfoil == each) for each in np.unique(airfoil)]
    # Columns: what w multiplies, and last the residual.
    table = np.column_stack([ratio[:, None] * functions, residual]) / np.sqrt(1 - OWN_SHARE)
    own = functions * np.sqrt(OWN_SHARE / (1 - OWN_SHARE))
    for _ in range(4):
        # Each airfoil's u is eliminated in turn, so the cost is linear in the cases.
        gram, solved = table.T * trust @ table, []
        for rows in members:
            weighted = own[rows].T * trust[rows]
            cross = weighted @ table[rows]
            solved.append(np.linalg.solve(identity + weighted @ own[rows], cross))
            gram -= cross.T @ solved[-1]

        candidates = []
        for departure, scatter in product(DEPARTURES, SCATTERS):
            precision = identity / departure**2 + gram[:-1, :-1] / scatter**2
            weights = np.linalg.solve(precision, gram[:-1, -1] / scatter**2)
            surprise = (gram[-1, -1] - gram[:-1, -1] @ weights) / scatter**2
            surprise += np.linalg.slogdet(precision * departure**2)[1]
            surprise += 2 * len(residual) * np.log(scatter) + np.log(departure)
            candidates.append((surprise, weights, precision, scatter))
        _, weights, precision, scatter = min(candidates, key=lambda each: each[0])

        for rows, elimination in zip(members, solved, strict=True):
            noise = (table[rows] - own[rows] @ elimination) @ np.r_[-weights, 1] / scatter
            trust[rows] = np.minimum((TAIL_FREEDOM + 1) / (TAIL_FREEDOM + noise**2), 1)
    return weights, np.linalg.inv(precision), scatter
