"""Sensor noise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from flowuq.datamodules.examples import Frames, Series
from flowuq.datamodules.readers import tables
from flowuq.datamodules.snapshots import Snapshots
from flowuq.errors import FlowUQError
from flowuq.numerics.chunks import column_ranges
from flowuq.schema.settings import Settings

if TYPE_CHECKING:
    from flowuq.datamodules.problem import Problem


@dataclass(frozen=True)
class Noise(Settings):
    level: NonNegativeFloat | dict[str, NonNegativeFloat]
    """One for all sensors, or by name. A sensor that is not named has none."""
    test_level: NonNegativeFloat | None
    target_level: NonNegativeFloat
    kind: Literal["gaussian", "uniform"]
    scale: Literal["rms", "max", "absolute"]

    def levels(self, sensors: Sequence[str]) -> np.ndarray:
        """(sensors,): each one's level in training."""
        if isinstance(self.level, dict):
            return by_sensor(self.level, sensors).astype(float)
        return np.full(len(sensors), self.level)

    @property
    def typical_level(self) -> float:
        """For a sensor that has no name yet."""
        levels = list(self.level.values()) if isinstance(self.level, dict) else [self.level]
        return sum(levels) / max(1, len(levels))

    def reference(self, training: Snapshots) -> np.ndarray:
        """(points,): the standard deviation that a level of 1 means, in physical units."""
        layout = training.layout
        if self.scale == "absolute" or not (self.level or self.test_level or self.target_level):
            return np.ones(layout.size)
        if self.scale == "rms":
            return Frames.of(training.values, layout).scaling.unit.double().numpy()
        peaks = np.nan_to_num(np.abs(column_ranges(training.values)).max(0))
        largest = np.zeros(len(layout.variables))
        np.maximum.at(largest, layout.variable_index, peaks)
        return largest[layout.variable_index]

    def draw(self, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        """Noise of unit variance."""
        if self.kind == "gaussian":
            return torch.randn(shape, generator=generator)
        return (torch.rand(shape, generator=generator) - 0.5) * math.sqrt(12)


def by_sensor(noise: Mapping[str, float], sensors: Sequence[str]) -> np.ndarray:
    """(sensors,): each one's entry in `noise`, or zero. Names match as headings do."""
    values, plain = np.zeros(len(sensors), dtype=object), [tables.plain(name) for name in sensors]
    for name, value in noise.items():
        if tables.plain(name) not in plain:
            raise FlowUQError(
                f"The noise names {name}, but the sensors are {tables.listed(sensors)}. "
                "Name some of those."
            )
        values[sensors.index(name) if name in sensors else plain.index(tables.plain(name))] = value
    return values


def with_test_noise(series: Series, problem: "Problem") -> tuple[Series, np.ndarray]:
    """The test readings under the test noise, and its standard deviation for each sensor."""
    noise = problem.noise
    level = noise.levels(problem.sensors.names) if noise.test_level is None else noise.test_level
    std = problem.noise_unit * level
    draw = noise.draw(series.readings.shape, problem.generator("test noise")).numpy()
    return replace(series, readings=series.readings + std * draw), std
