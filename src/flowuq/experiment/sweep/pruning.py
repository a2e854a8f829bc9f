"""Ends a trial whose networks fall behind those of earlier trials."""

import optuna
import pytorch_lightning as pl


class Pruning(pl.Callback):
    def __init__(self, trial: optuna.Trial) -> None:
        self.trial = trial

    def on_validation_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if not trainer.is_global_zero:
            return
        self.trial.report(float(trainer.callback_metrics["val_loss"]), trainer.current_epoch)
        if self.trial.should_prune():
            raise optuna.TrialPruned(
                f"Its held-out loss was above the median after {trainer.current_epoch + 1} epochs."
            )
