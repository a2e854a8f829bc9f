"""Trains a batch of networks with Lightning."""

import logging
import math
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import SIGTERMException
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from flowuq.commands.console import note, progress
from flowuq.datamodules.module import Batch, ProblemDataModule
from flowuq.errors import FlowUQError
from flowuq.models.neural.checkpoints import AtomicIO, EpochCheckpoint, checkpoint_name
from flowuq.models.neural.layers import Layers, mixture
from flowuq.trainer import Trainer

if TYPE_CHECKING:
    from flowuq.models.neural.network import Network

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
        # As buffers, these travel with checkpoints.
        self.register_buffer("best", nn.utils.parameters_to_vector(self.parameters()).detach())
        self.register_buffer("losses", torch.full((epochs, 2), math.nan))

    def layers(self) -> Layers:
        return replace(self.template, weights=tuple(self.weights), biases=tuple(self.biases))

    def row_losses(self, batch: Batch) -> Tensor:
        """(networks, rows): −log p(target | input), or the square error, per output."""
        features, joined, targets, rows = batch
        raw = self.layers()(features, joined)
        with torch.autocast(raw.device.type, enabled=False):
            log_weights, loc, scale = mixture(raw, self.settings.components)
            emphasis = (self.emphasis * targets.isfinite())[:, None]
            error = targets.nan_to_num()[:, None] - loc
            if self.settings.loss == "square":
                return (error.square() * emphasis).mean((-1, -2))

            def misfits(scale: Tensor) -> Tensor:
                return ((error / scale).square() / 2 + scale.log()) * emphasis

            each = misfits(scale)
            if self.settings.loss == "weighted":
                shares = (log_weights - each.sum(-1)).detach().softmax(-1)[..., None]
                if self.training:
                    # β-NLL (Seitzer et al. 2022): the plain likelihood gives up on what is hard.
                    size = (log_weights.exp()[..., None] * scale).sum(-2, keepdim=True).detach()
                    each = each - log_weights[..., None] / loc.shape[-1]
                    return (shares * size * each).sum(-2).mean(-1)
                # Calibration will rescale each output, so being too sure is no cause to stop.
                if (held := self.held[:, rows]).any():
                    square = (
                        (shares * (error / scale).square()).sum(-2).where(emphasis[:, 0] > 0, 1)
                    )
                    each = misfits(scale * square[held].mean(0).clamp(min=1).sqrt())
            log_density = (log_weights - each.sum(-1)).logsumexp(-1) / loc.shape[-1]
            return math.log(2 * math.pi) / 2 - log_density

    def training_step(self, batch: Batch) -> Tensor:
        return (self.row_losses(batch) * self.fitted[:, batch[-1]]).mean(1).sum()

    def on_train_batch_end(self, *_: Any) -> None:
        # Left alone, Lightning would end within the epoch and skip its validation.
        if self.global_step == self.trainer.max_steps:
            self.trainer.should_stop = True

    def validation_step(self, batch: Batch) -> None:
        losses, rows, epoch = self.row_losses(batch), batch[-1], self.current_epoch
        train = losses[self.fitted[:, rows]].mean()
        validation = losses[self.held[:, rows]].mean() if self.held.any() else train
        self.losses[epoch] = torch.stack([train, validation]).nan_to_num(nan=math.inf)
        self.log("val_loss", validation, batch_size=len(rows))
        best_epoch = int(self.losses[: epoch + 1, 1].argmin()) if self.held.any() else epoch
        if best_epoch == epoch:
            self.best.copy_(nn.utils.parameters_to_vector(self.parameters()))
        is_over = epoch - best_epoch >= self.settings.patience or not train.isfinite()
        if self.trainer.strategy.reduce_boolean_decision(is_over, all=False):
            self.trainer.should_stop = True

    def optimizer(self) -> torch.optim.Optimizer:
        groups: list[dict[str, Any]] = [
            {"params": self.weights},
            {"params": self.biases, "weight_decay": 0.0},
        ]
        return torch.optim.AdamW(
            groups,
            lr=self.settings.learning_rate,
            weight_decay=self.settings.weight_decay,
            # In mixed precision, Lightning cannot clip a fused optimiser's gradients.
            fused=not self.trainer.gradient_clip_val,
        )

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = self.optimizer()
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
        # DDP says this of the biases' axis of length one, whose stride means nothing.
        warnings.filterwarnings("ignore", "Grad strides do not match")
        yield


@contextmanager
def _interruptible() -> Iterator[None]:
    """Lightning exits with status 0 on SIGTERM, and after one Ctrl-C ignores the next."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as stop:
        if not isinstance(stop.__context__, KeyboardInterrupt):
            raise
        signal.signal(signal.SIGINT, handler)
        raise KeyboardInterrupt from None


def _fit(
    module: NetworkModule, data: ProblemDataModule, settings: Trainer, checkpoint: Path | None
) -> tuple[Tensor, Tensor]:
    """One process's part of the training. Gives the module's `best` and `losses`."""
    callbacks = list(settings.callbacks)
    if checkpoint and settings.checkpoint_seconds is not None:
        callbacks.append(EpochCheckpoint(checkpoint, settings.checkpoint_seconds))
    with _quiet(), _interruptible(), ExitStack() as shown:
        trainer = pl.Trainer(
            accelerator=settings.device,
            devices=settings.devices,
            strategy=DDPStrategy(broadcast_buffers=False) if settings.is_distributed else "auto",
            precision=settings.precision,
            max_epochs=module.epochs,
            callbacks=callbacks,
            # Inside a Slurm job, Lightning would otherwise expect srun to have started the ranks.
            plugins=[LightningEnvironment(), AtomicIO()],
            enable_checkpointing=any(isinstance(each, Checkpoint) for each in callbacks),
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            **settings.passed_on,
        )
        if trainer.local_rank == 0:
            done = shown.enter_context(progress("Training networks", module.epochs))
            trainer.callbacks.append(_Progress(done))  # type: ignore[attr-defined]
        resume = checkpoint if checkpoint and checkpoint.exists() else None
        trainer.fit(module, datamodule=data, ckpt_path=resume, weights_only=True)
    return module.best.cpu(), module.losses.cpu()


def optimise(
    module: NetworkModule, data: ProblemDataModule, settings: Trainer
) -> tuple[Layers, dict[str, list[float]]]:
    """The best weights, on the CPU, and the losses by epoch."""
    checkpoint = None
    if settings.checkpoints:
        validation = data.val_dataloader().dataset[0]
        checkpoint = settings.checkpoints / checkpoint_name([module.best, *validation])
        if checkpoint.exists():
            note("Resuming from the last checkpoint.")
    fit = partial(_fit, module, data, settings, checkpoint)
    if settings.is_distributed:
        from flowuq.models.neural.ranks import on_every_rank

        module.best, module.losses = on_every_rank(fit, settings.devices, settings.device)
    else:
        fit()

    module.cpu().requires_grad_(False)
    nn.utils.vector_to_parameters(module.best, module.parameters())
    losses = module.losses[~module.losses[:, 0].isnan()]
    if not (losses[:, 1].isfinite().any() and module.best.isfinite().all()):
        raise FlowUQError("The network's loss was never finite. Lower model.learning_rate.")
    losses = losses[losses.isfinite().all(1)]
    weights, biases = (tuple(t.data for t in part) for part in (module.weights, module.biases))
    curves = {"train_loss": losses[:, 0].tolist(), "val_loss": losses[:, 1].tolist()}
    return replace(module.template, weights=weights, biases=biases), curves
