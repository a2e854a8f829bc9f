"""One field, written by each format's own library or to its description, reads back the same."""

import json
import pickle
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
import pyvista as pv
import scipy.io
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st

from flowuq.commands.cli import main
from flowuq.errors import FlowUQError
from flowuq.experiment.config import component

pytestmark = pytest.mark.filterwarnings("ignore:.*(Consolidated metadata|binary incompat)")

T, Y, X = 1 + np.arange(12) / 2, np.arange(4) * 0.25, np.arange(5) * 2.0 - 3
P = np.random.default_rng(0).integers(-4000, 4000, (12, 4, 5)) / 64
P[:, 1, 2] = np.nan  # a body
P[3, 0, 0] = np.nan  # a passing gap
FIELD = xr.Dataset({"p": (("time", "y", "x"), P)}, {"time": T, "y": Y, "x": X})
XX, YY = np.meshgrid(X, Y)
POINTS = np.stack([XX.ravel(), YY.ravel()], axis=1)
WRITERS = {}
DEFAULTS = component("dataset", "file", path="unset")


def writer(name, **keys):
    """Register a function that writes the field at a path of this name, to be read with `keys`."""
    return lambda write: WRITERS.setdefault(name, (write, keys))


def frames(name, text, **keys):
    """Register a folder with a text file a step, numbered so that 10 sorts before 2 as text."""

    def write(folder):
        folder.mkdir()
        for step, time in enumerate(T):
            table = pd.DataFrame({"x": XX.ravel(), "y": YY.ravel(), "p": P[step].ravel()})
            (folder / name.replace("#", str(step))).write_text(text(table, time), "utf-8")

    writer(name.split("#")[0], **keys)(write)


def rows(table, separator=" ", **options):
    return table.to_csv(sep=separator, header=False, index=False, na_rep="NaN", **options)


def in_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


PACKED = {"p": {"dtype": "int16", "scale_factor": 1 / 64, "_FillValue": -32768}}
writer("plain.nc")(FIELD.to_netcdf)
writer("classic.nc")(
    lambda path: FIELD.to_netcdf(path, format="NETCDF3_CLASSIC", unlimited_dims="time")
)
writer("packed.nc")(lambda path: FIELD.to_netcdf(path, encoding=PACKED))
writer("undeclared_fill.nc")(lambda path: FIELD.fillna(9.96921e36).to_netcdf(path))
writer("depth.nc")(lambda path: FIELD.expand_dims(depth=[5.0], axis=1).to_netcdf(path))
writer("time_last.nc")(lambda path: FIELD.transpose("x", "y", "time").to_netcdf(path))
writer("backwards.nc")(lambda path: FIELD.isel(time=slice(None, None, -1)).to_netcdf(path))
writer("group.nc", variable="p")(lambda path: FIELD.to_netcdf(path, group="flow"))
writer("netcdf.h5")(lambda path: FIELD.to_netcdf(path, engine="netcdf4"))
writer("v3.zarr")(FIELD.to_zarr)
writer("v2.zarr")(lambda path: FIELD.to_zarr(path, zarr_format=2))
writer("plain.zarr")(lambda path: zarr.save_group(path, p=P, t=T, x=X, y=Y))
writer("grid.h5")(lambda path: in_hdf5(path, {"flow/p": P, "t": T, "mesh/x": X, "mesh/y": Y}))
writer("grid.npz")(lambda path: np.savez_compressed(path, p=P, t=T, x=X, y=Y))
writer("cloud.npz")(lambda path: np.savez(path, p=P.reshape(12, -1), x=XX.ravel(), y=YY.ravel()))
writer("meshgrid.mat")(
    lambda path: scipy.io.savemat(path, {"p": P.transpose(1, 2, 0), "X": XX, "Y": YY, "t": T})
)
writer("struct.mat")(lambda path: scipy.io.savemat(path, {"s": {"p": P, "x": X, "y": Y, "t": T}}))
writer("cloud.mat", time_dim=1, coords="where")(
    lambda path: scipy.io.savemat(path, {"p": P.reshape(12, -1).T, "where": POINTS})
)


@writer("cloud.nc")
def _(path):
    cloud = {"p": (("record", "n"), P.reshape(12, -1)), "t": ("record", T)}
    xr.Dataset(cloud | {"coordinates": (("n", "d"), POINTS)}).to_netcdf(path)


@writer("v73.mat", time_dim=2)
def _(path):
    """MATLAB stores an array's axes in reverse, after a header of 512 bytes."""
    with h5py.File(path, "w", userblock_size=512) as file:
        file.update({"p": P.transpose(1, 2, 0).T, "x": X[:, None], "y": Y[:, None]})


@writer("group_a_step.h5")
def _(path):
    steps = {f"step_{step}/p": P[step] for step in range(12)}
    in_hdf5(path, steps | {f"step_{step}/time": T[step] for step in range(12)} | {"x": X, "y": Y})


@writer("years [a, é]")
def _(folder):
    """The names sort against time, and one file has its rows the other way up."""
    folder.mkdir()
    FIELD.isel(time=slice(5, None)).to_netcdf(folder / "part1.nc")
    FIELD.isel(time=slice(5), y=slice(None, None, -1)).to_netcdf(folder / "part2.nc")


