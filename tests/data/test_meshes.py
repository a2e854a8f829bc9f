"""Meshes as VTK writes them, and XDMF, EnSight and OpenFOAM as their descriptions have them."""

import json
import sys

import h5py
import numpy as np
import pytest
import pyvista as pv
from vtkmodules import vtkIOParallelXML

import flowuq

TIMES = [0.5, 1.0, 1.5]


def truth(x, y, time):
    return 1 + x + 10 * y + 100 * time


def image(time, origin=0.0):
    mesh = pv.ImageData(dimensions=(5, 4, 1), spacing=(0.1, 0.3, 1), origin=(origin, 0, 0))
    mesh.point_data["p"] = truth(*mesh.points.T[:2], time)
    mesh.cell_data["q"] = truth(*mesh.cell_centers().points.T[:2], time)
    return mesh


def check(path, name, shape, times=TIMES, recorded=True):
    field = flowuq.read(path, name)[name]
    assert field.shape == (len(times), *shape)
    if recorded:
        np.testing.assert_allclose(field.time, times)
    expected = truth(field.x, field.y, field.time.copy(data=times))
    np.testing.assert_allclose(field, expected.transpose(*field.dims), rtol=1e-6)


CASTS = {
    "vti": lambda mesh: mesh,
    "vtr": pv.ImageData.cast_to_rectilinear_grid,
    "vts": pv.ImageData.cast_to_structured_grid,
    "vtu": pv.ImageData.cast_to_unstructured_grid,
    "vtp": lambda mesh: mesh.extract_surface(algorithm="dataset_surface"),
    "vtk": lambda mesh: mesh,
    "vtkhdf": pv.ImageData.cast_to_unstructured_grid,
    "vtm": lambda mesh: pv.MultiBlock([mesh, mesh.extract_feature_edges()]),
}


@pytest.mark.parametrize("ending", CASTS)
def test_each_vtk_type_on_nodes_and_on_cells(tmp_path, ending):
    for step, time in enumerate(TIMES):
        CASTS[ending](image(time)).save(tmp_path / f"f_{step}.{ending}")
    check(tmp_path, "p", (4, 5), recorded=False)
    check(tmp_path, "q", (3, 4), recorded=False)


@pytest.mark.parametrize(("ending", "kind"), [("vtu", "UnstructuredGrid"), ("vtp", "PolyData")])
def test_parallel_files_beside_their_pieces(tmp_path, ending, kind):
    for step, time in enumerate(TIMES):
        mesh = CASTS[ending](image(time))
        mesh.field_data["TimeValue"] = [time]
        writer = getattr(vtkIOParallelXML, f"vtkXMLP{kind}Writer")()
        writer.SetInputData(mesh)
        writer.SetFileName(tmp_path / f"f_{step}.p{ending}")
        writer.Write()
    check(tmp_path, "p", (4, 5))


def test_a_collection_of_parts_that_share_a_seam(tmp_path):
    entries = ""
    for time in TIMES:
        for part, origin in enumerate([0, 0.4]):
            image(time, origin).save(tmp_path / f"{part}_{time}.vti")
            entries += f'<DataSet timestep="{time}" part="{part}" file="{part}_{time}.vti"/>'
    (tmp_path / "all.pvd").write_text(f"<VTKFile><Collection>{entries}</Collection></VTKFile>")
    check(tmp_path, "p", (4, 9))
    (tmp_path / "1_1.0.vti").unlink()
    with pytest.raises(flowuq.FlowUQError, match=r"lists 1_1\.0\.vti, which is not there"):
        flowuq.read(tmp_path)


def test_a_series_file(tmp_path):
    files = [{"name": f"f{step}.vtm", "time": time} for step, time in enumerate(TIMES)]
    for file in files:
        CASTS["vtm"](image(file["time"])).save(tmp_path / file["name"])
    (tmp_path / "f.vtm.series").write_text(
        json.dumps({"file-series-version": "1.0", "files": files})
    )
    check(tmp_path, "q", (3, 4))


def test_variables_of_nodes_and_cells_together_lie_on_the_cells(tmp_path):
    image(1).save(tmp_path / "f.vti")
    both = flowuq.read(tmp_path / "f.vti", ["p", "q"])
    np.testing.assert_allclose(both.p, both.q)


