"""Checkpoints from which a network trains on exactly as if it had not stopped."""

import hashlib
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins import TorchCheckpointIO
from torch import Tensor

from flowuq.files.atomic import replacing


def checkpoint_name(tensors: Iterable[Tensor]) -> str:
    """A file name that tells one training from another, but overlooks round-off.

    A data file may have changed since the interruption, or a POD mode its sign.
    """
    generator = torch.Generator().manual_seed(0)
    marks = []
    for tensor in tensors:
        some = tensor.flatten()[:: 1 + tensor.numel() // 2**20].nan_to_num().double()
        direction = torch.randn(len(some), generator=generator).double()
        marks.append(
            (
                tuple(tensor.shape),
                round(100 * float(some @ direction / direction.norm().clamp(min=1))),
            )
        )
    return f"{hashlib.sha256(repr(marks).encode()).hexdigest()[:16]}.ckpt"


class EpochCheckpoint(Checkpoint):
    """Saves at the end of an epoch, once `seconds` have passed since the last save.

    Lightning's timed checkpoints fall within an epoch, whose first batches a resumed run repeats.
    """

    def __init__(self, path: Path, seconds: float) -> None:
        self.path, self.seconds, self.saved_at = path, seconds, time.monotonic()

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        due = time.monotonic() - self.saved_at >= self.seconds and not trainer.should_stop
        if trainer.strategy.reduce_boolean_decision(due):
            trainer.save_checkpoint(self.path, weights_only=False)
            self.saved_at = time.monotonic()


class AtomicIO(TorchCheckpointIO):
    """Lightning moves its file in from the temporary folder, which a kill can cut short."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        with replacing(Path(path)) as draft, draft.open("wb") as file:
            torch.save(checkpoint, file)
