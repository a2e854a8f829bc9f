"""Runs Lightning's `Trainer` on a batch of networks, with flowuq's callbacks beside the user's."""

import signal
import time
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint, EarlyStopping, ModelCheckpoint, ProgressBar
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException
from torch import Tensor
from torch.multiprocessing import ProcessExitedException

from flowuq.console import note, progress
from flowuq.errors import FlowUQError
from flowuq.numerics.sampling import seeded
from flowuq.trainer import Trainer, without_banner

if TYPE_CHECKING:
    from flowuq.models.conv.module import ConvModule, EpisodesDataModule
    from flowuq.models.neural.data import FoldsDataModule
    from flowuq.models.neural.module import NetworkModule

IRRELEVANT_WARNINGS = (
    ".*does not have many workers",  # batches are cut from memory
    "Your `IterableDataset` has `__len__`",  # which matters only with workers
    ".*LeafSpec.* is deprecated",  # PyTorch, to Lightning
    "Grad strides do not match",  # on the biases' axis of length one
    "Checkpoint directory .* is not empty",  # when a run resumes
)


def fit_module(
    module: "NetworkModule | ConvModule",
    data: "FoldsDataModule | EpisodesDataModule",
    settings: Trainer,
    patience: int | None = None,
    description: str = "Training networks",
) -> None:
    """Train, or resume, and leave the module's networks on the CPU with their best weights.

    With `patience`, it stops after that many epochs without a better held-out loss.
    """
    epochs, callbacks = settings.max_epochs or module.settings.epochs, settings.new_callbacks()
    stopping = EarlyStopping("val_loss", patience=patience or epochs, strict=False)
    if stopping.state_key not in [each.state_key for each in callbacks]:
        callbacks.append(stopping)
    if settings.arguments.get("enable_checkpointing") and not _any(callbacks, Checkpoint):
        callbacks.append(ModelCheckpoint())

    marks, resumed = _fingerprint(data.identity), None
    saves = settings.arguments.get("enable_checkpointing", True)
    if saves and settings.folder and settings.checkpoint_seconds is not None:
        name = f"{zlib.crc32(marks.mul(100).round().long().numpy().data):08x}"
        callbacks.append(
            Resumable(settings.folder / "checkpoints" / name, settings.checkpoint_seconds)
        )
        if resumed := callbacks[-1].latest():
            note("Resuming from the last checkpoint.")
    has_bar = settings.arguments.get("enable_progress_bar") or _any(callbacks, ProgressBar)
    callbacks += [] if has_bar else [Progress(description)]
    callbacks.append(Reproducible(marks, data.problem.seed, is_forked=settings.starts_processes))

    trainer = settings.lightning(
        max_epochs=epochs,
        callbacks=callbacks,
        enable_checkpointing=_any(callbacks, Checkpoint),
        enable_progress_bar=has_bar,
        enable_model_summary=False,
        num_sanity_val_steps=0,
        log_every_n_steps=min(50, len(data.train_dataloader())),
    )
    with (
        warnings.catch_warnings(),
        torch.random.fork_rng(devices=[]),
        without_banner(),
        _plain_failures(),
    ):
        for message in IRRELEVANT_WARNINGS:
            warnings.filterwarnings("ignore", message)
        trainer.fit(module, datamodule=data, ckpt_path=resumed, weights_only=True)

    networks = module.networks.cpu().float().requires_grad_(False).eval()
    networks.load_state_dict(module.best or networks.state_dict())
    was_checked = "val_loss" in trainer.callback_metrics
    is_finite = all(weights.isfinite().all() for weights in networks.parameters())
    if not is_finite or (was_checked and not module.best):
        raise FlowUQError("The network's loss was never finite. Lower model.learning_rate.")


class Resumable(ModelCheckpoint):
    """Saves at the end of an epoch, once `seconds` have passed since the last save.

    `train_time_interval` would save within an epoch, whose first batches a resumed run repeats.
    """

    def __init__(self, folder: Path, seconds: float) -> None:
        super().__init__(folder, "{step:012d}", save_on_train_epoch_end=True)
        self.folder, self.seconds, self.saved_at = folder, seconds, time.monotonic()

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        due = time.monotonic() - self.saved_at >= self.seconds and not trainer.should_stop
        if trainer.strategy.reduce_boolean_decision(due):
            super().on_train_epoch_end(trainer, module)
            self.saved_at = time.monotonic()

    def latest(self) -> Path | None:
        """A kill may have cut the newest file short, and then the one before is still there."""
        return max(filter(zipfile.is_zipfile, self.folder.glob("*.ckpt")), default=None)


class Reproducible(pl.Callback):
    """Checks that every process has the same data, and seeds each epoch's dropout."""

    def __init__(self, marks: Tensor, seed: int, is_forked: bool) -> None:
        self.marks, self.seed, self.is_forked = marks, seed, is_forked

    def setup(self, trainer: pl.Trainer, module: pl.LightningModule, stage: str) -> None:
        if self.is_forked:
            # OpenMP's threads do not survive a fork, and a parent that dies sends an interrupt.
            torch.set_num_threads(1)
            signal.signal(signal.SIGINT, signal.default_int_handler)
        marks, resumes = trainer.strategy.broadcast((self.marks, bool(trainer.ckpt_path)))
        if resumes != bool(trainer.ckpt_path) or not marks.allclose(self.marks, atol=0.01):
            raise FlowUQError(
                "The training processes see different data or checkpoints. Give every node the "
                "same command, files and kind of device, and put out on a shared file system."
            )

    def on_train_epoch_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        purpose = f"dropout {trainer.current_epoch} {trainer.global_rank}"
        torch.manual_seed(seeded(self.seed, purpose).initial_seed())


class Progress(pl.Callback):
    """flowuq's own bar, which moves once an epoch."""

    def __init__(self, description: str) -> None:
        self.description, self.shown = description, ExitStack()

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if trainer.is_global_zero:
            self.done = self.shown.enter_context(
                progress(self.description, trainer.max_epochs or 1)
            )

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if trainer.is_global_zero:
            self.done(trainer.current_epoch + 1)

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.shown.close()

    def on_exception(self, trainer: pl.Trainer, module: pl.LightningModule, _: Any) -> None:
        self.shown.close()


def _any(callbacks: list[pl.Callback], kind: type) -> bool:
    return any(isinstance(each, kind) for each in callbacks)


def _fingerprint(tensors: Iterable[Tensor]) -> Tensor:
    """A few numbers that tell one training's data from another's, but overlook round-off.

    A data file may have changed since an interruption, or a POD mode its sign.
    """
    parts = (each.flatten()[:: 1 + each.numel() // 2**20].nan_to_num() for each in tensors)
    waves = (x * torch.arange(len(x)).double().square().sin() for x in parts)
    return torch.stack([each.sum() / (1 + len(each)) ** 0.5 for each in waves])


@contextmanager
def _plain_failures() -> Iterator[None]:
    """Lightning exits with status 0 on SIGTERM, and after one Ctrl-C ignores the next."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except MisconfigurationException as error:
        raise FlowUQError(f"Lightning says: {error} Check callbacks and trainer.") from None
    except ProcessExitedException:
        raise FlowUQError(
            "A training process died, perhaps for lack of memory. Run the same command again to "
            "resume, or lower model.batch_size."
        ) from None
    except RuntimeError as error:
        if not str(error).startswith("Early stopping"):
            raise
        raise FlowUQError(str(error)) from None
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as stop:
        if not isinstance(stop.__context__, KeyboardInterrupt):
            raise
        signal.signal(signal.SIGINT, handler)
        raise KeyboardInterrupt from None
