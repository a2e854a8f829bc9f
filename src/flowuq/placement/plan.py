"""The `sensors` settings: which sensors are given, and how the rest are placed."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt
from torch import Tensor

from flowuq.datamodules import tasks
from flowuq.datamodules.noise import Noise
from flowuq.datamodules.problem import Problem, pose, seeded
from flowuq.datamodules.readers import read_mask
from flowuq.datamodules.sensors import Sensors, locate, read_sensors
from flowuq.datamodules.snapshots import Snapshots
from flowuq.datamodules.split import Split
from flowuq.errors import FlowUQError
from flowuq.models.base import Fit
from flowuq.models.gp import GaussianProcess
from flowuq.placement import methods
from flowuq.placement.greedy import greedy
from flowuq.placement.methods import Survey
from flowuq.placement.sites import Sites
from flowuq.sampling import evenly
from flowuq.settings import Settings
from flowuq.trainer import Trainer

MOST_SENSORS = 4096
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
    count: Annotated[int, Field(ge=1, le=MOST_SENSORS)]
    placement: Method | Literal["listed"]
    file: Path | None
    points: tuple[Point, ...]
    add: Annotated[int, Field(ge=0, le=MOST_SENSORS)]
    add_by: Method
    allowed: Path | None
    min_distance: NonNegativeFloat
    history: NonNegativeInt
    time_stamp: bool
    probe: Point | None

    def choose(
        self,
        training: Snapshots,
        noise: Noise,
        split: Split,
        seed: int,
        kept: Sensors | None = None,
    ) -> Sensors:
        """With `kept`, those come first and count towards `count`."""
        sensed = training.sensed or training
        layout = sensed.layout
        if training.measured is not None and (self.file is None or self.add):
            raise FlowUQError(
                "dataset.readings holds what real sensors measured, so none can be placed. "
                "Give their names and positions in sensors.file."
            )
        if self.file is not None:
            kept = read_sensors(self.file, layout)
        elif kept is None and self.placement == "listed":
            kept = locate(pd.DataFrame(self.points[: self.count]), layout, "sensors.points")
        sites = Sites(layout, self._allowed(sensed), self.min_distance)
        for column in kept.columns if kept else ():
            sites.take(int(column))

        def errors(columns: list[int]) -> Tensor:
            problem, fit = quick_fit(training, named(columns), noise, split, self.history, seed)
            rows = evenly(len(problem.blocks), max(32, 2**26 // layout.size))
            return fit.held_out(rows).mean - problem.targets[rows]

        def named(columns: list[int]) -> Sensors:
            given = kept.names if kept else ()
            unused = (f"s{n}" for n in itertools.count(len(given)) if f"s{n}" not in given)
            return Sensors(
                (*given, *itertools.islice(unused, len(columns) - len(given))), np.array(columns)
            )

        survey = Survey(
            training,
            noise.level * noise.reference(sensed),
            self.history,
            seeded(seed, "sensors"),
            errors,
        )
        missing = 0 if self.file else max(0, self.count - len(sites.taken))
        if missing + self.add > sites.free.sum():
            raise FlowUQError(
                f"{missing + self.add} sensors were asked for, but only {sites.free.sum()} points "
                "can take one. Ask for fewer."
            )
        for method, count in ((self.placement, missing), (self.add_by, self.add)):
            if count:
                METHODS[method](survey, sites, count)
        return named(sites.taken)

    def _allowed(self, sensed: Snapshots) -> np.ndarray:
        """Points of the first variable, in the allowed region, that have readings to give."""
        allowed = sensed.layout.variable_index == 0
        if self.allowed is not None:
            allowed &= read_mask(self.allowed, sensed.layout)
        elif sensed.sensor_region is not None:
            allowed &= sensed.sensor_region
        some = sensed.values[evenly(len(sensed.values), 32).numpy()]
        return allowed & (
            torch.from_numpy(np.asarray(some)).isfinite().sum(0).numpy() * 2 >= len(some)
        )


def quick_fit(
    training: Snapshots, sensors: Sensors, noise: Noise, split: Split, history: int, seed: int
) -> tuple[Problem, Fit]:
    """A small kernel model of the whole field, to judge a set of sensors by."""
    examples = tasks.Field(modes=None, time_stamp=False).examples(training, sensors)
    problem = pose(
        training,
        sensors,
        examples,
        noise=noise,
        split=split,
        history=min(history, 11),
        modes=None,
        seed=seed,
    )
    model = GaussianProcess(rank=96, widths=(4.0,), centres=384, recency=0.0)
    return problem, model.fit(problem, Trainer("cpu", 1, "32-true", None))
