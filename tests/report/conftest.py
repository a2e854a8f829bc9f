import numpy as np
import pytest
import xarray as xr

from flowuq.experiment import config, runner


@pytest.fixture(scope="session")
def train():
    """Trains a small, quick model on a dataset, and gives its run folder."""

    def train(folder, data, *overrides):
        folder.mkdir(exist_ok=True)
        data.to_netcdf(folder / "data.nc")
        quick = ["model=gp", "logger=none", "sensors.count=3", "sensors.history=1"]
        places = [f"dataset.path={folder / 'data.nc'}", f"out={folder / 'run'}"]
        return runner.train(*config.compose(["dataset=file", *quick, *places, *overrides]))[0]

    return train


@pytest.fixture(scope="session")
def wave():
    """A noisy travelling wave `u` in m/s over the given coordinates, which are in metres."""

    def wave(steps=60, **coords):
        data = xr.Dataset(coords={"time": np.arange(steps) * 0.5, **coords})
        phase = sum(
            3 * (data[axis] - data[axis].min()) / np.ptp(data[axis].values) for axis in coords
        )
        field = np.sin(0.7 * data.time - phase)
        field += np.random.default_rng(0).normal(0, 0.03, field.shape)
        data["u"] = field.assign_attrs(units="m/s")
        for axis in coords:
            data[axis].attrs["units"] = "m"
        return data

    return wave
