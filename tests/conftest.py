import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import settings
from scipy.signal import lfilter

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before anything can import onnxruntime
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests neither read nor fill the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLOWUQ_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("FLOWUQ_REFERENCE_DATA")
    if not folder:
        pytest.skip("FLOWUQ_REFERENCE_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def make_flow():
    """Two travelling waves, plus red noise of size `roughness` in four smooth patterns."""

    def make(rows=160, roughness=0.3, seed=0):
        x, y, time = np.linspace(0, 6, 16), np.linspace(-1, 1, 9), 0.5 * np.arange(rows)
        t, (yy, xx) = time[:, None, None], np.meshgrid(y, x, indexing="ij")
        waves = np.sin(xx - 0.73 * t) * np.exp(-(yy**2)) + 0.4 * np.cos(2 * xx - 1.46 * t) * yy
        patterns = np.stack([np.cos(k * xx / 2 + k) * np.cos((4 - k) * yy) for k in range(1, 5)])
        shocks = np.random.default_rng(seed).standard_normal((rows, 4))
        red = lfilter([0.8], [1, -0.6], shocks, axis=0)
        values = 10 + waves + roughness * np.tensordot(red, patterns, 1)
        values[:, 0, 0] = np.nan
        coords = {"time": time, "y": y, "x": x}
        return xr.DataArray(values, coords, name="u", attrs={"units": "m/s"})

    return make


@pytest.fixture(scope="session")
def sensor_table():
    return pd.DataFrame({"name": [*"abc"], "x": [0.8, 2.4, 4.8], "y": [0.25, -0.5, 0.5]})


@pytest.fixture(scope="session")
def read_at():
    """The readings of a table of sensors, indexed by time."""

    def read(field, sensors):
        at = {axis: xr.DataArray(sensors[axis].to_numpy(), dims="sensor") for axis in "xy"}
        values = field.sel(at, method="nearest").to_numpy()
        return pd.DataFrame(values, field.indexes["time"], list(sensors["name"]))

    return read
