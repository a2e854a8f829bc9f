import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from flowuq.datamodules import geometry
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.fields import from_xarray
from flowuq.datamodules.readers.readings import read_readings
from flowuq.datamodules.sensors import Sensors, locate, read_sensors, write_sensors
from flowuq.errors import FlowUQError


def layout_of(dims, **coords):
    shape = (
        [len(next(iter(coords.values()))[1])] if dims == ["point"] else map(len, coords.values())
    )
    return from_xarray(xr.DataArray(np.ones((2, *shape)), coords, ["time", *dims])).layout


@pytest.fixture(scope="module")
def ocean():
    """A 2° globe with one continent, from 20° to 60° north and east."""
    lat, lon = np.arange(88.0, -90, -2), np.arange(0.0, 360, 2)
    sst = xr.DataArray(np.ones((2, 89, 180)), {"lat": lat, "lon": lon}, ("time", "lat", "lon"))
    return from_xarray(sst.where((abs(sst.lat - 40) > 20) | (abs(sst.lon - 40) > 20))).layout


def snapped(layout, **columns):
    return layout.positions[locate(pd.DataFrame(columns), layout, "sensors").columns].tolist()


def test_great_circle_distances(ocean):
    from_null_island = geometry.distances(ocean, np.array([0.0, 0.0]))
    lat, lon = np.radians(ocean.positions.T)
    by_cosines = np.degrees(np.arccos(np.cos(lat) * np.cos(lon)))
    assert geometry.globe_axes(ocean)
    np.testing.assert_allclose(from_null_island, by_cosines, atol=1e-6)


def test_plane_distances():
    layout = layout_of(["y", "x"], y=[0.0, 3], x=[0.0, 4])
    assert not geometry.globe_axes(layout)
    assert geometry.distances(layout, np.zeros(2)).tolist() == [0, 4, 3, 5]


def test_longitudes_wrap_and_coastal_sensors_move_to_the_sea(ocean):
    found = snapped(ocean, Longitude=[-70, 359.5, 40, 77], Latitude=[10.4, 0, 21, 89.9])
    assert found == [[10, 290], [0, 0], [18, 40], [88, 76]]


def test_cells_much_longer_than_wide():
    layout = layout_of(["z", "x"], z=np.linspace(0, 1, 11), x=np.linspace(0, 1000, 11))
    assert snapped(layout, x=[149], z=[0.5]) == [[0.5, 100]]
    with pytest.raises(FlowUQError, match="outside the domain"):
        snapped(layout, x=[100], z=[5])


def test_point_cloud():
    x, y = np.random.default_rng(0).random((2, 400))
    layout = layout_of(["point"], x=("point", x), y=("point", y))
    assert snapped(layout, x=[x[7] + 1e-4], y=[y[7]]) == [[x[7], y[7]]]
    with pytest.raises(FlowUQError, match="outside the domain"):
        snapped(layout, x=[2], y=[0.5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,lat,lon\na,0,0\nb,40,40\n", "line 3: sensor b at lat=40, lon=40 is outside .* deep"),
        ("lat,lon\n0,290\n\n0.3,-70\n", "line 4: sensors s0 and s1 both fall on .* lon=290"),
        ("name,lat\na,0\n", "no column lon"),
        ("lat,lon\n0,\n", "line 2 has no lon"),
        ("lat,lon\n120,10\n", "line 2: lat is 120"),
        ("name,lat,lon\na,0,0\na,0,10\n", "line 3: the name a is taken"),
        ("name,lat,lon\nTime,0,0\n", "line 2: the name Time is taken"),
        ("lat,lon,variable\n0,0,salt\n", "line 2: the variable is salt"),
    ],
)
def test_a_bad_sensor_is_named_by_its_line(ocean, tmp_path, text, message):
    (path := tmp_path / "buoys.csv").write_text(text)
    with pytest.raises(FlowUQError, match=message):
        read_sensors(path, ocean)


def test_coordinates_in_another_unit_are_refused():
    layout = layout_of(["x"], x=xr.DataArray([0.0, 1, 2], dims="x", attrs={"units": "mm"}))
    assert snapped(layout, **{"X [mm]": [1]}) == [[1]]
    with pytest.raises(FlowUQError, match="x in m, but the data has mm"):
        snapped(layout, **{"X [m]": [0.001]})


def test_sensors_read_the_first_variable_unless_told(tmp_path):
    field = (("time", "x"), np.ones((2, 3)))
    layout = from_xarray(xr.Dataset({"u": field, "p": field}, {"x": [0.0, 1, 2]})).layout
    (path := tmp_path / "sensors.csv").write_text("x;Variable\n1,1;\n0,9;P\n")
    sensors = read_sensors(path, layout)
    assert (sensors.names, sensors.columns.tolist()) == (("s0", "s1"), [1, 4])
    table = sensors.table(layout).to_dict("list")
    assert table == {"name": ["s0", "s1"], "x": [1, 1], "variable": ["u", "p"]}


AWKWARD = ["=1+1", "-5", "@a", "'a", "'=a", "007", "NA", "a,b", 'a"b', "a;b", "Bouée", "#1", "[a]"]
NAME = st.sampled_from(AWKWARD) | st.text(st.characters(categories="LNPS"), min_size=1, max_size=6)


@given(st.lists(NAME, min_size=1, max_size=4, unique_by=tables.plain))
def test_names_stay_text_and_round_trip(ocean, tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    sensors = Sensors(tuple(names), np.arange(len(names)) * 1000)
    write_sensors(path, sensors, ocean)
    assert not any(line.lstrip('"')[0] in "=+-@" for line in path.read_text("utf-8").splitlines())
    again = read_sensors(path, ocean)
    assert (again.names, again.columns.tolist()) == (sensors.names, sensors.columns.tolist())

    values = np.arange(len(names))[None] + 0.5
    tables.write_table(path, pd.DataFrame(values, columns=names))
    np.testing.assert_array_equal(read_readings(path, names, None).values, values)
