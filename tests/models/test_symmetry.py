"""Truths are analytic: pulses and blobs whose place and shape are known at every point."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from bands import coverage

import flowuq
from flowuq.datamodules.snapshots import Snapshots
from flowuq.datamodules.symmetries import Symmetries
from flowuq.errors import FlowUQError
from flowuq.experiment.config import component
from flowuq.models.symmetry.group import GridGroup
from flowuq.models.symmetry.posterior import CanvasReadings, posteriors
from flowuq.models.symmetry.templates import Templates

X = np.arange(48) / 48
COLUMNS = [2, 9, 17, 26, 33, 41]
SENSORS = {"x": X[COLUMNS]}
PERIODIC = {"shifts": ["x"]}


def bump(centre, width=0.07, x=X):
    return np.exp(-0.5 * (((x - np.asarray(centre)[..., None] + 0.5) % 1 - 0.5) / width) ** 2)


def pulse(steps):
    """Laps the domain once in 73 steps, while its height wanders."""
    values = 5 + (1 + 0.3 * np.sin(0.31 * steps))[:, None] * bump(0.0137 * steps)
    return xr.DataArray(values, coords={"time": steps, "x": X}, name="u")


def fit(data, sensors=SENSORS, overrides=(), **settings):
    settings = {"model": "symmetric", "symmetries": PERIODIC, "history": 0} | settings
    return flowuq.fit(data, sensors, overrides=overrides, **settings)


def error(field, truth, rest=5):
    return float(np.abs(field["mean"].values - truth).sum() / np.abs(truth - rest).sum())


@pytest.fixture(scope="module")
def half_a_lap():
    return fit(pulse(np.arange(40)))


@pytest.fixture(scope="module")
def later():
    """The other half of the lap, where training never saw the pulse."""
    return pulse(np.arange(42, 72)).values


@pytest.mark.parametrize(
    ("shape", "periodic", "reflected", "rotated", "order"),
    [
        ((7,), (0,), (), (), 7),
        ((4, 5), (), (0,), (), 2),
        ((4, 5), (0,), (0, 1), (), 16),
        ((5, 5), (), (), (0, 1), 4),
        ((5, 5), (0, 1), (1,), (0, 1), 200),
        ((3, 4, 5), (0, 2), (1,), (), 30),
    ],
)
def test_every_move_is_distinct_and_is_found_again(shape, periodic, reflected, rotated, order):
    group = GridGroup(shape, periodic, reflected, rotated)
    template = torch.randn(2, group.cells, generator=torch.Generator().manual_seed(0))
    elements = torch.arange(group.order)
    fields = group.apply(elements, template.expand(order, -1, -1))
    assert len(fields.unique(dim=0)) == order
    assert group.best_elements(group.spectrum(fields), template).equal(elements)
    assert (group.undo(elements, fields) == template).all()


def test_shifts_match_numpy_and_a_fraction_of_a_cell_matches_the_formula():
    group = GridGroup((48, 3, 5), (0, 2), (), ())
    field = torch.randn(1, 2, group.cells, generator=torch.Generator().manual_seed(0))
    expected = np.roll(field.view(2, 48, 3, 5), (7, -2), axis=(1, 3)).reshape(field.shape)
    distances = torch.tensor([[7.0, -2.0]])
    np.testing.assert_allclose(group.translate(field, distances), expected, atol=1e-4)
    np.testing.assert_array_equal(group.apply(group.nearest_elements(distances), field), expected)

    start = torch.tensor(bump(0.2)).float()[None, None]
    moved = GridGroup((48,), (0,), (), ()).translate(start, torch.tensor([[50.3]]))
    np.testing.assert_allclose(moved[0, 0], bump(0.2 + 50.3 / 48), atol=1e-5)


def test_the_posterior_is_bayes_rule_over_shifts():
    """Against SciPy's multivariate t and dense Gaussian conditioning, shift by shift."""
    from scipy.stats import multivariate_t

    random = np.random.default_rng(0)
    mean, modes, residual = random.normal(size=9), random.normal(size=(9, 2)), np.full(9, 0.3)
    cells, values, noise = [1, 4, 6], np.array([0.4, -1.0, 0.7]), 0.2
    weights, means = [], []
    for shift in range(9):
        m, u = np.roll(mean, shift), np.roll(modes, shift, axis=0)
        covariance = u[cells] @ u[cells].T + (0.3 + noise) * np.eye(3)
        weights.append(multivariate_t(m[cells], covariance, df=6).pdf(values))
        means.append(m + u @ u[cells].T @ np.linalg.solve(covariance, values - m[cells]))

    parts = [0, mean, modes, residual, [], []]
    templates = Templates(*(torch.tensor(np.array([part])).float() for part in parts))
    seen = CanvasReadings(
        values=torch.tensor([[*values, np.nan]]),
        channels=torch.zeros(4, dtype=torch.long),
        cells=torch.tensor([*cells, 8]),
        noise_variance=torch.full((4,), noise),
        context=torch.zeros(1, 0),
    )
    [posterior] = posteriors(GridGroup((9,), (0,), (), ()), templates, seen)
    np.testing.assert_allclose(posterior.moments(1)[0, 0], np.average(means, 0, weights), atol=2e-3)


