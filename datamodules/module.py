"""The LightningDataModule that feeds a problem, from any source, to a network."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from flowuq.datamodules.examples import Inputs
from flowuq.datamodules.problem import Problem
from flowuq.numerics.sampling import stratified_indices

MOST_VALIDATION_ROWS = 2048
SHORT_HISTORY_SHARE = 0.15

Batch = tuple[Tensor, Tensor, Tensor, Tensor]
"""First-layer features, features that join later, targets, and the rows they come from."""


class ProblemDataModule(pl.LightningDataModule):
    """Batches with fresh sensor noise each time, cut straight from tensors in memory.

    `targets` is (rows, outputs). Only `rows` are used. With `short_histories`, some windows are
    cut short, as the first rows of a new series will be. Every process of a distributed run draws
    the same batch and takes its own share of it.
    """

    def __init__(
        self,
        problem: Problem,
        encode: Callable[[Inputs], tuple[Tensor, Tensor]],
        targets: Tensor,
        rows: Tensor,
        lags: int,
        batch_size: int,
        epoch_steps: int | None,
        short_histories: bool,
    ) -> None:
        super().__init__()
        self.problem, self.encode, self.targets, self.rows = problem, encode, targets, rows
        self.lags, self.short_histories = lags, short_histories and lags > 1
        self.batch_size = min(batch_size, len(rows))
        self.epoch_steps = epoch_steps or math.ceil(len(rows) / self.batch_size)
        varies = self.short_histories or bool(problem.noise_std.any())
        self.fixed = None if varies else encode(problem.inputs(lags))

    def __getstate__(self) -> dict[str, Any]:
        """Other ranks get the inputs, but not the snapshots, which may be larger than memory."""
        examples = replace(self.problem.examples, frames=self.problem.examples.frames[:0])
        left_out: dict[str, Any] = {"snapshots": None, "targets": None}
        return vars(self) | {"problem": replace(self.problem, examples=examples, **left_out)}

    def __len__(self) -> int:
        return self.epoch_steps

    def __iter__(self) -> Iterator[Batch]:
        assert self.trainer is not None
        rank, processes = self.trainer.global_rank, self.trainer.world_size
        # Seeding by epoch lets a resumed run draw what an unbroken one would.
        generator = self.problem.generator(f"epoch {self.trainer.current_epoch}")
        size = math.ceil(self.batch_size / processes) * processes
        passes = math.ceil(self.epoch_steps * size / len(self.rows))
        order = torch.cat(
            [torch.randperm(len(self.rows), generator=generator) for _ in range(passes)]
        )
        for rows in self.rows[order[: self.epoch_steps * size]].split(size):
            features, joined = self._features(rows, generator)
            share = slice(rank, None, processes)
            yield features[share], joined[share], self.targets[rows[share]], rows[share]

    def _features(self, rows: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        if self.fixed is not None:
            return self.fixed[0][rows], self.fixed[1][rows]
        inputs = self.problem.inputs(self.lags, rows, generator)
        if self.short_histories:
            draws = torch.rand(2, len(rows), generator=generator)
            short = (self.lags ** draws[0]).long().minimum(inputs.depth)
            inputs = inputs.cut(short.where(draws[1] < SHORT_HISTORY_SHARE, inputs.depth))
        return self.encode(inputs)

    def train_dataloader(self) -> "ProblemDataModule":
        return self

    def val_dataloader(self) -> DataLoader:
        """One batch, whole on every process, so that all agree on when to stop."""
        rows = self.rows[stratified_indices(len(self.rows), MOST_VALIDATION_ROWS)]
        features, joined = self.encode(self.problem.held_out_inputs[rows])
        batches: Any = [(features, joined, self.targets[rows], rows)]
        return DataLoader(batches, batch_size=None)
