import json
import re
import shlex
import time
from pathlib import Path

import psutil
import pytest
import pytorch_lightning as pl

from flowuq.errors import FlowUQError
from flowuq.experiment import config, runner
from flowuq.experiment.tracking import SweepInfo
from flowuq.experiment.tracking.wandb_run import with_valid_names

KEY = "0" * 40


def train(overrides, out, *more, sweep=None):
    return runner.train(*config.compose([*overrides, f"out={out}", *more]), sweep)


def table(records, name):
    return json.loads((records["files"] / records["values"][f"{name}.path"]).read_text())


def test_an_offline_run_holds_the_results_and_stays_in_its_folder(
    overrides, tmp_path, home, service, read_back, capfd, monkeypatch
):
    monkeypatch.setenv("WANDB_MODE", "online")
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    folder, metrics = train(overrides, tmp_path / "a run", "model=pnn", "model.epochs=3")
    console = capfd.readouterr()
    assert not list(home.iterdir())
    assert not service.requests
    assert not [path for path in folder.rglob("*") if path.is_symlink()]
    assert "wandb:" not in console.out + console.err
    assert shlex.split(console.err.splitlines()[-1])[-3:] == [
        "wandb",
        "sync",
        f"{folder}/wandb/offline-run-*",
    ]

    records = read_back(folder)
    assert {name: records["values"][name] for name in metrics} == pytest.approx(metrics)
    settings = records["run"][0]["config"]["update"]
    assert (settings["model"], records["values"]["sensors_count"]) == ("pnn", 3)
    assert settings["settings"]["model"]["epochs"] == 3
    details = json.loads((folder / "details.json").read_text())
    losses = [row["item"]["val_loss"] for row in records["history"] if "val_loss" in row["item"]]
    assert losses == pytest.approx(details["curves"]["val_loss"])
    curve = table(records, "calibration_curve")
    assert curve["columns"] == ["nominal", "observed"]
    assert dict(curve["data"])[0.5] == pytest.approx(metrics["coverage_50"])
    picture = records["files"] / records["values"]["figures/field_1.path"]
    assert picture.read_bytes().startswith(b"\x89PNG")
    (model,) = (each for each in records["artifact"] if each["type"] == "model")
    assert {file["path"] for file in model["manifest"]["contents"]} == {
        path.name for path in (folder / "model").iterdir()
    }
    for artifact in records["artifact"]:
        for file in artifact["manifest"]["contents"]:
            assert Path(file["local_path"]).is_file()
            assert Path(file["local_path"]).is_relative_to(folder)


def test_each_job_of_a_sweep_and_its_summary_are_runs_of_one_group(
    overrides, tmp_path, read_back, monkeypatch
):
    monkeypatch.setenv("WANDB_RUN_ID", "shared")
    sweep, runs = tmp_path / "noise", []
    for name, level in {"a": 0.0, "b": 0.1}.items():
        info = SweepInfo("noise", {"noise.level": level, "split.test": 0})
        train(overrides, sweep / name, f"noise.level={level}", "split.test=0", sweep=info)
        (run,) = read_back(sweep / name)["run"]
        assert run["display_name"] == f"noise.level={level} split.test=0"
        assert run["config"]["update"]["noise_level"] == level
        assert run["config"]["update"]["split_test"] == 0
        runs.append(run)
    (sweep / "summary.csv").write_text(
        "run,noise.level,status,reason,rmse\na,0.0,ok,,0.5\nb,0.1,failed,It broke.,\n"
    )
    for _ in range(2):
        config.component("logger", "offline").log_summary(sweep)
    summary = read_back(sweep)
    assert table(summary, "comparison")["data"] == [
        ["a", 0.0, "ok", "", 0.5],
        ["b", 0.1, "failed", "It broke.", None],
    ]
    runs += summary["run"]
    assert len({run["run_id"] for run in runs}) == 3
    assert {run["run_group"] for run in runs} == {"noise"}


def test_online_without_a_login_fails_before_any_work(overrides, tmp_path, service):
    with pytest.raises(FlowUQError, match="wandb login"):
        train(overrides, tmp_path / "run", "logger=online", "dataset.path=absent.nc")
    assert not (tmp_path / "run").exists()
    assert not service.requests


