"""What XFOIL would give: a network's corrections to the guide, each with its own error bar."""

from dataclasses import dataclass

import numpy as np

from flowuq.polars.bands import ErrorQuantiles, Estimate
from flowuq.polars.guide import SIDE, SIGNS, SURFACES, Guide, Sections, surface_speeds
from flowuq.polars.network import Array, MirrorNetwork
from flowuq.solvers.airfoil.conditions import Conditions

# Lift, the logarithm of drag, moment, and transition on each surface; the usual size of the
# correction to each, which is the unit of the network's outputs.
UNITS = np.array([0.3, 0.5, 0.05, 0.15, 0.15])[:, None]
SPEED_UNIT = 0.2
HEADS = (10, 6 * (SIDE + 1))  # outputs of the loads' head and of the surface's
CAUTION = 0.3  # units of doubt for each standard deviation that features lie outside training


@dataclass(frozen=True, eq=False)
class Answer:
    results: Estimate
    """(5, cases), in the order of UNITS."""
    peak: np.ndarray
    """(views, cases): the greatest surface speed, at Mach 0."""
    state: np.ndarray
    """The network's, from which `XfoilLevel.surface` goes on."""
    strangeness: np.ndarray
    """(cases,): how far the features lie outside training."""


@dataclass(frozen=True, eq=False)
class XfoilLevel:
    network: MirrorNetwork
    low: np.ndarray
    high: np.ndarray
    """(features, 1): the standardised features' range in training."""
    tails: ErrorQuantiles
    pressure_tails: ErrorQuantiles

    def __call__(self, guide: Guide, flow: Conditions) -> Answer:
        features = self.network.standardised(guide.features)
        state = self.network.state(features)
        estimate = guided_estimate(guide, flow)
        change, log_scale, peak = decoded(*self.network.heads[0](state), estimate)
        mean = estimate + UNITS * np.array(change)
        # Transition comes no later than a trip, unless the guide finds the trip out of its way.
        trips = np.array([flow.trip_top, flow.trip_bottom])
        latest = np.minimum(trips + 20 * np.maximum(guide.transition - trips - 0.02, 0), 1)
        mean[3:] = np.maximum(np.minimum(mean[3:], latest), 0)

        beyond = features - np.minimum(np.maximum(features, self.low), self.high)
        strangeness = np.sqrt(np.einsum("vfc,vfc->c", beyond, beyond) / 2)
        scale = np.hypot(_scale(np.array(log_scale)), CAUTION * strangeness)
        results = Estimate(mean, UNITS * scale * self.tails.std)
        return Answer(results, guide.peak * np.exp(peak), state, strangeness)

    def surface(self, answer: Answer, known: np.ndarray) -> tuple[Estimate, np.ndarray]:
        """The edge speed at Mach 0, (views, nodes, cases), and θ and H, (2, views, nodes, cases).

        `known` is from `surface_estimate`.
        """
        speed, log_scale, *layer = decoded_surface(*self.network.heads[1](answer.state), known)
        scale = np.hypot(_scale(log_scale), CAUTION * answer.strangeness)
        return Estimate(speed, SPEED_UNIT * scale * self.pressure_tails.std), np.exp(layer)


def guided_estimate(guide: Guide, flow: Conditions) -> np.ndarray:
    """(5, cases), in the order of UNITS, with Prandtl and Glauert's factor."""
    estimate = np.concatenate([guide.loads, guide.transition])
    estimate[[0, 2]] /= np.sqrt(1 - flow.mach**2)
    return estimate


def decoded(kept: Array, negated: Array, estimate: Array) -> tuple[list[Array], ...]:
    """From the first head: the five corrections, their log scales, and the peaks' log factors."""
    (kept,), (negated,) = kept, negated
    top, bottom = kept + negated, kept - negated
    changes = [negated[0] + kept[8] * estimate[0], kept[1], negated[2], top[3], bottom[3]]
    return changes, [kept[4], kept[5], kept[6], top[7], bottom[7]], [top[9] / 3, bottom[9] / 3]


def surface_estimate(sections: Sections, shape: np.ndarray, flow: Conditions) -> np.ndarray:
    """(3, views, nodes, cases): inviscid speed, its change with the angle, and a guess at log θ."""
    speed, turned = (
        -surface_speeds(sections, shape, flow.alpha + turn).T[SURFACES] for turn in (0, 90)
    )
    log_theta = np.linspace(-5, -1, SIDE + 1)[:, None] - 0.35 * np.log(flow.re)
    return np.array([speed * SIGNS[..., None], turned, [log_theta, log_theta]])


def decoded_surface(kept: Array, negated: Array, known: Array) -> tuple[Array, Array, Array, Array]:
    """From the second head: speed, its log scale, log θ and log H, each (views, nodes, cases)."""
    outputs = kept[[0, 0]]
    outputs[0] += negated[0]
    outputs[1] -= negated[0]
    stretch, turn, shift, log_scale, theta, form = outputs.reshape(2, 6, SIDE + 1, -1).swapaxes(
        0, 1
    )
    speed = known[0] + SPEED_UNIT * (stretch * known[0] + turn * known[1] / 5 + shift)
    return speed, log_scale, known[2] + theta, form + 0.9


def _scale(log_scale: np.ndarray) -> np.ndarray:
    """Smoothly kept under one unit. Training has exp(log_scale − 2), which is far below."""
    return 1 / np.hypot(np.exp(2 - log_scale), 1)
