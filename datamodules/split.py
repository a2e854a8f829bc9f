"""Test data and held-out blocks: from the end in time, or whole trajectories."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from flowuq.datamodules.snapshots import Snapshots
from flowuq.errors import FlowUQError
from flowuq.schema.settings import Settings


@dataclass(frozen=True)
class Split(Settings):
    test: NonNegativeFloat
    train: PositiveInt | None
    blocks: Annotated[int, Field(ge=2, le=20)]

    def __post_init__(self) -> None:
        if self.test >= 1 and self.test % 1:
            raise FlowUQError(
                f"split.test is {self.test}. Give a whole count, or a fraction below 1."
            )

    def __call__(self, snapshots: Snapshots) -> tuple[Snapshots, Snapshots | None]:
        """The training data, and the test data that follows it."""
        groups, kind = np.arange(len(snapshots.values)), "snapshots"
        if snapshots.trajectory is not None and snapshots.trajectory[-1] > 0:
            groups, kind = snapshots.trajectory, "trajectories"
        count = int(groups[-1]) + 1
        test = max(1, round(self.test * count)) if 0 < self.test < 1 else int(self.test)
        train = self.train or count - test
        if train < 1 or train + test > count:
            raise FlowUQError(
                f"The data has {count} {kind}, too few to test on {test} and train on "
                f"{self.train or 'the rest'}. Lower split.test or split.train."
            )
        start, end = np.searchsorted(groups, [count - test - train, count - test])
        tested = some_rows(snapshots, slice(end, None)) if test else None
        return some_rows(snapshots, slice(start, end)), tested

    def held_out_blocks(self, rows: int, trajectory: np.ndarray | None) -> Tensor:
        """(rows,): the block of each training row. Several trajectories are never cut."""
        groups = torch.arange(rows)
        if trajectory is not None and trajectory[0] != trajectory[rows - 1]:
            groups = torch.tensor(trajectory[:rows]).unique(return_inverse=True)[1]
        count = int(groups[-1]) + 1
        return groups * min(self.blocks, count) // count


def two_or_more(blocks: Tensor) -> Tensor:
    """The (rows,) blocks; or, if all rows are of one, its two halves."""
    return blocks if len(blocks.unique()) > 1 else torch.arange(len(blocks)) * 2 // len(blocks)


def some_rows(snapshots: Snapshots, rows: slice | np.ndarray) -> Snapshots:
    return replace(
        snapshots,
        values=snapshots.values[rows],
        time=snapshots.time[rows],
        trajectory=None if snapshots.trajectory is None else snapshots.trajectory[rows],
        sensed=snapshots.sensed and some_rows(snapshots.sensed, rows),
        measured=None if snapshots.measured is None else snapshots.measured.iloc[rows],
        probes=snapshots.probes and snapshots.probes.of_snapshots(rows),
    )
