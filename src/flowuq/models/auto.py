"""`model=auto`: kernel models and networks together, weighted on held-out blocks."""

from dataclasses import dataclass, replace

import torch

from flowuq.commands.console import note
from flowuq.datamodules.problem import Problem
from flowuq.models.base import Fit, Model
from flowuq.models.linear.gp import GaussianProcess
from flowuq.models.linear.weighting import Candidate, fit_blend
from flowuq.models.neural.network import Network
from flowuq.models.neural.predictor import NetworkExpert
from flowuq.models.reduced import Reduction, reduce
from flowuq.models.symmetry.model import Symmetric
from flowuq.numerics.sampling import stratified_indices
from flowuq.trainer import Trainer

# Networks do not get below this held-out error, as a share of the fluctuation.
NETWORKS_REACH = 0.005
# Nor do they bring the kernel models' CRPS down to this share of it.
NETWORKS_GAIN = 0.4
COMPARED_VALUES = 2**21


@dataclass(frozen=True)
class Auto(Model):
    kernel: GaussianProcess
    network: Network
    symmetric: Symmetric

    slow_imports = Network.slow_imports

    def fit(self, problem: Problem, trainer: Trainer) -> Fit:
        reduction = reduce(problem, self.kernel.rank, trainer.device)
        candidates = self.kernel.candidates(problem, reduction, trainer.device)
        if obstacle := self.symmetric.obstacle(problem):
            if problem.snapshots.symmetries:
                note(f"The declared symmetries go unused, since their model {obstacle}.")
            return self._blend(problem, trainer, reduction, candidates)
        symmetric = self.symmetric.fit(problem, trainer)
        score = _held_out_crps(problem, symmetric)
        if score < NETWORKS_GAIN * _held_out_crps(
            problem, fit_blend(problem, reduction, candidates)
        ):
            return symmetric
        blend = self._blend(problem, trainer, reduction, candidates)
        return symmetric if score < _held_out_crps(problem, blend) else blend

    def _blend(
        self, problem: Problem, trainer: Trainer, reduction: Reduction, candidates: list[Candidate]
    ) -> Fit:
        truth = reduction.coefficients.flatten(1)
        rows = problem.depth >= max(candidate.expert.lags for candidate in candidates)
        errors = torch.stack([(c.held_out - truth)[rows].norm() for c in candidates])
        if errors.min() < NETWORKS_REACH * truth[rows].norm():
            return fit_blend(problem, reduction, candidates)

        members = max(self.network.members, len(problem.held))
        history = min(self.network.history, candidates[int(errors.argmin())].expert.lags - 1)
        network = replace(
            self.network,
            rank=reduction.rank,
            history=history,
            members=members,
            head="reduced",
            hold_out="rotate",
        )
        trained = network.fit_folds(problem, trainer, full_histories=True)
        expert = NetworkExpert(trained.predictor.lags, replace(trained.predictor, basis=None))
        held_out = trained.held_out(torch.arange(len(truth))).mean.double()
        candidates.append(Candidate("networks", expert, held_out))
        return replace(fit_blend(problem, reduction, candidates), curves=trained.curves)


def _held_out_crps(problem: Problem, fit: Fit) -> float:
    rows = stratified_indices(
        len(problem.blocks), max(20, COMPARED_VALUES // problem.targets.width)
    )
    return float(fit.held_out(rows).crps(problem.targets[rows]).nanmean())
