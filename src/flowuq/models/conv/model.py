"""`model=conv`: its settings, and the problems that it suits."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from flowuq.datamodules.clock import DATE
from flowuq.datamodules.problem import Problem
from flowuq.errors import FlowUQError
from flowuq.models.base import Fit, Model
from flowuq.models.conv.network import Architecture
from flowuq.trainer import Trainer

if TYPE_CHECKING:
    from flowuq.models.conv.training import Training

Share = Annotated[float, Field(ge=0, le=1)]
FEWEST_CELLS, MOST_VALUES, MOST_OBSERVATIONS = 8, 2**20, 512


@dataclass(frozen=True)
class Conv(Model):
    architecture: Architecture
    views: PositiveInt
    nugget: PositiveFloat
    observations: PositiveInt
    most_observed: Annotated[float, Field(ge=1, le=8)]
    own_share: Share
    odd_share: Share
    episode: PositiveInt
    unroll: PositiveInt
    held_share: Annotated[float, Field(gt=0, le=0.5)]
    seconds: PositiveFloat
    epochs: PositiveInt
    epoch_steps: PositiveInt
    patience: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    arithmetic: Literal["auto", "float32", "bfloat16"]

    slow_imports = ("flowuq.models.conv.module", "flowuq.models.neural.fitting")
    takes_observations = True

    def obstacle(self, problem: Problem) -> str | None:
        """Why it cannot express the problem, to follow its name in a sentence."""
        examples, snapshots = problem.examples, problem.snapshots
        layout = examples.layout
        if examples.steps is not None or layout is not snapshots.layout or problem.modes:
            return "predicts the field at the time of the readings, as task=field does"
        if len(layout.space) != len(layout.axes) or len(layout.space) > 3:
            return "needs a grid of one to three dimensions, not scattered points"
        if max(layout.valid.shape[1:]) < FEWEST_CELLS or layout.valid.size > MOST_VALUES:
            return f"needs {FEWEST_CELLS} cells along a side, and at most {MOST_VALUES:,} values"
        if not snapshots.reads_itself or snapshots.probes:
            return "needs sensors that read the field itself, at the rate of its snapshots"
        if examples.parameter_names not in ((), (DATE,)):
            return "takes no parameters and no time stamp"
        if self.usual_count(problem) > MOST_OBSERVATIONS:
            return f"takes at most {MOST_OBSERVATIONS} sensors"
        return None

    def usual_count(self, problem: Problem) -> int:
        """How many observations a step it is trained for."""
        return (
            len(problem.sensors.names)
            or problem.moving.count
            or min(self.observations, problem.targets.width)
        )

    def working_dtype(self, device: torch.device) -> torch.dtype:
        """bfloat16 halves the time where the hardware has it, and is far slower elsewhere."""
        if self.arithmetic != "auto":
            return getattr(torch, self.arithmetic)
        if device.type == "cpu":
            from llvmlite.binding import get_host_cpu_features

            is_native = get_host_cpu_features().get("avx512bf16", False)
        else:
            is_native = device.type == "cuda" and torch.cuda.is_bf16_supported(False)
        return torch.bfloat16 if is_native else torch.float32

    def fit(self, problem: Problem, trainer: Trainer) -> Fit:
        if obstacle := self.obstacle(problem):
            raise FlowUQError(f"model=conv {obstacle}. Use model=auto.")
        training = self.prepared(problem)
        training.run(self, trainer, f"Training conv for at most {spoken(self.seconds)}")
        return training.fit()

    def prepared(self, problem: Problem) -> "Training":
        from flowuq.models.conv.training import Training

        return Training(problem.without_future(), self)


def spoken(seconds: float) -> str:
    return f"{math.ceil(seconds)} s" if seconds < 100 else f"{round(seconds / 60)} minutes"
