import shutil

import optuna
import pytest
import yaml
from optuna.distributions import FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from flowuq import FlowUQError
from flowuq.experiment import config
from flowuq.experiment.sweep.folder import SweepFolder
from flowuq.experiment.sweep.jobs import identity
from flowuq.experiment.sweep.request import read_request
from flowuq.experiment.sweep.search import Search

pytestmark = pytest.mark.usefixtures("no_comparison")


def study_of(bench):
    storage = JournalStorage(JournalFileBackend(str(bench.out / "study.log")))
    return optuna.load_study(study_name="flowuq", storage=storage)


def search_of(bench, *overrides):
    return Search.of(
        read_request(bench.arguments(*overrides), bench.plugin), SweepFolder(bench.out)
    )


def test_a_search_resumes_without_repeats_and_writes_its_best(bench, tmp_path):
    space = ["model.rank=range(1,4)", "sensors.count=4,6"]
    bench.sweep(*space, "sweep.trials=3", at_once=2)
    first = bench.summary()
    bench.mend()
    bench.sweep(*space, "sweep.trials=50", at_once=2)

    summary = bench.summary()
    assert len(bench.entries("start")) == 3
    assert summary[:3].equals(first)
    tried = sorted(zip(summary["model.rank"], summary["sensors.count"], strict=True))
    assert tried == [(rank, count) for rank in (1, 2, 3) for count in (4, 6)]
    assert study_of(bench).best_value == pytest.approx(summary["val_crps"].min())

    configs = shutil.copytree(bench.plugin, tmp_path / "configs")
    shutil.copytree(bench.out / "experiment", configs / "experiment")
    best = bench.out / summary["run"][summary["val_crps"].idxmin()] / "config.yaml"
    composed, _ = config.compose(["experiment=best"], configs)
    assert identity(composed) == identity(yaml.safe_load(best.read_text()))

    with pytest.raises(FlowUQError, match="holds a search with other settings"):
        bench.sweep(*space, "sweep.trials=6", "sweep.objective=val_nll")


def test_hydras_ranges_become_optunas(bench):
    axes = ["seed=int(interval(1,9))", "noise.level=interval(0,1)", "split.test=range(0.1,0.4,0.1)"]
    assert search_of(bench, *axes, "sensors.count=range(9,2,-3)", "sweep.trials=9").space == {
        "seed": IntDistribution(1, 9),
        "noise.level": FloatDistribution(0, 1),
        "split.test": FloatDistribution(0.1, 0.3, step=0.1),
        "sensors.count": IntDistribution(3, 9, step=3),
    }


def test_a_trial_left_queued_by_a_kill_stays_with_its_job(bench):
    search = search_of(bench, "noise.level=interval(0,1)", "sweep.trials=2")
    with search.folder.held():
        search.prepare()
        study_of(bench).enqueue_trial({"noise.level": 0.25}, user_attrs={"run": "trial-001"})
        assert search.ask("trial-000").params != {"noise.level": 0.25}
        assert search.ask("trial-001").params == {"noise.level": 0.25}


def test_a_killed_trial_is_tried_again_with_its_values(bench):
    space = ["noise.level=tag(log,interval(0.01,1))", "dataset.act=die", "sweep.trials=2"]
    with pytest.raises(FlowUQError, match="2 of 2 jobs failed"):
        bench.sweep(*space)
    levels = bench.summary()["noise.level"].tolist()
    bench.mend()
    bench.sweep(*space)
    assert bench.summary()["noise.level"].tolist() == levels
    states = [trial.state for trial in study_of(bench).trials]
    assert states == [TrialState.FAIL] * 2 + [TrialState.COMPLETE] * 2


def test_a_trial_that_falls_behind_is_pruned_and_is_no_failure(bench):
    space = ["model=pnn", "model.epoch_steps=1", "model.learning_rate=interval(1e-6,1e-5)"]
    search = search_of(bench, *space, "sweep.trials=1")
    with search.folder.held():
        search.prepare()
    for rate in range(2, 7):
        point = {"model.learning_rate": rate * 1e-6}
        study_of(bench).add_trial(
            optuna.create_trial(
                value=0.0,
                params=point,
                distributions=search.space,
                intermediate_values=dict.fromkeys(range(40), -5.0),
            )
        )
    bench.sweep(*space, "sweep.trials=1")
    assert bench.summary()["status"].tolist() == ["pruned"]
    trial = study_of(bench).trials[-1]
    assert (trial.state, len(trial.intermediate_values)) == (TrialState.PRUNED, 6)


@pytest.mark.parametrize(
    ("axis", "prunes"),
    [("model.hidden=[8],[16]", True), ("model.rank=4,8", False), ("noise.level=0,1", False)],
)
def test_losses_of_different_targets_are_not_compared(bench, axis, prunes):
    assert search_of(bench, "model=pnn", axis, "sweep.trials=2").prunes == prunes
