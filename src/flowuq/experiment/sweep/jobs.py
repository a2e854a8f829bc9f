"""One job of a sweep: its settings, and how it ended."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import yaml

from flowuq.errors import FlowUQError
from flowuq.experiment import config, job
from flowuq.experiment.sweep.request import Request, values_of
from flowuq.files.run_folder import CLERICAL, is_run

if TYPE_CHECKING:
    from flowuq.experiment.run import Experiment


@dataclass(frozen=True)
class Job:
    name: str
    """Of its run folder."""
    swept: dict[str, Any]
    settings: dict[str, Any]
    labels: dict[str, str]

    def __str__(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.swept.items()) or self.name


@dataclass(frozen=True)
class Outcome:
    status: Literal["ok", "failed", "pruned"]
    reason: str = ""


@dataclass(frozen=True)
class Template:
    """Makes a job from a value, in Hydra's grammar, for each swept key."""

    fixed: Sequence[str]
    keys: Mapping[str, str]
    """Each swept key as it was typed, with any + before it."""
    config_dir: Path | None
    out: Path

    @classmethod
    def of(cls, request: Request) -> "Template":
        keys = {key: axis.get_key_element() for key, axis in request.axes.items()}
        return cls(request.fixed, keys, request.config_dir, request.out.resolve())

    def job(self, name: str, texts: Mapping[str, str]) -> Job:
        swept = [f"{self.keys[key]}={text}" for key, text in texts.items()]
        try:
            settings, labels = config.compose([*self.fixed, *swept], self.config_dir)
        except FlowUQError as error:
            raise FlowUQError(f"With {' '.join(swept)}: {error}" if swept else error) from None
        return Job(name, values_of(texts), settings | {"out": str(self.out / name)}, labels)


def validated(each: Job, runs_here: bool) -> "Experiment":
    settings = each.settings
    if not runs_here and settings["trainer"]["accelerator"] in ("auto", "gpu", "cuda"):
        # A cluster's login node need not have the GPUs that its jobs get.
        settings = settings | {"trainer": settings["trainer"] | {"accelerator": "cpu"}}
    try:
        return job.experiment_of(settings)
    except FlowUQError as error:
        raise FlowUQError(f"With {each}: {error}" if each.swept else error) from None


def identity(settings: Mapping[str, Any]) -> str:
    """The same text for all settings that give the same result."""
    deciding = {k: v for k, v in settings.items() if k not in CLERICAL}
    return json.dumps(
        json.loads(json.dumps(deciding), parse_float=_whole_if_possible), sort_keys=True
    )


def stored_identity(folder: Path) -> str | None:
    """That of the finished run in `folder`, if there is one."""
    return (
        identity(yaml.safe_load((folder / "config.yaml").read_bytes())) if is_run(folder) else None
    )


def _whole_if_possible(text: str) -> float:
    value = float(text)
    return int(value) if value.is_integer() else value
