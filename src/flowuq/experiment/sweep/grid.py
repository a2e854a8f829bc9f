"""Every combination of the swept values."""

import itertools
import math
from dataclasses import dataclass, replace

from flowuq.errors import FlowUQError
from flowuq.experiment.sweep.folder import SweepFolder
from flowuq.experiment.sweep.jobs import Job, Template, identity
from flowuq.experiment.sweep.request import MOST_JOBS, Request, choices, digest, slug, values_of
from flowuq.files.run_folder import check_free

LONGEST_NAME = 100


@dataclass(frozen=True)
class Grid:
    folder: SweepFolder
    samples: list[Job]
    """Every job."""

    @classmethod
    def of(cls, request: Request, folder: SweepFolder) -> "Grid":
        template = Template.of(request)
        stored = folder.identities()
        names = {key: name for name, key in stored.items()}
        jobs: dict[str, Job] = {}
        for number, texts in enumerate(_combinations(request)):
            job = template.job(_name(texts), texts, number)
            key, overwrite = identity(job.settings), job.settings["overwrite"]
            # A sweep that has grown by a key keeps the runs that it made under other names.
            name = names.get(key, job.name)
            job = replace(job, name=name, settings=job.settings | {"out": str(folder.path / name)})
            if overwrite or not folder.has_succeeded(name):
                # A run that it wrote and did not finish, or set out to replace, is its to replace.
                check_free(folder.path / name, overwrite or name in stored)
            elif stored[name] != key:
                raise FlowUQError(
                    f"{request.out / name} holds a run with other settings. Choose another "
                    "out, or add overwrite=true to run every job again."
                )
            else:
                template.check_data(folder.job(name) or job)
            jobs.setdefault(key, job)
        if len({job.name for job in jobs.values()}) < len(jobs):
            raise FlowUQError("Two jobs would share a folder. Change hydra.sweep.subdir, or out.")
        return cls(folder, list(jobs.values()))

    @property
    def names(self) -> list[str]:
        return [job.name for job in self.samples]

    def prepare(self) -> None:
        for job in self.samples:
            if job.settings["overwrite"] or not self.folder.has_succeeded(job.name):
                self.folder.reopen(job.name)
        for job in self.samples:
            self.folder.add(job)


def _combinations(request: Request) -> list[dict[str, str]]:
    for axis in request.axes.values():
        if axis.is_interval_sweep():
            raise FlowUQError(
                f"{axis.input_line} has no list of values to go through. Add sweep.trials=30 to "
                "search it, or list the values."
            )
    values = [choices(axis) for axis in request.axes.values()]
    if math.prod(map(len, values)) > MOST_JOBS:
        raise FlowUQError(
            f"This sweep has more than {MOST_JOBS:,} jobs, which is the limit. Sweep fewer "
            "values, or add sweep.trials=100 to search them."
        )
    return [dict(zip(request.axes, each, strict=True)) for each in itertools.product(*values)]


def _name(texts: dict[str, str]) -> str:
    """Such as model-pnn_seed-0, with a hash wherever the name loses something."""
    exact = "_".join(f"{key}-{value}" for key, value in values_of(texts).items()) or "run"
    name = slug(exact)
    if name == exact and len(name) <= LONGEST_NAME:
        return name
    return f"{name[-LONGEST_NAME:].lstrip('-.')}-{digest(texts)}"