def test_points_that_paraview_could_not_sample(tmp_path):
    image(1, origin=0.2).sample(image(1)).save(tmp_path / "f.vti")
    assert flowuq.read(tmp_path / "f.vti", "p").p.notnull().sum("y").values.tolist() == [
        [4, 4, 4, 0, 0]
    ]


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("order", [1, -1])
def test_xdmf_with_a_series_for_each_variable(tmp_path, scheme, order):
    """meshio puts the mesh last. FEniCS puts it first, and writes the namespace with https."""
    (tmp_path := tmp_path / "run [2], été").mkdir()
    mesh = image(0).cast_to_unstructured_grid().triangulate()

    def item(array):
        name = f"data{len(file)}"
        file[name] = array
        kind = "Int" if array.dtype.kind == "i" else "Float"
        sizes = " ".join(map(str, array.shape))
        return (
            f'<DataItem Format="HDF" DataType="{kind}" Precision="8" Dimensions="{sizes}">'
            f"out.h5:/{name}</DataItem>"
        )

    with h5py.File(tmp_path / "out.h5", "w") as file:
        grids = [
            f'<Grid Name="mesh"><Geometry GeometryType="XY">{item(mesh.points[:, :2])}</Geometry>'
            f'<Topology TopologyType="Triangle" NumberOfElements="{mesh.n_cells}">'
            f"{item(mesh.cell_connectivity.reshape(-1, 3).astype(np.int64))}</Topology></Grid>"
        ]
        shape = "//Grid[@Name='mesh']/*[self::Topology or self::Geometry]"
        for name, sign in ("p", 1), ("q", -1):
            steps = "".join(
                f'<Grid><xi:include xpointer="xpointer({shape})"/>'
                f'<Time Value="{time}"/><Attribute Name="{name}" Center="Node">'
                f"{item(sign * truth(*mesh.points.T[:2], time))}</Attribute></Grid>"
                for time in TIMES
            )
            grids.append(f'<Grid GridType="Collection" CollectionType="Temporal">{steps}</Grid>')
    (tmp_path / "out.xdmf").write_text(
        f'<Xdmf Version="3.0" xmlns:xi="{scheme}://www.w3.org/2001/XInclude">'
        f"<Domain>{''.join(grids[::order])}</Domain></Xdmf>"
    )
    both = flowuq.read(tmp_path)
    np.testing.assert_array_equal(both.q, -both.p)
    check(tmp_path, "p", (4, 5))
    with pytest.raises(flowuq.FlowUQError, match=r"XDMF .* usually out\.xdmf"):
        flowuq.read(tmp_path / "out.h5")


def test_vtkhdf_with_steps(tmp_path):
    with h5py.File(tmp_path / "f.hdf", "w") as file:
        root = file.create_group("VTKHDF")
        root.attrs.update(Version=(2, 0), Type=np.bytes_("ImageData"), Origin=np.zeros(3))
        root.attrs.update(WholeExtent=(0, 4, 0, 3, 0, 0), Spacing=(0.1, 0.3, 1))
        root.attrs["Direction"] = np.eye(3).ravel()
        root["PointData/p"] = [image(time)["p"].reshape(4, 5) for time in TIMES]
        root.update({"Steps/Values": TIMES, "Steps/PointDataOffsets/p": [0, 1, 2]})
        root["Steps"].attrs["NSteps"] = 3
    check(tmp_path, "p", (4, 5))


def test_ensight_gold(tmp_path):
    def column(values):
        return "".join(f"{value:12.5e}\n" for value in np.ravel(values))

    points = image(0).points
    (tmp_path / "f.geo").write_text(
        "a\nb\nnode id off\nelement id off\npart\n         1\nfluid\nblock\n"
        f"{5:10}{4:10}{1:10}\n{column(points.T)}"
    )
    for step, time in enumerate(TIMES):
        values = column(truth(*points.T[:2], time))
        (tmp_path / f"f{step}.scl").write_text(f"p\npart\n         1\nblock\n{values}")
    (tmp_path / "f.encas").write_text(
        "FORMAT\ntype: ensight gold\nGEOMETRY\nmodel: f.geo\nVARIABLE\n"
        "scalar per node: 1 p f*.scl\n"
        "TIME\ntime set: 1\nnumber of steps: 3\nfilename start number: 0\nfilename increment: 1\n"
        "time values: 0.5 1.0 1.5\n"
    )
    check(tmp_path, "p", (4, 5))
    (tmp_path / "f1.scl").unlink()
    with pytest.raises(flowuq.FlowUQError, match="EnSight"):
        flowuq.read(tmp_path)


