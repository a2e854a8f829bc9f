"""The LightningModule: a batch of networks, their loss and their optimiser."""

import math
from typing import TYPE_CHECKING, Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor

from flowuq.models.neural.data import Batch
from flowuq.models.neural.layers import Networks, mixture

if TYPE_CHECKING:
    from flowuq.models.neural.network import Network


class NetworkModule(pl.LightningModule):
    """Logs `train_loss` and `val_loss` at each validation. `emphasis` weights the outputs.

    All networks keep their weights from the epoch with the least held-out loss overall, so one
    that trains on every row stops where its siblings say.
    """

    emphasis: Tensor

    def __init__(self, networks: Networks, settings: "Network", emphasis: Tensor) -> None:
        super().__init__()
        self.networks, self.settings = networks, settings
        self.register_buffer("emphasis", emphasis, persistent=False)
        self.best: dict[str, Tensor] = {}
        self.curves: dict[str, list[float]] = {"train_loss": [], "val_loss": []}

    # Extra state travels with checkpoints, and back from the processes of DDP.
    def get_extra_state(self) -> dict[str, Any]:
        return {"best": self.best, "curves": self.curves}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.best, self.curves = state["best"], state["curves"]

    def forward(self, features: Tensor, joined: Tensor) -> Tensor:
        return self.networks(features, joined)

    def row_losses(self, batch: Batch) -> Tensor:
        """(networks, rows): −log p(target | input), or the square error, per output."""
        raw, targets = self(batch.features, batch.joined), batch.targets
        with torch.autocast(raw.device.type, enabled=False):
            log_weights, loc, scale = mixture(raw, self.settings.components)
            emphasis = (self.emphasis * targets.isfinite())[:, None]
            error = targets.nan_to_num()[:, None] - loc
            if self.settings.loss == "square":
                return (error.square() * emphasis).mean((-1, -2))

            def misfits(scale: Tensor) -> Tensor:
                return ((error / scale).square() / 2 + scale.log()) * emphasis

            each = misfits(scale)
            if self.settings.loss == "weighted" and self.training and loc.shape[-2] == 1:
                return (scale.detach() * each).mean((-1, -2))  # as below, with no shares to find
            if self.settings.loss == "weighted":
                shares = (log_weights - each.sum(-1)).detach().softmax(-1)[..., None]
                if self.training:
                    # β-NLL (Seitzer et al. 2022): the plain likelihood gives up on what is hard.
                    size = (log_weights.exp()[..., None] * scale).sum(-2, keepdim=True).detach()
                    each = each - log_weights[..., None] / loc.shape[-1]
                    return (shares * size * each).sum(-2).mean(-1)
                # Calibration will rescale each output, so being too sure is no cause to stop.
                if (held := batch.held).any():
                    square = (
                        (shares * (error / scale).square()).sum(-2).where(emphasis[:, 0] > 0, 1)
                    )
                    each = misfits(scale * square[held].mean(0).clamp(min=1).sqrt())
            log_density = (log_weights - each.sum(-1)).logsumexp(-1) / loc.shape[-1]
            return math.log(2 * math.pi) / 2 - log_density

    def training_step(self, batch: Batch) -> Tensor:
        return (self.row_losses(batch) * batch.fitted).mean(1).sum()

    def on_train_batch_end(self, *_: Any) -> None:
        # Left alone, Lightning would end within the epoch and skip its validation.
        if self.global_step == self.trainer.max_steps:
            self.trainer.should_stop = True

    def validation_step(self, batch: Batch) -> None:
        losses, has_held_out = self.row_losses(batch), batch.held.any()
        train = losses[batch.fitted].mean()
        validation = losses[batch.held].mean() if has_held_out else train
        latest = {"train_loss": train, "val_loss": validation.where(train.isfinite(), math.nan)}
        self.log_dict(latest, batch_size=len(batch.targets), prog_bar=True, sync_dist=True)
        if self.trainer.sanity_checking or not latest["val_loss"].isfinite():
            return
        if not has_held_out or validation < min(self.curves["val_loss"], default=math.inf):
            self.best = {name: each.clone() for name, each in self.networks.state_dict().items()}
        for name, loss in latest.items():
            self.curves[name].append(float(loss))

    def optimizer(self) -> torch.optim.Optimizer:
        groups: list[dict[str, Any]] = [{"params": []}, {"params": [], "weight_decay": 0.0}]
        for name, parameter in self.named_parameters():
            groups["bias" in name or parameter.ndim < 2]["params"].append(parameter)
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
            rising = (step + 1) / max(1, self.settings.warm_up * steps)
            return min(rising, (1 + math.cos(math.pi * step / steps)) / 2)

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }
