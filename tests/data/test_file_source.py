"""What the keys of dataset=file do, and what is asked when they are left out."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from flowuq.datamodules import snapshots as snapshots_module
from flowuq.datamodules.readers.fields import data_files, formats, from_xarray, read_mask
from flowuq.datamodules.symmetries import Symmetries
from flowuq.datamodules.times import time_step
from flowuq.errors import FlowUQError
from flowuq.experiment.config import component

U = np.random.default_rng(1).normal(size=(6, 4, 5))
GRID = xr.DataArray(U, {"y": np.arange(4.0), "x": np.arange(5.0)}, ("time", "y", "x"), "u")
DEFAULTS = component("dataset", "file", path="unset")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(path, **keys):
    return replace(DEFAULTS, path=str(path), **keys).load()


def test_a_bare_array_needs_its_time_axis():
    np.save("wake.npy", U.reshape(6, 20).T)
    asked = "wake is 20 x 6 and either axis could be time. Set dataset.time_dim=0 or .*time_dim=1"
    with pytest.raises(FlowUQError, match=asked):
        load("wake.npy")
    np.testing.assert_array_equal(load("wake.npy", time_dim=-1).values, U.reshape(6, 20))


def test_points_of_a_bare_array_from_another_file():
    np.save("p.npy", U.reshape(6, 20))
    np.save("where.npy", points := U[:2].reshape(20, 2))
    snapshots = load("p.npy", coords="where.npy", variable="pressure")
    assert snapshots.layout.variables == ("pressure",)
    np.testing.assert_array_equal(snapshots.layout.positions, points)


def test_a_square_grid_needs_the_order_of_its_coordinates():
    np.savez("square.npz", u=U[:, :, :4], t=np.arange(6), x=np.arange(4), y=np.arange(4) + 10)
    with pytest.raises(FlowUQError, match=r"coords=\[x,y\] or dataset.coords=\[y,x\]"):
        load("square.npz")
    assert load("square.npz", coords=["y", "x"]).layout.positions[1].tolist() == [10, 1]


def test_a_short_axis_holds_components():
    np.save("flow.npy", np.stack([U, -U], axis=1))
    assert load("flow.npy", time_dim=0).layout.variables == ("flow:0", "flow:1")
    second = load("flow.npy", time_dim=0, variable="flow:1")
    np.testing.assert_array_equal(second.values, -U.reshape(6, 20))


def test_matrices_of_text(tmp_path):
    np.savetxt("all.csv", U.reshape(6, 20), delimiter=", ")
    np.testing.assert_array_equal(load("all.csv", time_dim=0).values, U.reshape(6, 20))
    for step in range(3):
        np.savetxt(f"step{step}.txt", np.tile(U[step], 2), header="a comment")
    np.testing.assert_array_equal(load("step*.txt").values, np.tile(U[:3], 2).reshape(3, 40))


@pytest.mark.parametrize(
    ("data", "keys", "message"),
    [
        (GRID.to_dataset().assign(v=GRID), {}, "holds u, v. Set dataset.variable=u or .*=v"),
        (GRID, {"variable": "w"}, "no variable w. It holds u"),
        (GRID.rename(time="n"), {}, "does not say which is time. Set dataset.time_dim=n"),
        (GRID, {"time_dim": "t"}, "no dimension t"),
        (GRID, {"coords": "xy"}, "no variable xy"),
        (GRID.expand_dims(member=2), {}, "Set dataset.trajectories=member"),
        (GRID.expand_dims(a=2, b=2), {}, "4 dimensions besides time"),
        (GRID.assign_coords(time=[0, 1, 2, 2, 3, 4]), {}, "has the time 2 twice"),
        (GRID.assign_coords(time=[0, 1, np.nan, 3, 4, 5]), {}, "time is missing"),
        (GRID * np.nan, {}, "no finite value"),
        (GRID[:0], {}, "u is empty"),
        (GRID, {"symmetries": Symmetries(shifts=("z",))}, "shifts names z"),
        (
            GRID,
            {"symmetries": Symmetries(rotations=("x", "y"))},
            "two dimensions of the same length",
        ),
    ],
)
def test_what_is_open_or_wrong_is_named(data, keys, message):
    data.to_netcdf("data.nc")
    with pytest.raises(FlowUQError, match=message):
        load("data.nc", **keys)


def test_symmetries():
    GRID.to_netcdf("data.nc")
    source = component("dataset", "file", path="data.nc", symmetries={"shifts": ["x"]})
    assert source.load().symmetries == Symmetries(shifts=("x",))


@pytest.mark.parametrize(
    ("calendar", "step", "kind"),
    [("noleap", "MS", "M"), ("noleap", "D", "f"), ("360_day", "D", "f")],
)
def test_model_calendars_stay_evenly_spaced(calendar, step, kind):
    time = xr.date_range("2004-02-26", periods=6, freq=step, calendar=calendar)
    GRID.assign_coords(time=time).to_netcdf("model.nc")
    time = load("model.nc").time
    assert time.dtype.kind == kind
    assert time[0] == np.datetime64("2004-03-01") if kind == "M" else time.tolist() == [*range(6)]


def test_months_since_stay_numbers():
    GRID.assign_coords(
        time=("time", np.arange(6) + 0.5, {"units": "months since 1960-01-01"})
    ).to_netcdf("m.nc")
    assert time_step(load("m.nc").time) == 1


def test_curvilinear_grids_and_volumes():
    j, i = np.indices((4, 5))
    coords = {"lat": (("j", "i"), j + 0.1 * i), "lon": (("j", "i"), i - 0.1 * j)}
    layout = from_xarray(xr.DataArray(U, coords, ("time", "j", "i"))).layout
    assert (layout.axes, layout.positions[6].tolist()) == (("lat", "lon"), [1.1, 0.9])
    assert from_xarray(np.ones((2, 4, 5, 6)), time_dim=0).layout.axes == ("z", "y", "x")


@pytest.mark.parametrize(
    "names",
    [
        ["a2", "a10", "a11"],
        ["a0.8", "a0.9", "a0.10", "a0.11"],
        ["t0.1", "t0.15", "t0.2", "t0.25"],
        ["t0.5", "t1", "t1.5", "t2"],
        ["run2_9", "run2_10", "run10_1"],
    ],
)
def test_files_come_in_natural_order(tmp_path, names):
    for name in names:
        (tmp_path / f"{name}.csv").touch()
    assert [file.stem for file in data_files("*.csv")] == names


def test_a_folder_gives_its_numbered_series(tmp_path):
    (folder := tmp_path / "run [2], été").mkdir()
    for name in "f1.dat", "f2.dat", "README.txt", "sensors.csv", "plot.png":
        (folder / name).touch()
    assert (
        data_files(folder) == data_files(folder / "*.dat") == [folder / "f1.dat", folder / "f2.dat"]
    )
    (folder / "g1.dat").touch()
    (folder / "g2.dat").touch()
    with pytest.raises(FlowUQError, match=r"f\*.dat, g\*.dat"):
        data_files(folder)


def test_files_that_do_not_belong_together():
    GRID.assign_coords(time=range(6)).assign_attrs(units="K").to_netcdf("a1.nc")
    later = GRID.assign_coords(time=range(6, 12))
    for other, message in [
        (later.assign_coords(x=GRID.x + 0.5), "not on the same points"),
        (later.assign_attrs(units="degC"), "K in a1.nc and degC in a2.nc"),
        (GRID.assign_coords(time=range(6)), "Set dataset.trajectories=files"),
    ]:
        other.to_netcdf("a2.nc")
        with pytest.raises(FlowUQError, match=message):
            load("a*.nc")


def test_variables_in_files_of_their_own():
    GRID.to_netcdf("u.nc")
    (-GRID).rename("p").to_netcdf("p.nc")
    snapshots = load("*.nc", variable="u", sensor_variable="p")
    np.testing.assert_array_equal(snapshots.sensed.values, -snapshots.values)


def test_a_file_for_each_variable_and_year():
    for year, steps in (2019, slice(4)), (2020, slice(4, 6)):
        for name, sign in ("u", 1), ("v", -1):
            part = (sign * GRID).assign_coords(time=range(6))[steps].to_dataset(name=name)
            part["time_bnds"] = ("time", "ends"), np.ones((part.sizes["time"], 2))
            part.to_netcdf(f"{name}_{year}.nc")
    values = load("*.nc", variable=["u", "v"]).values
    np.testing.assert_array_equal(values, np.hstack([U, -U]).reshape(6, 40))


def test_steps_beside_one_file_for_the_grid():
    np.savez("grid.npz", x=np.arange(5) * 2, y=np.arange(4) * 3)
    for step in range(6):
        np.savez(f"step{step}.npz", u=U[step])
    snapshots = load("*.npz")
    assert snapshots.layout.positions[-1].tolist() == [9, 8]
    np.testing.assert_array_equal(snapshots.values, U.reshape(6, 20))


def test_a_trajectory_in_each_file_with_parameters_by_name(tmp_path):
    GRID[:4].to_netcdf("slow.nc")
    GRID[4:].to_netcdf("fast.nc")
    (tmp_path / "runs.csv").write_text("File;Re;note\nslow.nc;100,5;a\nfast;200;b\n")
    snapshots = load("*.nc", trajectories="files", parameters="runs.csv")
    assert snapshots.trajectory.tolist() == [0, 0, 1, 1, 1, 1]
    assert snapshots.time.tolist() == [0, 1, 0, 1, 2, 3]
    assert snapshots.parameters.to_dict("list") == {"Re": [200, 100.5]}
    np.testing.assert_array_equal(snapshots.values[2:], U[:4].reshape(4, 20))


@pytest.mark.parametrize("name", ["runs.nc", "runs.npy"])
def test_trajectories_along_a_dimension(name):
    runs = xr.concat([GRID, -GRID], "run").transpose("time", "run", ...)
    runs.to_netcdf("runs.nc")
    np.save("runs.npy", runs.values)
    snapshots = load(name, trajectories=1, time_dim=0)
    assert snapshots.trajectory.tolist() == [0] * 6 + [1] * 6
    np.testing.assert_array_equal(snapshots.values, np.concatenate([U, -U]).reshape(12, 20))


@pytest.mark.parametrize("path", ["cases.nc", "cases.npy", "case_*.npy"])
def test_steady_cases(tmp_path, path):
    GRID.rename(time="case").to_netcdf("cases.nc")
    np.save("cases.npy", U)
    for case in range(6):
        np.save(f"case_{case}.npy", U[case])
    (tmp_path / "cases.csv").write_text("case,Re\n" + "".join(f"{n},{9 - n}\n" for n in range(6)))
    snapshots = load(path, parameters="cases.csv")
    assert snapshots.trajectory.tolist() == [*range(6)]
    assert snapshots.parameters.to_dict("list") == {"Re": [9, 8, 7, 6, 5, 4]}
    np.testing.assert_array_equal(snapshots.values, U.reshape(6, 20))


def test_measured_readings(tmp_path):
    GRID.assign_coords(time=np.arange(6) * 2.0).to_netcdf("data.nc")
    (tmp_path / "log.csv").write_text("time,mic\n" + "".join(f"{t},{-t}\n" for t in range(20)))
    measured = load("data.nc", readings="log.csv").measured
    assert measured.to_dict("list") == {"mic": [0, -2, -4, -6, -8, -10]}


@pytest.mark.parametrize("name", ["mask.npy", "mask.nc", "mask.csv", "matrix.txt", "data.nc"])
def test_masks(name):
    keep = (GRID[0] > 0).astype(int).rename("mask")
    GRID.to_dataset().assign(mask=keep).to_netcdf("data.nc")
    np.save("mask.npy", keep.values.astype(bool))
    np.savetxt("matrix.txt", keep.values, fmt="%d")
    keep[::-1].T.to_netcdf("mask.nc")
    keep.to_dataframe().to_csv("mask.csv")
    np.testing.assert_array_equal(load("data.nc", mask=name).values, U[:, U[0] > 0])


def test_a_mask_on_another_grid_covers_only_its_own_region():
    coords = {"lat": [10.0, 0, -10], "lon": np.arange(0.0, 360, 10)}
    layout = from_xarray(xr.DataArray(np.ones((2, 3, 36)), coords, ("time", *coords))).layout
    region = {"latitude": np.arange(-2.5, 13), "longitude": np.arange(-22.5, 13)}
    xr.DataArray(np.ones((16, 36)), region).to_netcdf("allowed.nc")
    allowed = layout.positions[read_mask("allowed.nc", layout)]
    assert allowed.tolist() == [[lat, lon] for lat in (10, 0) for lon in (0, 10, 340, 350)]
    np.save("wrong.npy", np.ones((4, 4)))
    with pytest.raises(FlowUQError, match="is 4 x 4, but a snapshot is 3 x 36"):
        read_mask("wrong.npy", layout)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((2_000_000, 10), "2,000,000 snapshots of 10 values. The limits are 1,000,000"),
        ((10, 10**10), "10 snapshots of 10,000,000,000 values"),
        ((10**6, 10**7), "working copy of 37,252.9 GiB"),
    ],
)
def test_data_past_the_limits_is_refused_unread(shape, message):
    with h5py.File("huge.h5", "w") as file:
        file.create_dataset("u", shape, "f4", chunks=(1, 10))
    with pytest.raises(FlowUQError, match=message):
        load("huge.h5", time_dim=0)


def test_formats_that_are_read_whole_have_their_own_limit(monkeypatch):
    monkeypatch.setattr(formats, "MAX_WHOLE_BYTES", U.nbytes - 1)
    np.savez_compressed("u.npz", u=0 * U)
    with pytest.raises(FlowUQError, match="read whole"):
        load("u.npz")


def test_large_data_goes_to_disk_in_chunks(monkeypatch):
    monkeypatch.setattr(snapshots_module, "IN_MEMORY_BYTES", 100)
    monkeypatch.setattr(snapshots_module.row_chunks, "__defaults__", (45,))
    np.save("u.npy", U.transpose(1, 2, 0))
    values = load("u.npy", time_dim=2).values
    assert isinstance(values, np.memmap)
    np.testing.assert_array_equal(values, U.reshape(6, 20))


@given(
    array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=5),
    st.integers(-5, 5) | st.none(),
    st.sampled_from(["f2", ">f4", "f8", "i2", "?", "c8", "U1"]),
)
def test_any_array_gives_its_own_values_or_our_own_error(shape, time_dim, dtype):
    array = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    try:
        values = from_xarray(array, time_dim).values
    except FlowUQError:
        return
    steps = array.reshape(1, -1) if time_dim is None else np.moveaxis(array, time_dim, 0)
    np.testing.assert_array_equal(np.sort(values), np.sort(steps.reshape(len(steps), -1)))
