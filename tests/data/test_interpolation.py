"""Values between a layout's points, against functions that are known everywhere."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from flowuq.datamodules.clock import Clock
from flowuq.datamodules.interpolation import Interpolator
from flowuq.datamodules.layout import Layout
from flowuq.datamodules.times import time_step
from flowuq.errors import FlowUQError


def layout_of(dims, coords, valid=None):
    grid = xr.Dataset(coords=coords)
    valid = np.ones([grid.sizes[dim] for dim in dims], bool) if valid is None else valid
    marks = xr.DataArray(valid[None], {"variable": ["f"], **coords}, ("variable", *dims))
    return Layout(marks, tuple(coords), ("",))


def read(layout, function, positions):
    """The interpolated values, NaN outside."""
    positions = np.array(positions, dtype=float)
    columns, weights = Interpolator(layout)(positions, np.zeros(len(positions), int))
    values = (function(*layout.positions.T)[columns] * weights).sum(1)
    return np.where(weights.any(1), values, np.nan)


def plane(x, y):
    return 2 * x - 3 * y + 1


def on_sphere(lat, lon):
    return np.cos(np.radians(lat)) * np.sin(np.radians(lon + 30))


def test_an_uneven_descending_grid_is_bilinear():
    layout = layout_of(("y", "x"), {"x": np.geomspace(1, 9, 7), "y": np.linspace(4, 0, 5)})
    at = np.random.default_rng(0).uniform([1, 0], [9, 4], (50, 2))
    found = read(layout, lambda x, y: x * y + x, at)
    np.testing.assert_allclose(found, at[:, 0] * (at[:, 1] + 1), rtol=1e-3)
    assert np.isnan(read(layout, plane, [[5, 4.6], [0.5, 2], [1e9, 2]])).all()


@pytest.mark.parametrize("first", [0, -180])
def test_a_global_grid_closes_and_takes_either_spelling_of_longitude(first):
    coords = {"lat": np.arange(-88.0, 89, 4), "lon": first + np.arange(0.0, 360, 4)}
    at = np.array([[10, 358], [10, -2], [-31, 178], [-31, 182], [50, -100]])
    found = read(layout_of(("lat", "lon"), coords), on_sphere, at)
    np.testing.assert_allclose(found, on_sphere(*at.T), atol=2e-3)


def test_a_region_across_the_date_line_does_not_close():
    layout = layout_of(("lat", "lon"), {"lat": [0.0, 2.0], "lon": [176.0, 178, -180, -178]})
    found = read(layout, on_sphere, [[1, 179], [1, 181], [1, 0]])
    np.testing.assert_allclose(found, [on_sphere(1, 179), on_sphere(1, 181), np.nan], atol=1e-3)


def test_land_is_outside_and_a_coast_reads_the_sea():
    sea = np.array([[True, True, False]] * 2)
    layout = layout_of(("y", "x"), {"x": [0.0, 1, 2], "y": [0.0, 1]}, sea)
    np.testing.assert_allclose(read(layout, plane, [[1.4, 0.5], [1.6, 0.5]]), [1.5, np.nan])


def test_a_curvilinear_ring_is_linear_and_its_hole_is_outside():
    radius, angle = np.meshgrid(np.geomspace(1, 4, 12), np.linspace(0, 2 * np.pi, 41))
    coords = {"x": (("j", "i"), radius * np.cos(angle)), "y": (("j", "i"), radius * np.sin(angle))}
    layout, at = layout_of(("j", "i"), coords), np.array([[1.2, 0.01], [-2, 2.5], [0.3, -3.7]])
    np.testing.assert_allclose(read(layout, plane, at), plane(*at.T), atol=1e-3)
    assert np.isnan(read(layout, plane, [[0.1, 0.2], [4, 4]])).all()


def test_a_mesh_of_thin_cells_is_linear():
    rng = np.random.default_rng(1)
    x, y = (each.ravel() for each in np.meshgrid(np.linspace(0, 1, 11), np.linspace(0, 0.01, 11)))
    layout = layout_of(("point",), {"x": ("point", x), "y": ("point", y)})
    at = rng.uniform(0, [1, 0.01], (100, 2))
    np.testing.assert_allclose(read(layout, plane, at), plane(*at.T), atol=1e-3)


@pytest.mark.parametrize("filled", [1, 2, 3])
def test_points_along_a_line_on_a_plane_and_in_a_volume(filled):
    rng = np.random.default_rng(filled)
    axes = rng.standard_normal((filled, 3))
    points, at = (
        rng.uniform(-1, 1, (400, filled)) @ axes,
        rng.uniform(-0.5, 0.5, (20, filled)) @ axes,
    )
    layout = layout_of(("point",), {n: ("point", v) for n, v in zip("xyz", points.T, strict=True)})
    found = read(layout, lambda x, y, z: x - y + 2 * z, [*at, points[7]])
    np.testing.assert_allclose(found, np.array([*at, points[7]]) @ [1, -1, 2], atol=1e-3)


def test_a_mesh_of_the_whole_globe():
    index = np.arange(3000)
    lat, lon = np.degrees(np.arcsin((index + 0.5) / 1500 - 1)), index * 137.50776 % 360
    layout = layout_of(("cell",), {"lat": ("cell", lat), "lon": ("cell", lon)})
    at = np.random.default_rng(2).uniform([-90, -180], [90, 180], (300, 2))
    assert np.quantile(np.abs(read(layout, on_sphere, at) - on_sphere(*at.T)), 0.99) < 3e-3


def clock_of(time):
    return Clock(time[-1:], time_step(time))


def dates(*texts):
    return pd.to_datetime(list(texts), format="mixed").to_numpy()


@pytest.mark.parametrize(
    ("start", "frequency", "days"),
    [("1990-01-01", "MS", ["01", "01", "01"]), ("1990-01-31", "ME", ["31", "29", "31"])],
)
def test_monthly_steps_are_calendar_months(start, frequency, days):
    clock = clock_of(pd.date_range(start, periods=35, freq=frequency).to_numpy())
    steps = clock.steps(dates("2000-03-01", "2000-01-31 23:00"))
    expected = dates(*(f"2000-0{month}-{day}" for month, day in enumerate(days, 1)))
    np.testing.assert_array_equal(steps.time, expected)
    assert steps.of_measured.tolist() == [2, 0]


def test_times_between_steps_go_to_the_nearest_of_the_training_beat():
    clock = clock_of(pd.date_range("2019-03-01", periods=50, freq="h").to_numpy())
    steps = clock.steps(dates("2019-04-01 10:20", "2019-04-01 12:40", "2019-04-01 09:50"))
    np.testing.assert_array_equal(
        steps.time, pd.date_range("2019-04-01 10:00", periods=4, freq="h")
    )
    assert steps.of_measured.tolist() == [0, 3, 0]


def test_steps_span_readings_and_observations():
    steps = clock_of(np.arange(20) * 0.5).steps(np.array([99.2, 101.9]), np.array([100.1, 101.1]))
    np.testing.assert_allclose(steps.time, 99.1 + 0.5 * np.arange(7))
    assert (steps.of_measured.tolist(), steps.of_known.tolist()) == ([0, 6], [2, 4])


def test_times_of_another_kind_or_absurdly_far_apart_are_refused():
    clock = clock_of(np.arange(20))
    with pytest.raises(FlowUQError, match="Write them the same way"):
        clock.steps(dates("2019-04-01"))
    with pytest.raises(FlowUQError, match="limit"):
        clock.steps(np.array([30, 3e9]))
