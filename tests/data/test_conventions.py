"""Arrays whose files say what is missing, where the points are and what the axes mean."""

import gzip

import eccodes
import h5py
import netCDF4
import numpy as np
import pytest
import scipy.io
import xarray as xr

import flowuq
from flowuq.datamodules.readers.fields import Choices, read_fields

U = 20 + np.random.default_rng(2).random((6, 4, 5))
T, Y, X = np.arange(6) / 2, np.arange(4) * 0.25, np.arange(5) * 2.0
GRID = xr.DataArray(U, {"time": T, "y": Y, "x": X}, name="u")
J, I = np.indices((4, 5))  # noqa: E741
SEA = I + J > 1


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(data, *variable, **keys):
    data.to_netcdf("data.nc")
    return flowuq.read("data.nc", *variable, **keys)


@pytest.mark.parametrize(
    ("kind", "attrs", "bad"),
    [
        ("i2", {"scale_factor": 0.01, "valid_range": np.int16([2000, 2100])}, 1999),
        (
            "i2",
            {"scale_factor": np.float32(-0.01), "add_offset": 5, "valid_max": np.int16(2100)},
            2101,
        ),
        ("i2", {"scale_factor": np.float32(0.01), "add_offset": np.float32(273.15)}, -32767),
        ("u2", {}, 65535),
        ("f4", {"valid_min": 2000.0}, 1999.5),
        ("i2", {"_Unsigned": "true", "valid_range": np.int16([2000, -6])}, -2),
    ],
)
def test_missing_values_are_those_that_netcdf4_masks(kind, attrs, bad):
    with netCDF4.Dataset("data.nc", "w") as file:
        dims = [file.createDimension(dim, size) for dim, size in GRID.sizes.items()]
        stored = np.where(SEA, (100 * U).round(), bad)
        stored[0, 3, 3:] = 2000, 2100
        file.createVariable("u", kind, dims)[:] = stored
        file["u"].setncatts(attrs)
    with netCDF4.Dataset("data.nc") as file:
        expected = file["u"][:].astype(float).filled(np.nan)
    assert np.isnan(expected).sum() == 18
    np.testing.assert_allclose(flowuq.read("data.nc").u, expected, rtol=1e-6)


def test_a_valid_range_in_unpacked_units_or_left_over_from_other_units():
    field = GRID.where(SEA, 3).assign_attrs(valid_range=[15.0, 25.0])
    field.encoding = {"dtype": "int16", "scale_factor": 0.001, "_FillValue": -1}
    np.testing.assert_allclose(read(field).u, GRID.where(SEA), atol=1e-3)
    np.testing.assert_array_equal(read((GRID + 273).assign_attrs(valid_max=45.0)).u, U + 273)


@pytest.mark.parametrize(
    ("masks", "land", "masked"),
    [
        ({"mask_rho": SEA}, 7, True),
        ({"tmask": SEA, "umask": SEA & (I < 4)}, 0, True),
        ({"land_mask": ~SEA}, 0, True),
        ({"lsm": ~SEA}, U, False),
        ({"lsm": ~SEA}, U * (T < 1)[:, None, None], False),
    ],
)
def test_land(masks, land, masked):
    data = GRID.where(SEA, land).to_dataset()
    data = data.assign({name: (("y", "x"), 1.0 * mask) for name, mask in masks.items()})
    np.testing.assert_array_equal(read(data).u, data.u.where(SEA | (not masked)))


def test_a_mask_file_with_one_mask_for_each_staggered_grid():
    masks = {"mask_rho": (("j", "i"), 1 * SEA), "mask_u": (("j", "iu"), 1 * SEA[:, 1:])}
    xr.Dataset(masks | {"h": (("j", "i"), U[0])}).to_netcdf("grid.nc")
    np.testing.assert_array_equal(read(GRID, mask="grid.nc").u, GRID.where(SEA))


def test_coordinates_that_the_file_names():
    curved = {"nav_a": (("eta", "xi"), I + 0.1 * J), "nav_b": (("eta", "xi"), J - 0.1 * I)}
    indices = {
        "eta": ("eta", J[:, 0] + 1.0, {"axis": "Y"}),
        "xi": ("xi", I[0] + 1.0, {"axis": "X"}),
    }
    xr.DataArray(U, curved | indices, ("time", "eta", "xi"), "u").to_netcdf("curved.nc")
    assert axes("curved.nc") == ("nav_a", "nav_b")

    both = {name: ("node", U[at].ravel()) for at, name in enumerate(["x", "y", "lon", "lat"])}
    cloud = xr.Dataset({"u": (("time", "node"), U.reshape(6, 20), {"coordinates": "x y"}), **both})
    cloud.to_netcdf("cloud.nc")
    assert axes("cloud.nc") == ("x", "y")

    dims = ("Time", "south_north", "west_east")
    each_step = {"XLAT": (dims, 0 * U + J + 0.1 * I), "XLONG": (dims, 0 * U + I - 0.1 * J)}
    xr.DataArray(U, each_step, dims, "T2").to_netcdf("wrfout_d01")
    assert axes("wrfout_d01") == ("XLAT", "XLONG")


