"""Later readings: `sensors.future`."""

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import flowuq
from flowuq.datamodules.offsets import window_depth, window_offsets
from flowuq.models.linear.kalman import SteadyFilter

TRAINING, DELAY = 400, 3
SENSORS = {"name": ["a"], "x": [3.0]}


@pytest.fixture(scope="module")
def flow():
    """White noise that moves a cell a step: x = 0 passes the sensor at x = 3 three steps later."""
    source = np.random.default_rng(0).standard_normal(706)
    values = np.stack([source[6 - x : 706 - x] for x in range(6)], 1)
    return xr.DataArray(values, {"time": np.arange(700.0), "x": np.arange(6.0)}, name="u")


@pytest.fixture(scope="module")
def readings(flow):
    return flow[TRAINING:].sel(x=3).to_pandas().to_frame("a")


@pytest.fixture(scope="module")
def model(flow):
    return flowuq.fit(flow[:TRAINING], SENSORS, model="gp", history=4, future=DELAY)


def test_windows_go_outwards_and_end_at_the_edge_of_a_run():
    offsets = window_offsets(3, 2)
    assert offsets.tolist() == [0, -1, 1, -2, 2, -3]
    depth = torch.tensor([1, 2, 3, 4, 5, 6, 1, 2])
    assert window_depth(offsets, depth).tolist() == [1, 3, 5, 6, 4, 2, 1, 2]


def test_the_smoothers_taps_are_the_least_squares_ones():
    generator = torch.Generator().manual_seed(0)
    step = 0.8 * torch.linalg.qr(torch.randn(3, 3, generator=generator).double()).Q
    states = torch.randn(20_000, 3, generator=generator).double()
    for row in range(1, len(states)):
        states[row] += states[row - 1] @ step
    read = states[:, -1] + 0.5 * torch.randn(len(states), generator=generator)
    steady = SteadyFilter.fit(states[:-1], states[1:], torch.tensor([0.25]).double(), 0)
    newest_first = read.unfold(0, 16, 1).flip(1)
    expected = torch.linalg.lstsq(newest_first, states[12:-3]).solution
    torch.testing.assert_close(steady.taps(12, 3)[3][:, 0], expected, atol=0.04, rtol=0)


def test_later_readings_show_what_is_still_upstream(model, flow, readings, tmp_path):
    model.save(tmp_path / "model")
    field = flowuq.load(tmp_path / "model").predict(readings)
    assert abs(field["mean"] - flow)[:-DELAY].max() < 0.1
    # In the last row, nothing has yet told of the three cells upstream.
    np.testing.assert_allclose(field["std"][-1, :3], 1, atol=0.3)
    assert field["std"][-1, 3:].max() < 0.1


def test_the_last_rows_have_bands_that_hold(model, flow, readings):
    runs = readings.assign(trajectory=np.arange(len(readings)) // 10)
    field = model.predict(runs)
    held = (field["lower"] <= flow[TRAINING:]) & (flow[TRAINING:] <= field["upper"])
    assert 0.88 < held[9::10, :3].mean() < 1


@pytest.mark.parametrize(("name", "future"), [("gp", 0), ("gp", 2), ("pnn", 2)])
def test_no_result_uses_more_later_readings_than_allowed(flow, readings, name, future):
    overrides = ["process=null", *["model.epochs=2"] * (name == "pnn")]
    model = flowuq.fit(flow[:TRAINING], SENSORS, model=name, future=future, overrides=overrides)
    changed = readings.copy()
    changed.iloc[50:] *= -1
    before, after = (model.predict(each.iloc[:80]) for each in (readings, changed))
    xr.testing.assert_allclose(
        before.isel(time=slice(50 - future)), after.isel(time=slice(50 - future))
    )
    assert abs(before["mean"] - after["mean"])[50 - future].max() > 1e-4


def test_readings_and_observations_share_the_future(model, flow, readings):
    seen = pd.DataFrame({"time": readings.index[:60], "x": 0.0, "value": flow[TRAINING:][:60, 0]})
    changed = readings.iloc[:60].copy()
    changed.iloc[30:] *= -1
    before, after = (
        model.predict(each, observations=seen) for each in (readings.iloc[:60], changed)
    )
    xr.testing.assert_allclose(before["mean"][: 30 - DELAY], after["mean"][: 30 - DELAY])


def test_a_stream_answers_at_once_from_the_readings_so_far(model, readings):
    stream = model.stream()
    latest = [stream(row) for _, row in readings.iloc[:12].reset_index().iterrows()][-1]
    xr.testing.assert_allclose(latest, model.predict(readings.iloc[:12]).isel(time=-1), atol=1e-5)


def test_a_forecast_refuses_later_readings(flow):
    with pytest.raises(flowuq.FlowUQError, match="forecast must not see later"):
        flowuq.fit(flow, SENSORS, future=1, overrides=["task=forecast"])
