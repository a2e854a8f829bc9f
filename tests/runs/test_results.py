"""What is written opens rightly in other programs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import flowuq
from flowuq.commands.cli import main

pyvista = pytest.importorskip("pyvista")
RELEASED = Path(__file__).parents[1] / "released/runs"


@pytest.fixture(scope="module")
def two_fields(make_flow, sensor_table, read_at):
    """A model of u in m/s and p = −u in Pa, later readings, and the true u."""
    u = make_flow(60, roughness=0)
    data = xr.Dataset({"u": u, "p": (-u).assign_attrs(units="Pa")})
    model = flowuq.fit(data.isel(time=slice(55)), sensor_table, model="gp", history=3)
    return model, read_at(u[55:], sensor_table), u[55:]


@pytest.mark.parametrize("cf", [False, True])
def test_paraview_finds_time_the_grid_and_each_variable(two_fields, tmp_path, cf):
    from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline as Pipeline
    from vtkmodules.vtkIONetCDF import vtkNetCDFCFReader

    model, readings, truth = two_fields
    model.predict(readings, out=tmp_path / "field.nc", cf=cf)
    reader = vtkNetCDFCFReader()
    reader.SetFileName(str(tmp_path / "field.nc"))
    reader.UpdateMetaData()
    reader.SetDimensions(reader.GetAllDimensions().GetValue(0))
    reader.UpdateTimeStep(float(truth["time"][2]))
    grid = pyvista.wrap(reader.GetOutput())
    assert reader.GetOutputInformation(0).Get(Pipeline.TIME_STEPS()) == tuple(truth["time"].values)
    assert grid.dimensions == (16, 9, 1)
    np.testing.assert_allclose(grid["field_p_mean"], -truth[2].values.ravel(), atol=0.01)
    with xr.open_dataset(tmp_path / "field.nc") as file:
        assert [file[f"field_{name}_std"].attrs["units"] for name in "up"] == ["m/s", "Pa"]
        assert ("variable" in file.dims) != cf


def test_the_documented_arrays_are_the_same_in_memory_and_on_disk(two_fields, tmp_path):
    model, readings, truth = two_fields
    field = model.predict(readings)
    xr.testing.assert_equal(field, model.predict(readings, out=tmp_path / "field.nc"))
    np.testing.assert_allclose(field["mean"].sel(variable="u"), truth, atol=0.01)
    assert "units" not in field["mean"].attrs
    assert field["variable_units"].values.tolist() == ["m/s", "Pa"]


def test_a_grid_as_a_vtk_series(two_fields, tmp_path):
    model, readings, truth = two_fields
    model.predict(readings, out=tmp_path / "field.pvd")
    model.predict(readings, samples=2, out=tmp_path / "field.pvd")
    reader = pyvista.get_reader(tmp_path / "field.pvd")
    assert reader.time_values == truth["time"].values.tolist()
    reader.set_active_time_point(3)
    grid = reader.read()[0]
    assert (grid.n_cells, grid.area) == (15 * 8, pytest.approx(6 * 2))
    at = {axis: xr.DataArray(grid.points[:, n]) for n, axis in enumerate("xy")}
    for name in "u_mean", "u_sample1":
        np.testing.assert_allclose(grid[name], truth[3].sel(at), atol=0.05)

    with pytest.raises(flowuq.FlowUQError, match=r"Name it .*one\.pvd"):
        model.predict(readings, out=tmp_path / "one.vtu")
    grid.clear_field_data()
    grid.save(tmp_path / "field_steps/mine.vtu")
    with pytest.raises(flowuq.FlowUQError, match=r"mine\.vtu is not part of an earlier"):
        model.predict(readings, out=tmp_path / "field.pvd")


@pytest.mark.parametrize("kept", ["point_data", "cell_data"])
def test_a_result_lies_on_the_cells_of_the_training_mesh(tmp_path, monkeypatch, kept):
    monkeypatch.chdir(tmp_path)
    ring = pyvista.Disc(inner=0.5, outer=1, r_res=3, c_res=11).cast_to_unstructured_grid()
    x, y, _ = (ring if kept == "point_data" else ring.cell_centers()).points.T.astype(float)
    for step in range(20):
        getattr(ring, kept)["p"] = np.sin(step) * x + np.cos(step) * y
        ring.save(f"flow_{step}.vtu")
    pd.DataFrame({"x": x[[0, 11]], "y": y[[0, 11]]}).to_csv("sensors.csv", index=False)
    quick = "model=gappy_pod logger=none split.test=0 sensors.file=sensors.csv"
    main(f"train dataset=file dataset.path=flow_*.vtu {quick} out=run".split())
    pd.DataFrame([x[[0, 11]]], columns=["s0", "s1"]).to_csv("readings.csv", index=False)
    for _ in range(2):
        main(["predict", "run", "readings.csv", "-o", "field.vtu"])
    field = pyvista.read("field.vtu")
    np.testing.assert_array_equal(field.cells, ring.cells)
    np.testing.assert_allclose(getattr(field, kept)["p_mean"], x, atol=0.01)
    with pytest.raises(SystemExit, match="would be lost"):
        main(["predict", "run", "readings.csv", "-o", "flow_3.vtu"])


def test_trajectories_carry_their_parameters(tmp_path):
    model = flowuq.load(RELEASED / "gp_trajectory")
    table = pd.read_csv(RELEASED / "gp_trajectory/readings.csv")
    for out in None, tmp_path / "runs.nc":
        field = model.predict(table, out=out)
        for name in model.parameter_names:
            assert field["mean"][name].values.tolist() == table[name].tolist()
    model.predict(table, out=tmp_path / "runs.pvd")
    reader = pyvista.get_reader(tmp_path / "runs.pvd")
    assert (reader.time_values, len(reader.read())) == (field["time"].values.tolist(), len(table))
