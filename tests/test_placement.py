import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import xarray as xr
from scipy.spatial.distance import pdist

import flowuq
from flowuq.commands.cli import main

METHODS = ["random", "qr", "uncertainty", "greedy"]


@pytest.fixture(scope="module")
def patches():
    """Three patches that each move as one, and a loud point that tells nothing of the rest."""
    rng = np.random.default_rng(0)
    values = np.repeat(rng.normal(size=(300, 3)) * [3, 2, 1.5], 20, axis=1)
    values += 0.1 * rng.normal(size=values.shape)
    values[:, 30] = 5 * rng.normal(size=300)
    return xr.DataArray(values, {"time": np.arange(300), "x": np.arange(60.0)})


def test_greedy_takes_the_patches_in_order_of_variance(patches):
    x = flowuq.place_sensors(patches, 3)["x"]
    assert list(x // 20) == [0, 1, 2]
    assert 30 not in list(x)


def test_uncertainty_goes_where_a_trained_model_errs_most(patches):
    sensors = flowuq.place_sensors(patches, 4, method="uncertainty", keep={"x": [5, 25]})
    assert sensors["x"][2] == 30
    assert sensors["x"][3] >= 40


def test_qr_gives_scipys_pivots():
    values = np.random.default_rng(1).normal(size=(40, 50))
    modes = np.linalg.svd(values - values.mean(0))[2][:6]
    data = xr.DataArray(values, {"time": np.arange(40), "x": np.arange(50.0)})
    pivots = scipy.linalg.qr(modes, pivoting=True)[2][:6]
    assert list(flowuq.place_sensors(data, 6, method="qr")["x"]) == list(pivots)


@pytest.mark.parametrize("method", METHODS)
def test_constraints_hold_exactly(make_flow, sensor_table, method):
    flow = make_flow(60)
    sensors = flowuq.place_sensors(
        flow, 7, method=method, keep=sensor_table[:1], allowed=flow["x"] > 2, min_distance=0.9
    )
    assert sensors.iloc[0].tolist() == ["a", 0.25, pytest.approx(0.8)]
    assert len(sensors) == 7
    assert (sensors["x"][1:] > 2).all()
    assert pdist(sensors[["x", "y"]]).min() >= 0.9


@pytest.mark.parametrize("method", METHODS)
def test_more_sensors_than_modes_or_snapshots(make_flow, method):
    sensors = flowuq.place_sensors(make_flow(12, roughness=0), 30, method=method)
    assert len(sensors.drop_duplicates(["x", "y"])) == 30


def test_no_room_is_refused(make_flow):
    with pytest.raises(flowuq.FlowUQError, match="room for only"):
        flowuq.place_sensors(make_flow(30), 10, min_distance=3)


def test_the_command_gives_the_expected_errors(patches, tmp_path):
    patches.rename("u").to_netcdf(tmp_path / "patches.nc")
    main(["place", str(tmp_path / "patches.nc"), "--count", "4", "-o", str(tmp_path / "s.csv")])
    assert list(pd.read_csv(tmp_path / "s.csv").columns) == ["name", "x"]
    # Each sensor takes one patch's variance, then the loud point's, out of the total.
    shares = np.array([20 * 9, 19 * 4, 20 * 2.25, 25, 0.6])
    expected = np.sqrt(1 - shares.cumsum()[:4] / shares.sum())
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "s_error.csv")["rel_l2_fluct"], expected, atol=0.06
    )
    assert (tmp_path / "s_error.png").stat().st_size > 0
