"""One job of a sweep: its settings, and how it ended."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from flowuq.console import note
from flowuq.errors import FlowUQError
from flowuq.experiment import config, runner
from flowuq.experiment.overrides import quoted
from flowuq.experiment.sweep.fingerprints import data_paths, fingerprint
from flowuq.experiment.sweep.request import Request, values_of
from flowuq.files.run_folder import CLERICAL

if TYPE_CHECKING:
    from flowuq.experiment.protocol import Experiment


@dataclass(frozen=True)
class Job:
    name: str
    """Of its run folder."""
    swept: dict[str, Any]
    settings: dict[str, Any]
    labels: dict[str, str]
    data: dict[str, str] = field(default_factory=dict)
    """The fingerprint of each path in its settings. Version 0.1 recorded none."""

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
    fingerprints: dict[str, str] = field(default_factory=dict)
    """Those taken so far, since jobs share their data."""

    @classmethod
    def of(cls, request: Request) -> "Template":
        keys = {key: axis.get_key_element() for key, axis in request.axes.items()}
        return cls(request.fixed, keys, request.config_dir, request.out.resolve())

    def job(self, name: str, texts: Mapping[str, str], number: int = 0) -> Job:
        """`name` is its folder's, unless hydra.sweep.subdir says otherwise."""
        swept = [f"{self.keys[key]}={text}" for key, text in texts.items()]
        place = [
            f"hydra.sweep.dir={quoted(self.out)}",
            f"hydra.job.id={quoted(name)}",
            f"hydra.job.num={number}",
            "hydra.run.dir='${hydra.sweep.dir}/${hydra.sweep.subdir}'",
        ]
        try:
            settings, labels = config.compose(
                [*self.fixed, *swept, *place], self.config_dir, values={"out": None}
            )
        except FlowUQError as error:
            raise FlowUQError(f"With {' '.join(swept)}: {error}" if swept else error) from None
        name = settings["out"].removeprefix(f"{self.out}/")
        if not re.fullmatch(r"(?!logs$|wandb$)[^./][^/]{0,199}", name):
            raise FlowUQError(
                f"hydra.sweep.subdir gives {name!r}. It must be one folder's name, with no / and "
                "at most 200 characters, such as '${hydra.job.num}'."
            )
        data = {path: self.fingerprint(path) for path in data_paths(settings)}
        return Job(name, values_of(texts), settings, labels, data)

    def fingerprint(self, path: str) -> str:
        if path not in self.fingerprints:
            self.fingerprints[path] = fingerprint(path)
        return self.fingerprints[path]

    def check_data(self, finished: Job) -> None:
        if not finished.data and data_paths(finished.settings):
            _note_unknown_data(self.out)
        for path, then in finished.data.items():
            if self.fingerprint(path) != then:
                raise FlowUQError(
                    f"{path} has changed since {self.out / finished.name} was trained on it. "
                    "Choose another out, or add overwrite=true to run every job again."
                )


@cache
def _note_unknown_data(sweep: Path) -> None:
    note(
        f"flowuq 0.1 kept no record of the data in {sweep}. If it has changed, add overwrite=true."
    )


def validated(each: Job, runs_here: bool) -> "Experiment":
    settings = each.settings
    if not (isinstance(devices := settings["trainer"]["devices"], int) and devices > 0):
        raise FlowUQError(
            f"trainer.devices is {devices}, but a sweep hands out the devices. Give how many a "
            "job takes, and choose among GPUs with CUDA_VISIBLE_DEVICES."
        )
    if not runs_here and settings["trainer"]["accelerator"] in ("auto", "gpu", "cuda"):
        # A cluster's login node need not have the GPUs that its jobs get.
        settings = settings | {"trainer": settings["trainer"] | {"accelerator": "cpu"}}
    try:
        return runner.experiment_of(settings)
    except FlowUQError as error:
        raise FlowUQError(f"With {each}: {error}" if each.swept else error) from None


def identity(settings: Mapping[str, Any]) -> str:
    """The same text for all settings that give the same result."""
    deciding = {k: v for k, v in settings.items() if k not in CLERICAL}
    return json.dumps(
        json.loads(json.dumps(deciding), parse_float=_whole_if_possible), sort_keys=True
    )


def _whole_if_possible(text: str) -> float:
    value = float(text)
    return int(value) if value.is_integer() else value