def test_a_pulse_is_found_where_training_never_saw_it(half_a_lap, later):
    field = half_a_lap.predict(later[:, COLUMNS])
    assert error(field, later) < 0.03
    assert 0.9 < coverage(field, later) < 0.998


def test_missing_and_noisier_readings_widen_the_bands_and_stay_covered(half_a_lap, later):
    readings = later[:, COLUMNS]
    clean = half_a_lap.predict(readings)["std"].mean()
    gappy = np.where(np.arange(6) == 4, np.nan, readings)
    noisy = readings + np.random.default_rng(0).normal(0, 0.05, readings.shape)
    for field in (half_a_lap.predict(gappy), half_a_lap.predict(noisy, noise=0.05)):
        assert field["std"].mean() > 1.5 * clean
        assert error(field, later) < 0.3
        assert 0.9 < coverage(field, later) < 0.99


def test_with_no_reading_the_pulse_is_anywhere_but_each_sample_is_one_pulse(half_a_lap):
    field = half_a_lap.predict(np.array([[5.0] * 6, [np.nan] * 6]), samples=60).isel(time=1)
    volume = np.sqrt(2 * np.pi) * 0.07
    np.testing.assert_allclose(field["mean"] - 5, volume, atol=0.1)
    samples = field["samples"].values
    shapes = [np.corrcoef(sample, bump(X[sample.argmax()]))[0, 1] for sample in samples]
    assert np.median(shapes) > 0.95
    assert len(np.unique(samples.argmax(1))) > 20


def test_absurd_readings_give_finite_numbers_and_a_flag(half_a_lap):
    field = half_a_lap.predict(np.array([[1e30, -1e30, 0, 5, 5, 5]]))
    assert np.isfinite(field[["mean", "std"]].to_dataarray()).all()
    assert field["outside_training"].all()


def test_a_saved_model_predicts_the_same(half_a_lap, later, tmp_path):
    half_a_lap.save(tmp_path / "model")
    readings = later[:4, COLUMNS]
    loaded = flowuq.load(tmp_path / "model").predict(readings)
    xr.testing.assert_allclose(loaded, half_a_lap.predict(readings), rtol=0, atol=1e-6)


def test_history_makes_two_sensors_enough_and_never_looks_ahead():
    sensors, truth = {"x": X[[0, 24]]}, pulse(np.arange(300, 380)).values
    training, readings = pulse(np.arange(200)), truth[:, [0, 24]]
    alone = fit(training, sensors).predict(readings)
    model = fit(training, sensors, history=7)
    field = model.predict(readings)
    assert error(field, truth) < 0.3 * error(alone, truth)
    np.testing.assert_allclose(model.predict(readings[:9])["mean"], field["mean"][:9], atol=1e-3)


def test_a_forecast_carries_the_pulse_on_and_reports_its_coefficients():
    overrides = ["task=forecast", "task.horizon=3", "task.modes=4"]
    model = fit(pulse(np.arange(120)), history=3, overrides=overrides)
    truth = pulse(np.arange(200, 233)).values
    field = model.predict(truth[:30, COLUMNS])
    assert error(field.isel(lead=2, time=slice(3, None)), truth[6:]) < 0.03
    # Orthonormal modes: the coefficients hold most of the fluctuation, and no more than all.
    fluctuation = ((field["mean"] - pulse(np.arange(120)).mean("time")) ** 2).sum()
    assert 0.8 < (field["coefficient_mean"] ** 2).sum() / fluctuation <= 1


def test_orientations_that_training_never_saw_are_recognised_without_shifts():
    x = X[::4]
    random = np.random.default_rng(0)
    blob = bump(0.25, 0.2, x)[:, None] * bump(0.5, 0.12, x)
    data = xr.DataArray(
        random.uniform(1, 2, (20, 1, 1)) * blob, coords={"time": range(20), "y": x, "x": x}
    )
    rows, columns = np.divmod(random.choice(144, 10, replace=False), 12)
    symmetries = {"reflections": ["x"], "rotations": ["x", "y"]}
    model = fit(data, {"y": x[rows], "x": x[columns]}, symmetries=symmetries)
    truth = 1.4 * np.stack([np.rot90(blob), blob[::-1], blob.T])
    assert error(model.predict(truth[:, rows, columns]), truth, rest=0) < 0.01


