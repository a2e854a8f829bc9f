"""What a run tells its logger, and when."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowuq.schema.settings import Settings

if TYPE_CHECKING:
    from flowuq.report.pictures import Picture


@dataclass(frozen=True)
class SweepInfo:
    group: str
    swept: dict[str, Any]
    """This job's value of each swept key."""


class Tracker:
    """Follows one run. This one records nothing."""

    def lightning_logger(self, logs: Path) -> Any:
        """For the `Trainer` of any networks. Its files go in `logs`."""
        return False

    def scored(self, logs: Path, metrics: dict[str, float]) -> None:
        """Called before the run folder moves into place."""

    def finish(self, folder: Path, pictures: "Sequence[Picture]") -> None:
        """Called once the run folder is in place."""


class Logger(Settings, ABC):
    def check(self) -> None:
        """Refuse, before any work, what would fail later."""

    @abstractmethod
    def tracking(
        self, out: Path, settings: dict[str, Any], labels: dict[str, str], sweep: SweepInfo | None
    ) -> AbstractContextManager[Tracker]:
        """Round one run, from before its data is loaded."""

    def log_summary(self, sweep_folder: Path) -> None:
        """Log a finished sweep's table, if there is a place for one."""
