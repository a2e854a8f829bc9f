"""Sensors that stand at fresh random places in each step."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from flowuq.datamodules.noise import Noise
from flowuq.datamodules.observations import Observations
from flowuq.errors import FlowUQError


@dataclass(frozen=True, eq=False)
class MovingSensors:
    count: int = 0
    places: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.long))
    """The columns that they may read."""

    def __post_init__(self) -> None:
        if self.count > len(self.places):
            raise FlowUQError(
                f"{self.count} sensors were asked for, but only {len(self.places)} points can "
                "take one. Ask for fewer."
            )

    def observed(
        self,
        steps: int,
        truth: Callable[[Tensor, Tensor], Tensor],
        std: Tensor,
        noise: Noise,
        generator: torch.Generator,
    ) -> Observations:
        """`truth(steps, columns)` gives the field's values, and (points,) `std` their noise."""
        orders = (torch.randperm(len(self.places), generator=generator) for _ in range(steps))
        columns = torch.cat([self.places[order[: self.count]] for order in orders])
        step, std = torch.arange(steps).repeat_interleave(self.count), std[columns]
        value = truth(step, columns) + std * noise.draw(std.shape, generator)
        return Observations.at_points(step, columns, value, std.square())[value.isfinite()]
