"""`logger=csv`, `tensorboard`, or the `_target_` of any other Lightning logger."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from flowuq.errors import FlowUQError
from flowuq.experiment.tracking.base import Logger, SweepInfo, Tracker
from flowuq.schema.targets import instantiate, subclass


@dataclass(frozen=True)
class LightningLogger(Logger):
    node: dict[str, Any]

    def __post_init__(self) -> None:
        from pytorch_lightning.loggers import TensorBoardLogger

        has_writer = find_spec("tensorboard") or find_spec("tensorboardX")
        if issubclass(self._class, TensorBoardLogger) and not has_writer:
            raise FlowUQError('TensorBoard needs an extra: pip install "flowuq[tensorboard]".')
        try:
            inspect.signature(self._class).bind(**self._arguments(Path()))
        except TypeError as error:
            raise FlowUQError(f"logger {error}. Check its settings.") from None

    @property
    def _class(self) -> type:
        from pytorch_lightning import loggers

        return subclass(self.node.get("_target_"), "logger._target_", loggers.Logger)

    @property
    def is_wandb(self) -> bool:
        from pytorch_lightning.loggers import WandbLogger

        return issubclass(self._class, WandbLogger)

    def _arguments(self, logs: Path) -> dict[str, Any]:
        named = inspect.signature(self._class).parameters
        # `logger._target_=…` alone leaves the keys of the default logger in the node.
        dropped = {"_target_", *(() if self.is_wandb else {"mode", "project", "entity"} - {*named})}
        arguments = {key: value for key, value in self.node.items() if key not in dropped}
        if "save_dir" in named or "save_dir" in arguments:
            arguments["save_dir"] = str(logs / (arguments.get("save_dir") or ""))
        return arguments

    def new(self, logs: Path) -> Any:
        logs.mkdir(exist_ok=True)
        return instantiate({"_target_": self._class, **self._arguments(logs)}, "logger")

    @contextmanager
    def tracking(
        self, out: Path, settings: dict[str, Any], labels: dict[str, str], sweep: SweepInfo | None
    ) -> Iterator[Tracker]:
        yield _LightningTracker(self, settings)


@dataclass
class _LightningTracker(Tracker):
    choice: LightningLogger
    settings: dict[str, Any]
    logger: Any = None

    def lightning_logger(self, logs: Path) -> Any:
        self.logger = self.logger or self.choice.new(logs)
        return self.logger

    def scored(self, logs: Path, metrics: dict[str, float]) -> None:
        logger = self.lightning_logger(logs)
        logger.log_hyperparams(self.settings)
        logger.log_metrics(metrics, step=0)
        logger.finalize("success")
        if self.choice.is_wandb:
            logger.experiment.finish()
