"""A stream's quick ways give what a batch gives."""

import copy

import numpy as np
import pandas as pd
import pytest

import flowuq
from flowuq.inference.history import History
from flowuq.inference.stream import Stream

TRAINING = 200


@pytest.fixture(scope="module")
def flow(make_flow):
    flow = make_flow(TRAINING + 260)
    return flow.assign_coords(time=pd.date_range("2001-01-01", periods=len(flow), freq="h"))


@pytest.fixture(scope="module")
def model(flow, sensor_table):
    return flowuq.fit(flow[:TRAINING], sensor_table, model="gp", history=7)


@pytest.fixture(scope="module")
def table(flow, sensor_table, read_at):
    return read_at(flow[TRAINING:], sensor_table).reset_index()


def assert_same(found, batch):
    for name, expected in batch.items():
        apart = np.stack([each[name] for each in found]).astype(float) - expected.values
        np.testing.assert_array_equal(np.isnan(apart), expected.isnull())
        assert np.nanmax(np.abs(apart) / (1 if apart.ndim == 1 else batch["std"].values)) < 1e-3


def test_sound_readings_take_neither_the_scan_nor_the_batch(model, table, monkeypatch):
    batch, stream, records = model.predict(table[:60]), model.stream(), table.to_dict("records")
    found = [stream.arrays(reading) for reading in records[:40]]
    monkeypatch.delattr(Stream, "_predicted")
    monkeypatch.delattr(History, "_laid_out")
    assert_same(found + [stream.arrays(reading) for reading in records[40:60]], batch)
    assert stream(records[60])["time"] == table["time"][60]


@pytest.mark.parametrize("noise", [None, 0.2])
def test_faults_after_quiet_spells_are_found_as_in_a_batch(model, table, noise):
    table = table.copy()
    table.loc[50, "a"] += 30
    table.loc[95, "b"] = np.nan
    table.loc[140:150, "c"] = table.loc[140, "c"]
    table.loc[200:, "a"] += 1.5 * np.random.default_rng(0).normal(size=60)
    table = table.drop(index=160)[: 70 if noise else None]
    batch, stream = model.predict(table, noise=noise), model.stream(noise=noise)
    assert_same([stream.arrays(reading) for reading in table.to_dict("records")], batch)


def test_a_copy_of_a_stream_carries_on_alone(model, table):
    readings, stream = table[[*"abc"]].to_numpy()[:24], model.stream(level=None)
    found = [stream.arrays(reading) for reading in readings[:20]]
    twin = copy.deepcopy(stream)
    stream.arrays(readings[0])
    found += [twin.arrays(reading) for reading in readings[20:]]
    assert_same(found, model.predict(readings, level=None))
