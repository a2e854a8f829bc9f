"""What a launcher calls for each job.

The job runs in a child process, so that its death is recorded and ends nothing else. Children fork
from a server that has imported PyTorch and Lightning once, and has not touched a GPU.
"""

import functools
import multiprocessing
import os
import signal
import sys
import traceback
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import psutil
from hydra.core.utils import env_override
from omegaconf import DictConfig

from flowuq.errors import FlowUQError
from flowuq.experiment.sweep.devices import Shares
from flowuq.experiment.sweep.fingerprints import fingerprint
from flowuq.experiment.sweep.folder import SweepFolder
from flowuq.experiment.sweep.jobs import Job, Outcome
from flowuq.experiment.sweep.processes import end_with, thread_limits
from flowuq.files.run_folder import is_run

if TYPE_CHECKING:
    import optuna

    from flowuq.experiment.sweep.search import Search

JOB_ENVIRONMENT = {
    # The usual check for a GPU starts CUDA, which a forked process cannot then use.
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    # The server imports W&B before any logger can say so.
    "WANDB_ERROR_REPORTING": "false",
}


@dataclass(frozen=True)
class Worker:
    folder: SweepFolder
    shares: Shares
    search: "Search | None"
    preload: list[str]
    """Modules that the jobs will import."""
    sweep_pid: int | None
    """The process to end with. A cluster's jobs outlive the sweep that sent them."""

    def __call__(self, launch: DictConfig) -> None:
        name = str(launch.job)
        if self.sweep_pid not in (None, os.getpid()):
            _follow(self.sweep_pid)
        with self.folder.lock(name):
            # A job from an earlier, killed sweep may have stayed in a cluster's queue and run.
            if not self.folder.outcome(name):
                try:
                    self._run(name)
                except Exception as error:
                    self.folder.record(name, _failure(error))
            if self.search:
                self.search.tell([name])

    def _run(self, name: str) -> None:
        trial = self.search.ask(name) if self.search else None
        job = self.folder.job(name)
        assert job is not None
        trainer = job.settings["trainer"]
        environment = thread_limits(self.shares.threads) | JOB_ENVIRONMENT
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(self.preload)
        with ExitStack() as held:
            own = {}
            if self.shares.gpus:
                count = 0 if trainer["accelerator"] == "cpu" else trainer["devices"]
                gpus = held.enter_context(self.shares.claim(count, self.folder)) if count else []
                own["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
            watched = trial if self.search and self.search.prunes else None
            child = context.Process(
                target=_child, args=(job, self.folder, environment | own, watched, os.getpid())
            )
            with env_override(environment):
                child.start()
            with suppress(psutil.NoSuchProcess):
                held.callback(_kill, psutil.Process(child.pid))
            child.join()
        if not self.folder.outcome(name):
            self.folder.record(name, Outcome("failed", _death(child.exitcode or 0)))


@functools.cache
def _follow(sweep_pid: int) -> None:
    """Leave Ctrl-C to the sweep, and end when it does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with(sweep_pid)


def _kill(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        process.kill()


def _death(status: int) -> str:
    if status >= 0:
        return f"The process exited with status {status}."
    hint = ", perhaps for lack of memory" if status == -signal.SIGKILL else ""
    return f"The process was killed by {signal.Signals(-status).name}{hint}."


def _failure(error: Exception) -> Outcome:
    text = str(error) if isinstance(error, FlowUQError) else f"{type(error).__name__}: {error}"
    return Outcome("failed", " ".join(text.split())[:500])


def _child(
    job: Job,
    folder: SweepFolder,
    environment: dict[str, str],
    trial: "optuna.Trial | None",
    parent: int,
) -> None:
    _follow(parent)
    os.environ.update(environment)
    with folder.log(job.name).open("w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    try:
        outcome = _train(job, folder, trial)
    except Exception as error:
        traceback.print_exc()
        outcome = _failure(error)
    folder.record(job.name, outcome)


def _train(job: Job, folder: SweepFolder, trial: "optuna.Trial | None") -> Outcome:
    import torch

    from flowuq.experiment import runner
    from flowuq.experiment.tracking import SweepInfo

    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    sweep = SweepInfo(folder.path.name, job.swept)
    # The sweep has checked that any run in the job's folder is one to replace.
    settings = job.settings | {"overwrite": is_run(folder.path / job.name)}
    outcome = Outcome("ok")
    experiment = runner.experiment_of(settings)
    # Under DDP the networks train in other processes, which cannot end the trial.
    if trial is None or not experiment.model.is_prunable or experiment.trainer.starts_processes:
        runner.train(settings, job.labels, sweep)
    else:
        from optuna import TrialPruned

        from flowuq.experiment.sweep.pruning import Pruning

        try:
            runner.train(settings, job.labels, sweep, (Pruning(trial),))
        except TrialPruned as stop:
            outcome = Outcome("pruned", str(stop))
    for path, before in job.data.items():
        if fingerprint(path) != before:
            raise FlowUQError(f"{path} changed while the sweep ran.")
    return outcome