@writer("netcdf_a_step")
def _(folder):
    folder.mkdir()
    for step in range(12):
        FIELD.isel(time=step).to_netcdf(folder / f"out{step}.nc")


@writer("npy_a_variable")
def _(folder):
    folder.mkdir()
    for name, array in {"p": P, "t": T, "x": X, "y": Y}.items():
        np.save(folder / name, array)


@writer("npz_a_step")
def _(folder):
    folder.mkdir()
    for step in range(12):
        np.savez(folder / f"f{step}", p=P[step], x=X, y=Y)


def in_vtk(folder, ending):
    folder.mkdir()
    for step in range(12):
        mesh = pv.PolyData(np.c_[POINTS, np.ones(20)]).cast_to_unstructured_grid()
        mesh.point_data["p"] = P[step].ravel()
        mesh.save(folder / f"f{step}.{ending}")


writer("legacy_vtk")(lambda folder: in_vtk(folder, "vtk"))


@writer("pvd")
def _(folder):
    in_vtk(folder, "vtu")
    entries = "".join(f'<DataSet timestep="{t}" file="f{n}.vtu"/>' for n, t in enumerate(T))
    (folder / "all.pvd").write_text(f"<VTKFile><Collection>{entries}</Collection></VTKFile>")


@writer("long.csv")
def _(path):
    FIELD.to_dataframe().dropna().sample(frac=1, random_state=0).to_csv(path)


@writer("zones.tec")
def _(path):
    text = 'VARIABLES = "x"\n"y"\n"p"\n'
    for step, time in enumerate(T):
        shared = ", VARSHARELIST=([1-2]=1)" if step else ""
        text += f'ZONE T="a zone"\n I=5, J=4, SOLUTIONTIME={time}\n DATAPACKING=BLOCK{shared}\n'
        text += rows(pd.DataFrame(P[step] if step else np.vstack([XX, YY, P[0]])))
    path.write_text(text)


frames("piv#.dat", lambda table, _: "x [mm]\ty [mm]\tP [Pa]\t\n" + rows(table, "\t"))
frames("spaces#.txt", lambda table, _: "# x [mm] y [mm] p [Pa]\n" + rows(table[::-1]))
frames("german#.csv", lambda table, _: "Messung 3\nX;Y;p\n" + rows(table, ";", decimal=","))
frames("headless#.txt", lambda table, _: rows(table), coords=["column1", "column2"])
frames(
    "paraview0.#.csv",
    lambda table, time: (
        '"Time","Points:0","Points:1","p","Points:2"\n'
        + rows(table.assign(z=0, t=time)[["t", "x", "y", "p", "z"]], ",")
    ),
)
frames(
    "davis#.txt",
    lambda table, _: (
        '#DaVis 8.1 2D-vector 16 5 4 "position" "mm" "position" "mm" "velocity" "m/s"\n'
        + rows(table.assign(v=0), "\t", decimal=",")
    ),
    variable="u",
)
frames(
    "insight#.vec",
    lambda table, _: (
        'TITLE="zone 1" VARIABLES="X mm", "Y mm", "U m/s", "CHC", ZONE I=5, J=4, F=POINT\n'
        + rows(table.assign(chc=np.where(table.p.isna(), -1, 1)).fillna(0), ",")
    ),
)
frames(
    "elements#.dat",
    lambda table, _: (
        "VARIABLES = x, y, p\nZONE N=20, E=1, F=FEPOINT, ET=TRIANGLE\n" + rows(table) + "1 2 6\n"
    ),
)


def load(path, **keys):
    return replace(DEFAULTS, path=str(path), **keys).load()


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")

    def path(name):
        if not (folder / name).exists():
            WRITERS[name][0](folder / name)
        return folder / name

    return path


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_snapshots(written, name):
    snapshots = load(written(name), **WRITERS[name][1])
    layout = snapshots.layout
    x, y = (layout.positions[:, layout.axes.index(axis)] for axis in sorted(layout.axes))
    order, valid = np.lexsort((x, y)), ~np.isnan(P[0])
    np.testing.assert_array_equal(snapshots.values[:, order], P[:, valid])
    np.testing.assert_array_equal(np.c_[x, y][order], POINTS[valid.ravel()])
    assert any(np.array_equal(snapshots.time, time) for time in (T, np.arange(12)))


@pytest.mark.parametrize("name", ["v73.mat", "struct.mat", "pvd", "zones.tec", "group_a_step.h5"])
def test_grids_stay_grids_and_keep_their_times(written, name):
    snapshots = load(written(name), **WRITERS[name][1])
    assert snapshots.layout.space == ("y", "x")
    np.testing.assert_array_equal(snapshots.time, np.arange(12) if name == "v73.mat" else T)


