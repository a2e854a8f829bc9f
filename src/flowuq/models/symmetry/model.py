"""The settings of `model=symmetric`, and what its two ways of fitting share."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from flowuq.datamodules.problem import Problem
from flowuq.errors import FlowUQError
from flowuq.models.base import Fit, Model
from flowuq.models.linear.gp import GaussianProcess
from flowuq.models.reduced import reduce
from flowuq.models.symmetry.canvas import Canvas
from flowuq.models.symmetry.from_parameters import fit_moving_frame
from flowuq.models.symmetry.from_sensors import FEWEST_ROWS, MOST_VALUES, fit_templates
from flowuq.models.symmetry.group import GridGroup
from flowuq.trainer import Trainer
from flowuq.uncertainty.uniform_calibration import calibrate_moving

MOST_MOVES = 2**19
MOST_TARGET_VALUES = 2 * MOST_VALUES // FEWEST_ROWS


@dataclass(frozen=True)
class Symmetric(Model):
    templates: Annotated[int, Field(ge=1, le=256)]
    rank: Annotated[int, Field(ge=1, le=128)]
    windows: tuple[PositiveInt, ...]
    worthwhile: PositiveFloat
    good_enough: NonNegativeFloat
    shapes: GaussianProcess

    @staticmethod
    def obstacle(problem: Problem) -> str | None:
        """Why this model cannot express the problem, if it cannot."""
        snapshots, layout = problem.snapshots, problem.examples.layout
        if not replace(snapshots.symmetries, moves=()):
            return "needs shifts, reflections or rotations. Set dataset.symmetries.shifts=[x], say"
        if layout is not snapshots.layout:
            return "predicts whole fields. Use task=field"
        group = GridGroup.declared(snapshots.symmetries, layout)
        if not problem.sensors.names:
            needs = "needs a periodic dimension for this task. Set dataset.symmetries.shifts"
            return None if group.periodic else needs
        if not snapshots.reads_itself:
            return (
                "needs sensors that read the predicted field itself. "
                "Unset dataset.readings and dataset.sensor_variable"
            )
        if (values := problem.targets.steps * layout.valid.size) > MOST_TARGET_VALUES:
            return (
                f"predicts up to {MOST_TARGET_VALUES:,} values from sensors, not {values:,}. "
                "Coarsen the grid or shorten task.horizon"
            )
        if group.order > MOST_MOVES:
            return (
                f"searches up to {MOST_MOVES:,} shifts × orientations, not {group.order:,}. "
                "Coarsen the grid or declare fewer symmetries"
            )
        return None

    def fit(self, problem: Problem, trainer: Trainer) -> Fit:
        if obstacle := self.obstacle(problem):
            raise FlowUQError(f"model=symmetric {obstacle}, or choose model=auto.")
        canvas = Canvas.of(problem)
        if problem.sensors.names:
            fit = fit_templates(problem, canvas, self)
        else:
            fit = fit_moving_frame(problem, canvas, self.shapes, trainer)
        if problem.modes:
            canvas = replace(canvas, modes=reduce(problem, problem.modes).pod.projectors)
            fit = replace(fit, predictor=replace(fit.predictor, canvas=canvas))  # type: ignore[type-var]
        return replace(
            fit,
            choices={"model": "symmetric", **fit.choices},
            calibrate=partial(
                calibrate_moving, disturbed=lambda rows: canvas.disturbed(problem.targets[rows])
            ),
        )
