"""How guided networks train: a robust likelihood, and Muon for their hidden layers."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from flowuq.models.neural.data import Batch
from flowuq.models.neural.layers import mixture
from flowuq.models.neural.module import NetworkModule

if TYPE_CHECKING:
    from flowuq.models.pgml.model import PGML

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class GuidedModule(NetworkModule):
    settings: "PGML"

    def row_losses(self, batch: Batch) -> Tensor:
        """A Laplace likelihood, rounded at zero, so that a solver's stray points do no harm."""
        if self.settings.loss == "square":
            return super().row_losses(batch)
        raw, targets = self(batch.features, batch.joined), batch.targets
        with torch.autocast(raw.device.type, enabled=False):
            loc, scale = (part[:, :, 0] for part in mixture(raw, 1)[1:])
            z = (targets.nan_to_num() - loc) / scale
            if not self.training and (held := batch.held).any():
                # Calibration will rescale each output, so being too sure is no cause to stop.
                excess = (
                    (math.sqrt(2) * z.abs()).where(targets.isfinite(), 1)[held].mean(0).clamp(min=1)
                )
                z, scale = z / excess, scale * excess
            losses = (2 * z.square() + 0.05).sqrt() + (math.sqrt(2) * scale).log()
            if self.training:
                # β-NLL (Seitzer et al. 2022): without it, hard rows such as stall are given up.
                losses = losses * scale.detach().sqrt()
            return (losses * (self.emphasis * targets.isfinite())).mean(-1)

    def optimizer(self) -> torch.optim.Optimizer:
        if self.settings.optimizer == "adam":
            return super().optimizer()
        *hidden, last = (weight for name, weight in self.named_parameters() if "weights" in name)
        biases = [bias for name, bias in self.named_parameters() if "biases" in name]
        rate, decay = self.settings.learning_rate, self.settings.weight_decay
        groups: list[dict[str, Any]] = [
            {"params": hidden, "lr": self.settings.muon_factor * rate, "weight_decay": decay},
            {"params": [last, *biases]},
        ]
        # A fused step would be handed gradients that mixed precision has not yet unscaled.
        fused = self.trainer.precision == "32-true"
        return Muon(groups, rate, betas=(0.9, 0.99), weight_decay=0.0, fused=fused)


class Muon(torch.optim.AdamW):
    """Muon (Jordan et al. 2024) for a first group of (members, inputs, outputs) matrices.

    A matrix steps along its momentum with all singular values set to about one. PyTorch's own
    takes no batches of matrices. The other groups get Adam.
    """

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        group = self.param_groups[0]
        with torch.no_grad():
            for weights in group["params"]:
                if "momentum" not in (state := self.state[weights]):
                    state.update(momentum=torch.zeros_like(weights), step=torch.zeros(()))
                momentum = state["momentum"].lerp_(weights.grad, 1 - MOMENTUM)
                direction = _orthogonalised(weights.grad.lerp(momentum, MOMENTUM))
                weights.mul_(1 - group["lr"] * group["weight_decay"])
                weights.sub_(direction, alpha=group["lr"])
                weights.grad = None  # so that Adam passes over it
        super().step()
        return loss


def _orthogonalised(matrices: Tensor) -> Tensor:
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    a, b, c = NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if is_tall else x
