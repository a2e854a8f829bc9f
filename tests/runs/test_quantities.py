"""Derived quantities against the fields, many samples and the truth, and the files that ask."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import flowuq
from flowuq import FlowUQError
from flowuq.commands.cli import main
from flowuq.uncertainty.tails import Tails

SPACE = ["y", "x"]


@pytest.fixture(scope="module")
def flow(make_flow):
    return make_flow(rows=500)


@pytest.fixture(scope="module")
def model(flow, sensor_table):
    return flowuq.fit(flow[:300], sensor_table, model="gp", history=2)


@pytest.fixture(scope="module")
def readings(flow, sensor_table, read_at):
    return read_at(flow[300:], sensor_table)


@pytest.fixture(scope="module")
def weights(flow):
    one = xr.ones_like(flow[0].drop_vars("time"))
    signed = one * np.random.default_rng(0).normal(size=one.shape)
    return xr.Dataset(
        {"left": one * (one.x < 3), "shear": one * one.y * (one.x > 4), "signed": signed}
    )


def wide(table, column):
    return table.set_index(list(table.columns[:-4]))[column].to_xarray()


def assert_like_samples(model, readings, weights, window, tolerance=0.1, **given):
    table = model.quantities(readings, weights=weights, window=window, **given)
    samples = model.predict(readings, samples=2000, **given)["samples"]
    sums = xr.dot(samples.fillna(0), weights.to_dataarray("quantity"), dim=SPACE)
    if "time" in sums.dims:
        sums = sums.coarsen(time=window, boundary="trim", coord_func="min").mean()
    mean, std = wide(table, "mean"), wide(table, "std")
    assert (mean - sums.mean("sample")).shape == mean.shape
    assert abs((sums.mean("sample") - mean) / std).max() < 0.12
    assert float(abs(sums.std("sample") / std - 1).max()) < tolerance
    inside = (wide(table, "lower") < sums) & (sums < wide(table, "upper"))
    assert float(inside.mean()) == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("window", [1, 7])
def test_quantities_agree_with_many_samples(model, readings, weights, window):
    assert_like_samples(model, readings[:17].drop(readings.index[9:11]), weights, window)


def test_they_agree_with_a_dead_sensor(model, readings, weights):
    assert_like_samples(model, readings[:12].assign(b=np.nan), weights, 4)


def test_they_agree_with_observations_which_narrow_them(model, flow, readings, weights):
    seen = flow[300:308].to_dataframe("value").dropna().sample(12, random_state=0).reset_index()
    assert_like_samples(model, readings[:8], weights, 1, observations=seen.assign(noise=0.05))
    alone, helped = (model.quantities(readings[:8], weights, observations=o) for o in (None, seen))
    assert helped["std"].mean() < 0.8 * alone["std"].mean()


def test_a_sum_that_almost_cancels_follows_each_row(model, readings, weights):
    """Heavy tails bend the samples point by point, which such a sum would show."""
    gaussian = replace(model, calibration=replace(model.calibration, tails=Tails()))
    odd = xr.Dataset({"odd": weights.y + 0 * weights.x})
    assert_like_samples(gaussian, readings[:8].assign(b=[np.nan] + [10] * 7), odd, 1, 0.07)


@pytest.mark.parametrize(
    ("name", "overrides"),
    [("gp", ["task=forecast", "task.horizon=2"]), ("mdn", ["trainer.max_epochs=10"])],
)
def test_they_agree_for_other_models(flow, sensor_table, readings, weights, name, overrides):
    other = flowuq.fit(flow[:100], sensor_table, model=name, history=1, overrides=overrides)
    assert_like_samples(other, readings[:6], weights, 3, tolerance=0.15)


def test_a_field_with_a_trend_gets_a_lasting_bias(model, flow, sensor_table, readings, weights):
    warming = flowuq.fit(flow[:300] + flow.time / 100, sensor_table, model="gappy_pod")
    steady = replace(warming, process=replace(warming.process, drift=None))
    wider, plain = (
        m.quantities(readings, weights[["left"]], 200)["std"] for m in (warming, steady)
    )
    assert model.process.drift is None
    assert wider.item() > 1.1 * plain.item()
    seen = flow[300:303].to_dataframe("value").dropna().sample(4, random_state=0).reset_index()
    assert_like_samples(warming, readings[:3], weights[["left"]], 1, observations=seen)


@pytest.mark.parametrize("window", [1, 10])
def test_the_bands_hold_the_truth(model, flow, readings, weights, window):
    table = model.quantities(readings, weights=weights, window=window)
    truth = (flow[300:] * weights).sum(SPACE).to_dataarray("quantity")
    truth = truth.coarsen(time=window, coord_func="min").mean()
    assert ((wide(table, "lower") < truth) & (truth < wide(table, "upper"))).mean() > 0.88
    assert 0.7 < ((wide(table, "mean") - truth) / wide(table, "std")).std() < 1.3


def test_samples_are_coherent_with_nothing_held_out(flow, sensor_table, readings):
    settings = ["calibrate=false", "model.hold_out=none", "trainer.max_epochs=10"]
    field = flowuq.fit(flow[:100], sensor_table, model="pnn", overrides=settings).predict(
        readings[:30], samples=20
    )
    z = (field["samples"] - field["mean"]) / field["std"]
    assert (z * z.shift(x=1)).mean() > 0.6
    assert (z * z.shift(time=1)).mean() > 0.1


def test_points_and_regions_are_those_of_the_field(model, flow, readings):
    field = model.predict(readings[:5])
    points = {"name": ["node", "between"], "x": [2.0, 3.1], "y": [0.5, -0.3]}
    table = model.quantities(readings[:5], points=points, regions={"left": flow.x < 3})
    assert list(table) == ["time", "quantity", "mean", "std", "lower", "upper"]
    for column in table.columns[2:]:
        node = field[column].sel(x=2.0, y=0.5)
        np.testing.assert_allclose(wide(table, column).sel(quantity="node"), node, rtol=1e-5)
    mean = wide(table, "mean")
    between, left = field["mean"].interp(x=3.1, y=-0.3), field["mean"].where(flow.x < 3)
    np.testing.assert_allclose(mean.sel(quantity="between"), between, rtol=1e-6)
    np.testing.assert_allclose(mean.sel(quantity="left"), left.mean(SPACE), rtol=1e-6)


@pytest.mark.parametrize(
    "change",
    [
        lambda w: w.transpose("x", "y"),
        lambda w: w.sortby("y", ascending=False),
        lambda w: w.assign_coords(x=w.x.astype("float32")).rename(x="X"),
        lambda w: w.where(w != 0, drop=True),
        lambda w: w.drop_vars(SPACE),
        lambda w: w.expand_dims(time=[0]),
        lambda w: w.values,
    ],
)
@pytest.mark.parametrize("kind", ["weights", "regions"])
def test_a_map_may_be_saved_in_many_ways(model, readings, weights, change, kind):
    box = weights["left"] * (weights.y > 0)
    plain, changed = (
        model.quantities(readings[:2], **{kind: {"q": m}}) for m in (box, change(box))
    )
    pd.testing.assert_frame_equal(plain, changed)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        (lambda w: {}, "No quantity"),
        (lambda w: {"weights": w.assign_coords(x=w.x + 0.2)}, "not a point of the data"),
        (lambda w: {"weights": np.ones((3, 4))}, "a snapshot is 9 x 16"),
        (lambda w: {"weights": w.expand_dims(time=2)}, "changes with time"),
        (lambda w: {"weights": w * np.inf}, "not finite"),
        (lambda w: {"weights": w, "regions": w[["left"]]}, "named left"),
        (lambda w: {"weights": w, "window": 201}, "from 1 to 200"),
        (lambda w: {"regions": 0 * w}, "zero or missing"),
        (lambda w: {"regions": w["left"] + 1}, "not the mask of one region"),
        (lambda w: {"points": {"x": [9.0], "y": [0.0]}}, "p0 is outside"),
        (lambda w: {"points": {"x": [1.0]}}, "no column y"),
    ],
)
def test_what_cannot_be_meant_is_refused(model, readings, weights, asked, message):
    with pytest.raises(FlowUQError, match=message):
        model.quantities(readings, **asked(weights))


def test_the_command_writes_the_table_and_loses_nothing(model, readings, weights, tmp_path):
    run, log, maps, listed, out = (tmp_path / n for n in ("m", "r.csv", "w.nc", "w.csv", "q.csv"))
    (
        model.save(run),
        readings.to_csv(log),
        weights.to_netcdf(maps),
        weights.to_dataframe().to_csv(listed),
    )
    expected = model.quantities(readings, weights, 60)
    assert list(expected["time"][::3]) == list(readings.index[:180:60])
    for source in maps, listed:
        main([*map(str, ["quantities", run, log, "--weights", source, "--window", 60, "-o", out])])
        pd.testing.assert_frame_equal(pd.read_csv(out), expected, check_dtype=False)
    with pytest.raises(SystemExit, match="would be lost"):
        main([*map(str, ["quantities", run, log, "--weights", maps, "-o", listed])])


@pytest.mark.parametrize("window", [None, 4])
def test_a_statistic_is_that_of_the_samples(model, readings, window):
    found = model.statistic(readings[:9], lambda u: u.var("time").mean("y"), 400, window)
    samples = model.predict(readings[:9], samples=400)["samples"]
    each = samples.coarsen(time=window or 9, boundary="trim", coord_func="min").var().mean("y")
    each = each if window else each.squeeze("time", drop=True)
    xr.testing.assert_allclose(found["mean"], each.mean("sample"), rtol=1e-4)
    xr.testing.assert_allclose(found["std"], each.std("sample", ddof=1), rtol=1e-3)


def test_several_variables_on_a_globe():
    rng, lat, lon = np.random.default_rng(0), np.arange(-60.0, 90, 30), np.arange(0.0, 360, 45)
    values = (rng.normal(size=(2, 60, 3)) @ rng.normal(size=(2, 3, 40))).reshape(2, 60, 5, 8)
    dims, coords = ("time", "lat", "lon"), {"time": np.arange(60), "lat": lat, "lon": lon}
    data = xr.Dataset({"u": (dims, values[0]), "v": (dims, values[1])}, coords)
    model, readings = flowuq.fit(data, 2, model="gappy_pod"), rng.normal(size=(3, 2))
    field = model.predict(readings)["mean"]
    fine = xr.DataArray(np.ones((91, 90)), {"latitude": range(91), "longitude": range(-100, -10)})
    across = xr.DataArray([1, -2], {"variable": ["v", "u"]}) * (data.lon == 270) * (data.lat == 0)
    across = across.assign_coords(lon=(lon + 180) % 360 - 180)
    mean = wide(model.quantities(readings, {"flux": across}, regions={"box": fine}), "mean")
    box = field.sel(variable="v", lat=slice(0, 90), lon=[270, 315])
    at = field.sel(lat=0, lon=270)
    box = box.weighted(np.cos(np.radians(box.lat))).mean(["lat", "lon"])
    np.testing.assert_allclose(mean.sel(quantity="box.v"), box, atol=1e-3)
    np.testing.assert_allclose(mean.sel(quantity="flux"), at[:, 1] - 2 * at[:, 0], atol=1e-5)
    north = xr.Dataset({"north": (data.lat > 0).assign_attrs(units="degrees_north")})
    assert list(model.quantities(readings, regions=north)["quantity"][:2]) == ["north.u", "north.v"]
