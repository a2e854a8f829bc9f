"""The kernel models and gappy POD, on flows whose best possible error is known."""

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import flowuq
from flowuq.datamodules.backcast import lead_in
from flowuq.numerics.rows import KEPT_ROWS


def error(model, readings, truth):
    return float((model.predict(readings)["mean"] - truth).std() / truth.std("time").mean())


def test_a_periodic_flow_is_exact_from_one_sensor_with_history(make_flow, sensor_table, read_at):
    flow, sensor = make_flow(roughness=0), sensor_table[:1]
    readings = read_at(flow[100:], sensor)
    assert error(flowuq.fit(flow[:100], sensor), readings, flow[100:]) < 1e-4
    assert error(flowuq.fit(flow[:100], sensor, model="gp", history=0), readings, flow[100:]) > 0.3


def test_history_averages_noise_away(make_flow, sensor_table, read_at):
    flow = make_flow(300, roughness=0)
    readings = read_at(flow[100:], sensor_table) + np.random.default_rng(0).normal(0, 0.2, (200, 3))
    long, none = (
        error(
            flowuq.fit(flow[:100], sensor_table, model="gp", noise=0.2, history=history),
            readings,
            flow[100:],
        )
        for history in (63, 0)
    )
    assert long < none / 4


def test_advected_noise_is_known_downstream_only():
    """White noise passes a sensor at one cell a step: it tells all behind it, and none ahead."""
    noise = np.random.default_rng(0).normal(size=1020)
    values = np.lib.stride_tricks.sliding_window_view(noise, 12)[:, ::-1]
    flow = xr.DataArray(values, {"time": np.arange(len(values)), "x": np.arange(12.0)})
    model = flowuq.fit(flow[:700], pd.DataFrame({"x": [4]}), model="gp", history=15)
    field = model.predict(flow[700:, 4:5].to_pandas().set_axis(["s0"], axis=1))
    errors = (field["mean"] - flow[700:]).std("time")
    assert (errors[4:] < 0.15).all()
    np.testing.assert_allclose(field["std"][:, :4].mean("time"), 1, rtol=0.2)


def test_gappy_pod_is_exact_with_as_many_sensors_as_modes(make_flow, read_at):
    flow = make_flow()
    sensors = flowuq.place_sensors(flow[:100], 8, method="qr")
    model = flowuq.fit(flow[:100], sensors, model="gappy_pod")
    assert error(model, read_at(flow[100:], sensors), flow[100:]) < 1e-4


def test_lead_in_continues_a_periodic_record_and_no_random_one():
    periodic = torch.stack(
        [(0.3 * torch.arange(-20, 100.0) + phase).sin() for phase in (0, 1)], 1
    ).double()
    noise = torch.full((2,), 0.1).double()
    np.testing.assert_allclose(lead_in(periodic[20:], noise, 20), periodic[:20], atol=1e-3)
    random = torch.randn(100, 2, generator=torch.Generator().manual_seed(0)).double()
    assert len(lead_in(random, noise, 20)) == 0


@pytest.mark.parametrize(("offset", "unit"), [(101325, 5), (0, 1e-8), (0, 1e8)])
def test_units_change_the_answer_by_those_units_only(
    make_flow, sensor_table, read_at, offset, unit
):
    flow = make_flow()
    plain, other = (
        flowuq.fit(data[:120], sensor_table, model="gp", history=3).predict(
            read_at(data[120:], sensor_table)
        )
        for data in (flow, offset + unit * flow)
    )
    np.testing.assert_allclose((other["mean"] - offset) / unit, plain["mean"], atol=1e-3)
    np.testing.assert_allclose(other["std"] / unit, plain["std"], rtol=0.02)


def test_constant_points_and_a_constant_sensor_do_no_harm(make_flow, sensor_table, read_at):
    flow = make_flow(roughness=0)
    flow[:, -1] = 3.0
    sensors = pd.concat([sensor_table, pd.DataFrame({"name": ["wall"], "x": [2.0], "y": [1.0]})])
    field = flowuq.fit(flow[:100], sensors).predict(read_at(flow[100:], sensors))
    np.testing.assert_allclose(field["mean"], flow[100:], atol=1e-3)
    assert not field["outside_training"].any()


def test_moving_gaps_cost_little(make_flow, sensor_table, read_at):
    flow = make_flow(400)
    gappy = flow[:300].where(np.random.default_rng(0).random((300, 9, 16)) > 0.15)
    whole, holed = (
        flowuq.fit(data, sensor_table, model="gp", history=11).predict(
            read_at(flow[300:], sensor_table)
        )
        for data in (flow[:300], gappy)
    )
    assert (holed["mean"] - flow[300:]).std() < 1.05 * (whole["mean"] - flow[300:]).std()
    assert float(holed["std"].mean() / whole["std"].mean()) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("rows", "scale", "message"), [(6, 1, "at least 10"), (50, 0, "does not vary")]
)
def test_nothing_to_learn_is_refused(make_flow, sensor_table, rows, scale, message):
    with pytest.raises(flowuq.FlowUQError, match=message):
        flowuq.fit(make_flow(rows) * scale + 0.1, sensor_table)


def test_a_drift_that_no_sensor_sees_is_followed(make_flow, sensor_table, read_at):
    flow = make_flow(400, roughness=0.05)
    flow[:, -1] += np.linspace(0, 4, 400)[:, None]
    field = flowuq.fit(flow[:300], sensor_table, model="gp", history=0).predict(
        read_at(flow[300:], sensor_table)
    )
    # The drifting edge averages 11.5 in training, ends it at 13, and goes on to 14.
    assert 12.3 < field["mean"][:, -1].mean() < 13.5
    assert (field["upper"] > flow[300:])[:, -1].mean() > 0.95


@pytest.mark.parametrize("noise", [0.0, 0.5])
def test_a_record_too_long_for_tables_reaches_the_least_possible_error(noise):
    """White noise is carried past a sensor, whose own noise leaves noise / √(1 + noise²)."""
    rng, rows = np.random.default_rng(0), KEPT_ROWS + 500
    values = np.lib.stride_tricks.sliding_window_view(rng.normal(size=rows + 2004), 5)[:, ::-1]
    flow = xr.DataArray(values, {"time": np.arange(len(values)), "x": np.arange(5.0)})
    settings = ["model.centres=32", "noise.scale=absolute", "process=null"]
    model = flowuq.fit(
        flow[:rows],
        pd.DataFrame({"x": [1]}),
        model="gp",
        history=3,
        noise=noise,
        overrides=settings,
    )
    field = model.predict(pd.DataFrame({"s0": values[rows:, 1] + rng.normal(0, noise, 2000)}))
    least = [1, *4 * [noise / np.hypot(1, noise)]]
    np.testing.assert_allclose((field["mean"] - values[rows:])[3:].std("time"), least, atol=0.04)
    covered = (field["lower"] < values[rows:]) & (values[rows:] < field["upper"])
    assert covered.mean() == pytest.approx(0.95, abs=0.02)
