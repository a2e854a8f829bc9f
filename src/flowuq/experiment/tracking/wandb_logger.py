"""Lightning's logger for W&B, apart so that a model without networks need not import Lightning."""

from collections.abc import Mapping
from contextlib import suppress

from pytorch_lightning.loggers import WandbLogger


class ForgivingWandbLogger(WandbLogger):
    """Training goes on if W&B's service dies. The failure is reported when the run ends."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        with suppress(ConnectionError):
            super().log_metrics(metrics, step)
