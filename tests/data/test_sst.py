"""NOAA's files are imitated here, in their layout, and served from a loopback server."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from omegaconf import OmegaConf

from flowuq.errors import FlowUQError
from flowuq.experiment.config import component

EARLY, LATE, MASK = "sst.wkmean.1981-1989.nc", "sst.wkmean.1990-present.nc", "lsmask.nc"
WEEKS = {
    EARLY: pd.date_range(end="1989-12-28", periods=4, freq="7D"),
    LATE: pd.date_range("1989-12-31", periods=5, freq="7D"),
}


def temperature(week, mask):
    return 20 + 0.5 * week - 0.2 * abs(mask["lat"]) + 0.02 * mask["lon"]


def write_weekly_files(folder):
    mask, first = xr.load_dataset(folder / MASK), 0
    for name, time in WEEKS.items():
        week = xr.DataArray(first + np.arange(len(time)), coords={"time": time})
        temperature(week, mask).assign_attrs(units="degC").to_dataset(name="sst").to_netcdf(
            folder / name,
            format="NETCDF3_CLASSIC",
            unlimited_dims=["time"],
            encoding={
                "sst": {"dtype": "i2", "scale_factor": np.float32(0.01), "missing_value": 32767},
                "time": {"units": "days since 1800-1-1", "dtype": "f8"},
            },
        )
        first += len(time)


@pytest.fixture
def folder(tmp_path):
    """A coarse globe whose first three longitudes are land."""
    folder = tmp_path / "noaa"
    folder.mkdir()
    coords = {"time": WEEKS[EARLY][:1], "lat": np.arange(75.0, -90, -30), "lon": np.arange(12) * 30}
    mask = xr.DataArray(np.ones((1, 6, 12), "i2"), coords=coords, name="mask")
    mask[..., :3] = 0
    mask.to_netcdf(folder / MASK, format="NETCDF3_CLASSIC")
    write_weekly_files(folder)
    return folder


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWUQ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    return tmp_path / "cache"


@pytest.fixture
def server(folder, cache):
    """Serves `folder`. Each request for the late file first uses up one of `server.faults`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.lstrip("/")
            server.requests.append(name)
            fault = server.faults.pop() if name == LATE and server.faults else None
            body = b"<html>Sign in</html>" if fault == "page" else (folder / name).read_bytes()
            self.send_response(503 if fault == "busy" else 200)
            if fault != "cut unannounced":
                self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:-300] if fault in ("cut", "cut unannounced") else body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.faults = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def load(**settings):
    return component("dataset", "sst", **settings).load()


@pytest.mark.parametrize(("weeks", "rows"), [(None, 9), (1914, 9), (6, 6), (3, 3)])
def test_the_files_are_joined_unpacked_and_masked(folder, weeks, rows):
    snapshots = load(path=folder, weeks=weeks)
    field = snapshots.layout.unflatten(snapshots.values, ["time"])
    expected = temperature(xr.DataArray(np.arange(rows), dims="time"), field)
    np.testing.assert_allclose(field, expected.where(field["lon"] >= 90), atol=0.006)
    np.testing.assert_array_equal(snapshots.time, WEEKS[EARLY].append(WEEKS[LATE])[:rows])
    assert snapshots.values.dtype == np.float32
    assert field.attrs["units"] == "degC"
    assert set(snapshots.layout.positions[snapshots.sensor_region, 0]) == {45, 15, -15, -45}


def test_the_sensors_and_probe_lie_in_the_real_ocean(reference_data, tmp_path):
    shutil.copyfile(reference_data / "sst" / MASK, tmp_path / MASK)
    write_weekly_files(tmp_path)
    snapshots = load(path=tmp_path)
    assert snapshots.layout.size == 44_219
    sensors = OmegaConf.create((files("flowuq.conf") / "dataset/sst.yaml").read_text()).sensors
    allowed = set(map(tuple, snapshots.layout.positions[snapshots.sensor_region]))
    assert (
        len({(point.lat, point.lon) for point in [*sensors.points, sensors.probe]} & allowed) == 11
    )


def test_each_file_is_downloaded_once(server, folder):
    for _ in range(2):
        np.testing.assert_array_equal(load(url=server.url).values, load(path=folder).values)
    assert sorted(server.requests) == [MASK, EARLY, LATE]


@pytest.mark.parametrize("fault", ["busy", "cut", "cut unannounced", "page"])
def test_a_failed_download_is_retried_and_leaves_nothing_behind(server, cache, fault):
    server.faults = [fault] * 3
    with pytest.raises(FlowUQError, match=f"Could not download {LATE}"):
        load(url=server.url, retries=1)
    assert {path.name for path in cache.rglob("*") if path.is_file()} == {MASK, EARLY}
    assert len(load(url=server.url, retries=1).values) == 9
    assert server.requests.count(LATE) == 4


def test_with_no_server_the_message_says_which_files_to_put_where(server, cache):
    server.shutdown()
    server.server_close()
    with pytest.raises(FlowUQError) as raised:
        load(url=server.url)
    for part in (EARLY, LATE, MASK, str(cache), "dataset.path"):
        assert part in str(raised.value)


def test_a_folder_with_a_missing_or_cut_file_is_refused(folder):
    (folder / LATE).write_bytes((folder / LATE).read_bytes()[:-300])
    with pytest.raises(FlowUQError, match="not a whole copy"):
        load(path=folder)
    (folder / LATE).unlink()
    with pytest.raises(FlowUQError, match=f"lacks {LATE}"):
        load(path=folder)


def test_a_mask_of_another_grid_is_refused(folder):
    xr.load_dataset(folder / MASK).sortby("lat").to_netcdf(folder / MASK)
    with pytest.raises(FlowUQError, match="not on the grid"):
        load(path=folder)
