"""`logger=offline`, `online` and `none`: a W&B run that is open while the model trains."""

import glob
import os
import shlex
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from hydra.core.utils import env_override
from pydantic import StringConstraints

from flowuq.console import note, reported
from flowuq.errors import FlowUQError
from flowuq.experiment.tracking.base import Logger, SweepInfo, Tracker
from flowuq.experiment.tracking.wandb_run import LiveRun, as_table, staging_in, with_valid_names

if TYPE_CHECKING:
    import wandb

# W&B's own rules. Offline, it would apply them only at the sync.
ProjectName = Annotated[str, StringConstraints(pattern=r"^[^/\\#?%:]+$", max_length=128)]
NAME_LENGTH = 128
OFFLINE_RUNS = "wandb/offline-run-*"
NO_LOGIN = "needs a W&B login, and there is none. Run `wandb login` or set WANDB_API_KEY"
UPLOAD_SECONDS = 900


@dataclass(frozen=True)
class WeightsAndBiases(Logger):
    mode: Literal["offline", "online", "none"]
    project: ProjectName
    entity: str | None

    @property
    def effective_mode(self) -> Literal["offline", "online", "none"]:
        """WANDB_MODE may hold a run back, but only `logger=online` uploads one."""
        asked = os.environ.get("WANDB_MODE")
        if self.mode == "none" or asked == "disabled":
            return "none"
        return "offline" if asked in ("offline", "dryrun") else self.mode

    def check(self) -> None:
        if self.effective_mode == "online" and not _has_login():
            raise FlowUQError(f"logger=online {NO_LOGIN}; or use logger=offline and sync later.")

    @contextmanager
    def tracking(
        self, out: Path, settings: dict[str, Any], labels: dict[str, str], sweep: SweepInfo | None
    ) -> Iterator[Tracker]:
        if self.effective_mode == "none":
            yield Tracker()
            return
        swept = sweep.swept if sweep else {}
        config = labels | {"seed": settings["seed"]} | with_valid_names(swept)
        identity: dict[str, Any] = {"job_type": "train", "config": config | {"settings": settings}}
        name = " ".join(f"{key}={value}" for key, value in swept.items())
        if sweep:
            identity |= _in_group(name or out.name, sweep.group)
        elif "WANDB_NAME" not in os.environ:
            identity["name"] = f"{labels['model']} {out.name}"[:NAME_LENGTH]
        with ExitStack() as opened:
            run = opened.enter_context(self._opened(out, identity, None if sweep else []))
            run.define_metric("train_loss", step_metric="epoch")
            run.define_metric("val_loss", step_metric="epoch")
            yield LiveRun(run, opened)

    def log_summary(self, sweep_folder: Path) -> None:
        """One more run, in the group that has the folder's name."""
        if self.effective_mode == "none":
            return
        from flowuq.report.finished import read_summary

        with reported("Logging to W&B"):
            for outdated in sweep_folder.glob(OFFLINE_RUNS):
                shutil.rmtree(outdated)
            table, swept = read_summary(sweep_folder)
            identity = _in_group(f"summary of {sweep_folder.name}", sweep_folder.name)
            identity |= {"job_type": "summary", "config": {"swept": swept}}
            opened = self._opened(sweep_folder, identity, [f"*/{OFFLINE_RUNS}"])
            with opened as run, staging_in(sweep_folder):
                failed = int((table["status"] == "failed").sum())
                run.log({"jobs": len(table), "failed_jobs": failed, "comparison": as_table(table)})

    def save_dashboard(self, group: str | None) -> str:
        """Save a new view of the project's runs, or of one group's. Returns its address."""
        if not _has_login():
            raise FlowUQError(f"A dashboard {NO_LOGIN}; or use `flowuq compare`, which needs none.")
        import wandb

        from flowuq.experiment.tracking.dashboard import build_view

        try:
            with _session():
                entity = self.entity or str(wandb.Api().default_entity)
                return build_view(entity, self.project, group).save().url
        except Exception as error:
            raise FlowUQError(f"W&B says: {error}") from None

    @contextmanager
    def _opened(
        self, out: Path, identity: dict[str, Any], also_sync: list[str] | None
    ) -> Iterator["wandb.Run"]:
        """A run that ends up in `out`/wandb. Until then it lies beside `out`, which may not exist.

        Unless `also_sync` is None, the user is told where the run is, or how to upload it.
        """
        self.check()
        out = out.resolve()
        out.parent.mkdir(parents=True, exist_ok=True)
        prefix = f".{out.name}.wandb-"
        with tempfile.TemporaryDirectory(prefix=prefix, dir=out.parent) as live:
            with _session(WANDB_CACHE_DIR=live):
                run = self._started(live, identity)
                written, url = Path(run.dir).parent, None if run.offline else run.url
                try:
                    yield run
                except BaseException:
                    with suppress(Exception):
                        run.finish(exit_code=1)
                    raise
                with reported("Finishing the W&B run"):
                    run.finish()
            # An absolute link, which would dangle.
            (written / "logs" / "debug-core.log").unlink(missing_ok=True)
            (out / "wandb").mkdir(exist_ok=True)
            shutil.move(written, out / "wandb")
        for killed in out.parent.glob(f"{glob.escape(prefix)}*"):
            shutil.rmtree(killed, ignore_errors=True)
        if also_sync is not None:
            _tell(url, out, [*also_sync, OFFLINE_RUNS])

    def _started(self, folder: str, identity: dict[str, Any]) -> "wandb.Run":
        import wandb

        settings = wandb.Settings(
            console="off",
            silent=True,
            symlink=False,
            finish_timeout=UPLOAD_SECONDS,
            finish_timeout_raises=True,
            disable_git=True,
            save_code=False,
            # System metrics stay on. The survey of the machine may ask a cloud's metadata service.
            x_disable_meta=True,
            x_save_requirements=False,
            x_stats_sampling_interval=2,
        )
        arguments = {**identity, "entity": self.entity, "project": self.project, "dir": folder}
        start = partial(wandb.init, settings=settings, reinit="create_new", **arguments)
        if self.effective_mode == "online":
            try:
                return start(mode="online")
            except wandb.Error as error:
                note(f"W&B refused the run, so it is kept offline. W&B says: {error}")
        elif self.mode == "offline" and os.environ.get("WANDB_MODE") == "online":
            note("WANDB_MODE is online, but only logger=online uploads a run.")
        try:
            return start(mode="offline")
        except Exception as error:
            raise FlowUQError(f"W&B does not start: {error}. Try logger=none.") from None


@contextmanager
def _session(**variables: str) -> Iterator[None]:
    """W&B reads its variables only as it starts, so it is ended afterwards, unless the caller's."""
    is_callers = "WANDB_SERVICE" in os.environ
    with env_override({"WANDB_ERROR_REPORTING": "false", **variables}):
        import wandb

        try:
            yield
        finally:
            if not is_callers:
                with suppress(ConnectionError):
                    wandb.teardown()


def _has_login() -> bool:
    with _session():
        import wandb

        return wandb.login(prompt=False, verify=False)


def _in_group(name: str, group: str) -> dict[str, Any]:
    """A sweep has many runs, which cannot all take WANDB_NAME and WANDB_RUN_ID."""
    return {"name": name[:NAME_LENGTH], "group": group[:NAME_LENGTH], "id": uuid.uuid4().hex[:12]}


def _tell(url: str | None, folder: Path, patterns: list[str]) -> None:
    if url:
        note(f"W&B: {url}")
    if found := [pattern for pattern in patterns if any(folder.glob(pattern))]:
        paths = " ".join(f"{shlex.quote(str(folder))}/{pattern}" for pattern in found)
        note(f"W&B is offline. To upload: wandb sync {paths}")
