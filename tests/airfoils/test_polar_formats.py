import numpy as np
import pytest

from flowuq.datamodules.readers.airfoils.coordinates import load_airfoil, read_coordinates
from flowuq.datamodules.readers.airfoils.polar_files import read_polar_table, read_polars
from flowuq.errors import FlowUQError
from flowuq.solvers.airfoil.naca import naca_coordinates

ROWS = [[-2.0, 0.05, 0.0081, -0.06], [3.5, 0.66, 0.0093, -0.055]]
SHAPE = naca_coordinates("3411", 41).round(5)
POINTS = "".join(f"{x} {y}\n" for x, y in SHAPE)
AERODYN_SHAPE = f"42 NumCoords ! with the reference\n! x/c y/c\n0.25 0\n! the outline\n{POINTS}"
XFOIL = """{program}

 Calculated polar for: NACA 3411

 1 1 Reynolds number fixed          Mach number fixed

 xtrf =   1.000 (top)        1.000 (bottom)
 Mach =   0.000     Re =     0.700 e 6     Ncrit =   9.000{bottom}

"""
FILES = {
    "xfoil": XFOIL.format(program="XFOIL Version 6.99", bottom="  9.000")
    + """   alpha    CL        CD       CDp       CM     Top_Xtr  Bot_Xtr
  ------ -------- --------- --------- -------- -------- --------
  -2.000   0.0500   0.00810   0.00100  -0.0600   0.7000   0.2000
   3.500   0.6600   0.00930   0.00200  -0.0550   0.4000   1.0000
""",
    "xflr5": XFOIL.format(program="xflr5 v6.61", bottom="")
    + """alpha,CL,CD,CDp,Cm,Top Xtr,Bot Xtr,Cpmin,Chinge,XCp
  -2.000,  0.0500,  0.00810,  0.00100, -0.0600,0.7000,0.2000, -1.1, 0.0, 0.0, 0.0, 1.4
   3.500,  0.6600,  0.00930,  0.00200, -0.0550,0.4000,1.0000, -1.2, 0.0, 0.0, 0.0, 0.3
""",
    "airfoiltools": """Xfoil polar. Reynolds number fixed. Mach  number fixed
Polar key,xf-naca3411-il-700000
Airfoil,naca3411-il
Reynolds number,700000
Ncrit,9
Mach,0
Max Cl/Cd,70.97
Max Cl/Cd alpha,3.5

Alpha,Cl,Cd,Cdp,Cm,Top_Xtr,Bot_Xtr
-2.000,0.0500,0.00810,0.00100,-0.0600,0.7000,0.2000
3.500,0.6600,0.00930,0.00200,-0.0550,0.4000,1.0000
""",
    "aerodyn": """! AirfoilInfo v1.01.x
"DEFAULT" InterpOrd ! order
0 NumCoords ! none
1 NumTabs ! Each table must have lines for Re and Ctrl.
0.7 Re ! Reynolds number in millions
0 UserProp
True InclUAdata
-2.4 alpha0 ! 0-lift angle
"Default" UACutout
4 NumAlf
! Alpha Cl Cd Cm
-180 0 0.05 0
-2 0.05 8.1D-3 -0.06
3.5 0.66 0.0093 -0.055 ! measured
180 0 0.05 0
""",
    "aerodyn 13": """AeroDyn airfoil file
made in 2004
for 1 blade
1 Number of airfoil tables in this file
0.7 Reynolds numbers in millions
0.0 Control setting
9.0 Stall angle (deg)
-2.00 0.050 0.0081 -0.060
3.50 0.660 0.0093 -0.055
EOT
""",
}


@pytest.fixture
def read(tmp_path):
    def read(text, name="naca3411.dat", reader=read_polar_table):
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        return reader(tmp_path, None)

    return read


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("kind", FILES)
def test_each_programs_file_gives_its_rows(read, kind, ending):
    table, outlines = read(FILES[kind].replace("\n", ending))
    assert table[["alpha", "cl", "cd", "cm"]].to_numpy().tolist() == ROWS
    assert table["re"].tolist() == [7e5, 7e5]
    np.testing.assert_array_equal(*outlines.values(), naca_coordinates("3411", upright=True))


@pytest.mark.parametrize("inline", [True, False])
def test_aerodyn_brings_its_own_shape(read, tmp_path, inline):
    (tmp_path / "shape.txt").write_text(AERODYN_SHAPE)
    entry = AERODYN_SHAPE if inline else '@"shape.txt" NumCoords\n'
    _, outlines = read(FILES["aerodyn"].replace("0 NumCoords ! none\n", entry), "tip.dat")
    np.testing.assert_array_equal(outlines["tip"], load_airfoil(SHAPE))


