"""`model=pgml`: an ensemble whose hidden layer is joined by a simplified theory's features."""

import pkgutil
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Literal

import torch
from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor

from flowuq.datamodules.examples import Scaling
from flowuq.datamodules.problem import Problem
from flowuq.errors import FlowUQError
from flowuq.models.base import Fit
from flowuq.models.neural.layers import Layers
from flowuq.models.neural.network import Network, Trained
from flowuq.models.neural.predictor import Encoder
from flowuq.models.pgml.predictor import (
    Correction,
    Guide,
    GuidedEncoder,
    GuidedPredictor,
    MirroredLayers,
    first_width,
    stacked,
)
from flowuq.models.pgml.theory import Known, Theory
from flowuq.models.reduced import Basis
from flowuq.trainer import Trainer
from flowuq.uncertainty.calibration import FEW_OUTPUTS, calibrate_each

if TYPE_CHECKING:
    from flowuq.models.neural.training import NetworkModule

CHUNK_ROWS = 2048


@dataclass(frozen=True)
class PGML(Network):
    theory: str
    inject_at: NonNegativeInt
    optimizer: Literal["adam", "muon"]
    caution: NonNegativeFloat

    def __post_init__(self) -> None:
        self.theory_class()
        if self.inject_at > len(self.hidden):
            raise FlowUQError(
                f"model.inject_at is {self.inject_at}, but there are {len(self.hidden)} hidden "
                "layers. Lower it."
            )
        if self.components > 1:
            raise FlowUQError("model=pgml predicts no mixtures. Set model.components=1.")

    def theory_class(self) -> type[Theory]:
        try:
            found = pkgutil.resolve_name(self.theory)
        except (ImportError, AttributeError, ValueError) as error:
            raise FlowUQError(
                f"model.theory is {self.theory}, which does not import: {error}. "
                "Give module.Class, with the module on PYTHONPATH."
            ) from None
        if not (isinstance(found, type) and issubclass(found, Theory)):
            raise FlowUQError(
                f"model.theory is {self.theory}. Make it a subclass of {Theory.__module__}.Theory."
            )
        return found

    def fit(self, problem: Problem, trainer: Trainer) -> Fit:
        theory = self.theory_class().fit(problem, trainer)
        scalings = problem.reading_scaling, problem.parameter_scaling
        has_inputs = theory(Known(problem.held_out_inputs[:1], *scalings)).inputs is not None
        plain = None if has_inputs else super().encoder(problem)
        guide = Guide(theory, plain, *scalings)
        answers = [
            guide(problem.held_out_inputs[rows])
            for rows in torch.arange(len(problem.blocks)).split(CHUNK_ROWS)
        ]
        # Both views are scaled as one, so that the mirror image of a scaled row is a scaled row.
        features = torch.cat([stacked(answer).flatten(1).T for answer in answers])
        centre, unit, _ = self._scaling(features, None)
        unit = unit.where(unit > 1e-5, 1)
        if plain:
            # The plain inputs come weighted already, and their faint ones are mostly noise.
            first = first_width(answers[0])
            centre[:first], unit[:first] = 0, 1
        low, high = ((end - centre) / unit for end in features.aminmax(dim=0))
        encoder = GuidedEncoder(plain.lags if plain else 1, guide, Scaling(centre, unit), low, high)

        estimates = [torch.tensor(each.estimate) for each in answers if each.estimate is not None]
        settings = {field.name: getattr(self, field.name) for field in fields(PGML)}
        guided = _Guided(
            **settings, guided=encoder, estimate=torch.cat(estimates) if estimates else None
        )
        fit = Network.fit(guided, problem, trainer)
        return replace(
            fit,
            choices=fit.choices | {"theory": type(theory).__name__},
            calibrate=calibrate_each,
        )


@dataclass(frozen=True)
class _Guided(PGML):
    """The settings together with a fitted theory, which is what `Network`'s hooks need."""

    guided: GuidedEncoder
    estimate: Tensor | None
    """(rows, outputs)."""

    def is_dense(self, problem: Problem) -> bool:
        """Whether each output is predicted by itself, because they are few or have estimates."""
        few = problem.targets.width <= FEW_OUTPUTS and not problem.modes
        return few or self.estimate is not None

    def encoder(self, problem: Problem) -> Encoder:
        return self.guided

    def join_layer(self) -> int:
        return self.inject_at

    def module(self, layers: Layers, *arguments: Any) -> "NetworkModule":
        from flowuq.models.pgml.training import GuidedModule

        signs = torch.ones(layers.biases[-1].shape[-1])
        signs[[1 + output for output in self.guided.guide.theory.negated_by_mirror]] = -1
        return GuidedModule(MirroredLayers(**vars(layers), signs=signs), self, *arguments)

    def train(self, problem: Problem, trainer: Trainer, full_histories: bool = False) -> Trained:
        trained = super().train(problem, trainer, full_histories)
        correction = None if self.estimate is None else self._correction(problem)
        networks = GuidedPredictor(
            **vars(trained.networks), correction=correction, caution=self.caution
        )
        return replace(trained, networks=networks)

    def _correction(self, problem: Problem) -> Correction:
        positive = torch.zeros(problem.targets.width, dtype=torch.bool)
        positive[list(self.guided.guide.theory.positive)] = True
        return Correction(problem.targets.frames.scaling.repeated(problem.targets.steps), positive)

    def _targets(self, problem: Problem, trainer: Trainer) -> tuple[Tensor, Basis | None]:
        if not self.is_dense(problem):
            return super()._targets(problem, trainer)
        if self.estimate is None:
            return problem.targets[:], None
        width = problem.targets.width
        if self.estimate.shape[1] != width or problem.modes or problem.noise_std.any():
            raise FlowUQError(
                f"A theory's estimate needs a column for each of the {width} outputs, "
                "task.modes=null and noise.level=0. Otherwise give its results as features."
            )
        return self._correction(problem).between(self.estimate, problem.targets[:]), None

    def _scaling(self, targets: Tensor, basis: Basis | None) -> tuple[Tensor, Tensor, Tensor]:
        signs = torch.ones(targets.shape[1])
        signs[list(self.guided.guide.theory.negated_by_mirror)] = -1
        # With their mirror images, negated outputs are centred on zero.
        both = targets if signs.min() > 0 else torch.cat([targets, targets * signs])
        centre, unit, emphasis = super()._scaling(both, basis)
        return centre * (signs > 0), unit, emphasis
