"""The points that may still take a sensor."""

import numpy as np

from flowuq.datamodules import geometry
from flowuq.datamodules.layout import Layout
from flowuq.errors import FlowUQError


class Sites:
    """Keeps `free`, (points,) boolean, true to the allowed region and the minimum distance."""

    def __init__(self, layout: Layout, allowed: np.ndarray, min_distance: float) -> None:
        self.layout, self.free, self.min_distance = layout, allowed.copy(), min_distance
        self.taken: list[int] = []

    def take(self, column: int) -> None:
        self.taken.append(column)
        self.free[column] = False
        if self.min_distance:
            apart = geometry.distances(self.layout, self.layout.positions[column])
            self.free &= apart >= self.min_distance

    def require_room(self) -> None:
        if not self.free.any():
            raise FlowUQError(
                f"There is room for only {len(self.taken)} sensors. Ask for fewer, or loosen the "
                "allowed region or the minimum distance."
            )

    def take_best(self, scores: np.ndarray) -> int:
        """Take the free point with the highest of (points,) finite scores."""
        self.require_room()
        self.take(column := int(np.where(self.free, scores, -np.inf).argmax()))
        return column
