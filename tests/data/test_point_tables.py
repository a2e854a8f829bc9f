"""Text as PIV programs, Fluent and Tecplot write it, and any edit of it."""

import random

import lvpyio
import numpy as np
import pandas as pd
import pytest
import scipy.io

import flowuq

X, Y = (axis.ravel() for axis in np.meshgrid([0.5, 1.5, 2.5], [0.25, 0.75]))
U = 1 + X + 10 * Y
BAD = np.arange(6) == 4
ZEROED, HALF = np.where(BAD, 0, U), np.where(BAD, 0, 0.5)
GAPPY = np.where(BAD, np.nan, U)


def rows(*columns, separator=" ", **options):
    table = pd.DataFrame(dict(enumerate(np.broadcast_arrays(*columns))))
    return table.to_csv(sep=separator, header=False, index=False, **options)


DAVIS = '#DaVis 8.1 2D-vector 16 3 2 "position" "mm" "position" "mm" "velocity" "m/s"\n'
DANTEC = ">>*HEADER*<<\nFileID:DSExport.CSV\nTimeStamp:#7, 2.5 s\n>>*DATA*<<\n"
PIVLAB = "PIVlab, ASCII chart output - 01-May-2024\nFRAME: 1, filenames: A: a.tif & B: b.tif\n"
INDEX = (X - 0.5).astype(int), (2 * Y).astype(int)
EXPORTS = {
    "davis 8": DAVIS + rows(X, Y, ZEROED, HALF, separator="\t", decimal=","),
    "davis 8, semicolons": DAVIS + rows(X, Y, ZEROED, HALF, separator=";", decimal=","),
    "davis 8, commas": DAVIS + rows(X, Y, ZEROED, HALF, separator=","),
    "davis 10": '#DaVis 10.x 2C vector field 4 2 3 "x [mm]";"y [mm]";"Vx [m/s]";"Vy [m/s]"\n'
    + rows(X, Y, ZEROED, HALF, separator=";"),
    "davis 10, table": "x [mm];y [mm];Velocity u [m/s];Velocity v [m/s]\n"
    + rows(X, Y, ZEROED, HALF, separator=";"),
    "davis, tecplot": 'TITLE = "B00001"\nVARIABLES = "x", "y", "Vx", "Vy"\n'
    'ZONE T="Frame 0", I=3, J=2\n' + rows(X, Y, ZEROED, HALF),
    "dantec": DANTEC
    + "x,y,x (pix)[pix],y (pix)[pix],x (mm)[mm],y (mm)[mm],U[m/s],V[m/s],Status\n"
    + rows(*INDEX, 16 * X, 16 * Y, X, Y, U, 0.5, 16 * BAD, separator=","),
    "dantec, words": DANTEC
    + '"X (m)[m]","Y (m)[m]","Z (m)[m]","Status[-]","U[m/s]","V[m/s]"\n'
    + rows(X, Y, 0, np.where(BAD, "Rejected", "Valid"), U, 0.5, separator=","),
    "dantec, tecplot": 'TITLE="DynamicStudio Exported Data"\n'
    'VARIABLES= "x" "y" "x (mm)[mm]" "y (mm)[mm]" "U[m/s]" "V[m/s]" "Status"\n'
    'ZONE T="DynamicStudio Data" I=3 J=2 F=POINT\n'
    + rows(*INDEX, X, Y, U, 0.5, 1 * BAD)
    + 'DATASETAUXDATA Originator="me"\nDATASETAUXDATA TimeStamp="#7, 2.5 s"\n',
    "openpiv, flags": "# x\ty\tu\tv\tflags\tmask\n"
    + rows(X, Y, U, 0.5, 1.0 * BAD, 0, separator="\t"),
    "openpiv, mask": "# x y u v flags mask\n" + rows(X, Y, ZEROED, HALF, 0, 1 * BAD),
    "openpiv, old": "# x y u v s2n mask\n" + rows(X, Y, U, 0.5, 3, 1 * BAD),
    "a mask of good points": "x y u v mask\n" + rows(X, Y, ZEROED, HALF, ~BAD),
    "pivlab": PIVLAB
    + "x [m] y [m] u [m/s] v [m/s] Vector type [-]\n"
    + rows(X, Y, U, 0.5, 1 + BAD),
    "pivlab, no header": PIVLAB + rows(X, Y, U, 0.5, 1 - BAD, separator=","),
    "pivlab, tecplot": '# PIVlab\nTITLE = "PIVlab frame: 1"\n'
    'VARIABLES = "x", "y", "u", "v", "isNaN"\n'
    'ZONE I=3, J=2, K=1, F=POINT, T="1"\n' + rows(X, Y, ZEROED, HALF, 1 * BAD),
    "insight": 'TITLE="C:\\a\\" VARIABLES="X mm", "Y mm", "U m/s", "CHC", ZONE I=3, J=2, F=POINT\n'
    + rows(X, Y, U, 1 - 2 * BAD, separator=","),
    "fluent": "cellnumber, x-coordinate, y-coordinate, x-velocity, x-coordinate\n"
    + rows(np.arange(6), X, Y, GAPPY, X, separator=",", na_rep="nan"),
}


