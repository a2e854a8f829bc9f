"""Hyperparameter search. Each job asks Optuna for its values when it starts."""

import json
import math
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
from hydra.core.override_parser.types import Override
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from flowuq.console import note
from flowuq.errors import FlowUQError
from flowuq.experiment import config
from flowuq.experiment.overrides import escaped, refuse
from flowuq.experiment.sweep.folder import SweepFolder
from flowuq.experiment.sweep.jobs import Job, Template, identity
from flowuq.experiment.sweep.request import Request, choices, number
from flowuq.files.atomic import replacing
from flowuq.files.run_folder import check_free

# Networks' losses can be compared only while they are of the same targets, scored the same way.
KEEPS_THE_LOSS = re.compile(
    r"(model|sensors|trainer)\.(?!(rank|head|loss|target_scaling|hold_out)$).*"
)
GUIDED_DRAWS = 3
"""How often the sampler may propose a known point before chance takes over."""
MOST_DRAWS = 5000


@dataclass(frozen=True)
class Search:
    folder: SweepFolder
    template: Template
    space: dict[str, BaseDistribution]
    trials: int
    objective: str
    prunes: bool
    samples: list[Job]
    """Jobs that between them hold every choice and both ends of every range."""

    @classmethod
    def of(cls, request: Request, folder: SweepFolder) -> "Search":
        refuse(request.fixed, r"hydra\.sweep\.subdir", "A search numbers its trials' folders.")
        options, template = request.options, Template.of(request)
        space = {key: _distribution(axis) for key, axis in request.axes.items()}
        if not space:
            raise FlowUQError(
                "There is nothing to search. Give a range, such as "
                "'model.learning_rate=tag(log,interval(1e-4,1e-2))'."
            )
        ends = {key: _ends(distribution) for key, distribution in space.items()}
        first = {key: values[0] for key, values in ends.items()}
        points = [first, *(first | {key: end} for key in ends for end in ends[key][1:])]
        samples = [template.job("trial", _texts(point)) for point in points]
        trials = int(min(options.trials or 0, math.prod(map(_size, space.values()))))
        prunes = options.prune and all(KEEPS_THE_LOSS.fullmatch(key) for key in space)
        return cls(folder, template, space, trials, options.objective, prunes, samples)

    @property
    def names(self) -> list[str]:
        return [f"trial-{index:03}" for index in range(self.trials)]

    @property
    def journal(self) -> Path:
        return self.folder.path / "study.log"

    def prepare(self) -> None:
        """Open the study, and reopen the trials that failed."""
        first = self.samples[0]
        if first.settings["overwrite"]:
            runs = list(self.folder.path.glob("trial-*"))
            for run in runs:
                check_free(run, overwrite=True)
            for path in (*self.folder.state.glob("trial-*.json"), self.journal):
                path.unlink(missing_ok=True)
            for run in runs:
                shutil.rmtree(run)
        study = self._study()
        definition = [identity(first.settings), repr(self.space), self.objective]
        settings, *rest = study.user_attrs.get("definition", definition)
        if [identity(config.upgraded(json.loads(settings), first.labels)), *rest] != definition:
            raise FlowUQError(
                f"{self.folder.path} holds a search with other settings. Choose another out, or "
                "add overwrite=true to start again."
            )
        study.set_user_attr("definition", definition)
        for name in self.names:
            job, outcome = self.folder.job(name), self.folder.outcome(name)
            if job and (
                self.folder.has_succeeded(name) or (outcome and outcome.status == "pruned")
            ):
                self.template.check_data(job)
            else:
                self.folder.reopen(name)
        self.tell(self.names)

    def ask(self, name: str) -> optuna.Trial:
        """Start the trial `name` and store its job. One that was cut short keeps its values."""
        with self.folder.lock("study"):
            study = self._study()
            # A kill can leave a trial queued, which this job would take for its own.
            while study.get_trials(deepcopy=False, states=[TrialState.WAITING]):
                study.tell(study.ask(), state=TrialState.FAIL)
            earlier = [trial for trial in study.trials if trial.user_attrs.get("run") == name]
            for trial in earlier:
                study.tell(trial.number, state=TrialState.FAIL, skip_if_finished=True)
            point = _point(earlier[-1]) if earlier else self._new_point(study)
            study.enqueue_trial(point, user_attrs={"run": name})
            started = study.ask(self.space)
        self.folder.add(self.template.job(name, _texts(point), self.names.index(name)))
        return started

    def tell(self, names: list[str]) -> None:
        """Enter in the study how these jobs ended."""
        with self.folder.lock("study"):
            study = self._study()
            for trial in study.get_trials(states=[TrialState.RUNNING]):
                name = trial.user_attrs["run"]
                if name not in names or not (outcome := self.folder.outcome(name)):
                    continue
                value = self.folder.metrics(name).get(self.objective)
                if outcome.status == "ok" and value is not None:
                    study.tell(trial.number, value)
                elif outcome.status == "pruned":
                    study.tell(trial.number, state=TrialState.PRUNED)
                    shutil.rmtree(self.folder.path / f".{name}.unfinished", ignore_errors=True)
                else:
                    study.tell(trial.number, state=TrialState.FAIL)

    def write_best(self) -> None:
        """The best trial's settings, as an experiment that `train.py` takes."""
        finished = [name for name in self.names if self.folder.has_succeeded(name)]
        scores = {name: self.folder.metrics(name).get(self.objective) for name in finished}
        ranked = sorted((score, name) for name, score in scores.items() if score is not None)
        if finished and not ranked:
            raise FlowUQError(
                f"No trial has a {self.objective}, because the model holds no training data out. "
                "Change model.hold_out."
            )
        if not ranked or not (best := self.folder.job(ranked[0][1])):
            return
        groups = [{f"override /{g}": name} for g, name in best.labels.items() if g != "experiment"]
        own = {
            key: value for key, value in best.settings.items() if key not in ("out", "overwrite")
        }
        text = escaped(config.as_yaml({"defaults": groups, **own}))
        path = self.folder.path / "experiment" / "best.yaml"
        with replacing(path) as draft:
            draft.write_text(f"# @package _global_\n{text}", encoding="utf-8")
        print(f"Best: {best.name}, with {self.objective} {ranked[0][0]:.4g}, at {best}")
        note(f"To train it: flowuq train experiment={shlex.quote(str(path))}")

    def _study(self) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        return optuna.create_study(
            study_name="flowuq",
            storage=JournalStorage(JournalFileBackend(str(self.journal))),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=5, n_warmup_steps=5),
            load_if_exists=True,
        )

    def _new_point(self, study: optuna.Study) -> dict[str, Any]:
        """The sampler's next point that no trial has had. It draws on a copy of the study."""
        trials = study.trials
        known = [_point(trial) for trial in trials]
        seed = hash((self.samples[0].settings["seed"], len(trials))) % 2**32
        scratch = optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=seed, constant_liar=True)
        )
        scratch.add_trials(trial for trial in trials if trial.state != TrialState.FAIL)
        for draw in range(MOST_DRAWS):
            if draw == GUIDED_DRAWS:
                scratch = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
            if (point := scratch.ask(self.space).params) not in known:
                return point
        raise FlowUQError("The search has tried all its values. Lower sweep.trials.")


