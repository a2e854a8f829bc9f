"""Cells' areas, against integrals that are known exactly, and what is weighted by them."""

import numpy as np
import pytest
import torch
import xarray as xr

import flowuq
from flowuq.datamodules.areas import cell_areas
from flowuq.datamodules.readers.fields import from_xarray
from flowuq.numerics.pod import decompose

RNG = np.random.default_rng(0)


def share(points, inside, **globe):
    areas = cell_areas(points, **globe)
    assert (areas > 0).all()
    return areas[inside].sum() / areas.sum()


def lattice(*ticks):
    return np.stack(np.meshgrid(*ticks, indexing="ij"), -1)


def test_a_masked_globe_weighs_by_the_cosine_of_latitude():
    lat, lon = np.arange(80.0, -81, -20), [340.0, 350.0, 0.0, 10.0]
    values = RNG.normal(size=(12, 9, 4))
    values[:, 2, 1] = np.nan
    field = xr.DataArray(values, {"time": np.arange(12), "lat": lat, "lon": lon}, name="t")
    layout = from_xarray(field, None).layout
    cosine = np.cos(np.radians(layout.positions[:, layout.axes.index("lat")]))
    assert layout.areas == pytest.approx(cosine / cosine.mean())


@pytest.mark.parametrize("as_cloud", [False, True])
def test_a_stretched_grid(as_cloud):
    points = lattice(np.linspace(0, 1, 200) ** 2, np.linspace(0, 1e-3, 7))
    points = RNG.permutation(points.reshape(-1, 2)) if as_cloud else points
    assert share(points, points[..., 0] < 0.25) == pytest.approx(0.25, abs=0.005)


def test_a_polar_grid():
    radius, angle = lattice(np.geomspace(1, 3, 120), np.linspace(0, 6, 40)).transpose(2, 0, 1)
    points = np.stack([radius * np.cos(angle), radius * np.sin(angle)], -1)
    assert share(points, radius < 2) == pytest.approx(3 / 8, abs=0.01)


@pytest.mark.parametrize("jitter", [0, 1e-4, 0.02])
def test_a_refined_patch_of_a_mesh_keeps_its_share(jitter):
    coarse = RNG.random((4000, 2))
    patch = np.tile(coarse[coarse[:, 0] < 0.1], (4, 1))
    points = np.vstack([coarse, patch + jitter * RNG.random(patch.shape)])
    assert share(points, points[:, 0] < 0.2) == pytest.approx(0.2, abs=0.015)


def test_a_body_in_a_mesh_has_no_area():
    points = RNG.uniform(-1, 1, (6000, 2))
    points = points[np.hypot(*points.T) > 0.5]
    exact = np.pi * (0.6**2 - 0.5**2) / (4 - np.pi * 0.5**2)
    assert share(points, np.hypot(*points.T) < 0.6) == pytest.approx(exact, abs=0.015)


def test_points_along_a_curve_weigh_by_length():
    angle = np.pi * np.linspace(0, 1, 300) ** 2
    points = np.column_stack([np.cos(angle), np.sin(angle)])
    assert share(points, angle < np.pi / 4) == pytest.approx(0.25, abs=0.03)


def test_stations_over_the_globe_and_a_surface_in_space():
    lat, lon = RNG.uniform(-90, 90, 5000), RNG.uniform(-180, 180, 5000)
    assert share(np.column_stack([lat, lon]), lat > 30, lat=0, lon=1) == pytest.approx(
        0.25, abs=0.02
    )
    north, east = np.radians([lat, lon])
    sphere = [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    assert share(np.column_stack(sphere), lat > 30) == pytest.approx(0.25, abs=0.02)


def test_a_few_points_or_ones_without_a_position_count_alike():
    assert np.ptp(cell_areas(np.array([[0.0, 1.0], [2.0, 5.0], [np.nan, 3.0]]))) == 0
    assert cell_areas(np.zeros((1, 2))) == 1


def test_a_weighted_pod_is_that_of_repeated_points():
    matrix, repeats = torch.from_numpy(RNG.normal(size=(30, 8))), torch.arange(1, 9)
    weighted = decompose(matrix, 3, weights=repeats.double())
    repeated = decompose(matrix.repeat_interleave(repeats, 1), 3)
    assert torch.allclose(weighted.coefficients.abs(), repeated.coefficients.abs())
    assert torch.allclose(weighted.leftover.repeat_interleave(repeats), repeated.leftover)
    assert torch.allclose(matrix @ weighted.projectors.T, weighted.coefficients)


@pytest.mark.parametrize("method", ["greedy", "qr", "random"])
def test_a_refined_patch_does_not_draw_the_sensors(method):
    x = np.r_[np.linspace(0, 1, 400, endpoint=False), np.linspace(1, 10, 90)]
    bumps = np.exp(-(((x - np.linspace(0, 10, 60)[:, None]) / 0.2) ** 2))
    values = RNG.normal(size=(300, 60)) @ bumps
    data = xr.DataArray(values, {"time": np.arange(300), "x": x}, name="u")
    by_area, by_points = (
        (flowuq.place_sensors(data, 6, method=method, weights=weights).x < 1.2).sum()
        for weights in ("area", "points")
    )
    assert by_area <= 2 < by_points
