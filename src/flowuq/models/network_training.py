"""Trains a batch of networks with Lightning."""

import logging
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from flowuq.console import note, progress
from flowuq.datamodules.module import Batch, ProblemDataModule
from flowuq.errors import FlowUQError
from flowuq.models.layers import Layers, mixture
from flowuq.trainer import Trainer

if TYPE_CHECKING:
    from flowuq.models.network import Network

CHECKPOINT_INTERVAL = timedelta(seconds=30)
WARM_UP = 0.05


class NetworkModule(pl.LightningModule):
    """`fitted` and `held` are (networks, rows): what each network trains on and is checked on.

    All networks keep their weights from the epoch with the least held-out loss overall, so one
    that trains on every row stops where its siblings say.
    """

    fitted: Tensor
    held: Tensor
    emphasis: Tensor
    best: Tensor
    losses: Tensor

    def __init__(
        self,
        layers: Layers,
        settings: "Network",
        fitted: Tensor,
        held: Tensor,
        emphasis: Tensor,
        epochs: int,
    ) -> None:
        super().__init__()
        self.template, self.settings, self.epochs = (
            replace(layers, weights=(), biases=()),
            settings,
            epochs,
        )
        self.weights, self.biases = (
            nn.ParameterList(layers.weights),
            nn.ParameterList(layers.biases),
        )
        for name, value in {"fitted": fitted, "held": held, "emphasis": emphasis}.items():
            self.register_buffer(name, value, persistent=False)
        # As buffers, these travel with checkpoints and come back from other processes.
        self.register_buffer("best", nn.utils.parameters_to_vector(self.parameters()).detach())
        self.register_buffer("losses", torch.full((epochs, 2), math.nan))

    def layers(self) -> Layers:
        return replace(self.template, weights=tuple(self.weights), biases=tuple(self.biases))

    def row_losses(self, batch: Batch) -> Tensor:
        """(networks, rows): −log p(target | input), or the square error, per output."""
        features, joined, targets, _ = batch
        raw = self.layers()(features, joined)
        with torch.autocast(raw.device.type, enabled=False):
            log_weights, loc, scale = mixture(raw, self.settings.components)
            emphasis = (self.emphasis * targets.isfinite())[:, None]
            error = targets.nan_to_num()[:, None] - loc
            if self.settings.loss == "square":
                return (error.square() * emphasis).mean((-1, -2))
            misfit = (((error / scale).square() / 2 + scale.log()) * emphasis).sum(-1)
            return math.log(2 * math.pi) / 2 - (log_weights - misfit).logsumexp(-1) / loc.shape[-1]

    def training_step(self, batch: Batch) -> Tensor:
        return (self.row_losses(batch) * self.fitted[:, batch[-1]]).mean(1).sum()

    def validation_step(self, batch: Batch) -> None:
        losses, rows, epoch = self.row_losses(batch), batch[-1], self.current_epoch
        train = losses[self.fitted[:, rows]].mean()
        validation = losses[self.held[:, rows]].mean() if self.held.any() else train
        self.losses[epoch] = torch.stack([train, validation]).nan_to_num(nan=math.inf)
        self.log("val_loss", validation, batch_size=len(rows))
        best_epoch = int(self.losses[: epoch + 1, 1].argmin()) if self.held.any() else epoch
        if best_epoch == epoch:
            self.best.copy_(nn.utils.parameters_to_vector(self.parameters()))
        if epoch - best_epoch >= self.settings.patience or not train.isfinite():
            self.trainer.should_stop = True

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = torch.optim.AdamW(
            [{"params": self.weights}, {"params": self.biases, "weight_decay": 0.0}],
            lr=self.settings.learning_rate,
            weight_decay=self.settings.weight_decay,
            fused=True,
        )
        if self.settings.schedule == "constant":
            return optimizer
        steps = self.trainer.estimated_stepping_batches

        def factor(step: int) -> float:
            return min((step + 1) / (WARM_UP * steps), (1 + math.cos(math.pi * step / steps)) / 2)

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }


class _Progress(pl.Callback):
    def __init__(self, done: Callable[[float], None]) -> None:
        self.done = done

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.done(trainer.current_epoch + 1)


@contextmanager
def _quiet() -> Iterator[None]:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        yield


def optimise(
    module: NetworkModule, data: ProblemDataModule, settings: Trainer
) -> tuple[Layers, dict[str, list[float]]]:
    """The best weights, on the CPU, and the losses by epoch."""
    callbacks, resume = list(settings.callbacks), None
    if folder := settings.checkpoints:
        callbacks.append(
            ModelCheckpoint(
                folder,
                "network",
                train_time_interval=CHECKPOINT_INTERVAL,
                enable_version_counter=False,
            )
        )
        if (folder / "network.ckpt").exists():
            resume = folder / "network.ckpt"
            note("Resuming from the last checkpoint.")
    with _quiet(), progress("Training networks", module.epochs) as done:
        if settings.devices == 1:
            callbacks.append(_Progress(done))
        pl.Trainer(
            accelerator=settings.device,
            devices=settings.devices,
            strategy="auto" if settings.devices == 1 else "ddp_spawn",
            precision=settings.precision,
            max_epochs=module.epochs,
            callbacks=callbacks,
            enable_checkpointing=bool(folder),
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
        ).fit(module, datamodule=data, ckpt_path=resume, weights_only=True)

    module.cpu().requires_grad_(False)
    nn.utils.vector_to_parameters(module.best, module.parameters())
    losses = module.losses[~module.losses[:, 0].isnan()]
    if not (losses[:, 1].isfinite().any() and module.best.isfinite().all()):
        raise FlowUQError("The network's loss was never finite. Lower model.learning_rate.")
    losses = losses[losses.isfinite().all(1)]
    weights, biases = (tuple(t.data for t in part) for part in (module.weights, module.biases))
    curves = {"train_loss": losses[:, 0].tolist(), "val_loss": losses[:, 1].tolist()}
    return replace(module.template, weights=weights, biases=biases), curves