def foam_file(path, kind, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f"FoamFile {{ version 2.0; format ascii; class {kind}; object {path.name}; }}\n{body}\n"
    )


def foam_list(items):
    return f"{len(items)}\n(\n" + "\n".join(map(str, items)) + "\n)"


def foam_part(folder, cells):
    """Cubes along x, and a field p that is missing among the initial conditions."""
    ring = [(0, 0), (1, 0), (1, 1), (0, 1)]
    points = [f"({x} {x * 0.5 + y} {z})" for x in [*cells, cells[-1] + 1] for y, z in ring]
    last = len(cells)
    across = [[4 * x + k for k in range(4)] for x in range(last + 1)]
    sides = [
        [4 * x + k, 4 * x + (k + 1) % 4, 4 * x + 4 + (k + 1) % 4, 4 * x + 4 + k]
        for x in range(last)
        for k in range(4)
    ]
    faces = [*across[1:], across[0][::-1], *sides]
    owners = [*range(last), 0, *np.repeat(range(last), 4)]
    walls = f"walls {{ type wall; nFaces {len(faces) - last + 1}; startFace {last - 1}; }}"
    for name, kind, items in [
        ("points", "vectorField", points),
        ("faces", "faceList", [f"4({' '.join(map(str, face))})" for face in faces]),
        ("owner", "labelList", owners),
        ("neighbour", "labelList", list(range(1, last))),
        ("boundary", "polyBoundaryMesh", [walls]),
    ]:
        foam_file(folder / "constant/polyMesh" / name, kind, foam_list(items))
    around = (
        "dimensions [0 0 0 0 0 0 0];\nboundaryField { walls { type zeroGradient; } }\ninternalField"
    )
    x = np.array(cells) + 0.5
    for time in 0, *TIMES:
        foam_file(folder / f"{time:g}/U", "volVectorField", f"{around} uniform ({time} 2 3);")
    for time in TIMES:
        values = foam_list(truth(x, x / 2 + 0.5, time))
        foam_file(
            folder / f"{time:g}/p", "volScalarField", f"{around} nonuniform List<scalar> {values};"
        )


@pytest.mark.parametrize(
    "parts", [{".": [0, 1, 2, 3]}, {"processor0": [0, 1], "processor1": [2, 3]}]
)
def test_an_openfoam_case(tmp_path, parts):
    foam_file(tmp_path / "system/controlDict", "dictionary", "deltaT 0.5; writeInterval 1;")
    with pytest.raises(flowuq.FlowUQError, match=r"OpenFOAM case without a mesh.*foamToVTK"):
        flowuq.read(tmp_path)
    for name, cells in parts.items():
        foam_part(tmp_path / name, cells)
    check(tmp_path, "p", (4,))
    (tmp_path / "case.foam").touch()
    assert flowuq.read(tmp_path / "case.foam", "U")["U:0"][:, 0].values.tolist() == [0, *TIMES]
    spoilt = tmp_path / name / "1/p"
    spoilt.write_text(spoilt.read_text()[:-9])
    assert len(flowuq.read(tmp_path, "U").time) == 4
    with pytest.raises(flowuq.FlowUQError, match="at time 1 as an OpenFOAM case"):
        flowuq.read(tmp_path, "p")


@pytest.mark.parametrize("name", ["f.vtu", "f.vtk", "ascii.vtk"])
@pytest.mark.parametrize("kept", [0, 0.3, 0.6, 0.9])
def test_a_mesh_cut_short_is_refused(tmp_path, capfd, name, kept):
    CASTS["vtu"](image(1)).save(tmp_path / name, binary=name != "ascii.vtk")
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(flowuq.FlowUQError, match=name):
        flowuq.read(tmp_path / name, "p")
    assert not capfd.readouterr().err


def test_without_pyvista_the_extra_is_named(tmp_path, monkeypatch):
    (tmp_path / "f.vtu").touch()
    monkeypatch.setitem(sys.modules, "pyvista", None)
    with pytest.raises(flowuq.FlowUQError, match=r"pip install 'flowuq\[vtk\]'"):
        flowuq.read(tmp_path)
