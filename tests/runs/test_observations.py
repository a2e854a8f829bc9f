"""Observations anywhere, as users give them. The truth is a flow that is known everywhere."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import flowuq
from flowuq.commands.cli import main
from flowuq.errors import FlowUQError

SMALL = [
    "process.without_sensors.rank=16",
    "process.without_sensors.regions=[1,8]",
    "process.without_sensors.trial_steps=20",
]


@pytest.fixture(scope="module")
def flow(make_flow):
    flow = make_flow(rows=260, roughness=0.5)
    return flow.copy(data=flow + 0.03 * np.random.default_rng(1).standard_normal(flow.shape))


@pytest.fixture(scope="module")
def truth(flow):
    return flow[200:]


@pytest.fixture(scope="module")
def alone(flow):
    return flowuq.fit(flow[:200], sensors=0, overrides=SMALL)


@pytest.fixture(scope="module")
def moored(flow, sensor_table):
    return flowuq.fit(flow[:200], sensor_table[:2], model="gp", history=3)


def drifters(truth, count, noise=0.05, seed=0):
    """`count` observations a step, between the points of the grid, in random order."""
    rng, time = np.random.default_rng(seed), truth["time"].values.repeat(count)
    x, y = rng.uniform([0.5, -1], [6, 1], (len(time), 2)).T
    at = {name: xr.DataArray(each) for name, each in {"time": time, "x": x, "y": y}.items()}
    value = truth.interp(at).values + noise * rng.standard_normal(len(time))
    table = pd.DataFrame({"time": time, "x": x, "y": y, "value": value, "noise": noise})
    return table.sample(frac=1, random_state=seed)


def error(result, truth):
    return float(np.sqrt(((result["mean"] - truth) ** 2).mean()))


def coverage(result, truth):
    inside = (result["lower"] <= truth) & (truth <= result["upper"])
    return float(inside.where(truth.notnull()).mean())


def test_more_observations_help_and_the_bands_keep_holding(alone, truth):
    errors = [float(truth.std("time").mean())]
    for count, noise in (1, 0.05), (6, 0.3), (6, 0.05), (300, 0.05):
        some = truth[:20] if count > 100 else truth
        result = alone.predict(observations=drifters(some, count, noise))
        np.testing.assert_array_equal(result["time"], some["time"])
        assert 0.9 < coverage(result, some) < 0.995
        errors.append(error(result, some))
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.06


def test_an_exact_observation_of_a_point_is_kept(alone, truth):
    point = truth[0, 4, 7]
    table = {name: float(point[name]) for name in ("time", "x", "y")} | {"u": float(point)}
    result = alone.predict(observations=table).isel(time=0, y=4, x=7)
    assert float(result["mean"]) == pytest.approx(float(point), abs=1e-3)
    assert float(result["std"]) < 0.01


@pytest.mark.parametrize("future", [0, 3])
def test_a_result_uses_no_observation_more_than_future_steps_later(alone, truth, future):
    model, table = replace(alone, future=future), drifters(truth[:20], 2)
    changed = table.assign(value=table["value"] + 0.3 * (table["time"] >= truth["time"].values[12]))
    one, other = (model.predict(observations=each) for each in (table, changed))
    moved = (np.abs(one["mean"] - other["mean"]) > 0).any(["x", "y"])
    assert int(moved.argmax("time")) == 12 - future


def test_later_observations_help(alone, truth):
    table = drifters(truth, 2)
    past, both = (replace(alone, future=n).predict(observations=table) for n in (0, 8))
    assert error(both, truth) < 0.93 * error(past, truth)
    assert 0.9 < coverage(both, truth) < 0.995


def test_bad_observations_are_left_out_and_counted(alone, truth, capsys):
    good = drifters(truth[:5], 3)
    time = good["time"].min()
    bad = [(time, 0.0, -1.0, 10), (time, 40, 0, 10), (time, np.nan, 0, 10), (time, 3, 0, -999)]
    table = pd.concat([good, pd.DataFrame([*bad, (time, 3, 0, np.nan)], columns=good.columns[:4])])
    result = alone.predict(observations=table)
    xr.testing.assert_allclose(result, alone.predict(observations=good))
    assert (result.attrs["observations_used"], result.attrs["observations_left_out"]) == (15, 4)
    assert "3 outside the domain or on masked points and 1 grossly" in capsys.readouterr().err


def test_a_new_buoy_helps_a_trained_model_from_its_first_value_on(
    moored, truth, sensor_table, read_at
):
    readings, buoy = (
        read_at(truth, sensor_table[:2]),
        truth[10:].sel(x=4.8, y=0.5, method="nearest"),
    )
    plain = moored.predict(readings)
    result = moored.predict(readings, observations=buoy.to_dataframe())
    xr.testing.assert_allclose(result.isel(time=slice(10)), plain.isel(time=slice(10)), rtol=1e-4)
    assert error(result, truth[10:]) < 0.9 * error(plain, truth[10:])
    assert 0.88 < coverage(result, truth) < 0.99


def test_the_process_leaves_other_predictions_as_they_are(moored, flow, sensor_table, read_at):
    without = flowuq.fit(
        flow[:200], sensor_table[:2], model="gp", history=3, overrides=["process=null"]
    )
    readings = read_at(flow[200:], sensor_table[:2])
    xr.testing.assert_equal(without.predict(readings), moored.predict(readings))
    with pytest.raises(FlowUQError, match="no error process"):
        without.predict(readings, observations=drifters(flow[200:], 1))


def test_a_stream_gives_the_rows_of_a_batch(alone, moored, truth, sensor_table, read_at):
    table, readings = drifters(truth[[0, 1, 4, 5]], 2), read_at(truth[:6], sensor_table[:2])
    batch, stream = alone.predict(observations=table), alone.stream()
    for time, step in table.groupby("time"):
        xr.testing.assert_allclose(stream(observations=step), batch.sel(time=time), rtol=1e-4)
    with pytest.raises(FlowUQError, match="in order"):
        stream(observations=step)

    batch, stream = moored.predict(readings, observations=table), moored.stream()
    for time, reading in readings.iterrows():
        found = stream({"time": time, **reading}, table[table["time"] == time].drop(columns="time"))
        xr.testing.assert_allclose(found, batch.sel(time=time), rtol=1e-4)


def test_one_variable_on_a_mesh_tells_of_another():
    rng, time = np.random.default_rng(2), 0.3 * np.arange(160)
    x, y = rng.uniform(0, [6, 2], (200, 2)).T
    phase = x - time[:, None] - 0.2 * rng.standard_normal(160).cumsum()[:, None]
    fields = {"u": np.sin(phase) * y, "p": 1e5 + 300 * np.cos(phase)}
    coords = {"time": time, "x": ("point", x), "y": ("point", y)}
    data = xr.Dataset({name: (("time", "point"), each) for name, each in fields.items()}, coords)
    model = flowuq.fit(data.isel(time=slice(130)), sensors=0, overrides=SMALL)
    test = data.isel(time=slice(130, None))
    table = test["p"][:, :3].to_dataframe().assign(noise=1.0)
    result = model.predict(observations=table).sel(variable="u")
    assert error(result, test["u"]) < 0.05


def test_the_year_and_the_trend_are_used_where_they_help_and_the_day_is_not():
    rng, time = np.random.default_rng(3), pd.date_range("1990", periods=300, freq="MS")
    years, x = np.arange(300)[:, None] / 12, np.linspace(0, 1, 12)
    climate = np.cos(2 * np.pi * (years - x)) + 0.05 * years * x
    data = xr.DataArray(climate + 0.1 * rng.standard_normal(climate.shape), {"time": time, "x": x})
    data = data.where(rng.random(data.shape) > 0.2)
    model = flowuq.fit(data[:240], sensors=0, overrides=SMALL)
    result = model.predict(observations={"time": time[[240, -1]], "x": 0.5, "value": np.nan})
    assert np.abs(result["mean"].values - climate[240:]).mean() < 0.03


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="time"), "no time column"),
        (lambda table: table.drop(columns="y"), "no column y"),
        (lambda table: table.assign(noise=-1), "the noise is -1"),
        (lambda table: table.assign(variable="w"), "the variable is w"),
        (lambda table: table.rename(columns={"value": "u [mm/s]"}), "trained on m/s"),
        (lambda table: table.assign(time="2020-01-01"), "Write them the same way"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(alone, truth, change, message):
    with pytest.raises(FlowUQError, match=message):
        alone.predict(observations=change(drifters(truth[:2], 2)))


def test_a_run_with_moving_sensors_is_repeated_by_predict(tmp_path, flow, train):
    moving = ["sensors.file=null", "sensors.placement=moving", "sensors.count=5", "noise.level=0.1"]
    run, metrics = train(tmp_path, flow, *moving, "sensors.future=2", *SMALL)
    assert max(metrics["rel_l2_fluct"], metrics["val_rel_l2_fluct"]) < 0.6
    table = pd.read_csv(run / "observations.csv")
    assert (table.groupby("time").size() == 5).all()
    assert len(table.drop_duplicates(["x", "y"])) > 50
    assert "Yellow dots are observations" in (run / "report.html").read_text()
    assert json.loads((run / "details.json").read_text())["observations_per_step"] == 5

    out = tmp_path / "field.nc"
    main(["predict", str(run), "--observations", str(run / "observations.csv"), "-o", str(out)])
    with xr.open_dataset(out) as again, xr.open_dataset(run / "predictions.nc") as scored:
        xr.testing.assert_allclose(again["mean"], scored["mean"], atol=1e-4)
        assert again.attrs["observations_used"] == 200