def axes(path):
    return read_fields(path, Choices()).layout.axes


def test_the_two_versions_of_era5_are_one_record():
    versions = [GRID.where(GRID.time < 2), GRID.where(GRID.time >= 2)]
    data = xr.concat(versions, xr.Variable("expver", [1, 5])).transpose("time", ...)
    np.testing.assert_array_equal(read(data).u, U)


def test_an_axis_that_nothing_explains_is_a_question():
    data = GRID.expand_dims(Re=[100.0, 200.0], axis=1)
    with pytest.raises(flowuq.FlowUQError, match=r"trajectories='Re' .* coords=\['Re', 'y', 'x'\]"):
        read(data)
    assert read(data, trajectories="Re").u.shape == (12, 4, 5)
    assert read(data, coords=["Re", "y", "x"]).u.shape == (6, 2, 4, 5)
    assert read(data.rename(Re="plev")).u.shape == (6, 2, 4, 5)

    np.savez("runs.npz", u=np.stack([U] * 7), t=T, x=X, y=Y)
    with pytest.raises(flowuq.FlowUQError, match=r"trajectories=0 .* coords=\[0\]"):
        flowuq.read("runs.npz")
    assert flowuq.read("runs.npz", trajectories=0).u.shape == (42, 4, 5)
    assert flowuq.read("runs.npz", coords=[0]).u.dims == ("time", "z", "y", "x")


RUNS = np.stack([U, -U])[..., :4]


def the_well(file):
    file.update({"dimensions/time": T, "dimensions/y": Y, "dimensions/x": X[:4]})
    file["dimensions"].attrs["spatial_dims"] = ["y", "x"]
    file.update({"t0_fields/u": RUNS, "t2_fields/D": np.multiply.outer(RUNS, [[1, 2], [3, 4]])})
    file["boundary_conditions/x_wall/mask"] = [True, False, False, True]


def pdebench_arrays(file):
    file.update({"u": RUNS.swapaxes(2, 3), "x-coordinate": X[:4], "y-coordinate": Y})
    file["t-coordinate"] = np.r_[T, 3]


def pdebench_groups(file):
    for run, values in enumerate(RUNS.swapaxes(2, 3)):
        arrays = {"data": values[..., None], "grid/t": T, "grid/x": X[:4], "grid/y": Y}
        file.create_group(f"{run:04}").update(arrays)


@pytest.mark.parametrize("write", [the_well, pdebench_arrays, pdebench_groups])
def test_runs_of_published_layouts(write):
    for name in "a1.h5", "a2.h5":
        with h5py.File(name, "w") as file:
            write(file)
    data = flowuq.read("a*.h5").transpose("time", "y", "x")
    np.testing.assert_array_equal(next(iter(data.values())), np.concatenate([*RUNS, *RUNS]))
    np.testing.assert_array_equal(data.trajectory, np.arange(4).repeat(6))
    np.testing.assert_array_equal(data.time, np.tile(T, 4))
    np.testing.assert_array_equal(data.x, X[:4])
    np.testing.assert_array_equal(read(data).trajectory, data.trajectory)
    if write is the_well:
        np.testing.assert_array_equal(data["D:2"], 3 * data.u)


def test_numbered_groups_with_their_own_times_are_runs():
    with h5py.File("runs.h5", "w") as file:
        file.update({"x": X, "y": Y})
        for run in range(7):
            file.create_group(f"run{run}").update({"u": U + run, "t": T})
    data = flowuq.read("runs.h5")
    np.testing.assert_array_equal(data.u[-6:], U + 6)
    np.testing.assert_array_equal(data.time, np.tile(T, 7))


def test_dedalus():
    with h5py.File("snapshots_s1.h5", "w") as file:
        scales = {"iteration": 10 * np.arange(6), "sim_time": T, "x_hash_1": Y, "z_hash_2": X}
        file.create_group("scales").update(scales)
        file.create_group("tasks").update({"b": U, "u": np.stack([U, -U], 1), "E": U[:, :1, :1]})
        for task in file["tasks"].values():
            for name, axis in zip(scales, [0, 0, task.ndim - 2, task.ndim - 1], strict=True):
                file["scales"][name].make_scale()
                task.dims[axis].label = name[0] if axis else "t"
                task.dims[axis].attach_scale(file["scales"][name])
    data = flowuq.read(".")
    assert (list(data), data.b.dims) == (["b", "u:0", "u:1"], ("time", "x", "z"))
    np.testing.assert_array_equal(data["u:1"], -U)
    assert (data.time.values.tolist(), data.z.values.tolist()) == (T.tolist(), X.tolist())