def test_a_refused_upload_leaves_an_offline_run(
    overrides, tmp_path, service, read_back, monkeypatch, capfd
):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    folder, metrics = train(overrides, tmp_path / "run", "logger=online", "split.test=0")
    assert service.requests
    console = capfd.readouterr().err
    assert "W&B refused the run" in console
    assert "wandb sync" in console
    assert read_back(folder)["values"]["val_rmse"] == pytest.approx(metrics["val_rmse"])


def test_the_death_of_wandb_in_training_loses_no_result(overrides, tmp_path, capfd):
    def kill(*_):
        (service,) = (each for each in psutil.Process().children() if each.name() == "wandb-core")
        service.kill()

    more = ["model=pnn", "model.epochs=3", "split.test=0", f"out={tmp_path / 'run'}"]
    killing = pl.callbacks.LambdaCallback(on_train_start=kill)
    folder, metrics = runner.train(*config.compose([*overrides, *more]), callbacks=(killing,))
    assert "Logging the run failed" in capfd.readouterr().err
    assert json.loads((folder / "metrics.json").read_text()) == metrics
    assert (folder / "report.html").is_file()


def test_losses_and_system_metrics_arrive_while_it_trains(overrides, tmp_path, accepting):
    def wait_for_them(trainer, module):
        deadline = time.monotonic() + 60
        while not (seen := accepting.has("val_loss") and accepting.has("system.")):
            if time.monotonic() > deadline:
                break
            time.sleep(0.1)
        arrived.append(seen)

    arrived, waiting = [], pl.callbacks.LambdaCallback(on_train_end=wait_for_them)
    more = ["logger=online", "model=pnn", "model.epochs=2", f"out={tmp_path / 'run'}"]
    runner.train(*config.compose([*overrides, *more]), callbacks=(waiting,))
    assert arrived == [True]
    assert accepting.has("val_crps")


def test_wandbs_own_variables_are_respected(overrides, tmp_path, service, read_back, monkeypatch):
    for name, value in {"MODE": "offline", "NAME": "mine", "RUN_ID": "r1", "API_KEY": KEY}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    folder, _ = train(overrides, tmp_path / "run", "logger=online", "split.test=0")
    assert not service.requests
    run = read_back(folder)["run"][0]
    assert (run["display_name"], run["run_id"]) == ("mine", "r1")
    monkeypatch.setenv("WANDB_MODE", "disabled")
    assert not (train(overrides, tmp_path / "other", "split.test=0")[0] / "wandb").exists()


def test_lightnings_own_wandb_logger_stays_offline_and_is_finished(overrides, tmp_path, service):
    import wandb

    target = "logger._target_=pytorch_lightning.loggers.WandbLogger"
    quiet = "+logger.settings={x_disable_meta:true,x_disable_stats:true}"
    folder, _ = train(overrides, tmp_path / "run", target, quiet, "split.test=0")
    assert wandb.run is None
    wandb.teardown()
    assert not service.requests
    assert list(folder.glob("logs/wandb/offline-run-*/*.wandb"))


def test_a_callback_may_log_a_table_while_it_trains(overrides, tmp_path, read_back):
    def log(trainer, module):
        trainer.logger.log_table("mine", columns=["a"], data=[[1]])

    more = ["model=pnn", "model.epochs=1", "split.test=0", f"out={tmp_path / 'run'}"]
    logging = pl.callbacks.LambdaCallback(on_train_end=log)
    folder, _ = runner.train(*config.compose([*overrides, *more]), callbacks=(logging,))
    assert table(read_back(folder), "mine")["data"] == [[1]]


def test_names_obey_wandbs_rule_and_stay_apart():
    names = with_valid_names(dict.fromkeys(["rmse_u [m/s]", "rmse_ω", "rmse_ψ", "rmse__", "2m"]))
    assert len(names) == 5
    assert all(re.fullmatch("[_a-zA-Z][_a-zA-Z0-9]*", name) for name in names)


def test_none_writes_no_wandb_run(overrides, tmp_path):
    folder, _ = train(overrides, tmp_path / "run", "logger=none", "split.test=0")
    assert (folder / "report.html").is_file()
    assert not (folder / "wandb").exists()


@pytest.mark.parametrize("setting", ["logger.mode=cloud", "logger.project=a/b", "+logger.tag=1"])
def test_bad_logger_settings_are_refused_with_the_rest(setting):
    with pytest.raises(FlowUQError, match=setting.strip("+").partition("=")[0]):
        runner.experiment_of(config.compose([setting])[0])
