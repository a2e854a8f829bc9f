"""Rows are matched by what they say."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import flowuq
from flowuq.commands.cli import main
from flowuq.datamodules import times, units
from flowuq.datamodules.examples import history_depth
from flowuq.datamodules.readers.readings import read_readings
from flowuq.errors import FlowUQError
from flowuq.experiment.config import component

MONTHS = np.arange("1990-01", "2010-01", dtype="M8[M]").astype("M8[ns]")


def test_time_step():
    assert times.time_step(np.tile([0.25, 0.5, 0.75], 4)) == 0.25
    assert times.time_step(np.array([0, 1, 2, 3, 4, 5, 9])) == 1
    assert times.time_step(np.r_[0.1 * np.arange(20), 1.95]) == 0.1
    assert times.time_step(np.array([0.0, 1, 3, 7, 15])) is None
    assert times.time_step(np.zeros(3)) is None


@pytest.mark.parametrize(
    ("rate", "stamped"),
    [
        *((rate, lambda time: time.round(2)) for rate in (15, 24, 29.97, 30, 40, 45, 60)),
        (0.4, lambda time: np.datetime64("2024-01-01") + time.astype(int).astype("m8[s]")),
        (100, lambda time: (time + 9000).astype(np.float32)),
        (10, lambda time: time + np.random.default_rng(0).uniform(-0.01, 0.01, len(time))),
    ],
)
def test_rounded_stamps_give_the_true_step_and_an_unbroken_history(rate, stamped):
    time = stamped(np.arange(300) / rate)
    step = times.time_step(time)
    assert step == pytest.approx(1 / rate, rel=2e-3)
    assert history_depth(300, None, time)[-1] == 300
    kept = np.r_[0:50, 51:100, 111:300]
    assert times.steps_between(time[kept], step).tolist() == np.diff(kept).tolist()
    with pytest.raises(FlowUQError, match="the time moves on by"):
        times.steps_between(stamped(np.arange(300) / rate * 1.2), step)


@pytest.mark.parametrize("step", [times.time_step(MONTHS), 31 * times.DAY])
def test_every_calendar_month_is_a_step(step):
    kept = np.r_[0:3, 4, 6, 21, 100, 239]
    assert times.steps_between(MONTHS[kept], step).tolist() == np.diff(kept).tolist()


def test_rows_are_put_in_order_within_each_trajectory():
    table = pd.DataFrame({"trajectory": [*"babab"], "time": [2, 4, 0, 3, 1], "s": [2, 5, 0, 4, 1]})
    readings = read_readings(table, ["s"], 1.0)
    assert readings.values.ravel().tolist() == [0, 1, 2, 4, 5]
    assert readings.time.tolist() == [0, 1, 2, 3, 4]
    assert readings.trajectory.tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_times_of_day_run_on_past_midnight(order):
    table = pd.DataFrame({"time": ["23:58", "23:59", "00:00", "00:02"], "s": [0, 1, 2, 3]})
    readings = read_readings(table[order], ["s"], 60.0)
    assert readings.values.ravel().tolist() == [0, 1, 2, 3]
    assert readings.time.tolist() == [86280, 86340, 86400, 86520]


@pytest.mark.parametrize(
    ("one", "other", "differ"),
    [
        ("mm/s", "m/s", True),
        ("cm s-1", "m s**-1", True),
        ("degC", "K", True),
        ("°F", "degree_Celsius", True),
        ("kts", "m/s", True),
        ("kPa", "Pa", True),
        ("Pa", "m/s", True),
        ("m/s", "m s-1", False),
        ("ms-1", "meter second-1", False),
        ("kg.m-3", "kg/m³", False),
        ("Deg C", "°C", False),
        ("C", "degrees_C", False),
        ("hPa", "mb", False),
        ("N/m^2", "Pa", False),
        ("1/s", "Hz", False),
        ("upstream", "m/s", False),
        ("2", "m/s", False),
        ("9**9**9**9", "m", False),
        ("", "K", False),
    ],
)
def test_which_units_contradict(one, other, differ):
    assert units.contradicts(one, other) == units.contradicts(other, one) == differ


@pytest.mark.parametrize("header", ["time,a [mm/s],b", "time,a,b\ns,mm/s,-", "time,a,b\n,(mm/s),"])
def test_a_unit_that_contradicts_the_training_data_is_refused(tmp_path, header):
    (path := tmp_path / "readings.csv").write_text(f"{header}\n0,1,2\n")
    assert read_readings(path, ["b", "a"], None, ["K", "mm s-1"]).units == ("", "mm/s")
    with pytest.raises(FlowUQError, match="gives a in mm/s, but the model was trained on m/s"):
        read_readings(path, ["a", "b"], None, ["m/s", "m/s"])


FIELD = xr.DataArray(np.random.default_rng(0).normal(size=(8, 3)), {"x": [0, 1, 2]}, ("time", "x"))
FIELD = FIELD.rename("u")


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FIELD.to_netcdf("untimed.nc")
    FIELD.assign_coords(time=np.arange(8)).to_netcdf("timed.nc")

    def loaded(path, key, table, **keys):
        pd.DataFrame(table).to_csv("table.csv", index=False)
        return replace(component("dataset", "file", path=path), **keys, **{key: "table.csv"}).load()

    return loaded


@pytest.mark.parametrize("path", ["timed.nc", "untimed.nc"])
@pytest.mark.parametrize("time", [np.arange(8)[::-1], np.arange(-3, 12), np.arange(0, 8, 0.25)])
def test_recorded_readings_are_matched_to_snapshots_at_0_1_2(load, path, time):
    measured = load(path, "readings", {"time": time, "a [Pa]": 2 * time}).measured
    assert measured.to_dict("list") == {"a [Pa]": list(range(0, 16, 2))}


@pytest.mark.parametrize(
    ("path", "time"),
    [
        ("timed.nc", np.arange(3, 11)),
        ("untimed.nc", np.arange(3, 11)),
        ("timed.nc", np.arange(8) / 2),
        ("timed.nc", np.arange(8) + 0.2),
        ("timed.nc", pd.date_range("2024-01-01", periods=8)),
    ],
)
def test_as_many_rows_at_other_times_are_not_taken_in_order(load, path, time):
    with pytest.raises(FlowUQError, match=r"dataset\.time_step and dataset\.time_start"):
        load(path, "readings", {"time": time, "a": np.arange(8)})


def test_numbered_snapshots_get_their_times(load):
    log = {"time": pd.date_range("2024-01-01", periods=20, freq="30s"), "a": np.arange(20)}
    tied = load("untimed.nc", "readings", log, time_step=60, time_start="2024-01-01 00:01")
    assert tied.measured["a"].tolist() == list(range(2, 18, 2))
    row_by_row = load("untimed.nc", "readings", pd.DataFrame(log)[7::-1])
    assert row_by_row.measured["a"].tolist() == list(range(8))
    np.testing.assert_array_equal(row_by_row.time, log["time"][:8])


def test_a_row_that_the_log_skipped_is_a_gap(load):
    time = np.delete(np.arange(8), 3)
    measured = load("timed.nc", "readings", {"time": time, "a": time}).measured
    np.testing.assert_array_equal(measured["a"], [0, 1, 2, np.nan, 4, 5, 6, 7])


def test_recorded_readings_of_several_runs(load):
    for name in "fast", "slow":
        FIELD.assign_coords(time=np.arange(8)).to_netcdf(f"run_{name}.nc")
    log = {"trajectory": ["slow", "fast"] * 9, "time": np.arange(18) // 2, "a": np.arange(18)}
    measured = load("run_*.nc", "readings", log, trajectories="files").measured
    assert measured["a"].tolist() == [*range(1, 16, 2), *range(0, 16, 2)]


@pytest.mark.parametrize(
    ("files", "column", "cells"),
    [
        ("a.nc b.nc c.nc", "case", ["c", "A", "b"]),
        ("a.nc b.nc c.nc", "Simulation", [r"C:\runs\c.nc", "runs/a.nc", "b.nc"]),
        ("run_a/u.nc run_b/u.nc run_c/u.nc", "name", ["run_c", "run_a", "run_b"]),
        ("run_a/u.nc run_b/u.nc run_c/u.nc", "name", ["c", "a", "b"]),
        ("case010.nc case020.nc case030.nc", "case", [30, 10, 20]),
        ("a.nc b.nc c.nc", "run", [3, 1, 2]),
        ("Re1.nc Re2.nc Re3.nc", "remark", ["x", "y", "z"]),
    ],
)
def test_parameters_follow_the_column_that_names_the_files(load, files, column, cells):
    for file in map(Path("runs").joinpath, files.split()):
        file.parent.mkdir(parents=True, exist_ok=True)
        FIELD.to_netcdf(file)
    table = {column: [*cells, "Total"], "Re": [3, 1, 2, 6]}
    snapshots = load("runs/**/*.nc", "parameters", table, trajectories="files")
    assert snapshots.parameters.to_dict("list") == {"Re": [1, 2, 3]}


@pytest.mark.parametrize("labels", [["slow", "fast", "idle"], [30, 10, 20]])
def test_parameters_follow_the_labels_of_runs_in_one_file(load, labels):
    FIELD.expand_dims(case=labels).to_netcdf("runs.nc")
    table = {"case": np.roll(labels, 1), "Re": [3, 1, 2]}
    snapshots = load("runs.nc", "parameters", table, trajectories="case")
    assert snapshots.parameters.to_dict("list") == {"Re": [1, 2, 3]}


def test_parameters_are_inputs_beside_the_sensors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gains, signal = np.linspace(1, 2, 8), np.random.default_rng(0).normal(size=(8, 10))
    for run, (gain, read) in enumerate(zip(gains, signal, strict=True)):
        values = np.c_[read, read + gain]
        xr.DataArray(values, {"x": [0, 1]}, ("time", "x"), "u").to_netcdf(f"run{run}.nc")
    pd.DataFrame({"gain": gains}).to_csv("runs.csv", index=False)
    Path("sensors.csv").write_text("name,x\na,0\nTotal,1\n")
    data = "dataset.path=run*.nc dataset.trajectories=files dataset.parameters=runs.csv"
    quick = "sensors.file=sensors.csv sensors.history=0 model=gp logger=none split.test=0"
    main(f"train dataset=file {data} {quick} out=trained".split())
    model = flowuq.load("trained")
    assert model.sensor_names == ("a",)
    field = model.predict(pd.DataFrame({"a": [0.5, 0.5], "gain": [1.2, 1.8]}))
    np.testing.assert_allclose(field["mean"][:, 1], [1.7, 2.3], atol=0.02)
    with pytest.raises(FlowUQError, match="no column gain"):
        model.predict(pd.DataFrame({"a": [0.5]}))
