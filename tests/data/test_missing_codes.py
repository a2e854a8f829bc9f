"""Codes and wild values give what NaN gives, and real values stay, however sharp or round."""

import numpy as np
import pytest
import xarray as xr

import flowuq
from flowuq.datamodules.missing_codes import cleaned, without_codes
from flowuq.datamodules.readers.fields import from_xarray

T, Y, X = np.meshgrid(
    np.arange(40) / 4, np.linspace(0, 1, 12), np.linspace(0, 6, 20), indexing="ij"
)
WAVE = np.sin(X - 1.3 * T) * np.cos(2 * Y) + 0.3 * np.cos(2 * X + T)
PRESSURE = np.interp(WAVE, (WAVE.min(), WAVE.max()), (-536, 72))
UNDER_WATER = 0.5 + 0.2 * np.sin(X - T) > Y
DRAWS = np.random.default_rng(0).random(T.shape)
LOST = {
    "one": DRAWS.min() == DRAWS,
    "scattered": DRAWS < 0.05,
    "most": DRAWS < 0.6,
    "land": (X < 1) & (Y < 0.5),
    "frames": (T == 2) | (T == 2.25),
    "clouds": UNDER_WATER,
}


def read(values, name="p", unit="", cloud=False, **keys):
    field = xr.DataArray(values, dims=("time", "y", "x"), name=name, attrs={"units": unit})
    if cloud:
        places = {"x": ("point", X[0].ravel()), "y": ("point", 4 * Y[0].ravel())}
        field = xr.DataArray(values.reshape(len(values), -1), places, ("time", "point"), name)
    snapshots = from_xarray(field, **keys)
    return snapshots.layout.unflatten(snapshots.values, ["time"]).values.reshape(values.shape)


def assert_gaps(values, lost, **keys):
    np.testing.assert_array_equal(read(values, **keys), np.where(lost, np.nan, values))


@pytest.mark.parametrize("code", [-999, -999.9, 999, 9999, -9.99e8, 1e20, -32768])
@pytest.mark.parametrize("lost", LOST)
def test_codes_close_to_the_range_of_the_data(code, lost):
    values = np.where(LOST[lost], code, PRESSURE)
    assert_gaps(values, LOST[lost])
    assert_gaps(values.astype(np.float32), LOST[lost], cloud=True)


@pytest.mark.parametrize(
    ("code", "field"), [(-999, 6 * PRESSURE), (-850, PRESSURE), (0, 290 + WAVE)]
)
def test_codes_inside_the_range_or_on_no_list(code, field):
    assert_gaps(np.where(LOST["scattered"], code, field), LOST["scattered"])


@pytest.mark.parametrize("spike", [-1e7, 1e5])
def test_two_codes_and_a_spike(spike):
    values = np.where(LOST["land"], -9999, np.where(LOST["scattered"], -999, PRESSURE))
    values[7, 8, 9] = spike
    assert_gaps(values, (values < -900) | (values > 100))


@pytest.mark.parametrize(
    "values",
    [
        (3 * PRESSURE).clip(min=-999),
        (1000 + 8 * WAVE).round(),
        (90 + 20 * WAVE).clip(max=99).round(),
        500.1 - 498.9 * np.tanh(40 * (Y - 0.5 - 0.2 * np.sin(X - T))),
        np.where(UNDER_WATER, 1000, 1.2 + 0.01 * WAVE),
        np.where(X < 1 + T / 3, 1, 0.125 + 1e-4 * WAVE),
        np.where(DRAWS < 0.003, 1.0, 0),
        np.where(DRAWS < 0.2, np.random.default_rng(1).lognormal(0, 1.2, T.shape), 0).round(1),
        np.where(np.round(X * 19 / 6) == (4 * T) % 20, 50, 0.01 * WAVE),
        np.where((X == 0) & (Y == 0), 1e4 * (DRAWS - 0.5), WAVE),
    ],
    ids="clipped hPa humidity interface phases shock pulses rain bullet source".split(),  # noqa: SIM905
)
def test_real_values_stay(values):
    assert_gaps(values, False)


def test_water_beside_air_is_real_or_a_question():
    values = np.where(UNDER_WATER, 999, 1.2 + 0.01 * WAVE)
    assert_gaps(values, False, name="rho")
    assert_gaps(values, False, unit="kg m-3")
    assert_gaps(values, UNDER_WATER, unit="m")
    with pytest.raises(flowuq.FlowUQError, match="Set missing=999 or missing='none'"):
        read(values)
    assert_gaps(values, False, missing="none")
    assert_gaps(values, UNDER_WATER, missing=999)
    assert_gaps(np.where(LOST["scattered"], 999, 1.2 + 0.01 * WAVE), LOST["scattered"], name="rho")


@pytest.mark.parametrize("cloud", [False, True])
@pytest.mark.parametrize("spikes", [[15], [-3e9], [40, -3e3, 1e6]])
def test_wild_values_become_gaps(spikes, cloud, capsys):
    values, lost = WAVE + 0.05 * DRAWS, np.zeros(T.shape, bool)
    for spike, place in zip(spikes, [(0, 0, 0), (20, 5, 5), (30, 5, 5)], strict=False):
        values[place], lost[place] = spike, True
    assert_gaps(values, lost, cloud=cloud)
    assert f"{len(spikes)} wild value" in capsys.readouterr().err
    assert_gaps(values, False, missing="none")


def test_a_modest_spike_is_wild_in_a_smooth_record():
    record = np.sin(0.1 * np.arange(200))
    record[70] += 2
    slow = np.sin(0.01 * np.arange(200))
    assert np.isfinite(cleaned(slow, "tap")).all()
    assert np.flatnonzero(np.isnan(cleaned(record, "tap"))).tolist() == [70]


def test_a_sensors_record():
    record = PRESSURE[:, 0, 0].copy()
    record[[3, 4, 20]], record[30] = -999, 1e5
    assert np.flatnonzero(np.isnan(cleaned(record, "tap"))).tolist() == [3, 4, 20, 30]
    np.testing.assert_array_equal(cleaned(np.array([1.5, -999, 2.5]), "a"), [1.5, np.nan, 2.5])
    assert np.isfinite(cleaned(np.array([-998.0, -999, -1003]), "b")).all()


def test_a_run_of_codes_in_a_polar():
    drag = np.array([0.01, 0.012, 0.02, 0.05, 999, 999, 999, 99.99])
    assert np.isnan(without_codes(drag, "cd")).tolist() == [False] * 4 + [True] * 4


@pytest.mark.parametrize(
    ("name", "variable"),
    [("rain/us_stations_daily.nc", "precip"), ("jet/piv_jet_1000.nc", ["u", "v"])],
)
def test_showers_and_noisy_vectors_stay(reference_data, name, variable):
    with xr.open_dataset(reference_data / name) as data:
        found, raw = (from_xarray(data, None, variable, missing=m).values for m in (None, "none"))
    np.testing.assert_array_equal(found, raw)
    for column in raw.T[:: raw.shape[1] // 100]:
        np.testing.assert_array_equal(cleaned(column, "sensor"), column)


def test_new_readings_with_codes(make_flow, sensor_table, read_at):
    flow = make_flow(120)
    model = flowuq.fit(flow[:100], sensor_table, model="gp", history=3)
    gappy = read_at(flow[100:], sensor_table)
    gappy.iloc[5, 1] = np.nan
    xr.testing.assert_identical(model.predict(gappy.fillna(-999)), model.predict(gappy))
