"""The settings that the first release stored still rerun, compare and resume.

A failure here means that a setting or a class has moved: see flowuq/experiment/migration.py.
"""

import json
import re
import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

from flowuq.commands.cli import main
from flowuq.experiment import config, runner
from flowuq.experiment.sweep.jobs import identity
from flowuq.report.finished import FinishedRun

HERE = Path(__file__).parent


@pytest.fixture
def study(tmp_path, monkeypatch, request):
    """A copy of the released folders, as the working directory."""
    monkeypatch.syspath_prepend(request.config.rootpath / "examples")
    for name in ("data", "runs", "sweeps"):
        shutil.copytree(HERE / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def leaves(settings):
    return pd.json_normalize(settings).iloc[0].to_dict()


def test_every_stored_config_builds_with_the_values_that_it_had(study):
    for path in Path("runs").glob("*/config.yaml"):
        settings, labels = config.compose([f"experiment={path}"])
        runner.experiment_of(settings)
        stored = leaves(yaml.safe_load(path.read_bytes()))
        own = {k: v for k, v in stored.items() if k != "out" and not k.endswith("_target_")}
        assert own.items() <= leaves(settings).items()
        assert labels == json.loads(path.with_name("details.json").read_bytes())["labels"]


def test_the_commands_of_then_give_the_same_settings_today(study):
    """So that a sweep of them would resume. A changed default fails here."""
    for name, command in runpy.run_path(HERE / "make.py")["RUNS"].items():
        run, overrides = FinishedRun(Path("runs", name)), re.findall(r"\S+=\S+", command)
        today, _ = config.compose(overrides, HERE.parents[1] / "examples/conf")
        stored = config.upgraded(run.settings, run.labels)
        assert json.loads(identity(stored)) == json.loads(identity(today)), name


def test_a_rerun_places_the_same_sensors_and_takes_overrides(study):
    main(["train", "--config-path", "runs/gp", "model=gappy_pod", "out=again"])
    pd.testing.assert_frame_equal(*(pd.read_csv(f"{r}/sensors.csv") for r in ("again", "runs/gp")))
    assert json.loads(Path("again/details.json").read_bytes())["labels"]["model"] == "gappy_pod"


def test_an_override_reaches_the_settings_that_follow_it(study):
    stored = ["experiment=runs/gp_probe/config.yaml", "sensors.probe={x:1,y:0}"]
    assert config.compose(stored)[0]["task"]["point"] == {"x": 1, "y": 0}


def test_the_best_trial_of_a_search_composes(study):
    settings, labels = config.compose(["experiment=best", "seed=3"], Path("sweeps/search"))
    experiment = runner.experiment_of(settings)
    assert (experiment.model.recency, experiment.seed) == (0.848618690285, 3)
    assert labels["model"] == "gp"


def test_a_users_own_file_with_an_old_class_and_few_settings_builds(study):
    Path("model").mkdir()
    Path("model/mine.yaml").write_text("_target_: flowuq.models.gp.GaussianProcess\nrank: 7")
    model = runner.experiment_of(config.compose(["model=mine"], study)[0]).model
    assert model == config.component("model", "gp", rank=7)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("grid", "model=gp,gappy_pod sensors.count=3 noise.level=0,0.1"),
        (
            "search",
            "sensors.file=data/sensors.csv model=gp model.recency=interval(0,2) model.rank=3 "
            "sweep.trials=2",
        ),
    ],
)
def test_a_sweep_resumes_with_nothing_to_run(study, monkeypatch, name, settings):
    monkeypatch.setattr("flowuq.experiment.sweep.launchers.Launcher.run", None)
    monkeypatch.setattr("flowuq.report.comparison.comparison_pictures", lambda *_: [])
    shared = "dataset=file dataset.path=data/flow.nc sensors.history=3 split.test=12 logger=none"
    main(["sweep", *shared.split(), *settings.split(), f"out=sweeps/{name}"])
    summaries = (pd.read_csv(root / f"sweeps/{name}/summary.csv") for root in (study, HERE))
    pd.testing.assert_frame_equal(*summaries)


def test_an_old_run_and_a_new_one_differ_only_in_what_was_changed(study, monkeypatch):
    monkeypatch.setattr("flowuq.report.draw_run", lambda *_: [])
    files = ["dataset=file", "dataset.path=data/flow.nc", "sensors.file=data/sensors.csv"]
    same = ["model=gappy_pod", "sensors.history=3", "split.test=12", "logger=none"]
    main(["train", *files, *same, "seed=1", "out=new"])
    keys = []
    monkeypatch.setattr(
        "flowuq.report.comparison.comparison_pictures", lambda _, found: keys.extend(found) or []
    )
    main(["compare", "runs/gappy_pod", "new"])
    assert keys == ["seed"]
