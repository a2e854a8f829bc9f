"""A code such as −999 gives what an empty cell gives, unless it could be a real value."""

import numpy as np
import pytest
import xarray as xr

import flowuq
from flowuq.datamodules.readers.fields import from_xarray
from flowuq.datamodules.readers.readings import read_measured


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("codes", [(-999, -999), (-999.9, -9999), (1e20, -99.99)])
def test_a_field_with_codes_is_the_field_with_nan(make_flow, codes, dtype):
    clean = make_flow(20).astype(dtype)
    clean[3, 4, 5] = np.nan
    coded = clean.fillna(codes[0])
    coded[3, 4, 5] = codes[1]
    expected, found = from_xarray(clean), from_xarray(coded)
    np.testing.assert_array_equal(found.values, expected.values)
    xr.testing.assert_equal(found.layout.valid, expected.layout.valid)


def test_a_value_near_the_others_stays(make_flow):
    pressure = (100 * make_flow(20) - 1500).round().clip(min=-999)
    pressure[3, 4, 5] = -999
    assert np.nanmin(from_xarray(pressure).values) == -999


def test_recorded_readings_with_codes(tmp_path):
    (tmp_path / "log.csv").write_text("a,b\n1.5,-998\n-999,-999\n2.5,-1003\n")
    measured = read_measured(tmp_path / "log.csv", None, 3)
    np.testing.assert_array_equal(measured, [[1.5, -998], [np.nan, -999], [2.5, -1003]])


def test_new_readings_with_codes(make_flow, sensor_table, read_at):
    flow = make_flow(120)
    model = flowuq.fit(flow[:100], sensor_table, model="gp", history=3)
    gappy = read_at(flow[100:], sensor_table)
    gappy.iloc[5, 1] = np.nan
    xr.testing.assert_identical(model.predict(gappy.fillna(-999)), model.predict(gappy))