def read(tmp_path, text, *variable, **keys):
    (tmp_path / "export").write_text(text)
    return flowuq.read(tmp_path / "export", *variable, **keys)


@pytest.mark.parametrize("name", EXPORTS)
def test_rejected_vectors_are_missing(tmp_path, name):
    data = read(tmp_path, EXPORTS[name])
    assert not {"flags", "mask", "Status", "isNaN", "CHC", "cellnumber"} & set(data)
    np.testing.assert_array_equal(next(iter(data.values())), GAPPY.reshape(1, 2, 3))
    assert (data.x.values.tolist(), data.y.values.tolist()) == ([0.5, 1.5, 2.5], [0.25, 0.75])
    assert data.time.item() == (2.5 if "dantec" in name else 0)


def test_zeros_of_other_programs_are_values(tmp_path):
    data = read(tmp_path, "x,y,u,v\n" + rows(X, Y, ZEROED, HALF, separator=","))
    np.testing.assert_array_equal(data.u.values.ravel(), ZEROED)


def test_a_t_that_differs_from_point_to_point_is_no_time(tmp_path):
    np.testing.assert_array_equal(read(tmp_path, "x y t\n" + rows(X, Y, U)).t.values.ravel(), U)


def test_davis_with_commas_for_both_is_refused(tmp_path):
    with pytest.raises(flowuq.FlowUQError, match="8 cells"):
        read(tmp_path, DAVIS + rows(X, Y, U, 0.5, separator=",").replace(".", ","))


def test_stamps_that_repeat_give_way_to_the_order_of_the_files(tmp_path):
    for step, stamp in enumerate(["0.000", "0.000", "0.001"]):
        (tmp_path / f"run.{step:06}.csv").write_text(EXPORTS["dantec"].replace("2.5 s", stamp))
    assert flowuq.read(tmp_path).time.values.tolist() == [0, 1, 2]


def test_steps_without_a_time_column_are_not_averaged(tmp_path):
    with pytest.raises(flowuq.FlowUQError, match="several values for most of its points"):
        read(tmp_path, "x y u\n" + rows(X, Y, U) + rows(X, Y, -U))


def test_vc7(tmp_path):
    vectors = np.ma.zeros((2, 3), lvpyio.vec2c)
    vectors["u"], vectors["v"], vectors[BAD.reshape(2, 3)] = U.reshape(2, 3), 0.5, np.ma.masked
    buffer = lvpyio.arrays_to_buffer([vectors])
    frame = buffer[0]
    frame.grid, frame.attributes["AcqTimeSeries"] = lvpyio.Grid(16, 16, 1), "2500000 µs"
    frame.scales.x, frame.scales.y = lvpyio.Scale(1 / 16, 0, "mm"), lvpyio.Scale(-1 / 32, 1, "mm")
    lvpyio.write_buffer(buffer, str(tmp_path / "B00001.vc7"))
    data = flowuq.read(tmp_path)
    np.testing.assert_array_equal(data.u[0, ::-1].values.ravel(), GAPPY)
    assert (data.x.values.tolist(), data.y.values.tolist()) == ([0.5, 1.5, 2.5], [0.25, 0.75])
    assert (data.v.max(), data.time.item(), data.x.units) == (-0.5, 2.5, "mm")


