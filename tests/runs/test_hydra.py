"""Hydra's own settings and resolvers work, or are refused."""

import datetime
from pathlib import Path

import pandas as pd
import pytest
import yaml
from hydra.core.hydra_config import HydraConfig

from flowuq.commands.cli import main
from flowuq.experiment import config


@pytest.fixture
def quick(tmp_path, monkeypatch, make_flow):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("flowuq.report.draw_run", lambda *_: [])
    make_flow(60).to_netcdf("flow.nc")
    return ["train", "dataset=file", "dataset.path=flow.nc", "model=gappy_pod", "logger=none"]


@pytest.mark.parametrize("key", ["out", "hydra.run.dir"])
def test_the_folder_may_be_named_by_interpolation(quick, key):
    main([*quick, key + "=a (1)/${now:%Y}-${hydra:runtime.choices.model}-${seed}", "seed=4"])
    run = Path(f"a (1)/{datetime.date.today().year}-gappy_pod-4")
    assert yaml.safe_load((run / "config.yaml").read_bytes())["out"] == str(run)
    assert {path.name for path in Path().iterdir()} == {"flow.nc", "a (1)"}
    assert not HydraConfig.initialized()


def test_settings_may_refer_to_hydras_folders(quick):
    paths = ["dataset.path=${hydra:runtime.cwd}/flow.nc", "+note=${hydra:runtime.output_dir}"]
    settings, _ = config.compose(["dataset=file", *paths])
    assert settings["dataset"]["path"] == str(Path.cwd() / "flow.nc")
    assert settings["note"] == str(Path.cwd() / settings["out"])
    assert settings["out"] != config.compose(["dataset=file"])[0]["out"]


def test_a_file_whose_name_looks_like_an_interpolation_is_read(quick):
    Path("${seed}.nc").touch()
    settings, _ = config.compose(["dataset=file", "dataset.path=${seed}.nc"])
    assert settings["dataset"]["path"] == "${seed}.nc"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("hydra/launcher=submitit_slurm", "add -m"),
        ("hydra.sweep.dir=x", "add -m"),
        ("sweep.trials=3", "add -m"),
        ("hydra.run.dir=a out=b", "Give one"),
        ("hydra.job.chdir=true", "hydra.job.chdir would have no effect"),
        ("hydra.mode=MULTIRUN", "hydra.mode would have no effect"),
        ("+hydra.job.env_set.A=1", "no effect"),
        ("--config-dir . experiment=on_slurm", "A launcher runs sweeps"),
        ("--config-path experiment --config-name on_slurm", "not the config.yaml of a run"),
        ("--config-path nowhere", "cannot be read"),
        ("model._target_=pytorch_lightning.LightningModule", "model.net._target_"),
    ],
)
def test_nothing_is_accepted_and_ignored(quick, overrides, message):
    Path("experiment").mkdir()
    Path("experiment/on_slurm.yaml").write_text(
        "# @package _global_\ndefaults:\n  - override /hydra/launcher: submitit_slurm"
    )
    with pytest.raises(SystemExit, match=message):
        main([*quick, *overrides.split()])
    assert not Path("runs").exists()


def test_a_setting_that_another_overrules_is_named(quick, capsys):
    main([*quick, "sensors.file=mine.csv", "sensors.count=3", "--dry-run"])
    assert "sensors.count has no effect here" in capsys.readouterr().err


def test_noise_moves_the_sensors_only_when_asked(quick):
    def sensors(name, *overrides):
        main([*quick, "sensors.count=4", f"out={name}", *overrides])
        return pd.read_csv(f"{name}/sensors.csv")

    clean = sensors("clean")
    assert sensors("noisy", "noise.level=2").equals(clean)
    assert not sensors("asked", "noise.level=2", "sensors.noise_aware=true").equals(clean)
