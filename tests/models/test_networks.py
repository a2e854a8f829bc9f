"""Networks recover distributions that are known."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import flowuq

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, 2000)
ASKED = np.array([[-0.7], [0.0], [0.7]])


def fit(targets, model, *overrides):
    """An uncalibrated network from the value at x = 0 to the value at x = 1."""
    data = xr.DataArray(np.c_[X, targets], {"time": np.arange(len(X)), "x": [0.0, 1.0]})
    settings = [
        "task=probe",
        "calibrate=false",
        "model.hidden=[32,32]",
        *overrides,
    ]
    return flowuq.fit(data, pd.DataFrame({"x": [0, 1]}), model=model, history=0, overrides=settings)


def test_pnn_recovers_noise_that_depends_on_the_input():
    model = fit(np.sin(2 * X) + (0.3 + 0.25 * X) * RNG.normal(size=len(X)), "pnn")
    field = model.predict(ASKED)
    np.testing.assert_allclose(field["mean"], np.sin(2 * ASKED), atol=0.07)
    np.testing.assert_allclose(field["std"], 0.3 + 0.25 * ASKED, rtol=0.15)


def test_mdn_recovers_two_branches_where_pnn_cannot():
    branches = np.where(RNG.random(len(X)) < 0.7, 1, -1) * (1 + 0.3 * X)
    targets = branches + 0.1 * RNG.normal(size=len(X))
    mixture, single = (
        fit(targets, name).predict(ASKED[1:2], samples=2000)["samples"].values
        for name in ("mdn", "pnn")
    )
    assert np.mean(np.abs(mixture - 1) < 0.3) == pytest.approx(0.7, abs=0.06)
    assert np.mean(np.abs(mixture + 1) < 0.3) == pytest.approx(0.3, abs=0.06)
    assert np.mean(np.abs(single) < 0.5) > 0.3


def test_an_ensemble_doubts_itself_away_from_the_data():
    model = fit(np.sin(2 * X) + 0.2 * RNG.normal(size=len(X)), "ensemble", "model.members=5")
    [(_, prediction)] = model.distributions(model.series(np.array([[0.0], [4.0]])))
    assert float(prediction.aleatoric_std[0]) == pytest.approx(0.2, rel=0.15)
    assert prediction.epistemic_std[0] < 0.05
    assert prediction.epistemic_std[1] > 5 * prediction.epistemic_std[0]


def test_noise_free_targets_do_not_collapse_the_variance():
    field = fit(2 * X, "pnn", "model.head=dense").predict(ASKED)
    np.testing.assert_allclose(field["mean"], 2 * ASKED, atol=0.05)
    assert (field["std"] > 1e-4).all()
