"""The LightningModule of `model=conv`: its losses, and a schedule that keeps to a time budget."""

import math
import time
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from flowuq.datamodules.module import Batches
from flowuq.models.conv.episodes import Episodes, Piece
from flowuq.models.conv.network import FilterNetwork, State

if TYPE_CHECKING:
    from flowuq.models.conv.model import Conv

WARM_UP_STEPS, STEADY_SHARE = 5, 0.3
LIKELIHOOD_WEIGHT = 0.1


class EpisodesDataModule(pl.LightningDataModule):
    """Each epoch, and each process of a distributed run, draws its own episodes."""

    def __init__(self, episodes: Episodes, epoch_steps: int, steps_before: int) -> None:
        super().__init__()
        self.episodes, self.epoch_steps, self.steps_before = episodes, epoch_steps, steps_before
        self.problem, self.validation = episodes.problem, episodes.validation

    @property
    def identity(self) -> tuple[Tensor, ...]:
        first = self.validation[0]
        return first.truth, first.value, torch.tensor([float(self.steps_before)] * 2)

    def train_dataloader(self) -> DataLoader:
        return Batches(self.epoch_steps, self._epoch).loader()

    def val_dataloader(self) -> DataLoader:
        """Whole on every process, so that all agree on when to stop."""
        return Batches(len(self.validation), self.validation.__iter__).loader()

    def _epoch(self) -> Iterator[Piece]:
        assert self.trainer is not None
        done = self.steps_before + self.trainer.current_epoch * self.epoch_steps
        generator = self.problem.generator(f"episodes {done} {self.trainer.global_rank}")
        yield from islice(self.episodes.batches(generator, done), self.epoch_steps)