def test_two_variables_a_masked_wall_gaps_and_noise():
    """A channel: periodic in x alone, with a profile across it."""

    def channel(steps):
        wave = (pulse(steps) - 5) * xr.DataArray([np.nan, 1, 0.5], coords={"y": [0.0, 1, 2]})
        return xr.Dataset({"u": 3 * wave["y"] + wave, "p": 1e5 - 40 * wave})

    data, random = channel(np.arange(80)), np.random.default_rng(0)
    data["p"] = data["p"].where(random.random(data["p"].shape) > 0.03)
    model = fit(data, {**SENSORS, "y": [1.0] * 6, "variable": ["u"] * 6}, noise=0.01)
    truth = channel(np.arange(100, 130))
    readings = truth["u"].sel(y=1).values[:, COLUMNS] + random.normal(0, 0.01, (30, 6))
    mean = model.predict(readings)["mean"].sel(variable="p")
    assert mean.sel(y=0).isnull().all()
    assert abs(mean - truth["p"]).sum() / abs(truth["p"] - 1e5).sum() < 0.1


def evolutions(parameters, laps=3.0):
    """A pulse starts at `start`, moves at `speed` for several laps, and has a `height`."""
    start, speed, height = parameters.to_numpy().T[..., None]
    return height[..., None] * bump(start + laps * speed * np.linspace(0, 1, 6))


def runs(values, parameters):
    field = xr.DataArray(
        values.reshape(-1, len(X)), coords={"time": np.tile(range(6), len(values)), "x": X}
    )
    return replace(
        Snapshots.from_fields({"u": field}),
        trajectory=np.repeat(np.arange(len(values)), 6),
        parameters=parameters,
        symmetries=Symmetries(shifts=("x",)),
    )


@pytest.fixture(scope="module")
def parameters():
    values = np.random.default_rng(0).uniform([0, 1, 1], [1, 3, 2], (60, 3))
    return pd.DataFrame(values, columns=["start", "speed", "height"])


def test_parameters_give_the_place_speed_and_height_of_a_whole_evolution(parameters, tmp_path):
    truth = evolutions(parameters)
    fit(runs(truth[:30], parameters[:30]), 1, ["task=trajectory"]).save(tmp_path / "model")
    field = flowuq.load(tmp_path / "model").predict(parameters[30:], samples=40)
    assert error(field, truth[30:], rest=0) < 0.01
    assert 0.9 < coverage(field, truth[30:]) < 0.99
    assert (field["samples"].std("sample") < 2 * field["std"]).all()


def test_parameters_that_say_nothing_of_the_place_get_wide_bands(parameters):
    truth = evolutions(parameters[::-1])
    model = fit(runs(truth[:15], parameters[:15]), 1, ["task=trajectory"])
    assert 0.88 < coverage(model.predict(parameters[15:]), truth[15:]) < 0.99


def test_auto_reconstructs_held_out_shallow_water_runs():
    small = {"runs": 24, "cells": 24, "snapshots": 3, "bump_width": 0.1}
    snapshots = component("dataset", "shallow_water", **small).load()
    training = replace(
        snapshots,
        values=snapshots.values[:60],
        time=snapshots.time[:60],
        trajectory=snapshots.trajectory[:60],
    )
    columns = np.random.default_rng(0).choice(24**2, 15, replace=False)
    sensors = pd.DataFrame(snapshots.layout.positions[columns], columns=["x", "y"])
    truth = snapshots.values[60:]
    field = flowuq.fit(training, sensors, history=0).predict(truth[:, columns])
    assert error(field, truth.reshape(-1, 24, 24), rest=1) < 0.05


def test_auto_passes_over_a_symmetry_that_does_not_help():
    """Standing patterns are linear in the readings, and too many for one mode to follow."""
    random = np.random.default_rng(0)
    values = random.normal(size=(80, 5)) @ random.normal(size=(5, len(X)))
    data = xr.DataArray(values[:60], coords={"time": range(60), "x": X})
    model = fit(data, model="auto", overrides=["model.symmetric.rank=1"])
    assert error(model.predict(values[60:, COLUMNS]), values[60:], rest=0) < 0.01


@pytest.mark.parametrize(
    ("settings", "mend"),
    [
        ({"symmetries": None}, "dataset.symmetries"),
        ({"symmetries": {"shifts": ["z"]}}, "names z"),
        ({"overrides": ["task=probe"]}, "task=field"),
    ],
)
def test_what_it_cannot_express_is_refused(settings, mend):
    with pytest.raises(FlowUQError, match=mend):
        fit(pulse(np.arange(20)), **settings)
