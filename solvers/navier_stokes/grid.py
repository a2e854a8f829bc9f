"""One rectilinear grid: fine at the body, coarser along the wake, very coarse far away."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flowuq.errors import FlowUQError

Interval = tuple[float, float]

RIM = 3
"""Outer layers of nodes that stay zero. The innermost is the boundary; stencils read the rest."""
BODY_MARGIN = 3
"""Cells round a body that its forces can reach."""
MAX_NODES_PER_AXIS = 4000


class Box(NamedTuple):
    x: Interval
    y: Interval

    @classmethod
    def around(cls, points: np.ndarray, margin: float) -> "Box":
        """The bounds of `points`, (n, 2), widened by `margin`."""
        low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
        return cls((low[0], high[0]), (low[1], high[1]))


@dataclass(frozen=True)
class Zone:
    """Cells are at most `spacing` wide in `box`, and outside it grow by `growth` a cell."""

    box: Box
    spacing: float
    growth: float

    @classmethod
    def round_body(cls, outline: np.ndarray, spacing: float, growth: float) -> "Zone":
        """The square cells that an immersed body needs."""
        return cls(Box.around(outline, BODY_MARGIN * spacing), spacing, growth)


@dataclass(frozen=True, eq=False)
class Grid:
    """Node coordinates. Fields are float32 over (x, y), at the nodes."""

    x: np.ndarray
    y: np.ndarray

    @classmethod
    def stretched(cls, domain: Box, zones: Sequence[Zone]) -> "Grid":
        """The coarsest grid over `domain` that satisfies every zone."""
        return cls(_axis(domain, zones, 0), _axis(domain, zones, 1))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.x), len(self.y)

    def zeros(self) -> np.ndarray:
        return np.zeros(self.shape, np.float32)

    def within(self, box: Box) -> tuple[slice, slice]:
        """Index of the nodes in `box`."""
        return slice(*np.searchsorted(self.x, box.x)), slice(*np.searchsorted(self.y, box.y))


def _axis(domain: Box, zones: Sequence[Zone], axis: int) -> np.ndarray:
    """Nodes marched both ways from the middle of the first zone, which keeps its symmetry."""

    def spacing(at: float) -> float:
        return min(
            zone.spacing + zone.growth * max(zone.box[axis][0] - at, 0, at - zone.box[axis][1])
            for zone in zones
        )

    low, high = domain[axis]
    nodes = [sum(zones[0].box[axis]) / 2]
    while nodes[0] > low or nodes[-1] < high:
        if nodes[0] > low:
            nodes.insert(0, nodes[0] - spacing(nodes[0]))
        if nodes[-1] < high:
            nodes.append(nodes[-1] + spacing(nodes[-1]))
        if len(nodes) > MAX_NODES_PER_AXIS:
            raise FlowUQError(
                f"A spacing of {zones[0].spacing:.3g} needs more than {MAX_NODES_PER_AXIS} grid "
                "nodes along one axis, which is the limit. Lower dataset.resolution."
            )
    return np.pad(nodes, RIM - 1, mode="reflect", reflect_type="odd")
