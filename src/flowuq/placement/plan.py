"""The `sensors` settings: which sensors are given, and how the rest are placed."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from flowuq.datamodules.noise import Noise
from flowuq.datamodules.readers.fields import read_mask
from flowuq.datamodules.sensors import NO_SENSORS, Sensors, locate, read_sensors
from flowuq.datamodules.snapshots import Snapshots
from flowuq.datamodules.split import Split
from flowuq.errors import FlowUQError
from flowuq.numerics.sampling import seeded, stratified_indices
from flowuq.placement import methods
from flowuq.placement.greedy import greedy
from flowuq.placement.methods import Survey
from flowuq.placement.quick import QuickModel
from flowuq.placement.sites import Sites
from flowuq.schema.settings import Settings

MOST_SENSORS, MOST_MOVING = 4096, 100_000
Method = Literal["random", "surface", "qr", "uncertainty", "greedy"]
METHODS = {
    "listed": methods.random,
    "random": methods.random,
    "surface": methods.surface,
    "qr": methods.qr,
    "uncertainty": methods.uncertainty,
    "greedy": greedy,
}
Point = dict[str, float | str]


@dataclass(frozen=True)
class SensorPlan(Settings):
    count: Annotated[int, Field(ge=0, le=MOST_MOVING)]
    placement: Method | Literal["listed", "moving"]
    file: Path | None
    points: tuple[Point, ...]
    add: Annotated[int, Field(ge=0, le=MOST_SENSORS)]
    add_by: Method
    allowed: Path | None
    min_distance: NonNegativeFloat
    noise_aware: bool
    history: NonNegativeInt
    future: NonNegativeInt
    time_stamp: bool
    probe: Point | None

    def __post_init__(self) -> None:
        if self.fixed > MOST_SENSORS:
            raise FlowUQError(f"sensors.count is {self.count}. Give at most {MOST_SENSORS}.")

    @property
    def moving(self) -> int:
        """How many fresh random places are observed at each test step."""
        return self.count if self.placement == "moving" else 0

    @property
    def fixed(self) -> int:
        return self.count - self.moving

    def require_fixed(self) -> None:
        if not self.fixed + self.add:
            raise FlowUQError(
                "There are no sensors to place. Give a count of 1 or more, not moving."
            )

    def choose(
        self,
        training: Snapshots,
        noise: Noise,
        split: Split,
        seed: int,
        kept: Sensors | None = None,
    ) -> Sensors:
        """With `kept`, those come first and count towards `count`."""
        sensed = training.readable
        layout = sensed.layout
        chooses = self.file or self.points or self.add or kept
        if training.measured is not None and self.fixed and not chooses:
            return Sensors.recorded(training.measured)
        if training.measured is not None and (self.file is None or self.add):
            raise FlowUQError(
                "dataset.readings holds what real sensors measured, so none can be placed. "
                "Give their names and positions in sensors.file."
            )
        if self.file is not None:
            kept = read_sensors(self.file, layout)
        elif kept is None and self.placement == "listed" and self.count:
            kept = locate(pd.DataFrame(self.points[: self.count]), layout, "sensors.points")
        if kept is None and not self.fixed + self.add:
            return NO_SENSORS
        sites = Sites(layout, self.allowed_points(sensed), self.min_distance)
        for column in kept.columns if kept else ():
            sites.take(int(column))

        noise = noise if self.noise_aware else replace(noise, level=0.0, target_level=0.0)
        noise = replace(noise, level=noise.typical_level)
        quick = QuickModel(training, noise, split, self.history, seed)

        def named(columns: list[int]) -> Sensors:
            given = kept.names if kept else ()
            unused = (f"s{n}" for n in itertools.count(len(given)) if f"s{n}" not in given)
            return Sensors(
                (*given, *itertools.islice(unused, len(columns) - len(given))), np.array(columns)
            )

        survey = Survey(
            training,
            noise.typical_level * noise.reference(sensed),
            self.history,
            seeded(seed, "sensors"),
            lambda columns: quick.held_out(named(columns), len(training.values))[0],
        )
        missing = 0 if self.file else max(0, self.fixed - len(sites.taken))
        if missing + self.add > sites.free.sum():
            raise FlowUQError(
                f"{missing + self.add} sensors were asked for, but only {sites.free.sum()} points "
                "can take one. Ask for fewer."
            )
        for method, count in ((self.placement, missing), (self.add_by, self.add)):
            if count:
                METHODS[method](survey, sites, count)
        return named(sites.taken)

    def allowed_points(self, sensed: Snapshots) -> np.ndarray:
        """Points of the first variable, in the allowed region, that have readings to give."""
        allowed = sensed.layout.variable_index == 0
        if self.allowed is not None:
            allowed &= read_mask(self.allowed, sensed.layout)
        elif sensed.sensor_region is not None:
            allowed &= sensed.sensor_region
        some = sensed.values[stratified_indices(len(sensed.values), 32).numpy()]
        return allowed & (
            torch.from_numpy(np.asarray(some)).isfinite().sum(0).numpy() * 2 >= len(some)
        )
