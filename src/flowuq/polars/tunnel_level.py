"""What a wind tunnel would measure: a learnt discrepancy from XFOIL, and what is left in doubt."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flowuq.polars.bands import ErrorQuantiles, Estimate, Loads
from flowuq.polars.guide import SIGNS, Guide
from flowuq.polars.network import Array, MirrorNetwork
from flowuq.polars.stall import with_stall
from flowuq.polars.xfoil_level import Answer
from flowuq.solvers.airfoil.conditions import Conditions, critical_mach

# Columns are for lift, the logarithm of drag, and moment.
UNITS = np.array([0.15, 0.2, 0.03])[:, None]  # the usual discrepancy
# Standard deviations: a constant, a part for each unit of lift, and one for each unit lost to
# stall. The two sources share no Reynolds number, so the data cannot tell these; they are set.
BETWEEN_TUNNELS = np.array([[0.012, 0.015, 0.02], [0.03, 0, 0.05], [0.003, 0, 0.005]])
FAR_FROM_DATA = np.array([[0.035, 0.025, 0.17], [0.05, 0, 0.7], [0.01, 0, 0.05]])
HIGH_RE = 1e6  # parts the two sources
ROUGH_NOSE = 0.008  # chords: a trip this near the nose is NACA's standard roughness


@dataclass(frozen=True, eq=False)
class Situation:
    """All that the tunnel's level knows of each case."""

    xfoil: Estimate
    """(3, cases)."""
    features: np.ndarray
    """(views, features, cases)."""
    places: np.ndarray
    """(views, axes, cases), scaled so that measurements say little beyond a distance of 2."""
    usual: np.ndarray
    """(cases,): 1 at the Ncrit and Mach of the measurements and with no flap, falling to 0."""
    levers: np.ndarray
    """(2, cases): XFOIL's loss of lift and excess of drag, which a tunnel has more or less of."""
    tripped: np.ndarray
    """(cases,): from 0, where transition is free, to 1."""
    inviscid_lift: np.ndarray
    incidence: np.ndarray
    log_re: np.ndarray
    sizes: np.ndarray
    """(3, cases): 1, the size of lift, and that of the lift lost to stall or to a shock."""

    @classmethod
    def of(cls, guide: Guide, flow: Conditions, answer: Answer) -> Self:
        mean, std = answer.results.mean, answer.results.std
        inviscid, log_re = guide.loads[0] / np.sqrt(1 - flow.mach**2), np.log(flow.re)
        lost, trips = inviscid - mean[0], np.array([flow.trip_top, flow.trip_bottom])
        rough = np.exp(-np.square(trips / ROUGH_NOSE))
        # How far ahead of the trailing edge a trip is, if it is what turns the layer.
        tripped = (1 - trips) * np.exp(-np.square((trips - mean[3:]) / 0.1))
        signed = SIGNS * np.array([mean[0], lost, mean[2], inviscid])[:, None]
        shared = np.array([mean[1], np.log(std[0]), log_re])[:, None].repeat(2, 1)
        own = np.array([rough, tripped, np.log(mean[3:] + 0.03), np.log(answer.peak)])
        features = np.concatenate([signed, shared, own]).swapaxes(0, 1)

        # XFOIL's network has learnt what matters about a flow from far more shapes.
        kept, negated = answer.state[:, 0]

        thickness, camber = guide.thickness / 0.035, SIGNS * guide.camber / 0.025
        places = np.empty((2, 7, len(flow)))
        places[:, 0], places[:, 1], places[:, 2] = log_re / 0.5, thickness, camber
        places[:, 3], places[:, 4] = signed[1] / 0.3, signed[3] / 0.6
        places[:, 5], places[:, 6] = 2.5 * rough.sum(0), 1.5 * (1 - trips).sum(0)
        unusual = (flow.mach / 0.4) ** 4 + ((flow.ncrit - 9) / 5) ** 2 + (guide.flap / 10) ** 2
        shock = 5 * np.maximum(flow.mach - critical_mach(answer.peak.max(0)), 0)
        stall = np.sqrt(lost**2 + shock**2 + 0.01)
        sizes = np.array([np.ones(len(flow)), np.hypot(mean[0], 0.2), stall])
        return cls(
            Estimate(mean[:3], std[:3]),
            np.concatenate([features, guide.geometry, [kept + negated, kept - negated]], 1),
            places,
            np.exp(-unusual),
            np.array([lost / 0.6, (mean[1] - np.log(0.1 * flow.re**-0.2)) / 0.8]),
            1 - (1 - tripped).prod(0),
            inviscid,
            guide.incidence,
            log_re,
            sizes,
        )


