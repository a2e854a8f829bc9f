import io

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from bands import coverage
from scipy.interpolate import RBFInterpolator

import flowuq
from flowuq.commands.cli import main
from flowuq.models.study import motion
from flowuq.models.study.interpolant import thin_plate

QUICK = ["process=null"]


def table(count, seed=0, names="ab"):
    values = np.random.default_rng(seed).random((count, len(names)))
    return pd.DataFrame(values, columns=list(names))


def front(parameters, x, y=0.5):
    """(cases, *points): a front whose place follows a, and whose slope and height follow b."""
    a, b = (parameters[name].to_numpy().reshape(-1, *[1] * np.ndim(x + y)) for name in "ab")
    return (1 + b / 2) * np.tanh((x - 0.3 - 0.4 * a - 0.3 * (b - 0.5) * (y - 0.5)) / 0.025)


def on_line(parameters):
    x = np.linspace(0, 1, 96)
    return xr.DataArray(front(parameters, x), {"x": x}, ("case", "x"), name="p")


def on_masked_grid(parameters):
    x, y = np.linspace(0, 1, 40) ** 1.2, np.linspace(0, 1, 20)
    values = front(parameters, x, y[:, None])
    values[:, 8:12, :6] = np.nan
    return xr.DataArray(values, {"y": y, "x": x}, ("case", "y", "x"), name="p")


def in_a_volume(parameters):
    x, y = np.linspace(0, 1, 40), np.linspace(0, 1, 5)
    values = front(parameters, x, y[:, None])[:, None] * np.arange(1, 4)[:, None, None]
    return xr.DataArray(values, {"z": [0, 1, 2], "y": y, "x": x}, ("case", "z", "y", "x"), name="p")


def at_points(parameters, x, y):
    coords = {"x": ("point", x), "y": ("point", y)}
    return xr.DataArray(front(parameters, x, y), coords, ("case", "point"), name="p")


def scattered(parameters):
    return at_points(parameters, *np.random.default_rng(5).random((2, 900)))


def on_shuffled_ellipse(parameters):
    angle = 2 * np.pi * np.random.default_rng(5).permutation(240) / 240
    return at_points(parameters, 0.5 + 0.5 * np.cos(angle), 0.5 + 0.1 * np.sin(angle))


def error(predicted, truth):
    return np.sqrt(np.nanmean((predicted - truth) ** 2))


def scipy_error(known, fields, new, truth):
    return error(RBFInterpolator(known, np.nan_to_num(fields))(new), truth)


@pytest.fixture(scope="module")
def study():
    return flowuq.fit(on_line(table(12)), parameters=table(12))


def test_the_thin_plate_is_scipys_and_leaves_out_exactly():
    runs, new, values = table(9).to_numpy(), table(5, 1).to_numpy(), np.sin(np.arange(9.0))
    spline = thin_plate(torch.tensor(runs))
    found = spline.weights(torch.tensor(new))[0].numpy() @ values
    np.testing.assert_allclose(found, RBFInterpolator(runs, values)(new), atol=1e-4)
    without_first = RBFInterpolator(runs[1:], values[1:])(runs[:1])
    np.testing.assert_allclose(spline.left_out[0][0].numpy() @ values, without_first, atol=1e-4)


def test_a_shift_of_many_cells_is_found():
    x = motion.centres((128,))[None]
    moves = motion.displacement((x / 0.03).tanh(), ((x - 0.25) / 0.03).tanh() + 0.2, window=3)
    assert float(moves[0, 0, 64]) == pytest.approx(0.25, abs=0.003)


@pytest.mark.parametrize("solve", [on_masked_grid, in_a_volume, scattered, on_shuffled_ellipse])
def test_a_moving_front_has_half_of_scipys_error(solve):
    known, new = table(12), table(30, 1)
    result = flowuq.fit(solve(known), parameters=known, overrides=QUICK).predict(new)
    truth = solve(new).values
    assert error(result["mean"].values, truth) < scipy_error(known, solve(known), new, truth) / 2
    assert 0.9 < coverage(result, truth) < 0.99


