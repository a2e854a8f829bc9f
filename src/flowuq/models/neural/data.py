"""The batches of networks that each leave out a block."""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from flowuq.datamodules.module import Batches, ProblemDataModule
from flowuq.datamodules.problem import Problem
from flowuq.models.neural.folds import Folds
from flowuq.models.neural.predictor import Encoder
from flowuq.numerics.sampling import stratified_indices

if TYPE_CHECKING:
    from flowuq.models.neural.network import Network

MOST_VALIDATION_ROWS = 1024
MOST_ENCODED_READINGS = 2**22
"""Windows of more are encoded batch by batch, which saves memory but repeats any theory."""


class Batch(NamedTuple):
    features: Tensor
    joined: Tensor
    targets: Tensor
    fitted: Tensor
    """(networks, rows) boolean: which rows each network learns from."""
    held: Tensor
    """(networks, rows) boolean: which rows each is checked on."""


class FoldsDataModule(ProblemDataModule):
    """`targets` is (rows, outputs). With `full_histories`, only rows that fill a window are used.

    Otherwise some windows are cut short, as the first rows of a new series will be.
    """

    def __init__(
        self,
        problem: Problem,
        settings: "Network",
        encoder: Encoder,
        targets: Tensor,
        folds: Folds,
        full_histories: bool,
    ) -> None:
        super().__init__(settings.batch_size, settings.epoch_steps)
        self.problem, self.encoder, self.targets = problem, encoder, targets
        self.fitted, self.held = folds.masks(problem)
        self.training_rows = (problem.depth >= encoder.lags * full_histories).nonzero()[:, 0]
        self.short_share = 0 if full_histories or encoder.lags == 1 else settings.short_histories
        varies = self.short_share or problem.noise_std.any()
        is_short = len(targets) * encoder.lags * len(problem.sensors.names) <= MOST_ENCODED_READINGS
        self.fixed = encoder(problem.inputs(encoder.lags)) if is_short and not varies else None
        rows = self.training_rows[stratified_indices(len(self.training_rows), MOST_VALIDATION_ROWS)]
        self.validation = self._labelled(rows, *encoder(problem.held_out_inputs[rows]))

    @property
    def identity(self) -> tuple[Tensor, ...]:
        return self.validation

    def batch(self, rows: Tensor, generator: torch.Generator, share: slice) -> Batch:
        own, lags = rows[share], self.encoder.lags
        if self.fixed is not None:
            return self._labelled(own, self.fixed[0][own], self.fixed[1][own])
        inputs = self.problem.inputs(lags, rows, generator)
        if self.short_share:
            draws = torch.rand(2, len(rows), generator=generator)
            short = (lags ** draws[0]).long().minimum(inputs.depth)
            inputs = inputs.cut(short.where(draws[1] < self.short_share, inputs.depth))
        return self._labelled(own, *self.encoder(inputs[share]))

    def val_dataloader(self) -> DataLoader:
        """One batch, whole on every process, so that all agree on when to stop."""
        return Batches(1, [self.validation].__iter__).loader()

    def _labelled(self, rows: Tensor, features: Tensor, joined: Tensor) -> Batch:
        return Batch(features, joined, self.targets[rows], self.fitted[:, rows], self.held[:, rows])
