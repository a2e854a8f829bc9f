"""Rows are matched by what they say."""

import numpy as np
import pandas as pd
import pytest

from flowuq.datamodules import times, units
from flowuq.datamodules.examples import history_depth
from flowuq.datamodules.readers.readings import read_readings
from flowuq.errors import FlowUQError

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
