"""A sweep never passes off a run of other data, or one that it set out to replace."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from flowuq import FlowUQError
from flowuq.experiment.sweep import worker
from flowuq.experiment.sweep.driver import sweep
from flowuq.experiment.sweep.fingerprints import data_paths, fingerprint

pytestmark = pytest.mark.usefixtures("no_comparison")


@pytest.mark.parametrize(
    ("path", "changed"),
    [
        ("d/a.nc", "d/a.nc"),
        ("d/*.nc", "d/b.nc"),
        ("d/*.nc", "d/new.nc"),
        ("d", "d/store.zarr/u/0"),
        ("d/index.xdmf", "d/heavy.h5"),
        ("d/index.pvd", "d/steps/0001.vtu"),
        ("d/index.vtu.series", "d/steps/0001.vtu"),
        ("d/case.foam", "d/0.5/U"),
    ],
)
def test_a_fingerprint_follows_the_contents_alone(tmp_path, monkeypatch, path, changed):
    files = dict.fromkeys(["a.nc", "b.nc", "store.zarr/u/0", "heavy.h5", "0.5/U", "case.foam"], "1")
    files |= {"steps/0001.vtu": "1", "index.pvd": '<DataSet file="steps/0001.vtu"/>'}
    files |= {"index.vtu.series": '{"files": [{"name": "steps/0001.vtu", "time": 0}]}'}
    files |= {"index.xdmf": "<DataItem>heavy.h5:/u</DataItem>"}
    for name, text in files.items():
        (tmp_path / "first/d" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "first/d" / name).write_text(text)
    monkeypatch.chdir(tmp_path / "first")
    before = fingerprint(path)

    monkeypatch.chdir(shutil.copytree(tmp_path / "first", tmp_path / "copy"))
    os.utime("d/a.nc", (0, 0))
    Path("d/sweeps/a/.sweep").mkdir(parents=True)
    for name in ("sweeps/a/summary.csv", "sweep.log"):
        Path("d", name).write_text("results")
    assert fingerprint(path) == before
    Path(changed).write_text("2")
    assert fingerprint(path) != before


def test_every_kind_of_input_is_among_the_data():
    dataset = {key: key for key in ("path", "mask", "readings", "parameters", "variable")}
    dataset["coords"] = ["x.npy", "y"]
    found = data_paths({"dataset": dataset, "sensors": {"file": "file", "allowed": None}})
    assert found == ["path", "mask", "readings", "parameters", "x.npy", "file"]
    polars = {"dataset": {"path": "wing/polars.csv", "coordinates": None}, "sensors": {}}
    assert "wing/*.dat" in data_paths(polars)


@pytest.fixture
def trained(tmp_path, monkeypatch, make_flow):
    """Runs the jobs in this process, and lists them. A name in `stop` interrupts the sweep."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("flowuq.report.draw_run", lambda *_: [])
    make_flow(60).to_netcdf("flow.nc")

    def run(*overrides, stop=None, before_each=lambda: None):
        names = []

        def in_turn(launcher, work, missing):
            for name in missing:
                if name == stop:
                    raise KeyboardInterrupt
                if work.search:
                    work.search.ask(name)
                before_each()
                names.append(name)
                outcome = worker._train(work.folder.job(name), work.folder, None)
                work.folder.record(name, outcome)

        monkeypatch.setattr("flowuq.experiment.sweep.launchers.Launcher.run", in_turn)
        shared = ["dataset=file", "dataset.path=flow.nc", "model=gappy_pod", "logger=none", "out=s"]
        sweep([*shared, "sensors.count=3", *overrides])
        return names

    return run


@pytest.mark.parametrize("axes", [["seed=0,1"], ["seed=0,1", "sweep.trials=2"]])
def test_changed_data_is_refused_and_an_interrupted_overwrite_carries_on(trained, make_flow, axes):
    _, second = trained(*axes)
    old = pd.read_csv("s/summary.csv")["rmse"]
    Path("flow.nc").touch()
    assert trained(*axes) == []

    (100 * make_flow(60)).to_netcdf("flow.nc")
    with pytest.raises(FlowUQError, match=r"flow\.nc has changed"):
        trained(*axes)
    with pytest.raises(KeyboardInterrupt):
        trained(*axes, "overwrite=true", stop=second)
    assert pd.read_csv("s/summary.csv")["status"].tolist() == ["ok", "failed"]
    assert trained(*axes) == [second]
    assert pd.read_csv("s/summary.csv")["rmse"].tolist() == pytest.approx(100 * old, rel=1e-3)


def test_data_that_changes_during_a_sweep_fails_the_job(trained, make_flow):
    with pytest.raises(FlowUQError, match="changed while the sweep ran"):
        trained("seed=0", before_each=lambda: make_flow(60, seed=1).to_netcdf("flow.nc"))
