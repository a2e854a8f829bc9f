"""The `trainer.*` settings: where training runs, and what Lightning's `Trainer` is given."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import torch
from pydantic import BeforeValidator, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from flowuq.errors import FlowUQError
from flowuq.schema.settings import Settings
from flowuq.schema.targets import instantiate

if TYPE_CHECKING:
    import pytorch_lightning as pl

_BANNER = re.compile(r".PU available|💡|Loading `train_dataloader`|`Trainer.fit` stopped")
_DDP = re.compile(r"ddp(_find_unused_parameters_\w+)?")


def _by_name(given: Any) -> dict[str, Any]:
    """Callbacks, or config nodes of them, from a mapping, a list or a single one."""
    if not isinstance(given, Mapping) or "_target_" in given:
        given = dict(enumerate(given if isinstance(given, list | tuple) else [given]))
    named = {str(name): each for name, each in given.items() if each is not None}
    _callbacks(named)
    return named


def _callbacks(named: Mapping[str, Any]) -> list[Any]:
    if not named:
        return []
    from pytorch_lightning import Callback

    made = instantiate(named, "callbacks")
    if wrong := [name for name, each in made.items() if not isinstance(each, Callback)]:
        raise FlowUQError(
            f"callbacks.{wrong[0]} needs a _target_ that is a pytorch_lightning.Callback"
        )
    return list(made.values())


Callbacks = Annotated[dict[str, Any], BeforeValidator(_by_name)]


@dataclass(frozen=True)
class Trainer(Settings):
    accelerator: Literal["auto", "cpu", "gpu", "cuda", "mps"]
    devices: PositiveInt | tuple[NonNegativeInt, ...] | Literal[-1, "auto"]
    precision: int | str
    max_epochs: PositiveInt | None
    checkpoint_seconds: NonNegativeFloat | None = None
    strategy: Any = None
    num_nodes: PositiveInt | None = None
    callbacks: Callbacks = field(default_factory=dict)
    arguments: dict[str, Any] = field(default_factory=dict)
    """Every other key of the config, for `pytorch_lightning.Trainer`."""
    folder: Path | None = None
    """Set by a run: the folder for checkpoints and logs."""
    make_logger: Callable[[Path], Any] | None = None
    """Set by a run: gives the Lightning logger that writes in a folder."""

    @model_validator(mode="before")
    @classmethod
    def _gather_arguments(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        own = cls.__dataclass_fields__.keys() - {"arguments", "folder", "make_logger"}
        others = {key: given[key] for key in given if key not in own and given[key] is not None}
        return {key: given[key] for key in given if key in own} | {"arguments": others}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self._uses_cuda and not 0 < self.device_count <= torch.cuda.device_count():
            raise FlowUQError(
                f"trainer.devices is {self.devices}, but this machine shows "
                f"{torch.cuda.device_count()} GPUs. Lower it, or set trainer.accelerator=cpu."
            )
        if not str(self.arguments.get("max_time", 1)).strip("0:"):
            raise FlowUQError("trainer.max_time is zero. Give some time, or null for no limit.")
        if (self.num_nodes or 1) > 1 and not (self.is_launched or "MASTER_ADDR" in os.environ):
            raise FlowUQError(
                f"trainer.num_nodes is {self.num_nodes}, but nothing started the other nodes. "
                "Run the command under torchrun, or under srun with a task for each device."
            )
        if self.arguments or self.strategy or self.precision not in (32, "32-true"):
            self.lightning()
        return self

    @property
    def _uses_cuda(self) -> bool:
        if self.accelerator != "auto":
            return self.accelerator in ("gpu", "cuda")
        # Counting the GPUs, unlike `is_available`, leaves CUDA fit to be forked.
        may_fork = self.devices != 1 or self.strategy or self.num_nodes
        return torch.cuda.device_count() > 0 if may_fork else torch.cuda.is_available()

    @property
    def device(self) -> str:
        """Where POD and kernel algebra run. A process that has used CUDA cannot be forked."""
        if not self._uses_cuda or self.starts_processes:
            return "cpu"
        rank = os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID", "0")
        index = int(rank) if self.is_launched else 0
        return f"cuda:{self.devices[index] if isinstance(self.devices, tuple) else index}"

    @property
    def device_count(self) -> int:
        """On each node."""
        if isinstance(self.devices, tuple):
            return len(self.devices)
        if self.devices == "auto" or self.devices == -1:
            return torch.cuda.device_count() if self._uses_cuda else 1
        return self.devices

    @property
    def is_launched(self) -> bool:
        """Whether torchrun or srun has started a process for each device."""
        if "TORCHELASTIC_RUN_ID" in os.environ:
            return True
        # A batch script sees its job's task count too, though it is one process.
        in_script = os.environ.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in os.environ
        tasks = int(os.environ.get("SLURM_NTASKS", 1)) if "SLURM_PROCID" in os.environ else 1
        return not in_script and 1 < tasks == self.device_count * (self.num_nodes or 1)

    @property
    def starts_processes(self) -> bool:
        several = self.device_count > 1 or (self.num_nodes or 1) > 1
        return (several or self.strategy not in (None, "auto")) and not self.is_launched

    @property
    def is_first_process(self) -> bool:
        """Whether this is the one process, of all that run the command, that writes results."""
        if self.is_launched:
            return not int(os.environ.get("RANK") or os.environ["SLURM_PROCID"])
        ranks = (int(os.environ.get(name, 0)) for name in ("NODE_RANK", "LOCAL_RANK"))
        return not (self.starts_processes and any(ranks))

    def with_callbacks(self, more: Mapping[str, Any]) -> Self:
        return replace(self, callbacks={**more, **self.callbacks})

    def for_trial(self) -> Self:
        """On the same devices, without the user's limits, callbacks, checkpoints or logs."""
        plain: dict[str, Any] = {
            "max_epochs": None,
            "checkpoint_seconds": None,
            "make_logger": None,
        }
        return replace(self, callbacks={}, arguments={}, **plain)

    def new_callbacks(self) -> list[Any]:
        return _callbacks(self.callbacks)

    def lightning(self, **defaults: Any) -> "pl.Trainer":
        """Lightning's own `Trainer`, with `defaults` for what these settings leave open."""
        import pytorch_lightning as pl
        from pytorch_lightning.loggers.logger import DummyLogger
        from pytorch_lightning.utilities.exceptions import MisconfigurationException

        logs = self.folder and self.folder / "logs"
        own = self._placement() | {"precision": self.precision, "default_root_dir": logs}
        # Callbacks that need a logger need it in the processes that write nothing, too.
        silent = False if self.is_first_process else DummyLogger()
        own["logger"] = self.make_logger(logs) if self.make_logger and logs else silent
        try:
            with without_banner():
                return pl.Trainer(**own | defaults | instantiate(self.arguments, "trainer"))
        except (MisconfigurationException, TypeError, ValueError) as error:
            changed = "".join(f", trainer.{key}" for key in self.arguments)
            raise FlowUQError(
                f"Lightning says: {str(error).rstrip('.')}. Check trainer.precision{changed} and "
                "trainer.strategy."
            ) from None

    def _placement(self) -> dict[str, Any]:
        from pytorch_lightning.plugins.environments import LightningEnvironment

        devices = list(self.devices) if isinstance(self.devices, tuple) else self.device_count
        nodes, strategy = self.num_nodes or 1, instantiate(self.strategy, "trainer.strategy")
        if self.is_launched and "LOCAL_WORLD_SIZE" in os.environ:
            # What is left at one is as torchrun has it.
            here, total = (int(os.environ[name]) for name in ("LOCAL_WORLD_SIZE", "WORLD_SIZE"))
            devices, nodes = here if devices == 1 else devices, self.num_nodes or total // here
        if strategy in (None, "auto"):
            strategy = "ddp" if self.is_launched or self.starts_processes else "auto"
        if self.starts_processes and _DDP.fullmatch(str(strategy)):
            # Plain `ddp` runs the whole program again in each process, be it a sweep or a script.
            start = "ddp_spawn" if torch.cuda.is_initialized() else "ddp_fork"
            strategy = strategy.replace("ddp", start)
        automatic = "cuda" if self._uses_cuda else "cpu"
        return {
            "accelerator": automatic if self.accelerator == "auto" else self.accelerator,
            "devices": devices,
            "num_nodes": nodes,
            "strategy": strategy,
            # Within a Slurm job, Lightning would otherwise wait for processes from srun.
            "plugins": None if self.is_launched else [LightningEnvironment()],
        }


@contextmanager
def without_banner() -> Iterator[None]:
    """Leaves out the notices with which Lightning starts and ends every training."""

    def is_news(record: logging.LogRecord) -> bool:
        return not _BANNER.match(record.getMessage())

    log = logging.getLogger("pytorch_lightning.utilities.rank_zero")
    log.addFilter(is_news)
    try:
        yield
    finally:
        log.removeFilter(is_news)