def test_runs_in_time_with_two_variables_and_gaps():
    def solve(parameters):
        steps = [on_line(parameters.assign(a=parameters["a"] * t)) for t in (0.5, 0.75, 1)]
        p = xr.concat(steps, pd.Index([0.5, 0.75, 1], name="time")).transpose("case", ...)
        return xr.Dataset({"p": p, "q": 300 + p**2})

    known, new = table(10), table(10, 1)
    data = solve(known)
    data["p"][3, 1, 5:9] = np.nan
    model = flowuq.fit(data, parameters=known, trajectories="case", overrides=QUICK)
    found = model.predict(new)["mean"]
    for name, truth in solve(new).items():
        baseline = scipy_error(known, solve(known)[name], new, truth.values)
        assert error(found.sel(variable=name).values, truth.values) < baseline / 2


def test_scales_are_learnt_whatever_the_units():
    def solve(parameters):
        x, re = np.linspace(0, 1, 20), parameters["Re"].to_numpy()[:, None]
        return xr.DataArray(np.sin(np.log(re)) * x, {"x": x}, ("case", "x"))

    known, new = (
        table(16, seed).assign(Re=lambda t: 10 ** (3 + 3 * t.pop("a"))) for seed in (0, 1)
    )
    result = flowuq.fit(solve(known), parameters=known, overrides=QUICK).predict(new)
    assert error(result["mean"].values, solve(new).values) < 0.05 * float(solve(new).std())


def test_four_runs_will_do_and_three_are_refused():
    known = pd.DataFrame({"a": [0, 0.3, 0.7, 1], "b": 0.5})
    new = pd.DataFrame({"a": np.linspace(0.05, 0.95, 10), "b": 0.5})
    result = flowuq.fit(on_line(known), parameters=known).predict(new, samples=2)
    truth = on_line(new).values
    baseline = scipy_error(known[["a"]], on_line(known), new[["a"]], truth)
    assert error(result["mean"].values, truth) < baseline / 2
    assert 0.88 < coverage(result, truth) < 0.995
    with pytest.raises(flowuq.FlowUQError, match="at least 4"):
        flowuq.fit(on_line(known[:3]), parameters=known[:3])


def test_five_runs_keep_to_scipys_error_and_their_bands_hold():
    def solve(parameters):
        x, (a, b) = np.linspace(0, 1, 12), parameters.to_numpy().T[..., None]
        values = np.sin(4 * a) * np.sin(5 * x) + b**2 * np.cos(4 * x)
        return xr.DataArray(values, {"x": x}, ("case", "x"))

    new, coverages = table(40, 99), []
    truth = solve(new).values
    for known in (table(5, seed) for seed in range(5)):
        result = flowuq.fit(solve(known), parameters=known, overrides=QUICK).predict(new)
        baseline = scipy_error(known, solve(known), new, truth)
        assert error(result["mean"].values, truth) < 1.001 * baseline
        coverages.append(coverage(result, truth))
    assert 0.9 < np.mean(coverages) < 0.995


def test_the_plateau_of_the_highest_run_is_no_ceiling(study):
    higher = pd.DataFrame({"a": [0.5], "b": [1.2]})
    assert float(study.predict(higher)["mean"].max()) == pytest.approx(1.6, abs=0.03)


def test_repeated_noisy_runs_are_averaged():
    known, new = pd.concat([table(8)] * 2, ignore_index=True), table(20, 1)
    x, noise = np.linspace(0, 1, 30), np.random.default_rng(2).normal(0, 0.05, (36, 30))
    fields = pd.concat([known, new]).to_numpy() @ np.stack([x, 1 - x**2])
    data = xr.DataArray((fields + noise)[:16], {"x": x}, ("case", "x"))
    result = flowuq.fit(data, parameters=known, overrides=QUICK).predict(new)
    assert error(result["mean"].values, fields[16:]) < 0.04
    assert 0.88 < coverage(result, (fields + noise)[16:]) < 0.995


