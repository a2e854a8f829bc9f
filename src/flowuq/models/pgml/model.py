"""`model=pgml`: an ensemble whose hidden layer is joined by a simplified theory's features."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor

from flowuq.datamodules.examples import Scaling
from flowuq.datamodules.problem import Problem
from flowuq.errors import FlowUQError
from flowuq.models.base import Fit
from flowuq.models.neural.network import Network
from flowuq.models.neural.outputs import Outputs, scaling_of
from flowuq.models.pgml.predictor import (
    Correction,
    Guide,
    GuidedEncoder,
    GuidedPredictor,
    MirroredPerceptrons,
    first_width,
    stacked,
)
from flowuq.models.pgml.theory import Known, Theory
from flowuq.schema.targets import subclass
from flowuq.trainer import Trainer
from flowuq.uncertainty.uniform_calibration import FEW_OUTPUTS, calibrate_each

if TYPE_CHECKING:
    from flowuq.models.neural.module import NetworkModule

CHUNK_ROWS = 2048


@dataclass(frozen=True)
class PGML(Network):
    theory: str
    inject_at: NonNegativeInt
    optimizer: Literal["adam", "muon"]
    muon_factor: PositiveFloat
    caution: NonNegativeFloat

    def __post_init__(self) -> None:
        subclass(self.theory, "model.theory", Theory)
        if any(self.net.values()):
            raise FlowUQError("model=pgml has its own layers. Use model.net with model=ensemble.")
        if self.inject_at > len(self.hidden):
            raise FlowUQError(
                f"model.inject_at is {self.inject_at}, but there are {len(self.hidden)} hidden "
                "layers. Lower it."
            )
        if self.components > 1:
            raise FlowUQError("model=pgml predicts no mixtures. Set model.components=1.")

    def fit(self, problem: Problem, trainer: Trainer) -> Fit:
        theory = subclass(self.theory, "model.theory", Theory).fit(problem, trainer)
        encoder, estimate = self._guided_encoder(problem, theory)
        outputs, correction = self._guided_outputs(problem, trainer, theory, estimate)
        plain = self.perceptrons(problem, encoder, outputs, self.inject_at)
        signs = torch.ones(plain.biases[-1].shape[-1])
        signs[[1 + output for output in theory.negated_by_mirror]] = -1
        networks = MirroredPerceptrons(signs, **plain.stored_fields()).requires_grad_()
        folds = self.train(problem, trainer, encoder, outputs, networks)
        guided = GuidedPredictor(
            **vars(folds.predictor), correction=correction, caution=self.caution
        )
        fit = replace(folds, predictor=guided).as_fit()
        choices = fit.choices | {"theory": type(theory).__name__}
        return replace(fit, choices=choices, calibrate=calibrate_each)

    def module_class(self) -> "type[NetworkModule]":
        from flowuq.models.pgml.module import GuidedModule

        return GuidedModule

    def _guided_encoder(
        self, problem: Problem, theory: Theory
    ) -> tuple[GuidedEncoder, Tensor | None]:
        """The encoder, and the theory's (rows, outputs) estimate of the targets if it has one."""
        scalings = problem.reading_scaling, problem.parameter_scaling
        has_inputs = theory(Known(problem.held_out_inputs[:1], *scalings)).inputs is not None
        plain = None if has_inputs else self.window_encoder(problem)
        guide = Guide(theory, plain, *scalings)
        answers = [
            guide(problem.held_out_inputs[rows])
            for rows in torch.arange(len(problem.blocks)).split(CHUNK_ROWS)
        ]
        # Both views are scaled as one, so that the mirror image of a scaled row is a scaled row.
        features = torch.cat([stacked(answer).flatten(1).T for answer in answers])
        centre, unit = scaling_of(features, self.target_scaling)
        unit = unit.where(unit > 1e-5, 1)
        if plain:
            # The plain inputs come weighted already, and their faint ones are mostly noise.
            first = first_width(answers[0])
            centre[:first], unit[:first] = 0, 1
        low, high = ((end - centre) / unit for end in features.aminmax(dim=0))
        encoder = GuidedEncoder(plain.lags if plain else 1, guide, Scaling(centre, unit), low, high)
        estimates = [torch.tensor(each.estimate) for each in answers if each.estimate is not None]
        return encoder, torch.cat(estimates) if estimates else None

    def _guided_outputs(
        self, problem: Problem, trainer: Trainer, theory: Theory, estimate: Tensor | None
    ) -> tuple[Outputs, Correction | None]:
        """Outputs that are few, or have estimates, are each predicted by themselves."""
        width, correction, basis = problem.targets.width, None, None
        if estimate is not None:
            if estimate.shape[1] != width or problem.modes or problem.noise_std.any():
                raise FlowUQError(
                    f"A theory's estimate needs a column for each of the {width} outputs, "
                    "task.modes=null and noise.level=0. Otherwise give its results as features."
                )
            positive = torch.zeros(width, dtype=torch.bool)
            positive[list(theory.positive)] = True
            correction = Correction(problem.targets.scaling, positive)
            values = correction.between(estimate, problem.targets[:])
        elif width <= FEW_OUTPUTS and not problem.modes:
            values = problem.targets[:]
        else:
            values, basis = self.targets(problem, trainer)
        return Outputs.of(values, basis, self.target_scaling, theory.negated_by_mirror), correction
