"""Baselines, spectra and area-weighted scores of runs on fields whose answers are known."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from scipy.signal import welch

from flowuq.evaluation.spectra import power_spectrum

RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def seasons(train, tmp_path_factory):
    """A yearly cycle of variance 2, one weather pattern of variance 1, and noise of 0.25."""
    time = pd.date_range("1950-01-01", periods=600, freq="MS")
    lat, lon = np.linspace(0, 80, 9), np.arange(4.0)
    cycle = 2 * np.sin(2 * np.pi * np.arange(600) / 12)[:, None, None]
    weather = RNG.normal(size=(600, 1, 1)) * (-1) ** np.arange(4)
    values = 280 + cycle + weather + 0.5 * RNG.normal(size=(600, 9, 4))
    data = xr.DataArray(values, {"time": time, "lat": lat, "lon": lon}, name="t")
    folder = tmp_path_factory.mktemp("seasons")
    (folder / "sensors.csv").write_text("lat,lon\n0,0\n0,1\n")
    run = train(folder, data, f"sensors.file={folder / 'sensors.csv'}", "split.test=240")
    metrics, details = (json.loads((run / f"{n}.json").read_text()) for n in ("metrics", "details"))
    return run, metrics, details


def test_baselines_leave_what_they_cannot_know(seasons):
    run, metrics, details = seasons
    errors = {name: scores["rmse"] ** 2 for name, scores in details["baselines"].items()}
    assert errors["training mean"] == pytest.approx(3.25, rel=0.08)
    assert errors["climatology"] == pytest.approx(1.25, rel=0.12)
    # The two sensors' sum and difference give each pattern under noise of variance 0.125.
    unexplained = 0.25 + 1 / (1 / 2 + 8) + 1 / (1 + 8)
    assert errors["one-step linear estimate"] == pytest.approx(unexplained * 34 / 36, rel=0.1)
    assert metrics["rel_l2_anomaly"] == pytest.approx((0.44 / 1.25) ** 0.5, rel=0.1)
    assert "Anomalies are from the climatology" in (run / "report.html").read_text("utf-8")
    with xr.open_dataset(run / "anomaly_reference.nc") as file:
        month = 360 + file.reference.attrs["row"]
        assert np.abs(file.reference - 280 - 2 * np.sin(2 * np.pi * month / 12)).max() < 0.4


def test_the_mean_lacks_the_energy_that_samples_restore(seasons):
    _, metrics, details = seasons
    assert metrics["mean_energy_share"] == pytest.approx(1 - 0.44 / 3.25, abs=0.05)
    spectra = pd.DataFrame(details["spectra"]).set_index("frequency")
    assert spectra["truth"].idxmax() == pytest.approx(1 / 12)
    fast = spectra.loc[0.2:].mean()
    assert fast["mean"] < 0.85 * fast["truth"]
    assert fast["sample"] == pytest.approx(fast["truth"], rel=0.33)


def test_area_metrics_weigh_by_the_cosine_of_latitude(seasons):
    run, metrics, _ = seasons
    with xr.open_dataset(run / "predictions.nc") as file:
        square = ((file["mean"] - file.truth) ** 2).weighted(np.cos(np.radians(file.lat))).mean()
    assert metrics["area_rmse"] == pytest.approx(float(square) ** 0.5, rel=1e-4)


def test_the_spectrum_is_welchs():
    series = RNG.normal(size=(256, 3)).cumsum(0)
    frequency, density = power_spectrum(torch.from_numpy(series))
    theirs = welch(series, nperseg=64, axis=0)
    assert frequency.numpy() == pytest.approx(theirs[0][1:])
    assert density[:-1].numpy() == pytest.approx(theirs[1][1:-1])
