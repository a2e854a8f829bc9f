import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg

from flowuq.report.maps import MASKED, Maps
from flowuq.report.sections import FIELDS, MOST_CELLS, sections


def snapshot(field):
    return xr.Dataset(dict.fromkeys(FIELDS, field))


def truth_panel(field, axes, sensors=(), body=None):
    (section,) = sections(snapshot(field), axes)
    maps = Maps(section, {f: section.values[f].values[None] for f in FIELDS}, "u", "m/s", body)
    maps.show(0, pd.DataFrame(list(sensors), columns=axes))
    FigureCanvasAgg(maps.figure).draw()
    return maps.panels[0]


def colour_at(panel, x, y):
    pixels = np.asarray(panel.figure.canvas.buffer_rgba())
    column, row = panel.transData.transform((x, y))
    return "#{:02x}{:02x}{:02x}".format(*pixels[len(pixels) - int(row) - 1, int(column)])


def is_red(colour):
    return int(colour[1:3], 16) > int(colour[5:], 16) + 40


@pytest.mark.parametrize(("across", "up"), [("x", "y"), ("lon", "lat"), ("X/D", "Z/D")])
@pytest.mark.parametrize("order", [1, -1])
def test_a_map_puts_each_value_where_it_belongs_and_to_scale(across, up, order):
    grid = xr.Dataset(coords={across: np.linspace(0, 2, 21), up: np.linspace(3, 0, 31)[::order]})
    axes = [across, up][::order]
    field = xr.where((grid[across] > 1) & (grid[up] > 2), 1.0, -1.0).transpose(*axes)
    panel = truth_panel(field, axes, [{across: 0.5, up: 1.0}])
    assert (panel.get_xlabel(), panel.get_ylabel()) == (across, up)
    assert [is_red(colour_at(panel, x, y)) for x in (0.3, 1.7) for y in (0.3, 2.7)] == [0, 0, 0, 1]
    assert colour_at(panel, 0.5, 1.0) == "#ffd43b"
    step = np.diff(panel.transData.transform([(0, 0), (1, 1)]), axis=0)[0]
    assert step[0] == pytest.approx(step[1])


def test_axes_in_different_units_say_that_they_are_not_to_scale():
    coords = {"x": ("x", np.arange(9.0), {"units": "km"}), "z": ("z", [0, 1, 5], {"units": "m"})}
    panel = truth_panel(xr.DataArray(np.ones((9, 3)), coords, ("x", "z")), ["x", "z"])
    assert panel.get_xlabel() == "x [km], not to scale"


def test_a_region_across_the_prime_meridian_is_drawn_in_one_piece():
    lon = np.r_[0:21:2, 300:360:2]
    field = xr.DataArray(np.ones((3, len(lon))), {"lat": [0, 10, 20], "lon": lon})
    panel = truth_panel(field, ["lat", "lon"], [{"lat": 10, "lon": 330}])
    assert panel.get_xlim() == (-61, 21)
    assert colour_at(panel, -30, 10) == "#ffd43b"


def test_scattered_points_fill_their_domain_but_not_its_holes():
    x, y = np.random.default_rng(0).uniform(-2, 2, (2, 3000))
    x, y = (each[np.hypot(x, y) > 0.8] for each in (x, y))
    field = xr.DataArray(np.sign(x), {"x": ("point", x), "y": ("point", y)}, "point")
    square = np.array([[1, 1], [1.5, 1], [1.5, 1.5], [1, 1.5]])
    panel = truth_panel(field, ["x", "y"], body=square)
    assert [is_red(colour_at(panel, x, 0)) for x in (-1.4, 1.4)] == [False, True]
    assert colour_at(panel, 0, 0) == MASKED
    assert colour_at(panel, 1.25, 1.25) == "#59636e"


def test_a_volume_gives_three_planes_through_its_middle():
    grid = xr.Dataset(coords={"z": np.arange(5.0), "y": np.arange(7.0), "x": np.arange(9.0)})
    planes = list(sections(snapshot(100 * grid.z + 10 * grid.y + grid.x), ["z", "y", "x"]))
    assert [(plane.axes, plane.cut) for plane in planes] == [
        (("x", "y"), {"z": 2}),
        (("x", "z"), {"y": 3}),
        (("y", "z"), {"x": 4}),
    ]
    assert planes[1].values["mean"].sel(x=8, z=1) == 138


def test_scattered_points_in_a_volume_give_thin_slabs():
    points = dict(zip("xyz", np.random.default_rng(0).uniform(size=(3, 8000)), strict=True))
    field = xr.DataArray(points["z"], {axis: ("p", at) for axis, at in points.items()}, "p")
    slab = next(sections(snapshot(field), list(points)))
    assert np.abs(slab.values["mean"] - 0.5).max() < 0.06
    assert np.array_equal(points["z"][slab.index["p"]], slab.values["mean"])


def test_a_fine_grid_is_thinned_before_it_is_read():
    huge = np.broadcast_to(np.float32(1), (100_000, 100_000))
    field = xr.DataArray(huge, {"y": np.arange(100_000), "x": np.arange(100_000)})
    (section,) = sections(snapshot(field), ["y", "x"])
    assert section.values["mean"].shape == (MOST_CELLS, MOST_CELLS)
