"""`model=auto`: kernel models and networks together, weighted on held-out blocks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from flowuq.console import note
from flowuq.datamodules.problem import FEWEST_EXAMPLES, Problem
from flowuq.errors import FlowUQError
from flowuq.models.base import Fit, Model
from flowuq.models.conv.model import Conv
from flowuq.models.conv.trial import Trial
from flowuq.models.linear.gp import GaussianProcess
from flowuq.models.linear.weighting import Candidate, fit_blend, relative_errors
from flowuq.models.neural.network import Network
from flowuq.models.neural.predictor import NetworkExpert
from flowuq.models.reduced import Reduction, reduce
from flowuq.models.study.model import Interpolation
from flowuq.models.symmetry.model import Symmetric
from flowuq.numerics.rows import by_row
from flowuq.numerics.sampling import stratified_indices
from flowuq.trainer import Trainer

COMPARED_VALUES = 2**21


@dataclass(frozen=True)
class Auto(Model):
    kernel: GaussianProcess
    network: Network
    symmetric: Symmetric
    interpolation: Interpolation
    conv: Conv
    trial: Trial | None
    many_runs: PositiveInt
    alignment_reach: NonNegativeFloat
    network_floor: NonNegativeFloat
    network_reach: NonNegativeFloat

    slow_imports = Network.slow_imports

    def __post_init__(self) -> None:
        if (self.network.head, self.network.hold_out) != ("reduced", "rotate"):
            raise FlowUQError(
                "model=auto blends networks of POD coefficients that each leave out a block. For "
                "another model.network.head or hold_out, use model=ensemble."
            )

    def fit(self, problem: Problem, trainer: Trainer) -> Fit:
        if self.interpolation.obstacle(problem):
            return self._regression(problem, trainer)
        runs, score = len(problem.blocks), partial(_held_out_crps, problem)
        is_symmetric = runs >= FEWEST_EXAMPLES and not self.symmetric.obstacle(problem)
        if runs < self.many_runs and not is_symmetric:
            return self.interpolation.fit(problem, trainer)
        rival = self._regression(problem, trainer)
        if is_symmetric:
            unaligned = replace(self.interpolation, align=False).fit(problem, trainer)
            if score(rival) < self.alignment_reach * score(unaligned):
                return rival
        return min(self.interpolation.fit(problem, trainer), rival, key=score)

    def challenge(
        self, problem: Problem, trainer: Trainer, error: Callable[[Tensor], float]
    ) -> Fit | None:
        return self.trial(self.conv, problem, trainer, error) if self.trial else None

    def _regression(self, problem: Problem, trainer: Trainer) -> Fit:
        reduction = reduce(problem, self.kernel.rank, trainer.device)
        candidates = self.kernel.candidates(problem, reduction, trainer.device)
        blend = partial(fit_blend, problem, reduction, settings=self.kernel.blending)

        def with_networks() -> Fit:
            networks, curves = self._networks(problem, trainer, reduction, candidates)
            return replace(blend(candidates + networks), curves=curves)

        if obstacle := self.symmetric.obstacle(problem):
            if problem.snapshots.symmetries and (not self.trial or self.conv.obstacle(problem)):
                note(f"The declared symmetries go unused, since their model {obstacle}.")
            return with_networks()
        symmetric = self.symmetric.fit(problem, trainer)
        score = _held_out_crps(problem, symmetric)
        if score < self.network_reach * _held_out_crps(problem, blend(candidates)):
            return symmetric
        blended = with_networks()
        return symmetric if score < _held_out_crps(problem, blended) else blended

    def _networks(
        self, problem: Problem, trainer: Trainer, reduction: Reduction, kernels: list[Candidate]
    ) -> tuple[list[Candidate], dict[str, list[float]]]:
        """One more candidate with its losses by epoch, unless the kernel models leave no room."""
        longest = max(candidate.expert.lags for candidate in kernels)
        errors = torch.tensor(relative_errors(problem, reduction, kernels, longest))
        if errors.min() < self.network_floor:
            return [], {}
        network = replace(
            self.network,
            rank=reduction.rank,
            history=min(self.network.history, kernels[int(errors.argmin())].expert.lags - 1),
            members=max(self.network.members, len(problem.held)),
        )
        trained = network.fit_folds(problem, trainer, full_histories=True)
        expert = NetworkExpert(trained.predictor.lags, replace(trained.predictor, basis=None))
        held_out = by_row(lambda rows: trained.held_out(rows).mean.double(), len(problem.blocks))
        return [Candidate("networks", expert, held_out)], trained.curves


def _held_out_crps(problem: Problem, fit: Fit) -> float:
    targets = problem.targets
    rows = stratified_indices(len(problem.blocks), max(20, COMPARED_VALUES // targets.width))
    return float((fit.held_out(rows).crps(targets[rows]) * targets.weights).nanmean())