def test_pivlab_matlab_export(tmp_path):
    def cells(*frames):
        column = np.empty((len(frames), 1), object)
        column[:, 0] = [np.reshape(frame, (-1, 3)) for frame in frames]
        return column

    arrays = {
        "x": cells(X, X),
        "y": cells(Y, Y),
        "u_original": cells(ZEROED, U),
        "typevector_original": cells(1 - BAD, 1 + 0 * X),
        "u_filtered": cells(U, U),
        "typevector_filtered": cells(1 - BAD, 1 + BAD),
        "u_smoothed": cells([], []),
        "units": "[m] respectively [m/s]",
    }
    scipy.io.savemat(tmp_path / "all.mat", arrays)
    data = flowuq.read(tmp_path / "all.mat")
    assert (list(data), data.u_original.units) == (["u_original", "u_filtered"], "m/s")
    np.testing.assert_array_equal(data.u_original.values.reshape(2, 6), [GAPPY, U])
    np.testing.assert_array_equal(data.u_filtered.values.reshape(2, 6), [GAPPY, GAPPY])


def line(*arrays):
    return "".join(" ".join(f"{value:g}" for value in array) + "\n" for array in arrays)


def zones(header, body, variables="x y u"):
    """Three steps, in which u is U, U + 1 and U + 2."""
    steps = (f"ZONE {header(step)}\n{body(U + step, step)}" for step in range(3))
    return f"VARIABLES = {variables}\n" + "".join(steps)


QUADS = "1 2 5 4\n2 3 6 5\n"
TECPLOT = {
    "fortran": zones(
        lambda step: (
            f"I=3 J=2 DATAPACKING=BLOCK SOLUTIONTIME={['0.9D+00', '0.1D+01', '.11d1'][step]}"
        ),
        lambda u, _: line(X) + "3*0.25, 3*.75D0\n" + line(u),
    ),
    "static": zones(
        lambda _: 'T="a ZONE"\n STRANDID=0, SOLUTIONTIME=0\n I=3, J=2, DT=(SINGLE SINGLE SINGLE)',
        lambda u, _: rows(X, Y, u),
    ),
    "duplicated": zones(
        lambda step: "N=6, E=2, F=FEPOINT, ET=QUADRILATERAL" + ", D=(1,2,FECONNECT)" * (step > 0),
        lambda u, step: rows(u) if step else rows(X, Y, u) + QUADS,
    ),
    "passive": zones(
        lambda _: "N=6, E=2, DATAPACKING=BLOCK, ZONETYPE=FEQUADRILATERAL, PASSIVEVARLIST=[3]",
        lambda u, _: line(X, Y, u) + QUADS,
        "x y p u",
    ),
    "blocks": "VARIABLES = x y u\n"
    + "".join(
        f"ZONE I=2, J=2\n{rows(X[part], Y[part], U[part] + step)}"
        for step in range(3)
        for part in (X < 2, X > 1)
    ),
    "a body at rest": zones(
        lambda step: f"I=3 J=2 STRANDID=1 SOLUTIONTIME={step}", lambda u, _: rows(X, Y, u)
    )
    + "ZONE I=2 STRANDID=0 SOLUTIONTIME=0\n9 9 0\n8 8 0\n"
    "GEOMETRY X=0, Y=0, T=LINE\n1\n2\n0 0\n1 1\n",
    "no packing": zones(
        lambda _: "I=3 J=2", lambda u, step: line(X, Y, u) if step else line(np.c_[X, Y, u].flat)
    ),
}


@pytest.mark.parametrize("name", TECPLOT)
def test_tecplot_zones(tmp_path, name):
    data = read(tmp_path, TECPLOT[name])
    assert list(data) == ["u"]
    np.testing.assert_array_equal(data.u.values.reshape(3, 6), [U, U + 1, U + 2])
    assert data.time.values.tolist() == ([0.9, 1.0, 1.1] if name == "fortran" else [0, 1, 2])