def test_cells_and_sparse_matrices_of_matlab_73():
    with h5py.File("flow.mat", "w", userblock_size=512) as file:
        file.create_group("S").attrs["MATLAB_sparse"] = 5
        file["S/jc"] = np.arange(7)
    with pytest.raises(flowuq.FlowUQError, match="holds no field"):
        flowuq.read("flow.mat")
    with h5py.File("flow.mat", "a") as file:
        cells = [file.create_dataset(f"#refs#/{at}", data=step.T).ref for at, step in enumerate(U)]
        file.create_dataset("u", data=[cells], dtype=h5py.ref_dtype)
    np.testing.assert_array_equal(flowuq.read("flow.mat").u, U)


@pytest.mark.parametrize(
    ("starts", "leads", "runs"),
    [([0, 6, 12, 18], [0], 1), ([6], [0, 6, 12, 18], 1), ([0, 12], [0, 6], 1), ([0, 6], [0, 6], 2)],
)
def test_grib(tmp_path, starts, leads, runs):
    steps = [(start, lead) for start in starts for lead in leads]
    with (tmp_path / "t.grib2").open("wb") as file:
        for values, (start, lead) in zip(U, steps, strict=False):
            message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
            keys = {"Ni": 5, "Nj": 4, "dataDate": 20240301, "dataTime": 100 * start, "step": lead}
            keys |= {"latitudeOfFirstGridPoint": 3_000_000, "latitudeOfLastGridPoint": 0}
            keys |= {"longitudeOfLastGridPoint": 8_000_000, "jDirectionIncrement": 1_000_000}
            eccodes.codes_set_key_vals(message, keys | {"bitmapPresent": 1, "bitsPerValue": 16})
            eccodes.codes_set_values(message, np.where(SEA, values, 9999).ravel())
            eccodes.codes_write(message, file)
            eccodes.codes_release(message)
    data = flowuq.read("t.grib2")
    np.testing.assert_allclose(data.t, np.where(SEA, U[:4], np.nan), atol=1e-4)
    np.testing.assert_array_equal(data.longitude, X)
    if runs == 1:
        assert (data.time - np.datetime64("2024-03-01") == np.array(steps, "m8[h]").sum(1)).all()
    else:
        assert data.trajectory.values.tolist() == [0, 0, 1, 1]
    assert [file.name for file in tmp_path.iterdir()] == ["t.grib2"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("flow.plt", b"#!TDV112\1\0\0\0", "binary Tecplot .* ASCII"),
        ("duct.cas.h5", b"\x89HDF\r\n\x1a\n\0", "Fluent .* EnSight"),
        ("duct.dat", b'(0 "fluent19.2")\n', "Fluent .* EnSight"),
        ("wing.cgns", b"\x89HDF\r\n\x1a\n\0", "CGNS .* ParaView"),
        ("B00001.im7", b"\0\0", r"DaVis .*\.vc7"),
        ("era5.nc", b"PK\3\4\0", "ZIP .* Unpack"),
        ("u.csv.gz", gzip.compress(b"x,u", mtime=0), "archive.* Unpack"),
        ("sst.nc", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("u.bin", bytes(64), "binary file in no format"),
        (
            "u.nc",
            b"\x89HDF\r\n\x1a\n\0",
            r"as NetCDF: it is damaged, cut short or in another format\.",
        ),
    ],
)
def test_what_is_not_read_is_refused_by_name(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    for path in name, ".":
        with pytest.raises(flowuq.FlowUQError, match=message) as refusal:
            flowuq.read(path)
        assert "rename" not in str(refusal.value)


def test_a_pivlab_session_is_refused_with_the_export():
    scipy.io.savemat("session.mat", {"resultslist": np.empty((11, 0), object)})
    with pytest.raises(flowuq.FlowUQError, match=r"PIVlab session.* MAT file"):
        flowuq.read("session.mat")


def test_read_gives_one_snapshot_a_time_axis_and_names_a_wrong_key():
    assert read(GRID[2]).u.dims == ("time", "y", "x")
    with pytest.raises(flowuq.FlowUQError, match="masks is not a key"):
        read(GRID, masks="grid.nc")
