"""Hands jobs to Hydra's launchers, and carries on where they would give up."""

import copy
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from joblib.externals.loky.process_executor import TerminatedWorkerError
from omegaconf import DictConfig, OmegaConf

from flowuq.console import note
from flowuq.errors import FlowUQError
from flowuq.experiment.overrides import escaped, quoted, refuse
from flowuq.experiment.sweep.devices import Shares, visible_gpus
from flowuq.experiment.sweep.folder import SweepFolder
from flowuq.experiment.sweep.jobs import Job, Outcome
from flowuq.experiment.sweep.request import Request
from flowuq.experiment.sweep.worker import Worker

KINDS = {
    "JoblibLauncher": "joblib",
    "SlurmLauncher": "submitit_slurm",
    "LocalLauncher": "submitit_local",
}
MOST_FRUITLESS_STARTS = 3


@dataclass(frozen=True)
class Launcher:
    request: Request
    folder: SweepFolder
    kind: str

    @classmethod
    def of(cls, request: Request, folder: SweepFolder) -> "Launcher":
        settings = request.launch.hydra.launcher
        if not (kind := KINDS.get(settings._target_.rpartition(".")[2])):
            raise FlowUQError(f"Choose hydra/launcher from {', '.join(KINDS.values())}.")
        if settings.get("nodes", 1) != 1 or settings.get("tasks_per_node", 1) != 1:
            raise FlowUQError(
                "A job is one task on one node, and starts its own ranks. For two GPUs, set "
                "hydra.launcher.gpus_per_node=2 trainer.devices=2."
            )
        typed = request.launch.hydra.overrides.hydra
        if kind == "joblib":
            refuse(
                typed, r"hydra\.launcher\.(?!n_jobs)", "Of joblib's settings, give n_jobs alone."
            )
        elif request.options.jobs_per_gpu > 1:
            raise FlowUQError("A cluster hands out its own GPUs. Leave out sweep.jobs_per_gpu.")
        refuse(typed, r".*submitit_folder", "submitit's files go to the sweep's logs folder.")
        return cls(request, folder, kind)

    @property
    def runs_here(self) -> bool:
        return self.kind == "joblib"

    @property
    def sweep_pid(self) -> int | None:
        return None if self.kind == "submitit_slurm" else os.getpid()

    def shares(self, samples: Sequence[Job], jobs: int) -> Shares:
        settings = self.request.launch.hydra.launcher
        if not self.runs_here:
            cores = settings.cpus_per_task or settings.get("cpus_per_gpu") or 1
            return Shares(jobs, cores)
        trainers = [job.settings["trainer"] for job in samples]
        return Shares.of_this_machine(
            settings.n_jobs,
            jobs,
            max(trainer["devices"] for trainer in trainers),
            visible_gpus() if any(t["accelerator"] != "cpu" for t in trainers) else (),
            self.request.options.jobs_per_gpu,
        )

    def run(self, worker: Worker, names: list[str]) -> None:
        """Afterwards, every one of `names` has an outcome."""
        launch = copy.deepcopy(self.request.launch)
        OmegaConf.set_readonly(launch.hydra, False)
        launch.hydra.overrides.hydra.append(f"hydra.sweep.dir={quoted(self.folder.state)}")
        launch.hydra.sweep.dir = escaped(self.folder.state)
        reasons = (self._on_joblib if self.runs_here else self._on_submitit)(launch, worker, names)
        for name in self.folder.unfinished(names):
            self.folder.record(name, Outcome("failed", reasons.get(name, "Its worker was lost.")))

    def _launch(self, launch: DictConfig, worker: Worker, names: list[str]) -> None:
        context = HydraContext(self.request.loader, Callback())  # type: ignore[arg-type]
        launcher = Plugins.instance().instantiate_launcher(context, worker, launch)
        launcher.launch([[f"job={quoted(name)}"] for name in names], initial_job_idx=0)

    def _on_joblib(self, launch: DictConfig, worker: Worker, names: list[str]) -> dict[str, str]:
        launch.hydra.launcher.n_jobs = worker.shares.at_once
        launch.hydra.launcher.batch_size = "1"
        fruitless = 0
        while names and fruitless < MOST_FRUITLESS_STARTS:
            try:
                self._launch(launch, worker, names)
                break
            except TerminatedWorkerError:
                note("A worker was killed. Starting the unfinished jobs again.")
            left = self.folder.unfinished(names)
            names, fruitless = left, fruitless + 1 if left == names else 0
        return {}

    def _on_submitit(self, launch: DictConfig, worker: Worker, names: list[str]) -> dict[str, str]:
        """Hydra raises at the first job that the cluster ends, while the others still run."""
        from submitit import SlurmJob
        from submitit.core.utils import FailedJobError, UncompletedJobError

        logs = Path(tempfile.mkdtemp(prefix="submitit-", dir=self.folder.path / "logs"))
        launch.hydra.launcher.submitit_folder = escaped(logs / "%j")

        def ids() -> list[str]:
            found = [path.parent.name for path in logs.glob("*/*_submitted.pkl")]
            return sorted(found, key=lambda text: int(text.rpartition("_")[2]))

        def slurm_jobs() -> list[SlurmJob]:
            on_slurm = self.kind == "submitit_slurm"
            return [SlurmJob(logs / "%j", job_id) for job_id in ids() if on_slurm]

        try:
            try:
                self._launch(launch, worker, names)
            except (UncompletedJobError, FailedJobError, RuntimeError) as error:
                if not ids():
                    raise FlowUQError(
                        f"The jobs were not submitted: {str(error).strip().rstrip('.')}. "
                        "Check the hydra.launcher settings."
                    ) from None
                for job in slurm_jobs():
                    job.wait()
                if self.kind == "submitit_local":
                    psutil.wait_procs(
                        [p for p in psutil.Process().children() if str(p.pid) in ids()]
                    )
        except KeyboardInterrupt:
            for job in slurm_jobs():
                job.cancel(check=False)
            raise
        return {
            name: f"Slurm's job {job.job_id} ended as {job.state}. See {job.paths.folder}."
            for name, job in zip(names, slurm_jobs(), strict=False)
            if not self.folder.outcome(name)
        }