SIDES = "1 2 2 5 5 4 4 1 2 3 3 6 6 5\n1 1 1 1 2 2 2\n0 2 0 0 0 0 0\n"
CELLS = {
    kind: 'VARIABLES = X, Y, "X Velocity", "P"\n'
    f"ZONE {header} DATAPACKING=BLOCK VARLOCATION={location} SOLUTIONTIME=0\n"
    f"{line(X, Y, U, [7, 8])}{elements}"
    f"ZONE {header} DATAPACKING=BLOCK VARLOCATION={location} SOLUTIONTIME=1\n"
    f"VARSHARELIST=([1-3]=1) {'CONNECTIVITYSHAREZONE=1' * bool(elements)}\n5 6\n"
    for kind, header, location, elements in [
        ("ordered", "I=3 J=2", "([4]=CELLCENTERED)", ""),
        ("elements", "N=6 E=2 ZONETYPE=FEQUADRILATERAL", "(NODAL,NODAL,NODAL,CELLCENTERED)", QUADS),
        ("polygons", "Nodes=6 Faces=7 Elements=2 ZONETYPE=FEPolygon", "([4]=CELLCENTERED)", SIDES),
    ]
}


@pytest.mark.parametrize("name", CELLS)
def test_tecplot_cell_centres(tmp_path, name):
    data = read(tmp_path, CELLS[name], ["P", "X Velocity"])
    assert (data.x.values.tolist(), data.P.values.tolist()) == ([1, 2], [[7, 8], [5, 6]])
    assert data["X Velocity"][1].values.tolist() == [7, 8]
    np.testing.assert_array_equal(read(tmp_path, CELLS[name])["X Velocity"][0].values.ravel(), U)


def test_the_seam_of_an_o_grid(tmp_path):
    angle, radius = (a.ravel() for a in np.meshgrid(np.linspace(0, 2 * np.pi, 9), [1, 2]))
    x, y = radius * np.cos(angle), radius * np.sin(angle)
    data = read(tmp_path, "VARIABLES = x y u\nZONE I=9 J=2 F=POINT\n" + rows(x, y, x + 2 * y))
    assert data.u.shape == (1, 16)
    np.testing.assert_allclose(data.u[0], data.x + 2 * data.y, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ZONE I=2 F=POINT\n" + rows(X, Y, U), "should hold 2 points"),
        ("ZONE I=6 F=BLOCK\n999999999999*1", "over 268,435,456 numbers"),
        ("0 0 1\nx 0 1\n", "has 'x 0 1' among its numbers"),
        ("ZONE I=1 VARSHARELIST=([1-2]=3)\n1\n", "shares with a zone that is not there"),
    ],
)
def test_faults_of_a_zone_are_named(tmp_path, text, message):
    with pytest.raises(flowuq.FlowUQError, match=message):
        read(tmp_path, "VARIABLES = x y u\n" + text)


TEXTS = EXPORTS | TECPLOT | CELLS
TYPED = [*'019.,;-*"=#[]()\n\t xD', "ZONE ", "nan", "inf", "1e400", "99999999", "I=0", ""]


def mutated(text, draw):
    lines = text.splitlines(keepends=True)
    at, row = draw.randrange(len(text)), draw.randrange(len(lines))
    return draw.choice(
        [
            text[:at],
            "".join(lines[:row] + lines[row + 1 :]),
            "".join(lines[: row + 1] + lines[row:]),
            *[text[:at] + draw.choice(TYPED) + text[at + draw.randrange(4) :]] * 5,
        ]
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", TEXTS)
def test_any_edit_gives_a_field_or_our_own_error(tmp_path, name):
    draw = random.Random(name)
    for _ in range(12):
        try:
            data = read(tmp_path, mutated(TEXTS[name], draw), "P" if name in CELLS else None)
        except flowuq.FlowUQError as refusal:
            assert refusal.__cause__ is None  # noqa: PT017
            continue
        assert all(np.isfinite(axis).all() for axis in data.coords.values())
        assert all(field.notnull().any() for field in data.values())
