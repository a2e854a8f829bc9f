"""How `auto` finds out whether `model=conv` is worth its minutes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from flowuq.console import note
from flowuq.datamodules.problem import Problem
from flowuq.models.base import Fit
from flowuq.models.conv.model import Conv, spoken
from flowuq.schema.settings import Settings
from flowuq.trainer import Trainer


@dataclass(frozen=True)
class Round(Settings):
    steps: PositiveInt
    learning_rate: PositiveFloat
    reach: PositiveFloat


@dataclass(frozen=True)
class Trial(Settings):
    """Each round trains on from the last, and must end under `reach` times the rival's error."""

    fewest_rows: PositiveInt
    fewest_points: PositiveInt
    floor: NonNegativeFloat
    linear_reach: PositiveFloat
    rounds: tuple[Round, ...]

    def __call__(
        self, conv: Conv, problem: Problem, trainer: Trainer, rival_error: Callable[[Tensor], float]
    ) -> Fit | None:
        """conv's fit, if it beats a rival with this rms error on any held-out rows."""
        is_small = len(problem.blocks) < self.fewest_rows
        is_small |= problem.targets.width < self.fewest_points
        if (
            is_small
            or conv.obstacle(problem)
            or not (problem.sensors.names or problem.moving.count)
        ):
            return None
        training = conv.prepared(problem)
        rival = rival_error(training.validated)
        if rival < self.floor or training.linear_error() > self.linear_reach * rival:
            return None
        brief, left, pace = trainer.for_trial(), conv.seconds, 0.0
        for each in self.rounds:
            settings = replace(
                conv, epochs=1, epoch_steps=each.steps, learning_rate=each.learning_rate
            )
            wait = f"about {spoken(pace * each.steps)}" if pace else f"{each.steps} steps"
            error, seconds = training.run(
                replace(settings, seconds=left), brief, f"Trying a convolutional network for {wait}"
            )
            left, pace = max(left - seconds, seconds / each.steps), seconds / each.steps
            # Symmetries leave it more to gain, and give it a stronger rival to catch up with.
            is_spared = problem.snapshots.symmetries and each is not self.rounds[-1]
            if error > each.reach * rival and not is_spared:
                note(f"It ends there, with a held-out error of {error:.3g} against {rival:.3g}.")
                return None
        wait = spoken(min(left, pace * (trainer.max_epochs or conv.epochs) * conv.epoch_steps))
        note(
            f"The convolutional network is ahead, and trains on for about {wait}. "
            "model.conv.seconds sets its budget, and model.trial=null leaves it out."
        )
        error, _ = training.run(replace(conv, seconds=left), trainer, "Training conv")
        return training.fit() if error < rival else None
