"""`model=pnn`, `mdn` and `ensemble`: networks that predict a distribution (Maulik et al. 2020)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from flowuq.datamodules.problem import Problem
from flowuq.errors import FlowUQError
from flowuq.models.base import Fit, Model
from flowuq.models.linear.experts import fading
from flowuq.models.neural.folds import Folds, TrainedFolds
from flowuq.models.neural.layers import MOST_WEIGHTS, Networks, Perceptrons, mixture_width
from flowuq.models.neural.outputs import Outputs, TargetScaling
from flowuq.models.neural.own import OwnNetworks, SequenceEncoder, own_class
from flowuq.models.neural.predictor import Encoder, NetworkPredictor, WindowEncoder
from flowuq.models.reduced import Basis, reduce
from flowuq.numerics.pod import leading_modes
from flowuq.numerics.sampling import stratified_indices
from flowuq.numerics.threads import single_threaded
from flowuq.trainer import Trainer

if TYPE_CHECKING:
    from flowuq.models.neural.module import NetworkModule

SMALL_STEP = 2**26  # weights × batch size

Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Network(Model):
    net: dict[str, Any]
    hidden: tuple[PositiveInt, ...]
    activation: Literal["relu", "silu", "tanh"]
    head: Literal["reduced", "dense"]
    rank: PositiveInt
    components: PositiveInt
    members: PositiveInt
    history: NonNegativeInt
    window_features: PositiveInt
    short_histories: Share
    hold_out: Literal["refit", "rotate", "last", "none"]
    loss: Literal["weighted", "likelihood", "square"]
    target_scaling: TargetScaling
    epochs: PositiveInt
    epoch_steps: PositiveInt | None
    patience: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    schedule: Literal["constant", "cosine"]
    warm_up: Share
    weight_decay: NonNegativeFloat

    slow_imports = ("flowuq.models.neural.fitting",)
    is_prunable = True

    def __post_init__(self) -> None:
        own_class(self.net)

    def fit(self, problem: Problem, trainer: Trainer) -> Fit:
        return self.fit_folds(problem, trainer).as_fit()

    def fit_folds(
        self, problem: Problem, trainer: Trainer, full_histories: bool = False
    ) -> TrainedFolds:
        """With `full_histories`, the networks serve only rows that fill their window."""
        outputs = Outputs.of(*self.targets(problem, trainer), self.target_scaling)
        encoder: Encoder
        networks: Networks
        if own_class(self.net):
            encoder = SequenceEncoder.of(problem.offsets[: self._lags(problem)])
            width = self.net.get("features") or self.window_features
            head = self._initial(problem, encoder, [width], outputs, join_at=0)
            networks = OwnNetworks.new(self.net, problem, encoder.lags, width, head)
        else:
            encoder = self.window_encoder(problem)
            networks = self.perceptrons(problem, encoder, outputs)
        return self.train(problem, trainer, encoder, outputs, networks, full_histories)

    def targets(self, problem: Problem, trainer: Trainer) -> tuple[Tensor, Basis | None]:
        """(rows, outputs), and the basis that they are coefficients of."""
        if self.head == "reduced" or problem.modes:
            reduction = reduce(problem, self.rank, trainer.device)
            return reduction.coefficients, reduction.basis()
        if (values := len(problem.blocks) * problem.targets.width) > MOST_WEIGHTS:
            raise FlowUQError(
                f"A dense head holds all {values:,} training values in memory, and the limit is "
                f"{MOST_WEIGHTS:,}. Set model.head=reduced."
            )
        return problem.targets[:], None

    def window_encoder(self, problem: Problem) -> WindowEncoder:
        lags = self._lags(problem)
        inputs = problem.inputs(lags, stratified_indices(len(problem.blocks), 2048))
        flat = inputs.flat(lags)
        if lags == 1:
            return WindowEncoder(1, torch.eye(flat.shape[1], dtype=flat.dtype))
        weights = fading(lags, inputs.windows.shape[2], inputs.parameters.shape[1])
        projection = weights.diag()
        if len(weights) > self.window_features:
            with single_threaded(True):
                projection = projection @ leading_modes(flat * weights, self.window_features).T
        return WindowEncoder(lags, projection * projection.shape[1] ** 0.5 / 2)

    def perceptrons(
        self, problem: Problem, encoder: Encoder, outputs: Outputs, join_at: int = 0
    ) -> Perceptrons:
        features, _ = encoder(problem.held_out_inputs[:1])
        return self._initial(problem, encoder, [features.shape[1], *self.hidden], outputs, join_at)

    def train(
        self,
        problem: Problem,
        trainer: Trainer,
        encoder: Encoder,
        outputs: Outputs,
        networks: Networks,
        full_histories: bool = False,
    ) -> TrainedFolds:
        from flowuq.models.neural.data import FoldsDataModule
        from flowuq.models.neural.fitting import fit_module

        folds = self._folds(problem)
        module = self.module_class()(networks, self, outputs.emphasis)
        weights = sum(each.numel() for each in networks.parameters())
        with single_threaded(weights * self.batch_size <= SMALL_STEP):
            data = FoldsDataModule(problem, self, encoder, outputs.scaled, folds, full_histories)
            fit_module(module, data, trainer, self.patience if data.held.any() else None)
        predictor = NetworkPredictor(
            lags=encoder.lags,
            encoder=encoder,
            layers=networks,
            components=self.components,
            learns_scale=self.loss != "square",
            centre=outputs.centre,
            unit=outputs.unit,
            basis=outputs.basis,
        )
        return TrainedFolds(problem, folds, predictor, module.curves)

    def module_class(self) -> "type[NetworkModule]":
        from flowuq.models.neural.module import NetworkModule

        return NetworkModule

    def _lags(self, problem: Problem) -> int:
        return min(problem.lags_within(self.history), problem.longest_history)

    def _folds(self, problem: Problem) -> Folds:
        return Folds.of(self.hold_out, self.members, len(problem.held))

    def _initial(
        self, problem: Problem, encoder: Encoder, sizes: list[int], outputs: Outputs, join_at: int
    ) -> Perceptrons:
        """Layers of these input `sizes`, the last of which gives the mixture."""
        _, joined = encoder(problem.held_out_inputs[:1])
        return Perceptrons.glorot(
            len(self._folds(problem).left_out),
            [*sizes, mixture_width(self.components, len(outputs.unit))],
            joined.shape[1],
            join_at,
            self.activation,
            problem.generator("weights"),
        )
