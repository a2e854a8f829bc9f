"""`model=pnn`, `mdn` and `ensemble`: networks that predict a distribution (Maulik et al. 2020)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from flowuq.datamodules.problem import Problem
from flowuq.errors import FlowUQError
from flowuq.models.base import Fit, Model
from flowuq.models.linear.experts import fading
from flowuq.models.linear.gp import longest_history
from flowuq.models.neural.layers import Layers, mixture_width
from flowuq.models.neural.predictor import Encoder, NetworkPredictor, WindowEncoder
from flowuq.models.reduced import Basis, reduce
from flowuq.numerics.pod import leading_modes
from flowuq.numerics.sampling import stratified_indices
from flowuq.numerics.threads import single_threaded
from flowuq.trainer import Trainer
from flowuq.uncertainty.distribution import Distribution

if TYPE_CHECKING:
    from flowuq.models.neural.training import NetworkModule

MOST_WEIGHTS = 600_000_000
WINDOW_FEATURES = 64
SMALL_STEP = 2**24  # multiplications in the widest layer


@dataclass(frozen=True, eq=False)
class Trained:
    """All the networks of one training, with the block that each left out (−1 for none)."""

    networks: NetworkPredictor
    left_out: Tensor
    kept: Tensor
    """(networks,) boolean: those that make the predictions."""
    curves: dict[str, list[float]]

    def held_out(self, problem: Problem, rows: Tensor) -> Distribution:
        """The outputs for rising `rows`, each from the networks that left its block out."""
        blocks = problem.blocks[rows]
        parts = [
            self.networks.only(self.left_out == block).outputs(
                problem.held_out_inputs[rows[blocks == block]]
            )
            for block in blocks.unique()
        ]
        shares = [part.epistemic_share.expand_as(part.std) for part in parts]
        loc, scale, weights = (
            torch.cat([getattr(p, name) for p in parts]) for name in ("loc", "scale", "weights")
        )
        return Distribution(loc, scale, weights, torch.cat(shares))


@dataclass(frozen=True)
class Network(Model):
    hidden: tuple[PositiveInt, ...]
    activation: Literal["relu", "silu", "tanh"]
    head: Literal["reduced", "dense"]
    rank: PositiveInt
    components: PositiveInt
    members: PositiveInt
    history: NonNegativeInt
    hold_out: Literal["refit", "rotate", "last", "none"]
    loss: Literal["weighted", "likelihood", "square"]
    target_scaling: Literal["standard", "unit_range", "signed_range", "none"]
    epochs: PositiveInt
    epoch_steps: PositiveInt | None
    patience: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    schedule: Literal["constant", "cosine"]
    weight_decay: NonNegativeFloat

    slow_imports = ("flowuq.models.neural.training",)
    is_prunable = True

    def fit(self, problem: Problem, trainer: Trainer) -> Fit:
        trained = self.train(problem, trainer)
        networks = trained.networks
        choices = {"history": networks.lags - 1, "epochs": len(trained.curves["train_loss"])}
        if networks.basis is not None:
            choices["rank"] = len(networks.basis.modes)
        return Fit(
            networks.only(trained.kept),
            lambda rows: networks.expanded(trained.held_out(problem, rows)),
            torch.isin(problem.blocks, trained.left_out),
            choices,
            trained.curves,
        )

    def encoder(self, problem: Problem) -> Encoder:
        lags = min(self.history + 1, longest_history(problem))
        inputs = problem.inputs(lags, stratified_indices(len(problem.blocks), 2048))
        flat = inputs.flat(lags)
        if lags == 1:
            return WindowEncoder(1, torch.eye(flat.shape[1], dtype=flat.dtype))
        weights = fading(lags, inputs.windows.shape[2], inputs.parameters.shape[1])
        projection = weights.diag()
        if len(weights) > WINDOW_FEATURES:
            projection = projection @ leading_modes(flat * weights, WINDOW_FEATURES).T
        return WindowEncoder(lags, projection * projection.shape[1] ** 0.5 / 2)

    def join_layer(self) -> int:
        """The layer at whose input the encoder's second set of features joins."""
        return 0

    def module(self, layers: Layers, *arguments: Any) -> "NetworkModule":
        """The LightningModule, which holds the loss and the optimiser."""
        from flowuq.models.neural.training import NetworkModule

        return NetworkModule(layers, self, *arguments)

    def train(self, problem: Problem, trainer: Trainer, full_histories: bool = False) -> Trained:
        """With `full_histories`, the networks serve only rows that fill their window."""
        targets, basis = self._targets(problem, trainer)
        step_cost = (
            self.batch_size * max(self.hidden, default=1) * max((*self.hidden, targets.shape[1]))
        )
        with single_threaded(step_cost * self.members <= SMALL_STEP):
            return self._train(problem, trainer, targets, basis, full_histories)

    def _train(
        self,
        problem: Problem,
        trainer: Trainer,
        targets: Tensor,
        basis: Basis | None,
        full_histories: bool,
    ) -> Trained:
        from flowuq.datamodules.module import ProblemDataModule
        from flowuq.models.neural.training import optimise

        left_out, kept = self._left_out(len(problem.held))
        encoder = self.encoder(problem)
        features, joined = encoder(problem.inputs(encoder.lags, torch.arange(1)))
        sizes = [features.shape[1], *self.hidden, mixture_width(self.components, targets.shape[1])]
        centre, unit, emphasis = self._scaling(targets, basis)
        if (count := len(left_out) * sizes[-1] * sizes[-2]) > MOST_WEIGHTS:
            raise FlowUQError(
                f"The networks' last layers would have {count:,} weights, and the limit is "
                f"{MOST_WEIGHTS:,}. Set model.head=reduced, or use fewer members or components."
            )
        layers = Layers.glorot(
            len(left_out),
            sizes,
            joined.shape[1],
            self.join_layer(),
            self.activation,
            problem.generator("weights"),
        )
        data = ProblemDataModule(
            problem,
            encoder,
            (targets - centre) / unit,
            (problem.depth >= (encoder.lags if full_histories else 1)).nonzero()[:, 0],
            encoder.lags,
            self.batch_size,
            self.epoch_steps,
            short_histories=not full_histories,
        )
        leaves_out = (left_out >= 0)[:, None]
        fitted, held = problem.fitted[left_out] | ~leaves_out, problem.held[left_out] & leaves_out
        module = self.module(layers, fitted, held, emphasis, trainer.max_epochs or self.epochs)
        layers, curves = optimise(module, data, trainer)
        learns_scale = self.loss != "square"
        networks = NetworkPredictor(
            encoder.lags, encoder, layers, self.components, learns_scale, centre, unit, basis
        )
        return Trained(networks, left_out, kept, curves)

    def _left_out(self, blocks: int) -> tuple[Tensor, Tensor]:
        """The block that each network leaves out, and which networks make the predictions."""
        members = torch.arange(self.members)
        none = torch.full_like(members, -1)
        if self.hold_out == "refit":
            left_out = torch.cat([torch.arange(blocks), none])
            return left_out, left_out < 0
        by_mode = {"rotate": blocks - 1 - members % blocks, "last": none + blocks, "none": none}
        return by_mode[self.hold_out], members >= 0

    def _targets(self, problem: Problem, trainer: Trainer) -> tuple[Tensor, Basis | None]:
        if self.head == "reduced" or problem.modes:
            reduction = reduce(problem, self.rank, trainer.device)
            return reduction.coefficients.flatten(1).float(), reduction.basis()
        if (values := len(problem.blocks) * problem.targets.width) > MOST_WEIGHTS:
            raise FlowUQError(
                f"A dense head holds all {values:,} training values in memory, and the limit is "
                f"{MOST_WEIGHTS:,}. Set model.head=reduced."
            )
        return problem.targets[:], None

    def _scaling(self, targets: Tensor, basis: Basis | None) -> tuple[Tensor, Tensor, Tensor]:
        """Each output's centre and unit, and its weight in the loss."""
        ones, known = torch.ones(targets.shape[1]), targets.nan_to_num()
        if self.target_scaling == "none":
            return 0 * ones, ones, ones
        low, span = known.amin(0), (known.amax(0) - known.amin(0)).clamp(min=1e-6)
        if self.target_scaling == "unit_range":
            return low, span, ones
        if self.target_scaling == "signed_range":
            return low + span / 2, span / 2, ones
        std = known.std(0).clamp(min=1e-6)
        # The many faint modes are mostly noise. At full weight they would decide when to stop.
        return known.mean(0), std, ones if basis is None else std / std.mean()
