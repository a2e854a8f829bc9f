"""A sweep's folder. All that its processes tell each other goes through here."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from flowuq.errors import FlowUQError
from flowuq.experiment import config
from flowuq.experiment.sweep.jobs import Job, Outcome, identity
from flowuq.files.atomic import replacing
from flowuq.files.run_folder import SUMMARY, is_run


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    @property
    def state(self) -> Path:
        return self.path / ".sweep"

    @property
    def summary(self) -> Path:
        return self.path / SUMMARY

    def check_free(self) -> None:
        is_empty = not self.path.exists() or (self.path.is_dir() and not any(self.path.iterdir()))
        if not (is_empty or self.state.is_dir()):
            raise FlowUQError(f"{self.path} exists and is not a sweep folder. Choose another out.")

    @contextmanager
    def held(self) -> Iterator[None]:
        self.state.mkdir(parents=True, exist_ok=True)
        (self.path / "logs").mkdir(exist_ok=True)
        try:
            lock = self.lock("sweep").acquire(blocking=False)
        except Timeout:
            raise FlowUQError(
                f"Another sweep is running in {self.path}. Wait for it, or choose another out."
            ) from None
        with lock:
            yield

    def lock(self, name: str) -> FileLock:
        """The system drops it when its process dies, so a kill leaves nothing to clear."""
        return FileLock(self.state / f"{name}.lock")

    def log(self, name: str) -> Path:
        return self.path / "logs" / f"{name}.log"

    def job(self, name: str) -> Job | None:
        fields = _read(self.state / f"{name}.job.json")
        return Job(**fields) if fields else None

    def outcome(self, name: str) -> Outcome | None:
        fields = _read(self.state / f"{name}.outcome.json")
        return Outcome(**fields) if fields else None

    def has_succeeded(self, name: str) -> bool:
        return self.outcome(name) == Outcome("ok") and is_run(self.path / name)

    def identities(self) -> dict[str, str]:
        """Of the runs that its jobs have written, by name. Those that succeeded come last."""
        found = {}
        names = sorted(
            path.name.removesuffix(".job.json") for path in self.state.glob("*.job.json")
        )
        for name in sorted(names, key=self.has_succeeded):
            if is_run(self.path / name) and (job := self.job(name)):
                stored = yaml.safe_load((self.path / name / "config.yaml").read_bytes())
                found[name] = identity(config.upgraded(stored, job.labels))
        return found

    def metrics(self, name: str) -> dict[str, float]:
        return _read(self.path / name / "metrics.json")

    def add(self, job: Job) -> None:
        _write(self.state / f"{job.name}.job.json", asdict(job))

    def record(self, name: str, outcome: Outcome) -> None:
        _write(self.state / f"{name}.outcome.json", asdict(outcome))

    def reopen(self, name: str) -> None:
        (self.state / f"{name}.outcome.json").unlink(missing_ok=True)

    def unfinished(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if not (self.state / f"{name}.outcome.json").exists()]

    def write_summary(self, names: Sequence[str], keys: Sequence[str]) -> None:
        import pandas as pd

        from flowuq.datamodules.readers.tables import write_table

        rows = []
        for name in names:
            job, outcome = self.job(name), self.outcome(name) or Outcome("failed", "Not finished.")
            swept = {key: job.swept[key] if job else "" for key in keys}
            swept = {key: "null" if value is None else value for key, value in swept.items()}
            metrics = self.metrics(name) if outcome.status == "ok" else {}
            head = {"run": name, **swept, **asdict(outcome)}
            rows.append(head | {key: value for key, value in metrics.items() if key not in head})
        write_table(self.summary, pd.DataFrame(rows))


def _read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _write(path: Path, fields: dict[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(fields), encoding="utf-8")
