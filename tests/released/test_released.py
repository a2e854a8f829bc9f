"""What the first release stored still opens, and predicts as it did."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import flowuq

RUNS = sorted((Path(__file__).parent / "runs").iterdir())
POLAR_RUNS = [run for run in RUNS if run.name.endswith("polar")]


@pytest.mark.parametrize("run", [r for r in RUNS if r not in POLAR_RUNS], ids=lambda run: run.name)
def test_a_field_is_predicted_as_it_was(run, request, monkeypatch):
    monkeypatch.syspath_prepend(request.config.rootpath / "examples")
    import burgers  # noqa: F401

    stored = xr.load_dataset(run / "predictions.nc")
    found = flowuq.load(run).predict(run / "readings.csv")
    # Forecasts were stored only where the test data held their truth.
    rows = stored["mean"].dims[0]
    found = found.isel({rows: slice(stored.sizes[rows])})
    for name in (name for name in stored if not re.search("truth|outside_training", name)):
        # Round-off is judged against the error bar, not against a large mean.
        tolerance = 1e-3 * float(stored["std"].mean()) + 2e-6 * float(abs(stored[name]).max())
        assert found[name].dims == stored[name].dims
        np.testing.assert_allclose(found[name], stored[name], atol=tolerance, err_msg=name)


@pytest.mark.parametrize("run", POLAR_RUNS, ids=lambda run: run.name)
def test_a_polar_is_predicted_as_it_was(run):
    stored = pd.read_csv(run / "polar_2412.csv")
    found = flowuq.polar("2412", 2e6, stored["alpha"], run=run)
    pd.testing.assert_frame_equal(
        found[stored.columns], stored, check_dtype=False, rtol=1e-4, atol=1e-6
    )