def test_a_saved_study_predicts_and_suggests_the_same(study, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    study.save("~/model")
    loaded = flowuq.load("~/model")
    xr.testing.assert_identical(loaded.predict(table(3, 1)), study.predict(table(3, 1)))
    assert flowuq.suggest(tmp_path / "model", 3).equals(flowuq.suggest(study, 3))
    np.testing.assert_allclose(study.predict(table(12))["mean"], on_line(table(12)), atol=0.01)


def test_parameters_add_to_what_sensors_know():
    x, cases = np.linspace(0, 1, 20), table(60)
    data = xr.DataArray(cases.to_numpy() @ np.stack([1 + x, x**2]), {"x": x}, ("case", "x"))
    sensors = {"name": ["s"], "x": [0.0]}
    model = flowuq.fit(data[:40], sensors, parameters=cases[["b"]][:40], model="gp")
    found = model.predict(cases[["b"]][40:].assign(s=data.values[40:, 0]))["mean"]
    assert error(found.values, data.values[40:]) < 0.01
    assert list(flowuq.suggest(model, 2)) == ["b"]


def test_suggestions_fill_the_gap_and_keep_to_their_ranges(study):
    known = pd.DataFrame({"a": [0, 0.05, 0.1, 0.15, 0.9, 0.95, 1]})
    model = flowuq.fit(on_line(known.assign(b=0)), parameters=known, overrides=QUICK)
    assert 0.4 < flowuq.suggest(model)["a"].item() < 0.65
    offered = flowuq.suggest(model, 3, candidates={"a": [0.1, 0.5, 0.5, 0.7]})
    assert sorted(offered["a"]) == [0.5, 0.7]
    beyond = flowuq.suggest(study, 4, ranges={"a": (2, 3), "b": (0.5, 0.5)})
    assert beyond["a"].between(2, 3).all()
    assert beyond["a"].is_unique
    assert (beyond["b"] == 0.5).all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"count": 0}, "Give 1 to"),
        ({"ranges": {"c": (0, 1)}}, "no parameter c"),
        ({"ranges": {"a": (1, 0)}}, "lower end first"),
        ({"candidates": table(12)}, "has been run"),
        ({"candidates": {"a": [0.5]}}, "b"),
    ],
)
def test_bad_requests_for_suggestions_are_refused(study, keys, message):
    with pytest.raises(flowuq.FlowUQError, match=message):
        flowuq.suggest(study, **keys)


def test_from_files_to_suggestions(tmp_path, capsys):
    on_line(table(6)).to_netcdf(tmp_path / "cases.nc")
    table(6).to_csv(tmp_path / "cases.csv", index=False)
    data = f"dataset.path={tmp_path}/cases.nc", f"dataset.parameters={tmp_path}/cases.csv"
    main(["train", "dataset=file", *data, "task=trajectory", "logger=none", f"out={tmp_path}/run"])
    capsys.readouterr()
    main(["suggest", str(tmp_path / "run"), "--count", "3", "--range", "a=-2,-1"])
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert (list(found), len(found)) == (["a", "b"], 3)
    assert found["a"].between(-2, -1).all()


@pytest.mark.parametrize(("runs", "most"), [(12, 0.10), (40, 0.03)])
def test_the_transonic_shock(reference_data, runs, most):
    pressure = xr.load_dataset(reference_data / "transonic/naca0012_surface.nc")["p"]
    cases = pd.read_csv(reference_data / "transonic/parameters.csv")
    model = flowuq.fit(pressure[:runs], parameters=cases[:runs], overrides=QUICK)
    result, truth = model.predict(cases[60:]), pressure.values[60:]
    assert error(result["mean"].values, truth) < most * error(pressure.values[:runs].mean(0), truth)
    assert 0.90 <= coverage(result, truth) <= 0.98
