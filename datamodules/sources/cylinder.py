"""The wake of a circular cylinder."""

from dataclasses import dataclass

import numpy as np

from flowuq.datamodules.sources.wake import Wake
from flowuq.solvers.navier_stokes.bodies import circle
from flowuq.solvers.navier_stokes.grid import Box, Grid, Zone


@dataclass(frozen=True)
class Cylinder(Wake):
    name = "cylinder"
    length = "D"
    window = Box((-0.7, 15), (-3.3, 3.3))
    window_points = (192, 70)
    watched = Box((1, 15), (-2.5, 2.5))
    nominal_period = 6.0

    def outline(self) -> np.ndarray:
        return circle()

    def grid(self) -> Grid:
        cell = 1 / self.resolution
        body = Zone.round_body(self.outline(), cell, growth=1.25 * cell)
        wake = Zone(self.watched, 2.5 * cell, growth=4 * cell)
        return Grid.stretched(Box((-40, 50), (-40, 40)), [body, wake])

    def initial_vorticity(self, grid: Grid) -> np.ndarray:
        """A vortex just behind the body, which starts the shedding at once."""
        return 3 * np.exp(-((grid.x[:, None] - 1.2) ** 2 + grid.y**2) / 0.15)