def test_aerodyn_tables_keep_their_own_re_and_control(read):
    text = FILES["aerodyn"] + "2 Re\n0 Ctrl\nFalse InclUAdata\n1 NumAlf\n1 0.4 0.006\n"
    table, _ = read(text)
    np.testing.assert_array_equal(table[["re", "cl", "cm"]][-1:], [[2e6, 0.4, np.nan]])
    with pytest.raises(FlowUQError, match="differ in control"):
        read(text.replace("0 Ctrl", "10 Ctrl"), reader=read_polars)
    with pytest.raises(FlowUQError, match="NumAlf promises 5 rows, and 4"):
        read(text.replace("1 0.4 0.006", ""))


@pytest.mark.parametrize(
    ("kind", "old", "new", "setting"),
    [
        ("xfoil", "1.000 (top)", "0.050 (top)", "trip_top"),
        ("xflr5", "1.000 (bottom)", "0.100 (bottom)", "trip_bottom"),
        ("xfoil", "9.000  9.000", "9.000  3.000", "ncrit_bottom"),
        ("airfoiltools", "Ncrit,9", "Ncrit,5", "ncrit"),
        ("xflr5", "Mach =   0.000", "Mach =   0.200", "mach"),
    ],
)
def test_polars_of_different_settings_are_not_merged(read, kind, old, new, setting):
    read(FILES["xfoil"], "first.pol")
    assert len(read(FILES[kind], "second.csv", read_polars).values) == 4
    with pytest.raises(FlowUQError, match=f"differ in {setting}:.*first.pol.*second.csv"):
        read(FILES[kind].replace(old, new), "second.csv", read_polars)


@pytest.mark.parametrize(
    ("column", "cells"), [("Tripped", ("no", "yes")), ("Mach", (0.1, 0.5)), ("flap", ("", 10))]
)
def test_nor_are_a_tables(read, column, cells):
    rows = "".join(f"naca0012,1e6,2,0.2,{cell}\n" for cell in cells)
    with pytest.raises(FlowUQError, match=f"differ in {column.lower()}"):
        read(f"airfoil,re,alpha,cl,{column}\n{rows}", "runs.csv", read_polars)


def flatback(lean=0.0):
    x, y = naca_coordinates("0030", 81).T
    y = y + np.sign(np.arange(40, -41, -1)) * 0.06 * x
    return np.column_stack([x + lean * y * x, y])


@pytest.mark.parametrize("lean", [0, 0.15, -0.15])
@pytest.mark.parametrize("base", ["open", "closed", "from its middle", "bulging"])
def test_a_flatback_is_read_however_its_base_is_drawn(base, lean):
    outline = flatback(lean)
    drawn = np.linspace(outline[-1], outline[0], 9)
    bulge = drawn + np.outer(4 - np.abs(np.arange(-4, 5)), [0.003, 0])
    points = {
        "open": outline,
        "closed": np.vstack([outline, drawn[1:]]),
        "from its middle": np.vstack([drawn[4:-1], outline, drawn[1:5]]),
        "bulging": np.vstack([bulge[4:-1], outline, bulge[1:5]]),
    }[base]
    np.testing.assert_allclose(load_airfoil(points) * points[:, 0].max(), outline, atol=1e-12)


def mutations(text, rng, count):
    junk = ["", "\n", "nan", "inf", "1e999", "-", "*", ",", ";", '"', "\0", "é", "@", "!", "9" * 30]
    for _ in range(count):
        start = int(rng.integers(len(text)))
        end = start + int(rng.choice([0, 1, 3, 40, len(text)]))
        yield text[:start] + rng.choice([*junk, text[start // 2 : start]]) + text[end:]


@pytest.mark.parametrize("kind", FILES)
def test_a_damaged_polar_is_read_or_refused(read, kind):
    outcomes = set()
    for text in mutations(FILES[kind], np.random.default_rng(0), 40):
        try:
            table, _ = read(text)
            outcomes.add(np.isfinite(table[["alpha", "re"]].to_numpy()).all())
        except FlowUQError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


@pytest.mark.parametrize("text", [POINTS, AERODYN_SHAPE], ids=["selig", "aerodyn"])
def test_a_damaged_shape_is_read_or_refused(tmp_path, text):
    outcomes = set()
    for damaged in mutations(text, np.random.default_rng(0), 150):
        (tmp_path / "shape.dat").write_text(damaged, encoding="utf-8")
        try:
            outcomes.add(np.isfinite(read_coordinates(tmp_path / "shape.dat")).all())
        except FlowUQError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
