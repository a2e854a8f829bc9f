import json
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

from flowuq import FlowUQError
from flowuq.experiment import config, runner


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_rows_equal_runs_made_alone_and_each_is_its_own_wandb_run(bench, tmp_path, monkeypatch):
    fixed = ["model.epochs=2", "noise.level=0.1", "dataset.reports=true"]
    bench.sweep(*fixed, "logger=offline", "model=pnn,mdn", "seed=0,1", at_once=2)

    summary = bench.summary()
    assert list(summary.columns[:5]) == ["run", "model", "seed", "status", "reason"]
    assert summary["status"].tolist() == ["ok"] * 4
    assert len(bench.entries("simulate")) == 1
    assert all(entry["threads"] <= max(1, os.cpu_count() // 2) for entry in bench.entries("start"))
    page = (bench.out / "report.html").read_text()
    assert all(f"{run}/report.html" in page for run in summary["run"])
    assert len({path.name for path in bench.out.glob("*/wandb/offline-run-*/*.wandb")}) == 4
    assert len(list(bench.out.glob("wandb/offline-run-*/*.wandb"))) == 1

    monkeypatch.setattr(runner, "present", lambda *_: None)
    for row in summary.to_dict("records"):
        own = [f"model={row['model']}", f"seed={row['seed']}", f"out={tmp_path / row['run']}"]
        shared = [each for each in bench.shared if not each.startswith("model=")]
        _, alone = runner.train(*config.compose([*shared, *fixed, *own], bench.plugin))
        del alone["train_seconds"]
        assert {name: row[name] for name in alone} == pytest.approx(alone, rel=1e-4, abs=1e-6)


def test_failures_are_recorded_and_only_they_run_again(bench):
    acts = "dataset.act=raise,die,nan,die_once_saved,behave"
    with pytest.raises(FlowUQError, match="4 of 5 jobs failed"):
        bench.sweep(acts)
    summary = bench.summary()
    assert summary["status"].tolist() == ["failed"] * 4 + ["ok"]
    assert summary["reason"][0] == "RuntimeError: the toy broke"
    assert "killed by SIGKILL" in summary["reason"][1]
    assert summary["reason"][2]
    assert summary["rmse"][:4].tolist() == [""] * 4
    assert "Traceback" in (bench.out / "logs" / "dataset.act-raise.log").read_text()

    bench.mend()
    bench.sweep(acts)
    assert [entry["act"] for entry in bench.entries("start")] == acts[12:].split(",")[:4]
    assert bench.summary()["status"].tolist() == ["ok"] * 5
    assert bench.summary()["rmse"].nunique() == 1


@pytest.mark.usefixtures("no_comparison")
def test_a_killed_joblib_worker_loses_no_job(bench):
    bench.sweep("dataset.act=kill_worker,behave,also_behave", at_once=2)
    assert bench.summary()["status"].tolist() == ["ok"] * 3
    assert [entry["act"] for entry in bench.entries("start")].count("kill_worker") == 2


@pytest.mark.usefixtures("no_comparison")
@pytest.mark.parametrize("stop", ["kill", "ctrl-c"])
def test_a_stopped_sweep_leaves_nothing_running_and_resumes(bench, stop):
    acts = "dataset.act=behave,hang"
    command = [sys.executable, "-m", "flowuq", "sweep", "--config-dir", bench.plugin]
    arguments = bench.arguments(acts, at_once=2 if stop == "kill" else 1)
    # A shell makes its background jobs ignore Ctrl-C.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([*command, *arguments], start_new_session=True, preexec_fn=heed) as sweep:
        try:
            finished = bench.out / ".sweep" / "dataset.act-behave.outcome.json"
            wait_until(lambda: finished.exists() and len(bench.entries("start")) == 2)
            with pytest.raises(FlowUQError, match="Another sweep is running"):
                bench.sweep(acts)
            helpers = [child.pid for child in psutil.Process(sweep.pid).children(recursive=True)]
            if stop == "ctrl-c":
                os.killpg(sweep.pid, signal.SIGINT)
                assert sweep.wait() == 130
                assert bench.summary()["status"].tolist() == ["ok", "failed"]
        finally:
            sweep.kill()
    wait_until(lambda: all(map(has_ended, helpers)))

    bench.mend()
    bench.sweep(acts)
    assert [entry["act"] for entry in bench.entries("start")] == ["hang"]
    assert bench.summary()["status"].tolist() == ["ok", "ok"]


@pytest.mark.usefixtures("no_comparison")
def test_a_sweep_grows_but_never_passes_off_other_settings_runs(bench):
    bench.sweep("seed=0,1")
    bench.mend()
    bench.sweep("seed=0,1", "noise.level=0,0.1")
    assert len(bench.entries("start")) == 2
    assert bench.summary()["run"][::2].tolist() == ["seed-0", "seed-1"]

    bench.mend()
    shutil.rmtree(bench.out / "seed-1")
    bench.sweep("seed=0,1")
    assert len(bench.entries("start")) == 1

    with pytest.raises(FlowUQError, match="seed-0 holds a run with other settings"):
        bench.sweep("seed=0,1", "sensors.count=5")
    bench.sweep("seed=0,1", "sensors.count=5", "overwrite=true")
    assert len((bench.out / "seed-0" / "sensors.csv").read_text().splitlines()) == 1 + 5


@pytest.mark.usefixtures("no_comparison")
def test_submitit_runs_the_rest_when_one_job_is_lost(bench):
    """Its local executor goes through the same code as Slurm's."""
    bench.diary.touch()
    with pytest.raises(FlowUQError, match="1 of 2 jobs failed"):
        bench.sweep("hydra/launcher=submitit_local", "dataset.act=kill_worker,behave", at_once=None)
    summary = bench.summary()
    assert summary["status"].tolist() == ["failed", "ok"]
    metrics = json.loads((bench.out / summary["run"][1] / "metrics.json").read_text())
    assert float(summary["rmse"][1]) == pytest.approx(metrics["rmse"])
