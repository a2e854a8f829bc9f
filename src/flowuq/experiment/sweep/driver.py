"""A whole sweep: check every job, run those that are missing, and summarise."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from flowuq.console import note, progress
from flowuq.errors import FlowUQError
from flowuq.experiment.runner import logger_of, unused
from flowuq.experiment.sweep.folder import SweepFolder
from flowuq.experiment.sweep.grid import Grid
from flowuq.experiment.sweep.jobs import Job, validated
from flowuq.experiment.sweep.launchers import Launcher
from flowuq.experiment.sweep.request import Request, read_request
from flowuq.experiment.sweep.worker import Worker
from flowuq.files.run_folder import SUMMARY

if TYPE_CHECKING:
    from flowuq.experiment.sweep.search import Search

EVERY_JOB_IMPORTS = (
    "flowuq.experiment.sweep.worker",
    "flowuq.experiment.protocol",
    "flowuq.report",
    "matplotlib.backends.backend_agg",
    "netCDF4",
)


def sweep(arguments: Sequence[str], config_dir: Path | None = None, dry_run: bool = False) -> None:
    """Raises `FlowUQError` before any job starts, or after all have ended if some failed."""
    request = read_request(arguments, config_dir)
    folder = SweepFolder(request.out.resolve())
    folder.check_free()
    launcher = Launcher.of(request, folder)
    search = _search(request, folder)
    plan = search or Grid.of(request, folder)
    preload = _checked(plan.samples, launcher.runs_here)
    for key in request.axes:
        if all(reasons := [unused(key, job.settings) for job in plan.samples]):
            raise FlowUQError(f"Sweeping {key} would change nothing, since {reasons[0]}.")
    if dry_run:
        print(*plan.names, sep="\n")
        return
    logger = logger_of(plan.samples[0].settings)
    logger.check()

    with folder.held():
        plan.prepare()
        names = plan.names
        missing = folder.unfinished(names)
        before = folder.summary.read_bytes() if folder.summary.exists() else None
        try:
            if missing:
                # After a kill, the summary must not show results that were being replaced.
                folder.write_summary(names, list(request.axes))
                shares = launcher.shares(plan.samples, len(missing))
                at_once = f", {shares.at_once} at a time," if launcher.runs_here else ""
                note(f"Running {len(missing)} of {len(names)} jobs{at_once} in {request.out}")
                with _announcing(folder, missing):
                    launcher.run(
                        Worker(folder, shares, search, preload, launcher.sweep_pid), missing
                    )
        finally:
            folder.write_summary(names, list(request.axes))

        from flowuq.report import write_comparison

        counts = Counter(outcome.status for name in names if (outcome := folder.outcome(name)))
        print(", ".join(f"{count} {status}" for status, count in counts.items()))
        print(f"Summary: {request.out / SUMMARY}")
        write_comparison([folder.path], folder.path / "report.html")
        print(f"Report: {request.out / 'report.html'}")
        if counts["ok"] and folder.summary.read_bytes() != before:
            logger.log_summary(folder.path)
        if search:
            search.tell(names)
            search.write_best()
    if counts["failed"]:
        raise FlowUQError(
            f"{counts['failed']} of {len(names)} jobs failed. The reasons are in {SUMMARY}, and "
            f"the output in {request.out / 'logs'}. The same command runs them again."
        )


def _search(request: Request, folder: SweepFolder) -> "Search | None":
    if not request.options.trials:
        return None
    from flowuq.experiment.sweep.search import Search

    return Search.of(request, folder)


def _checked(jobs: Sequence[Job], runs_here: bool) -> list[str]:
    """Validate the jobs, and name the modules that are worth importing once for all of them."""
    models = [validated(job, runs_here).model for job in jobs]
    slow = {name for each in models for name in each.slow_imports}
    if any(job.settings["logger"].get("mode") in ("offline", "online") for job in jobs):
        slow.add("wandb")
    return [*EVERY_JOB_IMPORTS, *sorted(slow)]


@contextmanager
def _announcing(folder: SweepFolder, names: list[str]) -> Iterator[None]:
    """Print a line as each job ends, wherever it runs."""
    over = threading.Event()

    def watch() -> None:
        left, is_last = names, False
        with progress("Sweeping", len(names)) as done:
            while not is_last:
                is_last = over.wait(0.5)
                still = folder.unfinished(left)
                ended = sorted(set(left) - set(still))
                for count, name in enumerate(ended, len(names) - len(left) + 1):
                    if outcome := folder.outcome(name):
                        line = (
                            f"[{count}/{len(names)}] {outcome.status}: {folder.job(name) or name}"
                        )
                        note(f"{line}. {outcome.reason}" if outcome.reason else line)
                left = still
                done(len(names) - len(left))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()
