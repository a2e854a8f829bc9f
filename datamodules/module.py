"""LightningDataModules: batches of a problem, and a source that is made into one."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from flowuq.datamodules.examples import Inputs, Targets
from flowuq.datamodules.noise import with_test_noise
from flowuq.datamodules.offsets import window_depth
from flowuq.datamodules.problem import Problem
from flowuq.datamodules.snapshots import Snapshots, Source
from flowuq.errors import FlowUQError

if TYPE_CHECKING:
    from flowuq.training.pipeline import Pipeline


class Batches(IterableDataset):
    """Whole batches, cut from tensors in memory: far quicker than collating rows."""

    def __init__(self, count: int, batches: Callable[[], Iterator[Any]]) -> None:
        self.count, self.batches = count, batches

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Any]:
        return self.batches()

    def loader(self) -> DataLoader:
        return DataLoader(self, batch_size=None)


class ProblemDataModule(pl.LightningDataModule):
    """Shuffled batches of `training_rows`, under a fresh draw of sensor noise each time.

    Every process of a distributed run draws the same batch and takes its own share of it, so the
    gradients are those of one process.
    """

    problem: Problem
    training_rows: Tensor

    def __init__(self, batch_size: int, epoch_steps: int | None = None) -> None:
        super().__init__()
        self.batch_size, self.epoch_steps = batch_size, epoch_steps
        self._passes = 0

    def batch(self, rows: Tensor, generator: torch.Generator, share: slice) -> Any:
        """The `share` of a training batch of these rows."""
        raise NotImplementedError

    def train_dataloader(self) -> DataLoader:
        return Batches(self._steps, self._epoch).loader()

    @property
    def _steps(self) -> int:
        return self.epoch_steps or math.ceil(len(self.training_rows) / self.batch_size)

    def _epoch(self) -> Iterator[Any]:
        trainer, count = self.trainer, len(self.training_rows)
        rank, processes = (trainer.global_rank, trainer.world_size) if trainer else (0, 1)
        # Seeding by epoch lets a resumed run draw what an unbroken one would.
        epoch, self._passes = trainer.current_epoch if trainer else self._passes, self._passes + 1
        generator = self.problem.generator(f"epoch {epoch}")
        size = math.ceil(min(self.batch_size, count) / processes) * processes
        shuffles = range(math.ceil(self._steps * size / count))
        order = torch.cat([torch.randperm(count, generator=generator) for _ in shuffles])
        for rows in self.training_rows[order[: self._steps * size]].split(size):
            yield self.batch(rows, generator, slice(rank, None, processes))


class FlowDataModule(ProblemDataModule):
    """A source, split, read by sensors and standardised as `pipeline` says, for any `Trainer`.

    A batch is float32 `(windows, fields)`: (batch, lags, sensors), oldest first, and
    (batch, points). Where the task has parameters, they come third. The last held-out block is
    the validation data.
    """

    def __init__(self, source: Source | Snapshots, pipeline: "Pipeline", batch_size: int) -> None:
        super().__init__(batch_size)
        self.source, self.pipeline = source, pipeline

    def prepare_data(self) -> None:
        """Simulates or downloads, on one process, so that the others find it in the cache."""
        if isinstance(self.source, Source):
            self.source = self.source.load_with_settings()

    def setup(self, stage: str | None = None) -> None:
        if hasattr(self, "problem"):
            return
        whole = self.source.load_with_settings() if isinstance(self.source, Source) else self.source
        training, self._test = self.pipeline.split(whole)
        self.sensors = self.pipeline.place(training)
        self.problem = self.pipeline.pose(training, self.sensors)
        self.training_rows = self.problem.fitted[-1].nonzero()[:, 0]

    @property
    def sizes(self) -> tuple[int, int, int]:
        """Lags, sensors and points."""
        self.setup()
        return self.problem.lags, len(self.problem.sensors.names), self.problem.targets.width

    def batch(self, rows: Tensor, generator: torch.Generator, share: slice) -> tuple[Tensor, ...]:
        inputs = self.problem.inputs(self.problem.lags, rows, generator)
        return self._as_batch(inputs[share], self.problem.targets[rows[share]])

    def val_dataloader(self) -> DataLoader:
        problem = self.problem
        rows = problem.held[-1].nonzero()[:, 0]
        return self._in_order(rows, problem.held_out_inputs.__getitem__, problem.targets)

    def test_dataloader(self) -> DataLoader:
        if self._test is None:
            raise FlowUQError("There is no test data. Set split.test above 0.")
        problem, examples = self.problem, self.pipeline.task.examples(self._test, self.sensors)
        series, _ = with_test_noise(examples.series, problem)
        readings = problem.reading_scaling(series.readings).nan_to_num()
        depth = window_depth(problem.offsets, series.depth)
        known = readings, depth, problem.parameter_scaling(series.parameters)
        frames = replace(problem.targets.frames, values=examples.frames)
        return self._in_order(
            torch.arange(len(examples.index)),
            lambda rows: Inputs.gather(*known, examples.asked[rows], problem.offsets),
            Targets(frames, torch.from_numpy(examples.index)),
        )

    predict_dataloader = test_dataloader

    def _in_order(
        self, rows: Tensor, inputs: Callable[[Tensor], Inputs], targets: Targets
    ) -> DataLoader:
        parts = rows.split(self.batch_size)
        return Batches(
            len(parts), lambda: (self._as_batch(inputs(part), targets[part]) for part in parts)
        ).loader()

    def _as_batch(self, inputs: Inputs, targets: Tensor) -> tuple[Tensor, ...]:
        batch = inputs.windows[:, self.problem.offsets.argsort()].float(), targets
        return (*batch, inputs.parameters.float()) if inputs.parameters.shape[1] else batch