class ConvModule(pl.LightningModule):
    """Logs `train_loss` and `val_loss`: the rms error, relative to the field's fluctuation."""

    emphasis: Tensor

    def __init__(self, network: FilterNetwork, settings: "Conv", emphasis: Tensor) -> None:
        """`emphasis` is (values,): what each counts for, and zero where masked."""
        super().__init__()
        self.networks, self.settings = network, settings
        self.register_buffer("emphasis", emphasis, persistent=False)
        self.best: dict[str, Tensor] = {}
        self.curves: dict[str, list[float]] = {"train_loss": [], "val_loss": []}
        self.progress = self.pace = self.seconds = 0.0
        """The share of the schedule that is done, what an epoch adds to it, and the time spent."""
        self.states: dict[bool, State] = {}
        """Where the last piece ended, in training and not, as validation may come between two."""
        self.sums = {name: torch.zeros(2) for name in self.curves}

    # Extra state travels with checkpoints, and back from the processes of DDP.
    def get_extra_state(self) -> dict[str, Any]:
        return {k: getattr(self, k) for k in ("best", "curves", "progress", "pace", "seconds")}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)

    def on_fit_start(self) -> None:
        self.networks.torus = self.networks.torus.to(self.device)
        self.work = self.settings.working_dtype(self.device)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        settings = self.settings
        return torch.optim.Muon(
            self.parameters(),
            settings.learning_rate,
            settings.weight_decay,
            momentum=0.9,
            adjust_lr_fn="match_rms_adamw",
        )

    def on_train_epoch_start(self) -> None:
        """Spread what is left of the schedule over the epochs that there is time and cause for."""
        trainer, settings, losses = self.trainer, self.settings, self.curves["val_loss"]
        done, self.started = trainer.current_epoch, time.monotonic()
        left = float((trainer.max_epochs or 1) - done)
        if trainer.max_steps > 0:
            left = min(left, (trainer.max_steps - trainer.global_step) / settings.epoch_steps)
        if done:
            left = min(left, (settings.seconds - self.seconds) * done / self.seconds)
        pace = (1 - self.progress) / max(1, math.floor(left))
        if losses and len(losses) - losses.index(min(losses)) > settings.patience:
            pace = max(pace, 4 / settings.patience)
        # The clock differs between processes, and their weights must not.
        self.pace = trainer.strategy.broadcast(min(pace, 1 - self.progress))

    def on_train_batch_start(self, piece: Piece, index: int) -> None:
        progress = self.progress + self.pace * index / self.settings.epoch_steps
        rising = (self.global_step + 1) / WARM_UP_STEPS
        falling = (1 - progress) / (1 - STEADY_SHARE)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.settings.learning_rate * min(1, rising, falling)

    def on_train_batch_end(self, *_: Any) -> None:
        # Left alone, Lightning would end within the epoch and skip its validation.
        is_late = self.seconds + time.monotonic() - self.started > 1.1 * self.settings.seconds
        if self.trainer.strategy.broadcast(is_late) or self.global_step == self.trainer.max_steps:
            self.trainer.should_stop = True

    def on_train_epoch_end(self) -> None:
        self.progress += self.pace
        self.seconds += time.monotonic() - self.started
        self.trainer.should_stop |= self.progress > 1 - 1e-9

    def training_step(self, piece: Piece) -> Tensor:
        """Errors count by their rms in each frame, so that no rare event rules the gradient."""
        is_known = piece.truth.isfinite()
        truth, weights = piece.truth.nan_to_num(), self._weights(is_known)
        loss = truth.new_zeros(())
        for step, state in self._played(piece):
            own, error = weights[:, step], truth[:, step] - state.mean
            size = _rms(error, own)
            misfit = (error.detach() * (-state.log_std).exp()).square() / 2 + state.log_std
            ahead = _rms(truth[:, step + 1] - state.forecast, weights[:, step + 1])
            likelihood = LIKELIHOOD_WEIGHT * size.detach() * (misfit * own).sum(1)
            loss = loss + (size + ahead + likelihood).mean() / piece.rows.shape[1]
            self._count("train_loss", size.detach(), piece, step)
        return loss + self._energy_score(state, error.detach(), is_known[:, step])

    def _energy_score(self, state: State, error: Tensor, is_known: Tensor) -> Tensor:
        """E|X − y| − E|X − X'| / 2 at each point and of each wave, from two draws of the error."""
        torus, half = self.networks.torus, torch.arange((len(error) + 1) // 2)
        twice = State(*(part[half.repeat(2)] for part in state))
        noise = torch.randn(2 * len(half), self.networks.noise_size, device=self.device)
        first, second = self.networks.errors(twice, noise, self.work).chunk(2)
        gaps = torch.stack([first - error[half], second - error[half], first - second])
        gaps = gaps * is_known[half]
        by_point = gaps.abs().mean((1, 2))
        by_wave = (torus.spectrum(gaps).abs() / torus.amplitude).flatten(1).mean(1)
        return (by_point + by_wave) @ gaps.new_tensor([0.5, 0.5, -0.5])

    def validation_step(self, piece: Piece) -> None:
        truth, weights = piece.truth.nan_to_num(), self._weights(piece.truth.isfinite())
        for step, state in self._played(piece):
            self._count(
                "val_loss", _rms(truth[:, step] - state.mean, weights[:, step]), piece, step
            )

    def _played(self, piece: Piece) -> Iterator[tuple[int, State]]:
        """Each step of a piece, and the state after it. No gradient reaches the piece before."""
        state = self.networks.start(piece.order)
        if not piece.is_first.all():
            before, goes_on = self.states[self.training], ~piece.is_first
            state = state._replace(
                memory=before.memory.detach() * goes_on.view(-1, *[1] * (state.memory.ndim - 1)),
                forecast=before.forecast.detach() * goes_on[:, None],
            )
        for step in range(piece.rows.shape[1]):
            state = self.states[self.training] = self.networks(state, piece.seen(step), self.work)
            yield step, state

    def _weights(self, is_known: Tensor) -> Tensor:
        """Of (..., values), summing to one in each frame that shows any."""
        weights = self.emphasis * is_known
        return weights / weights.sum(-1, keepdim=True).clamp(min=1e-12)

    def _count(self, name: str, sizes: Tensor, piece: Piece, step: int) -> None:
        """A frame that is all gaps has no error, and must not pass for a perfect one."""
        counts = (piece.rows[:, step] >= 0) & piece.truth[:, step].isfinite().any(1)
        counted = torch.stack([(sizes.square() * counts).sum(), counts.sum()])
        self.sums[name] = self.sums[name].to(counted) + counted

    def on_validation_epoch_end(self) -> None:
        latest = {name: (total / count).sqrt() for name, (total, count) in self.sums.items()}
        # A validation that is cut short, as by `fast_dev_run`, may end within its lead-in.
        has_counted = self.sums["val_loss"][1] > 0
        self.sums = {name: torch.zeros(2) for name in self.curves}
        if self.trainer.sanity_checking or not has_counted:
            return
        self.log_dict(latest, prog_bar=True, sync_dist=True)
        if not latest["val_loss"].isfinite():
            return
        if latest["val_loss"] < min(self.curves["val_loss"], default=math.inf):
            self.best = {name: each.clone() for name, each in self.networks.state_dict().items()}
        for name, loss in latest.items():
            self.curves[name].append(float(loss))


def _rms(error: Tensor, weights: Tensor) -> Tensor:
    return ((error.square() * weights).sum(1) + 1e-12).sqrt()
