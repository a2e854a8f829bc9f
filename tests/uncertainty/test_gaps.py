"""Error bars answer to noise, gaps and short histories, and strange readings are flagged."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import xarray as xr
from bands import coverage

import flowuq
from flowuq.datamodules.examples import Inputs
from flowuq.inference import batches, tiling
from flowuq.uncertainty.gaussian import Gaussian
from flowuq.uncertainty.windows import WindowModel


@pytest.fixture(scope="module")
def case(make_flow, sensor_table, read_at):
    flow = make_flow(900)
    model = flowuq.fit(flow[:500], sensor_table, model="gp", history=11)
    return model, read_at(flow[500:], sensor_table), flow[500:]


def test_plain_readings_are_covered_and_not_flagged(make_flow, sensor_table, read_at):
    found = []
    for flow in (make_flow(1100, seed=seed) for seed in range(6)):
        model = flowuq.fit(flow[:500], sensor_table, model="gp", history=3)
        wide, narrow = (model.predict(read_at(flow[500:], sensor_table), p) for p in (0.95, 0.5))
        found.append([coverage(field, flow[500:]) for field in (wide, narrow)])
        assert wide["outside_training"].mean() < 0.03
    np.testing.assert_allclose(np.mean(found, axis=0), [0.95, 0.5], atol=0.02)


def test_noise_widens_the_bands_enough_whether_or_not_it_is_declared(case):
    model, readings, truth = case
    noisy = readings + 0.5 * np.random.default_rng(0).normal(size=readings.shape)
    assert 0.92 < coverage(model.predict(noisy), truth) < 0.99
    assert coverage(model.predict(noisy, noise=0.5), truth) == pytest.approx(0.95, abs=0.03)


def test_a_dead_sensor_widens_the_bands_enough(case):
    model, readings, truth = case
    whole, dead = model.predict(readings), model.predict(readings.assign(b=np.nan))
    assert dead["std"].mean() > 1.05 * whole["std"].mean()
    assert 0.92 < coverage(dead, truth) < 0.99
    assert (dead["mean"] - truth).std() < 0.6 * truth.std("time").mean()


def test_a_gap_changes_no_earlier_row(case):
    model, readings, _ = case
    gappy = readings.iloc[:40].copy()
    gappy.iloc[30] = np.nan
    whole, field = model.predict(readings.iloc[:40]), model.predict(gappy)
    np.testing.assert_allclose(field["mean"][:30], whole["mean"][:30], rtol=1e-6)
    assert field["std"][30].mean() > 1.3 * whole["std"][30].mean()


def test_first_rows_are_wider_unless_they_carry_on_from_training(case):
    model, readings, _ = case
    fresh, continued = (model.predict(table)["std"] for table in (readings.to_numpy(), readings))
    assert fresh[0].mean() > 1.2 * continued[0].mean()
    np.testing.assert_allclose(fresh[11:], continued[11:], rtol=1e-5)


def test_other_units_and_a_stuck_sensor_are_flagged(case, capsys):
    model, readings, _ = case
    kelvin = model.predict(readings + 273.15)
    assert kelvin["outside_training"].all()
    assert np.isfinite(kelvin["std"][:, 1:]).all()
    assert "outside the training data" in capsys.readouterr().err
    assert model.predict(readings.assign(a=10.0))["outside_training"][10:].all()


def test_a_stream_matches_the_batch(case):
    model, readings, _ = case
    table = readings.iloc[:25].reset_index()
    table.loc[7, "c"] = np.nan
    batch, stream = model.predict(table), model.stream()
    for row, reading in table.iterrows():
        field = stream(reading)
        for name in ("mean", "std", "lower", "outside_training"):
            np.testing.assert_allclose(field[name], batch[name][row], rtol=1e-5)


def test_conditioned_windows_have_the_conditional_mean_and_covariance():
    covariance = np.array([[2.0, 1.2, 0.3], [1.2, 1.5, 0.5], [0.3, 0.5, 1.0]])
    variances, axes = torch.linalg.eigh(torch.tensor(covariance))
    window, noise = torch.tensor([[[1.0, np.nan, -2.0]]]).double(), torch.tensor([0.5, 0, 0])
    gaussian = Gaussian(torch.zeros(3).double(), axes.T, variances, 1e-9)
    model = WindowModel(gaussian, Inputs(window, torch.ones(1), torch.empty(1, 0)), 1.0)
    poor = window[0].isnan(), noise.double()
    seen = [0, 2]
    gain = covariance[:, seen] @ np.linalg.inv(covariance[seen][:, seen] + np.diag([0.5, 0]))
    np.testing.assert_allclose(model.conditioned(window, *poor)[0, 0], gain @ [1, -2], atol=1e-10)
    errors = model.errors(*poor)[:, 0].numpy()
    expected = covariance - gain @ covariance[seen]
    np.testing.assert_allclose(errors.T @ errors / len(errors), expected, atol=1e-10)


@pytest.mark.parametrize("noise", [0.0, 0.4])
def test_rows_of_any_depth_are_conditioned_on_just_what_they_read(noise):
    rng, (lags, sensors) = np.random.default_rng(0), (6, 2)
    root, windows = rng.normal(size=(12, 12)), torch.tensor(rng.normal(size=(4, lags, sensors)))
    covariance, depth = root @ root.T + np.eye(12), torch.tensor([3, 1, 6, 5])
    variances, axes = torch.linalg.eigh(torch.tensor(covariance))
    gaussian = Gaussian(torch.zeros(12).double(), axes.T, variances, 1e-9)
    model = WindowModel(gaussian, Inputs(windows, depth, torch.empty(4, 0)), 1.0)
    missing = torch.zeros(lags, sensors, dtype=torch.bool)
    missing[[0, 4], 1] = True
    found = model.conditioned(windows, missing, torch.full((sensors,), noise).double(), depth)
    for window, length, own in zip(windows, depth, found, strict=True):
        seen = np.flatnonzero(~missing[:length])
        among = covariance[seen][:, seen] + noise * np.eye(len(seen))
        expected = covariance[:, seen] @ np.linalg.solve(among, window.numpy().ravel()[seen])
        np.testing.assert_allclose(own.flatten(), expected, atol=1e-7)


@pytest.mark.parametrize("model", ["gp", "mdn"])
def test_results_do_not_depend_on_how_rows_are_batched(
    make_flow, sensor_table, read_at, monkeypatch, model
):
    flow = make_flow(150)
    trained = flowuq.fit(flow[:100], sensor_table, model=model, overrides=["trainer.max_epochs=1"])
    readings = read_at(flow[100:], sensor_table)
    readings.iloc[[4, 30], 1] = np.nan
    whole = trained.predict(readings)
    small = {"BATCH_ROWS": 7, "LARGEST_CHUNK_VALUES": 100 * trained.shape.width}
    for name, value in small.items():
        monkeypatch.setattr(batches, name, value)
    xr.testing.assert_allclose(trained.predict(readings), whole, rtol=1e-4)
    monkeypatch.setattr(tiling, "TILE_VALUES", 100)
    xr.testing.assert_allclose(trained.predict(readings), whole, rtol=1e-4)
    # For samples, rows are also parted wherever their doubt changes.
    sampled = trained.predict(readings, samples=1).drop_vars("samples")
    xr.testing.assert_allclose(sampled, whole, rtol=1e-4)


def test_without_a_level_there_are_no_bounds(case):
    model, readings, _ = case
    expected = model.predict(readings).drop_vars(["lower", "upper"])
    xr.testing.assert_equal(model.predict(readings, level=None), expected)
    xr.testing.assert_equal(model.predict(readings, mean_only=True), expected.drop_vars("std"))


def test_the_gap_factor_keeps_bands_when_sensors_drift_apart(make_flow, sensor_table, read_at):
    """One sensor's level wanders on its own, further than a short record's Gaussian expects."""
    flow = make_flow(420, roughness=0.05)
    near_b = np.exp(-((flow["x"] - 2.4) ** 2))
    flow = (flow + near_b * (flow["time"] / 100) ** 2).rename("u")
    model = flowuq.fit(flow[:360], sensor_table[:2], model="gp", history=3)
    plain = replace(model, windows=replace(model.windows, gap_factor=1.0))
    readings = read_at(flow[360:], sensor_table[:2]).assign(b=np.nan)
    covered, without = (coverage(each.predict(readings), flow[360:]) for each in (model, plain))
    assert covered > without + 0.05


def test_a_dead_sensor_widens_the_bands_of_a_very_short_record(make_flow, sensor_table, read_at):
    flow = make_flow(30)
    model = flowuq.fit(flow[:13], sensor_table, model="gp", history=1)
    readings = read_at(flow[13:], sensor_table)
    whole, dead = model.predict(readings), model.predict(readings.assign(b=np.nan))
    assert dead["std"].mean() > whole["std"].mean()
