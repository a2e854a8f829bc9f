"""XFOIL's converged points, as what the networks are given and what they should answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from flowuq.polars.guide import SIDE, SIGNS, SURFACES, Guide, Sections, guide
from flowuq.solvers.airfoil.conditions import Conditions
from flowuq.solvers.airfoil.xfoil import Case, Solution


@dataclass(frozen=True, eq=False)
class Runs:
    sections: Sections
    shape: np.ndarray
    """(cases,): which section each is of."""
    flow: Conditions
    guide: Guide
    results: np.ndarray
    """(5, cases): lift, the logarithm of drag, moment, and transition on each surface."""
    surface: np.ndarray
    """(3, views, nodes, cases): incompressible edge speed, log θ and log H, at our own nodes."""

    @classmethod
    def of(cls, cases: Sequence[Case], solutions: Sequence[Solution]) -> Self:
        sections = Sections.of([c.outline for c in cases], [(c.flap, c.hinge) for c in cases])
        results = np.concatenate([each.results for each in solutions]).T
        layers = np.concatenate(list(map(_at_nodes, solutions, sections.nodes)))
        shape = np.arange(len(cases)).repeat([len(case.conditions) for case in cases])
        flow = Conditions(*np.hstack([list(c.conditions.columns().values()) for c in cases]))
        kept = np.isfinite(layers).all((1, 2)) & (layers[..., 1:] > 0).all((1, 2))
        shape, flow, results = shape[kept], flow[kept], results[:, kept]
        results[1] = np.log(results[1])

        speed, theta, form = layers[kept].T[:, SURFACES]
        tsien = ((flow.mach / (1 + np.sqrt(1 - flow.mach**2))) ** 2).astype(np.float32)
        speed = 2 * speed / (1 - tsien + np.sqrt((1 - tsien) ** 2 + 4 * tsien * speed**2))
        surface = np.array([speed * SIGNS[..., None], np.log(theta), np.log(form)], np.float32)
        return cls(sections, shape, flow, guide(sections, shape, flow), results, surface)


def _at_nodes(solution: Solution, nodes: np.ndarray) -> np.ndarray:
    """XFOIL's layer, (cases, nodes, 3), at the same shares of each surface's length as `nodes`."""
    if np.isnan(solution.nodes).any():
        return np.full((len(solution.layer), len(nodes), 3), np.nan, np.float32)
    theirs = solution.nodes @ np.array([1, 1j])
    their_arc, arc = (np.r_[0, np.abs(np.diff(each)).cumsum()] for each in (theirs, nodes))
    near = np.argmin(np.abs(theirs[1:-1] - nodes[SIDE])) + 1
    tangent = np.sign(theirs[near + 1] - theirs[near - 1])
    nose = their_arc[near] + ((nodes[SIDE] - theirs[near]) / tangent).real
    along = np.interp(arc, [0, arc[SIDE], arc[-1]], [0, nose, their_arc[-1]])
    place = np.interp(along, their_arc, np.arange(len(theirs)))
    low = np.minimum(place.astype(int), len(theirs) - 2)
    share, layer = (place - low).astype(np.float32)[:, None], solution.layer.astype(np.float32)
    return (1 - share) * layer[:, low] + share * layer[:, low + 1]
