"""Each part of the default model earns its place: on a flow that needs it, the error falls."""

import numpy as np
import pytest
import xarray as xr

import flowuq

QUICK = ["model.network.epochs=10"]
NO_NETWORKS = ["model.network_floor=10"]


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def predicted(values, train, sensors, overrides, noise=0.0, **settings):
    data = xr.DataArray(values, dims=("time", "x"))
    model = flowuq.fit(data[:train], {"x": sensors}, noise=noise, overrides=overrides, **settings)
    return model.predict(values[train:, sensors] + noise * normal(len(data) - train, len(sensors)))


def error(values, train, sensors, overrides, **settings):
    """Relative to the fluctuation, once the history has filled."""
    errors = predicted(values, train, sensors, overrides, **settings)["mean"] - values[train:]
    return float((errors[64:] ** 2).mean() ** 0.5 / values.std(0).mean())


def ring():
    """Noise that travels round a ring: easy to learn from the fields, hard from two sensors."""
    values, shocks = np.zeros((700, 16)), 0.14 * normal(700, 16)
    for step in range(1, 700):
        values[step] = 0.99 * np.roll(values[step - 1], 1) + shocks[step]
    return values[200:]


A = normal(700)
PHASE = 0.37 * np.arange(700)[:, None] - np.arange(12) / 2
PARTS = {
    "Kalman filters": ("kalman_ridges=[]", 0.9, ring(), 60, [0, 8], {"history": 15}),
    "kernels": ("widths=[]", 0.1, np.c_[np.tanh(A), np.tanh(A) ** 2], 300, [0], {"history": 0}),
    "recency": ("recency=0", 0.92, np.c_[A, A * np.linspace(0, 2, 700)], 550, [0], {"history": 0}),
    "drift": ("blending.drift=0", 0.6, np.c_[A, np.linspace(0, 4, 700)], 550, [0], {"history": 0}),
    "even windows": (
        "history_gain=0",
        0.85,
        np.sin(PHASE) + np.sin(2 * PHASE) / 2,
        300,
        [0],
        {"noise": 0.3},
    ),
}


@pytest.mark.parametrize("part", PARTS)
def test_a_part_of_the_kernel_models_lowers_the_error(part):
    removal, share, *case, settings = PARTS[part]
    whole = error(*case, NO_NETWORKS, **settings)
    assert whole < share * error(*case, [*NO_NETWORKS, f"model.kernel.{removal}"], **settings)


def test_networks_find_a_kink_among_many_sensors():
    readings = normal(1000, 10)
    kink = 3 * np.abs(readings[:, :1] + readings[:, 1:2])
    case = np.c_[readings, kink.repeat(10, 1)], 800, list(range(10))
    assert error(*case, QUICK, history=0) < 0.6 * error(*case, NO_NETWORKS, history=0)


def test_the_lead_in_restores_the_phases_that_long_windows_lose(monkeypatch):
    fronts = np.tanh(3 * np.sin(0.1 * np.arange(700)[:, None] - np.arange(24) / 2))
    case = fronts, 100, [0, 3, 7], NO_NETWORKS
    whole = error(*case, noise=0.2)
    monkeypatch.setattr("flowuq.datamodules.problem.lead_in", lambda readings, *_: readings[:0])
    assert whole < 0.9 * error(*case, noise=0.2)


def test_rows_with_a_short_history_have_bands_of_their_own():
    """One reading of a travelling wave leaves its direction open, and a few settle it."""
    std = predicted(np.sin(PHASE), 200, [0], NO_NETWORKS, noise=0.02)["std"].mean("x")
    assert std[0] > 0.2
    assert std[20:].max() < 0.05


def test_bands_widen_where_the_blended_models_disagree():
    values = np.c_[A, np.tanh(A / 2) + 0.2 * np.random.default_rng(1).normal(size=700)]
    overrides = [*QUICK, "calibrate=false"]
    model = flowuq.fit(
        xr.DataArray(values, dims=("time", "x")), {"x": [0]}, history=0, overrides=overrides
    )
    usual, far = (float(model.predict([[reading]])["std"][0, 1]) for reading in (0.5, 6.0))
    assert usual == pytest.approx(0.2, rel=0.25)
    assert far > 1.5 * usual
