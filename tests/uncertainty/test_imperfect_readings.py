"""Readings as instruments give them: the bands hold, or the row is flagged."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import flowuq
from flowuq.commands.cli import main

TRAINING, SETTLED = 150, 12
SENSORS = pd.DataFrame({"name": [*"abc"], "x": [0.6, 2.6, 4.8]})


def wave(time):
    """A periodic wave with harmonics, known exactly, whose rms fluctuation is about 0.8."""
    x = np.linspace(0, 6, 31)
    phase = x - 2.1 * time[:, None]
    values = 5 + np.sin(phase) + 0.5 * np.sin(2 * phase + x / 3) + 0.2 * np.cos(3 * phase)
    return xr.DataArray(values, {"time": time, "x": x}, name="p", attrs={"units": "mm/s"})


TRUTH = wave(0.1 * np.arange(TRAINING, TRAINING + 90))
EXACT = pd.DataFrame(
    TRUTH.sel(x=SENSORS["x"].to_numpy(), method="nearest").values, TRUTH.indexes["time"], [*"abc"]
)


@pytest.fixture(scope="module")
def model():
    return flowuq.fit(wave(0.1 * np.arange(TRAINING)), SENSORS, model="gp")


def missed(field, truth=TRUTH):
    return ((truth.values < field["lower"]) | (truth.values > field["upper"])).values


def error(field):
    return float(np.sqrt(np.mean((field["mean"].values - TRUTH.values)[SETTLED:] ** 2)))


def white(std, seed=0):
    return std * np.random.default_rng(seed).normal(size=EXACT.shape)


def given_as(readings, timed):
    return readings if timed else readings.to_numpy()


@pytest.mark.parametrize("timed", [True, False])
def test_exact_readings_are_trusted(model, timed, capsys):
    field = model.predict(given_as(EXACT, timed))
    assert error(field) < 1e-4
    assert not field["outside_training"].any()
    assert not capsys.readouterr().err


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(
    "readings",
    [EXACT.round(2), EXACT.round(3), *(EXACT + white(std) for std in (1e-3, 0.08, [0, 0.03, 0]))],
    ids=["3 digits", "4 digits", "faint", "loud", "one sensor"],
)
def test_undeclared_noise_is_found_and_allowed_for(model, readings, timed):
    field = model.predict(given_as(readings, timed))
    declared = model.predict(given_as(readings, timed), noise=dict((readings - EXACT).std()))
    assert 1 - missed(field)[SETTLED:].mean() >= 0.9
    assert field["std"][SETTLED:].mean() < 2.2 * declared["std"][SETTLED:].mean()
    assert field["outside_training"].mean() <= 0.2
    assert error(field) < 1.5 * error(declared)


def test_each_sensors_noise_is_estimated(model):
    stds = np.array([0.001, 0.03, 0.2])
    checked = model.checked(model.series(EXACT + white(stds)))
    found = (checked.noise[-1].sqrt() * model.reading_scaling.unit).numpy()
    np.testing.assert_allclose(found, stds, rtol=0.25)


FAULTS = {
    "gain": 1.02 * EXACT,
    "gain about the mean": 5 + 1.02 * (EXACT - 5),
    "one gain": EXACT * [1, 1.02, 1],
    "offset": EXACT + 0.02,
    "drift": EXACT + np.linspace(0, 0.1, len(EXACT))[:, None] * [1, 0, 0],
    "unit": EXACT / 1000,
    "swap": EXACT.set_axis([*"bac"], axis=1)[[*"abc"]],
    "offset under noise": EXACT + 0.03 + white(0.003),
}


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_flagged_where_the_bands_fail(model, fault, timed):
    field = model.predict(given_as(FAULTS[fault], timed))
    assert (missed(field) & ~field["outside_training"].values[:, None]).mean() <= 0.1


@pytest.mark.parametrize("rows", [slice(None, None, -1), slice(None, None, 2)])
def test_another_order_or_rate_without_times_is_flagged(model, rows):
    assert model.predict(EXACT.to_numpy()[rows])["outside_training"].mean() > 0.9


@pytest.mark.parametrize("row", [1, 21])
@pytest.mark.parametrize("value", [99, 6.5, -999])
def test_a_spike_counts_as_missing(model, row, value, capsys):
    spiked, gappy = EXACT.copy(), EXACT.copy()
    spiked.iloc[row, 2], gappy.iloc[row, 2] = value, np.nan
    field = model.predict(spiked)
    assert "as missing" in capsys.readouterr().err
    xr.testing.assert_allclose(field[["mean", "std"]], model.predict(gappy)[["mean", "std"]])
    assert not field["outside_training"][row + 1 :].any()
    assert np.abs(field["mean"].values - TRUTH.values).max() < 1e-3


def test_spikes_on_one_sensor_after_another_are_no_noise(model):
    spiked = EXACT.copy()
    for row in range(20, 26):
        spiked.iloc[row, row % 3] += 2
    assert error(model.predict(spiked)) < 1e-3


def test_a_spike_that_shows_only_later_leaves_the_history(model):
    spiked = EXACT.to_numpy().copy()
    spiked[0, 0] += 0.05
    assert error(model.predict(spiked)) < 1e-3


def test_noise_that_ends_is_forgotten(model):
    long = wave(0.1 * np.arange(TRAINING, TRAINING + 300))
    readings = long.sel(x=SENSORS["x"].to_numpy(), method="nearest").values
    readings[:90] += white(0.05)
    assert np.abs(model.predict(readings)["mean"].values - long.values)[-50:].max() < 1e-3


def test_rows_are_put_in_order_and_skipped_steps_are_gaps(model):
    kept = np.r_[:20, 31:60]
    gappy = EXACT[:60].copy()
    gappy.iloc[20:31] = np.nan
    field = model.predict(EXACT.iloc[kept[::-1]])
    xr.testing.assert_allclose(field, model.predict(gappy).isel(time=kept))
    assert np.abs(field["mean"].values - TRUTH.values[kept]).max() < 1e-3


def test_a_stream_puts_a_late_row_in_its_place(model):
    table, stream = EXACT[5:25].reset_index(), model.stream()
    for row in (*range(8), 9, 10):
        stream(table.loc[row])
    batch = model.predict(table)
    for row in (8, 11):
        xr.testing.assert_allclose(stream(table.loc[row]), batch.isel(time=row))
    with pytest.raises(flowuq.FlowUQError, match="comes twice"):
        stream(table.loc[9])
    xr.testing.assert_allclose(stream(table.loc[12]), batch.isel(time=12))


def test_a_unit_that_contradicts_training_is_refused(model):
    with pytest.raises(flowuq.FlowUQError, match="in m/s, but the model was trained on mm/s"):
        model.predict(EXACT.rename(columns={"b": "b [m/s]"}))


def test_noise_is_given_by_sensor(model, tmp_path):
    model.save(tmp_path / "model")
    (EXACT + white([0, 0.05, 0]))[:20].to_csv(table := tmp_path / "readings.csv")
    out = tmp_path / "field.nc"
    main(["predict", str(tmp_path / "model"), str(table), "--noise", "B=0.05", "-o", str(out)])
    with xr.open_dataset(out) as field:
        expected = model.predict(table, noise=[0, 0.05, 0])
        np.testing.assert_allclose(field["std"], expected["std"], rtol=1e-5)
        assert field["std"].mean() < 0.5 * model.predict(table, noise=0.05)["std"].mean()
    with pytest.raises(flowuq.FlowUQError, match="names d, but the sensors are a, b, c"):
        model.predict(table, noise={"d": 1})


def test_training_takes_noise_by_sensor():
    model = flowuq.fit(wave(0.1 * np.arange(60)), SENSORS, model="gp", noise={"b": 0.1}, history=3)
    np.testing.assert_allclose(model.noise_std, [0, 0.1, 0])


def spoiled(table, fault, row, sensor, size):
    """`table` with one more fault, which begins at `row`."""
    name, later = "abc"[sensor], table.index >= row
    changes = {
        "noise": lambda: white(size, row)[table.index, sensor] * later,
        "offset": lambda: size * later,
        "gain": lambda: size * table[name] * later,
        "drift": lambda: size * (table.index - row) / 20 * later,
        "spike": lambda: 100 * size * (table.index == row),
        "gap": lambda: np.where(table.index == row, np.nan, 0),
        "dead": lambda: np.where(later, np.nan, 0),
        "rounding": lambda: (table[name].round(2) - table[name]) * later,
    }
    if fault == "skip":
        return table[~later | (table.index > row + 2 + 5 * sensor)]
    if fault == "trajectory":
        return table.assign(trajectory=table["trajectory"] + later)
    return table.assign(**{name: table[name] + changes[fault]()})


KINDS = "noise offset gain drift spike gap dead rounding skip trajectory"


@settings(max_examples=12)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(KINDS.split()),
            st.integers(1, 30),
            st.integers(0, 2),
            st.sampled_from([0.003, 0.02, 0.3]),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_whatever_the_faults_a_stream_equals_the_batch_and_no_miss_is_silent(model, faults):
    table = EXACT[:55].reset_index().assign(trajectory=0)
    for fault in faults:
        table = spoiled(table, *fault)
    batch, stream = model.predict(table), model.stream()
    fields = [stream(reading) for reading in table.to_dict("records")]
    for name in ("mean", "std", "outside_training"):
        streamed = np.stack([field[name].values for field in fields])
        np.testing.assert_allclose(streamed, batch[name], rtol=1e-3 if name == "std" else 1e-6)
    silent = missed(batch, TRUTH[table.index]) & ~batch["outside_training"].values[:, None]
    assert silent.mean() <= 0.12