@dataclass(frozen=True, eq=False)
class Coverage:
    """Where airfoils were measured, as a few clusters."""

    centres: np.ndarray
    """(clusters, axes)."""
    counts: np.ndarray
    """(3, clusters): how many airfoils each has, with lift, drag and moment measured."""
    log_res: np.ndarray
    """(some, 1): the logarithms of the Reynolds numbers that were measured at."""

    def doubt(self, situation: Situation) -> np.ndarray:
        """(3, cases): the standard deviation of a facility's own departure from the model."""
        places, centres = situation.places, self.centres
        closeness = centres @ places
        closeness -= np.square(places).sum(1, keepdims=True) / 2
        closeness -= np.square(centres).sum(1, keepdims=True) / 2
        airfoils = (self.counts @ np.exp(closeness, out=closeness)).sum(0)
        nearby = np.exp(-np.square((situation.log_re - self.log_res) / 0.35)).sum(0)
        unmeasured = 1 + situation.usual * np.expm1(-5 * nearby) * (1 - 1 / (1 + airfoils) ** 2)
        far = FAR_FROM_DATA @ situation.sizes
        far[1] = np.tanh(far[1])
        return np.sqrt(np.square(BETWEEN_TUNNELS @ situation.sizes) + unmeasured * far**2)


@dataclass(frozen=True, eq=False)
class TunnelLevel:
    network: MirrorNetwork
    """Its members each had some airfoils held out."""
    coverage: Coverage
    scatter: np.ndarray
    """(3, regimes): the standard deviation for each unit of the network's scale."""
    tails: ErrorQuantiles

    def __call__(self, situation: Situation) -> Loads:
        return self.loads(situation, *self.by_member(situation))

    def loads(self, situation: Situation, change: np.ndarray, scale: np.ndarray) -> Loads:
        """From some of the members' answers, as `by_member` gives them."""
        mean = change.mean(1)
        # Members disagree about shapes and flows that are unlike any that they have seen.
        disagreement = np.square(change - mean[:, None]).mean(1)
        scatter = np.sqrt(
            np.square(self.scatter @ regimes(situation) * scale.mean(1)) + disagreement
        )
        return with_stall(
            situation.xfoil.mean + mean,
            scatter,
            self.coverage.doubt(situation),
            situation.inviscid_lift,
            situation.incidence,
        )

    def by_member(self, situation: Situation) -> tuple[np.ndarray, np.ndarray]:
        """The discrepancy and its scale, (3, members, cases)."""
        state = self.network.state(self.network.standardised(situation.features))
        change, log_scale = map(np.array, decoded(*self.network.heads[0](state), situation.levers))
        own = UNITS[..., None] * np.exp(2 * np.tanh(log_scale / 2) - 0.7)
        return UNITS[..., None] * change, np.hypot(own, situation.xfoil.std[:, None] / 3)


def regimes(situation: Situation) -> np.ndarray:
    """(4, cases): how far each is clean at low Re and at high, and tripped at low and at high."""
    by_re = (1 - SIGNS * np.tanh(2 * (situation.log_re - np.log(HIGH_RE)))) / 2
    return np.concatenate([(1 - situation.tripped) * by_re, situation.tripped * by_re])


def decoded(kept: Array, negated: Array, levers: Array) -> tuple[list[Array], list[Array]]:
    """From the head: the three changes and their log scales, each (members, cases)."""
    lift, drag = negated[:, 0] + kept[:, 0] * levers[0], kept[:, 1] + kept[:, 2] * levers[1]
    return [lift, drag, negated[:, 2]], [kept[:, 3], kept[:, 4], kept[:, 5]]
