"""One facility's departure from the tunnel's level, by Bayesian linear regression.

A residual is (doubt · φ, τ)·w + scatter · (φ·u + ε). The weights w are the facility's, and serve
every airfoil. The weights u are one wind-tunnel model's own, so that its many points count as the
one sample that they are. φ are smooth functions of lift and Reynolds number, of unit length, and τ
are two tendencies that depend on the airfoil too.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from flowuq.polars.bands import Loads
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
    """(3, functions + tendencies)."""
    covariance: np.ndarray
    """(3, functions, functions)."""
    scatter: np.ndarray
    """(3, 1): this facility's, over the usual."""

    @classmethod
    def fitted(
        cls, situation: Situation, loads: Loads, measured: np.ndarray, airfoil: np.ndarray
    ) -> Self:
        """`measured` is (3, cases), NaN where it is not; `airfoil` is (cases,)."""
        functions, scatter = _functions(situation), _shared_and_own(loads)[1]
        effects = _effects(situation, loads, functions) / scatter[:, None]
        residuals = (measured - loads.mean) / scatter
        parts = [
            _posterior(functions.T[known], effect.T[known], residual[known], airfoil[known])
            for effect, residual, known in zip(
                effects, residuals, np.isfinite(measured), strict=True
            )
        ]
        weights, covariance, factor = map(np.array, zip(*parts, strict=True))
        # Doubt about the tendencies is part of the scatter already.
        return cls(weights, covariance[:, : len(functions), : len(functions)], factor[:, None])

    def applied(self, situation: Situation, loads: Loads) -> Loads:
        functions = _functions(situation)
        doubt, scatter = _shared_and_own(loads)
        mean = loads.mean + (self.weights[:, None] @ _effects(situation, loads, functions))[:, 0]
        left = np.sqrt((self.covariance @ functions * functions).sum(1))
        return replace(loads, mean=mean, scatter=self.scatter * scatter, doubt=doubt * left)


def _shared_and_own(loads: Loads) -> tuple[np.ndarray, np.ndarray]:
    shared = loads.doubt / np.hypot(1, loads.doubt / LARGEST_DEPARTURE)
    return shared, np.sqrt(loads.scatter**2 + loads.doubt**2 - shared**2)


def _effects(situation: Situation, loads: Loads, functions: np.ndarray) -> np.ndarray:
    """What w multiplies, (3, functions + tendencies, cases).

    A facility may share less of the learnt discrepancy, or more. And where XFOIL is least sure, as
    at the edge of a laminar bucket, a quiet tunnel errs one way and a turbulent one the other.
    """
    tendencies = np.stack([(loads.mean - situation.xfoil.mean) / 2, situation.xfoil.std], 1)
    return np.hstack([_shared_and_own(loads)[0][:, None] * functions, loads.attached * tendencies])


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
    functions: np.ndarray, effects: np.ndarray, residual: np.ndarray, airfoil: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The mean and covariance of w, and the scatter. The arrays have a row for each case."""
    _, which, counts = np.unique(airfoil, return_inverse=True, return_counts=True)
    identity = np.eye(effects.shape[1])
    if not len(residual):
        return np.zeros(len(identity)), identity, 1.0
    trust = worth = np.minimum(INDEPENDENT_POINTS / counts, 1)[which]
    members = [np.flatnonzero(which == each) for each in range(len(counts))]
    # Columns: what w multiplies, and last the residual.
    table = np.column_stack([effects, residual]) / np.sqrt(1 - OWN_SHARE)
    own = functions * np.sqrt(OWN_SHARE / (1 - OWN_SHARE))
    for _ in range(4):
        # Each airfoil's u is eliminated in turn, so the cost is linear in the cases.
        gram = table.T * trust @ table
        for rows in members:
            weighted = own[rows].T * trust[rows]
            cross = weighted @ table[rows]
            gram -= cross.T @ np.linalg.solve(np.eye(len(cross)) + weighted @ own[rows], cross)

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
