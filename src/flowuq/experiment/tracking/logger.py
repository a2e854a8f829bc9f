"""The `logger=` choice."""

import shlex
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import StringConstraints

from flowuq.commands.console import note, reported
from flowuq.errors import FlowUQError
from flowuq.experiment.tracking import process
from flowuq.schema.settings import Settings

if TYPE_CHECKING:
    from flowuq.report.pictures import Picture

# W&B's own rule, which it would apply only after the training.
ProjectName = Annotated[str, StringConstraints(pattern=r"^[^/\\#?%:]+$", max_length=128)]
OFFLINE_RUNS = "wandb/offline-run-*"
NO_LOGIN = "needs a W&B login, and there is none. Run `wandb login` or set WANDB_API_KEY"


@dataclass(frozen=True)
class SweepInfo:
    group: str
    swept: dict[str, Any]
    """This job's value of each swept key."""


@dataclass(frozen=True)
class Logger(Settings):
    mode: Literal["offline", "online", "none"]
    project: ProjectName
    entity: str | None

    def check(self) -> None:
        """Refuse to go online without a login. W&B starts up meanwhile, in its own process."""
        if self.mode == "none":
            return
        process.start()
        if self.mode == "online" and not process.call("has_login"):
            raise FlowUQError(f"logger=online {NO_LOGIN}; or use logger=offline and sync later.")

    def log_run(
        self, folder: Path, pictures: "Sequence[Picture]", sweep: SweepInfo | None = None
    ) -> None:
        """Log a finished run folder. A failure is reported and not raised."""
        if self.mode == "none":
            return
        from flowuq.experiment.tracking.records import run_record

        with reported("Logging to W&B"), tempfile.TemporaryDirectory() as scratch:
            url = self._write(folder, run_record(folder.resolve(), pictures, Path(scratch), sweep))
            if sweep is None:
                _tell(url, folder, [OFFLINE_RUNS])

    def log_summary(self, sweep_folder: Path) -> None:
        """Log a sweep's table as one more run, in the group that has the folder's name."""
        if self.mode == "none":
            return
        from flowuq.experiment.tracking.records import summary_record

        with reported("Logging to W&B"):
            for outdated in sweep_folder.glob(OFFLINE_RUNS):
                shutil.rmtree(outdated)
            url = self._write(sweep_folder, summary_record(sweep_folder.resolve()))
            _tell(url, sweep_folder, [f"*/{OFFLINE_RUNS}", OFFLINE_RUNS])

    def save_dashboard(self, group: str | None) -> str:
        """Save a new view of the project's runs, or of one group's. Returns its address."""
        if not process.call("has_login"):
            raise FlowUQError(f"A dashboard {NO_LOGIN}; or use `flowuq compare`, which needs none.")
        return process.call("save_view", entity=self.entity, project=self.project, group=group)

    def _write(self, folder: Path, record: dict[str, Any]) -> str | None:
        """Returns the run's address, if it went online."""
        place = {"folder": str(folder.resolve()), "project": self.project, "entity": self.entity}
        if self.mode == "online":
            with reported("Uploading to W&B"):
                return process.call("write", mode="online", **place, **record)
        process.call("write", mode="offline", **place, **record)
        # An absolute link, which would dangle once the folder is moved.
        for link in folder.glob(f"{OFFLINE_RUNS}/logs/debug-core.log"):
            link.unlink()
        return None


def _tell(url: str | None, folder: Path, patterns: list[str]) -> None:
    if url:
        note(f"W&B: {url}")
    if found := [pattern for pattern in patterns if any(folder.glob(pattern))]:
        paths = " ".join(f"{shlex.quote(str(folder))}/{pattern}" for pattern in found)
        note(f"W&B is offline. To upload: wandb sync {paths}")