def _point(trial: FrozenTrial) -> dict[str, Any]:
    """A kill can leave a trial with its values queued but not yet taken."""
    return trial.system_attrs.get("fixed_params", trial.params)


def _texts(point: dict[str, Any]) -> dict[str, str]:
    return {k: number(v) if isinstance(v, float) else str(v) for k, v in point.items()}


def _distribution(axis: Override) -> BaseDistribution:
    if axis.is_choice_sweep():
        return CategoricalDistribution(sorted(choices(axis)))
    sweep: Any = axis.value()
    if axis.is_interval_sweep():
        low, high, step = sweep.start, sweep.end, None
    else:
        # As in a grid, the stop is left out.
        steps = math.ceil(round((sweep.stop - sweep.start) / sweep.step, 9)) - 1
        low, high = sorted([sweep.start, sweep.start + steps * sweep.step])
        step = abs(sweep.step)
    log = "log" in sweep.tags
    try:
        if isinstance(high, int):
            return IntDistribution(low, high, log=log, step=step or 1)
        return FloatDistribution(low, float(number(high)), log=log, step=step)
    except ValueError as error:
        raise FlowUQError(f"Cannot search {axis.input_line}: {error}") from None


def _ends(distribution: Any) -> list[Any]:
    if isinstance(distribution, CategoricalDistribution):
        return list(distribution.choices)
    return [distribution.low, distribution.high]


def _size(distribution: Any) -> float:
    if isinstance(distribution, CategoricalDistribution):
        return len(distribution.choices)
    if distribution.step is None:
        return math.inf
    return round((distribution.high - distribution.low) / distribution.step) + 1
