"""Probes that are faster than the snapshots."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import flowuq
from flowuq.commands.cli import main
from flowuq.datamodules.measured import with_measured
from flowuq.datamodules.readers.fields import from_xarray
from flowuq.datamodules.split import Split

SAMPLES, EVERY, STEP = 900, 5, 0.01


@pytest.fixture(scope="module")
def flow():
    """White noise that moves a cell a sample, so no snapshot's reading tells of any other cell."""
    source = np.random.default_rng(0).standard_normal(SAMPLES + 4)
    values = np.stack([source[4 - x : SAMPLES + 4 - x] for x in range(4)], 1)
    coords = {"time": STEP * np.arange(SAMPLES), "x": np.arange(4.0)}
    return xr.DataArray(values, coords, name="u")


@pytest.fixture(scope="module")
def probes(flow):
    """A hot wire at x = 1, in volts."""
    return (5 + 2 * flow.sel(x=1)).to_pandas().to_frame("wire")


def test_every_probe_sample_gets_a_field(flow, probes):
    model = flowuq.fit(
        flow[:700:EVERY], readings=probes.iloc[:700], model="gp", history=3, future=1
    )
    field = model.predict(probes.iloc[700:])
    assert field.sizes["time"] == SAMPLES - 700
    assert abs(field["mean"] - flow)[3:-1].max() < 0.05


def test_a_run_is_scored_on_its_snapshots_and_predicts_between_them(flow, probes, tmp_path):
    flow[::EVERY].to_netcdf(tmp_path / "piv.nc")
    probes.to_csv(tmp_path / "probes.csv")
    run, out = tmp_path / "run", tmp_path / "field.nc"
    data = f"dataset.path={tmp_path}/piv.nc dataset.readings={tmp_path}/probes.csv split.test=40"
    settings = f"model=gp sensors.history=3 sensors.future=1 logger=none out={run}"
    main(["train", "dataset=file", *data.split(), *settings.split()])
    assert json.loads((run / "metrics.json").read_text())["rel_l2_fluct"] < 0.05
    assert (run / "report.html").exists()
    with xr.open_dataset(run / "predictions.nc") as scored:
        np.testing.assert_allclose(scored["time"], flow["time"][700::EVERY])
    main(["predict", str(run), str(run / "readings.csv"), "-o", str(out)])
    with xr.open_dataset(out) as field:
        np.testing.assert_allclose(field["mean"][:-1], flow[696:-1], atol=0.05)


def test_runs_keep_their_own_readings_and_a_pause_is_a_gap(flow):
    snapshots = from_xarray(xr.concat([flow[:20:EVERY]] * 2, "run"), trajectories="run")
    sample = np.r_[0:20, 0:9, 12:20]
    run = np.repeat([0, 1], [20, 17])
    log = pd.DataFrame({"time": STEP * sample, "trajectory": run, "wire": 100.0 * run + sample})
    training, test = Split(1, None, 2)(with_measured(snapshots, log))
    np.testing.assert_array_equal(training.probes.readings["wire"], np.arange(20))
    at_snapshots = test.probes.readings["wire"].iloc[test.probes.at_snapshots]
    np.testing.assert_array_equal(at_snapshots, [100, 105, np.nan, 115])


def test_a_forecast_leads_by_snapshots(flow):
    wave = np.sin(40 * flow["time"] - flow["x"]).rename("u")
    readings = wave.sel(x=1).to_pandas().to_frame("wire")
    overrides = ["task=forecast", "task.horizon=2"]
    model = flowuq.fit(
        wave[:700:EVERY], readings=readings, model="gp", history=3, overrides=overrides
    )
    forecast = model.predict(readings.iloc[800:820])["mean"][-1]
    np.testing.assert_allclose(forecast, wave[[824, 829]], atol=0.01)


def test_regions_lean_on_their_own_probes():
    # Each of eight cells holds its own probe's last reading: 8 of 96 weights, from 60 snapshots.
    signals = np.random.default_rng(0).standard_normal((601, 8))
    flow = xr.DataArray(signals[:-1], {"time": np.arange(600.0), "x": np.arange(8.0)}, name="u")
    probes = pd.DataFrame(signals[1:], flow.indexes["time"], [*"abcdefgh"])

    def error(regions):
        model = flowuq.make_model("gp", windows=[], regions=regions)
        fitted = flowuq.fit(flow[15:315:EVERY], readings=probes.iloc[:315], model=model, history=11)
        return (fitted.predict(probes.iloc[315:])["mean"] - flow).std()

    assert error(regions=8) < 0.7 * error(regions=0)
