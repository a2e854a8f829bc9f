"""Where training runs, and what is passed on to Lightning."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import PositiveInt

from flowuq.errors import FlowUQError
from flowuq.settings import Settings


@dataclass(frozen=True)
class Trainer(Settings):
    accelerator: Literal["auto", "cpu", "gpu"]
    devices: PositiveInt
    precision: Literal["32-true", "bf16-mixed", "16-mixed"]
    max_epochs: PositiveInt | None
    checkpoints: Path | None = None
    """Set by a run: networks save their progress here, and resume from it."""
    callbacks: tuple[Any, ...] = ()
    """Lightning callbacks to add."""

    def __post_init__(self) -> None:
        if self.device == "cuda" and self.devices > torch.cuda.device_count():
            raise FlowUQError(
                f"trainer.devices is {self.devices}, but this machine shows "
                f"{torch.cuda.device_count()} GPUs. Lower it, or set trainer.accelerator=cpu."
            )

    @property
    def device(self) -> str:
        """Where POD and kernel algebra run."""
        wants_gpu = (
            torch.cuda.is_available() if self.accelerator == "auto" else self.accelerator == "gpu"
        )
        return "cuda" if wants_gpu else "cpu"
