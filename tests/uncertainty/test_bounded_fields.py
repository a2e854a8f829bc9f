"""Which bounds are found from training values, and that a trained model keeps to them."""

import numpy as np
import pytest
import xarray as xr

import flowuq
from flowuq.datamodules.bounds import limits
from flowuq.datamodules.readers.fields import from_xarray
from flowuq.errors import FlowUQError

NORMAL, OPEN = np.random.default_rng(0).normal(size=(200, 40)), np.inf
WALL = np.where(np.arange(40) < 5, -9, NORMAL)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (NORMAL, (-OPEN, OPEN)),
        (280 + NORMAL, (-OPEN, OPEN)),
        (NORMAL.round(), (-OPEN, OPEN)),
        (WALL, (-OPEN, OPEN)),
        (np.exp(NORMAL), (0, OPEN)),
        (NORMAL.clip(min=-1.5), (-1.5, OPEN)),
        (NORMAL.clip(max=0), (-OPEN, 0)),
        (NORMAL.clip(0, 1), (0, 1)),
        (1.0 * (NORMAL > 1), (0, 1)),
    ],
)
def test_bounds_are_found_from_the_values(values, expected):
    layout = from_xarray(NORMAL, 0).layout
    assert tuple(limits(values, layout, None, resting=0.005, near_zero=0.2)[0]) == expected


@pytest.fixture(scope="module")
def ice(make_flow):
    return (make_flow(300) - 9.7).clip(0, 1).astype("float32").rename("ice")


@pytest.fixture(scope="module")
def fitted(ice, sensor_table):
    def fitted(data=ice, **settings):
        return flowuq.fit(
            data.isel(time=slice(200)), sensor_table, model="gp", history=3, **settings
        )

    return fitted


def test_a_fraction_stays_between_its_bounds_with_bands_that_hold(
    ice, fitted, sensor_table, read_at, tmp_path
):
    fitted().save(tmp_path / "model")
    truth = ice[200:]
    readings = read_at(truth, sensor_table)
    readings.iloc[90:, 0] = np.nan
    result = flowuq.load(tmp_path / "model").predict(readings, samples=20)
    for name in ("mean", "lower", "upper", "samples"):
        assert result[name].min() >= 0
        assert result[name].max() <= 1
    inside = ((result.lower <= truth) & (truth <= result.upper)).where(truth.notnull())
    assert 0.94 < inside.mean() < 0.99
    assert float((result.samples == 0).mean()) == pytest.approx(
        float((truth == 0).mean()), abs=0.06
    )
    unbounded = fitted(bounds=(None, None)).predict(readings)
    assert unbounded.lower.min() < -0.1
    assert ((result["mean"] - truth) ** 2).mean() < ((unbounded["mean"] - truth) ** 2).mean()


def test_declared_bounds_apply_to_the_variable_that_they_name(ice, fitted, sensor_table, read_at):
    both = xr.Dataset({"ice": ice, "u": ice * np.cos(ice.x) + np.sin(ice.time)})
    result = fitted(both, bounds={"ice": (None, 1)}).predict(read_at(ice[200:], sensor_table))
    assert result.upper.sel(variable="ice").max() == 1
    assert result.lower.sel(variable="ice").min() < 0
    assert np.isfinite(result["std"].isel(x=slice(1, None))).all()


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ((1, 0), "lower one first"),
        ((273, None), "in the data's units"),
        ({"snow": (0, 1)}, "names snow"),
        (0, "bounds is 0"),
    ],
)
def test_bounds_that_cannot_be_meant_are_refused(fitted, bounds, message):
    with pytest.raises(FlowUQError, match=message):
        fitted(bounds=bounds)
