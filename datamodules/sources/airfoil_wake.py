"""The wake of a NACA 0012 airfoil with a Gurney flap."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from flowuq.datamodules.sources.wake import Wake
from flowuq.errors import FlowUQError
from flowuq.solvers.airfoil.naca import naca_coordinates
from flowuq.solvers.navier_stokes.bodies import flapped_airfoil
from flowuq.solvers.navier_stokes.grid import Box, Grid, Zone


@dataclass(frozen=True)
class AirfoilWake(Wake):
    angle: Annotated[float, Field(ge=-90, le=90)]
    flap: Annotated[float, Field(ge=0, le=0.5)]

    name = "airfoil_wake"
    length = "c"
    window = Box((-0.5, 7), (-2.5, 2.5))
    window_points = (352, 240)
    watched = Box((1.2, 7), window.y)
    nominal_period = 10.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.flap * self.resolution < 1:
            raise FlowUQError(
                f"dataset.flap={self.flap:g} is shorter than a cell of dataset.resolution="
                f"{self.resolution}. Raise either, or set dataset.flap=0."
            )

    def outline(self) -> np.ndarray:
        return flapped_airfoil(naca_coordinates("0012"), self.angle, self.flap)

    def grid(self) -> Grid:
        cell = 1 / self.resolution
        body = Zone.round_body(self.outline(), cell, growth=4 * cell)
        # Vortex pairs leave a stalled airfoil at a steep angle, so the wake fills the window.
        wake = Zone(self.watched, 4 * cell, growth=16 * cell)
        return Grid.stretched(Box((-30, 30), (-30, 30)), [body, wake])