def test_formats_give_the_same_metrics(written, tmp_path):
    (sensors := tmp_path / "sensors.csv").write_text("x,y\n-1,0.5\n5,0\n")
    scores = []
    for name in "packed.nc", "cloud.npz", "piv", "zones.tec":
        settings = {"dataset.path": written(name), "sensors.file": sensors, "out": tmp_path / name}
        fixed = ["dataset=file", "model=gappy_pod", "logger=none", "split.test=2"]
        main(["train", *fixed, *(f"{key}={value}" for key, value in settings.items())])
        metrics = json.loads((tmp_path / name / "metrics.json").read_text())
        scores.append([metrics[key] for key in ("rmse", "nll", "crps", "coverage_95")])
    np.testing.assert_allclose(scores[1:], [scores[0]] * 3, rtol=1e-5)


def test_units_come_from_headings(written):
    layout = load(written("insight")).layout
    assert (layout.variables, layout.units) == (("U",), ("m/s",))
    assert layout.valid["x"].attrs["units"] == "mm"


def test_values_on_vtk_cells_lie_at_their_centres(tmp_path):
    corners = [[0.0, 0, 0], [3, 0, 0], [0, 3, 0], [3, 3, 0]]
    mesh = pv.PolyData.from_regular_faces(corners, [[0, 1, 2], [1, 2, 3]])
    mesh.cell_data["U"] = [[1.0, 2, 3], [4, 5, 6]]
    mesh.save(tmp_path / "cells.vtp")
    snapshots = load(tmp_path / "cells.vtp", variable="U")
    assert snapshots.layout.variables == ("U:0", "U:1", "U:2")
    np.testing.assert_allclose(snapshots.layout.positions[:2], [[1, 1], [2, 2]])
    assert snapshots.values.tolist() == [[1, 4, 2, 5, 3, 6]]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("name", ["objects.npy", "objects.npz", "objects.zarr"])
def test_loading_runs_no_pickle(tmp_path, name):
    path, trap = tmp_path / name, np.array([Trap(tmp_path / "sprung")])
    if name.endswith("zarr"):
        FIELD.to_zarr(path, zarr_format=2, consolidated=False)
        (path / "x" / "0").write_bytes(pickle.dumps(trap))
        (path / "x" / ".zarray").write_text(
            '{"shape": [5], "chunks": [5], "dtype": "<f8", "fill_value": 0, "order": "C",'
            '"filters": [{"id": "pickle"}], "compressor": null, "zarr_format": 2}'
        )
    else:
        (np.save if name.endswith("npy") else np.savez)(path, trap)
    with pytest.raises(FlowUQError):
        load(path)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("name", ["plain.nc", "classic.nc", "grid.h5", "grid.npz", "meshgrid.mat"])
@pytest.mark.parametrize("kept", [0, 0.05, 0.5, 0.9])
def test_a_file_cut_short_is_refused(written, tmp_path, name, kept):
    whole = written(name).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(FlowUQError, match=name):
        load(tmp_path / name, variable="p")


@pytest.mark.parametrize("name", ["piv", "paraview0.", "davis", "insight", "elements", "headless"])
@given(st.integers(0, 200), st.integers(0, 30), st.text('01.,-e"=#\n\t xZ', max_size=3))
def test_any_edit_of_a_frame_gives_snapshots_or_our_own_error(written, name, at, cut, typed):
    original = min(written(name).iterdir())
    text, path = original.read_text(), original.parent.with_suffix(f".edited{original.suffix}")
    path.write_text(text[:at] + typed + text[at + cut :])
    try:
        snapshots = load(path, **WRITERS[name][1])
    except FlowUQError:
        return
    assert snapshots.values.shape == (len(snapshots.time), snapshots.layout.size)
    assert np.isfinite(snapshots.layout.positions).all()


def test_the_jets_text_frames_agree_with_its_netcdf(reference_data):
    text = load(reference_data / "jet/frames", variable=["u", "v"])
    packed = load(reference_data / "jet/piv_jet_1000.nc", variable=["u", "v"])
    np.testing.assert_allclose(text.values, packed.values[:10], atol=0.00101)  # packed to 0.002
    np.testing.assert_allclose(text.layout.positions, packed.layout.positions)
    np.testing.assert_array_equal(text.time, packed.time[:10])


def test_yearly_sea_temperatures_agree_with_the_joined_file(reference_data):
    yearly = load(reference_data / "sst/yearly")
    joined = load(reference_data / "sst/ersst_v3b_monthly_1960-2016.nc")
    np.testing.assert_allclose(yearly.values, joined.values[-36:], atol=0.0051)
    np.testing.assert_array_equal(yearly.time, joined.time[-36:])


def test_the_wake_needs_only_its_variable(reference_data):
    path = reference_data / "wake/cylinder_nektar_wake.mat"
    raw, wake = scipy.io.loadmat(path), load(path, variable="U_star", sensor_variable="p_star")
    assert (wake.layout.variables, wake.layout.axes) == (("U_star:0", "U_star:1"), ("x", "y"))
    np.testing.assert_array_equal(wake.values[:, 5000:], raw["U_star"][:, 1].T)
    np.testing.assert_array_equal(wake.sensed.values, raw["p_star"].T)
    np.testing.assert_array_equal(wake.sensed.layout.positions, raw["X_star"])
