"""Where training runs, and what is passed on to Lightning."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from flowuq.errors import FlowUQError
from flowuq.schema.settings import Settings

PASSED_ON = (
    "min_epochs",
    "max_steps",
    "max_time",
    "accumulate_grad_batches",
    "gradient_clip_val",
    "gradient_clip_algorithm",
    "deterministic",
    "detect_anomaly",
)


@dataclass(frozen=True)
class Trainer(Settings):
    accelerator: Literal["auto", "cpu", "gpu", "cuda"]
    devices: PositiveInt
    precision: Literal[32, "32-true", "bf16-mixed", "16-mixed"]
    max_epochs: PositiveInt | None
    checkpoint_seconds: NonNegativeFloat | None = None
    strategy: Literal["auto", "ddp"] | None = None
    min_epochs: PositiveInt | None = None
    max_steps: PositiveInt | None = None
    max_time: Annotated[str, Field(pattern=r"^\d+:\d\d:\d\d:\d\d$")] | None = None
    accumulate_grad_batches: PositiveInt | None = None
    gradient_clip_val: PositiveFloat | None = None
    gradient_clip_algorithm: Literal["norm", "value"] | None = None
    deterministic: bool | Literal["warn"] | None = None
    detect_anomaly: bool | None = None
    checkpoints: Path | None = None
    """Set by a run: networks save their progress here, and resume from it."""
    callbacks: tuple[Any, ...] = ()
    """Lightning callbacks to add."""

    def __post_init__(self) -> None:
        if self.max_time and not self.max_time.strip("0:"):
            raise FlowUQError("trainer.max_time is zero. Give some time, or null for no limit.")
        if self.device == "cuda" and self.devices > torch.cuda.device_count():
            raise FlowUQError(
                f"trainer.devices is {self.devices}, but this machine shows "
                f"{torch.cuda.device_count()} GPUs. Lower it, or set trainer.accelerator=cpu."
            )

    @property
    def device(self) -> str:
        """Where POD and kernel algebra run."""
        wants_gpu = (
            torch.cuda.is_available() if self.accelerator == "auto" else self.accelerator != "cpu"
        )
        return "cuda" if wants_gpu else "cpu"

    @property
    def is_distributed(self) -> bool:
        return self.devices > 1 or self.strategy == "ddp"

    @property
    def passed_on(self) -> dict[str, Any]:
        """The arguments that go to `pytorch_lightning.Trainer` as they are."""
        return {name: value for name in PASSED_ON if (value := getattr(self, name)) is not None}
