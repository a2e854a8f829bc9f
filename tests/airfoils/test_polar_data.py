import shutil

import numpy as np
import pandas as pd
import pytest

import flowuq
from flowuq.datamodules.airfoils.campaigns import paper_cases
from flowuq.datamodules.sources.airfoil_polars import PAPER_TABLE
from flowuq.errors import FlowUQError
from flowuq.experiment.config import component
from flowuq.solvers.airfoil import xfoil
from flowuq.solvers.airfoil.conditions import Conditions
from flowuq.solvers.airfoil.naca import naca_coordinates
from flowuq.solvers.airfoil.xfoil import Case, run_xfoil

TABLE = """airfoil,re,alpha,cl,cd
NACA 2412,1000000,2.5,0.5,0.006
wing,2000000,0,0.25,
naca2412,1000000,-1,0.125,0.007
"""
POLAR = """
       XFOIL         Version 6.99
 Calculated polar for: {name}
 1 1 Reynolds number fixed          Mach number fixed
 Mach =   {mach}     Re =     1.500 e 6     Ncrit =   9.000  9.000
   alpha    CL        CD       CDp       CM     Top_Xtr  Bot_Xtr
  ------ -------- --------- --------- -------- -------- --------
   1.000   0.3000   0.00600   0.00041  -0.0500   0.3236   0.4486
   2.000 ******** ********* ********* ********   0.3236   0.4486
  -1.000   0.1000   0.00700   0.00041  -0.0400   0.3236   0.4486
"""
needs_xfoil = pytest.mark.skipif(
    not (shutil.which("xfoil") and shutil.which("Xvfb")), reason="XFOIL is not installed"
)


@pytest.fixture
def load(tmp_path):
    np.savetxt(tmp_path / "wing.dat", naca_coordinates("0009"), header="My wing", comments="")

    def load(files, path="polars.csv"):
        for name, text in files.items():
            (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        return component("dataset", "airfoil_polars", path=tmp_path / path).load()

    return load


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        "Tunnel runs\n\n" + TABLE.replace(",\n", ",n/a\n\n").replace(",", "\t"),
        TABLE.replace("airfoil,re,alpha,cl,cd", "Airfoil, Reynolds ,AoA [deg],C_L,CD"),
        TABLE.replace("\n", ",note\n").replace("wing", "wing.dat"),
    ],
)
def test_table_variants_give_the_clean_result(load, text):
    polars = load({"polars.csv": text})
    assert polars.layout.variables == ("cl", "cd")
    np.testing.assert_array_equal(polars.values, [[0.125, 0.007], [0.5, 0.006], [0.25, np.nan]])
    assert polars.trajectory.tolist() == [0, 0, 1]
    assert polars.measured.to_numpy().tolist() == [[-1, 1e6], [2.5, 1e6], [0, 2e6]]
    np.testing.assert_allclose(list(polars.outlines.values())[1], naca_coordinates("0009"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("alpha", "speed", "no column alpha"),
        ("alpha", "alpha (rad)", "radians"),
        ("2000000", "2", "line 3: Re is 2"),
        (",2.5,", ",,", "line 2: alpha is nan"),
        ("0.007", "-0.007", "line 4: cd"),
        ("0.25", "high", "line 3"),
        ("wing", "tail", "'tail'.*no coordinate file"),
        ("wing", "", "line 3 names no airfoil"),
        ("cl,cd", "a,b", "no lift"),
    ],
)
def test_table_faults_are_named(load, old, new, message):
    with pytest.raises(FlowUQError, match=message):
        load({"polars.csv": TABLE.replace(old, new)})


def test_a_folder_of_xfoil_polars_finds_its_shapes_by_title(load):
    files = {"a.pol": POLAR.format(name="My wing", mach="0.000")}
    files["naca4412.txt"] = POLAR.format(name="NACA 4412", mach="0.000")
    polars = load(files, path="")
    assert list(polars.outlines) == ["My wing", "NACA 4412"]
    assert polars.values[:2].tolist() == [[0.1, 0.007, -0.04], [0.3, 0.006, -0.05]]
    own = polars.outlines["NACA 4412"]
    np.testing.assert_allclose(own[:, 0], own[::-1, 0], atol=1e-12)
    assert set(polars.measured["re"]) == {1.5e6}
    with pytest.raises(FlowUQError, match=r"mach: 0 .*a\.pol.* and 0\.3 .*b\.pol"):
        load({"b.pol": POLAR.format(name="NACA 0012", mach="0.300")}, path="*.pol")


def test_the_shipped_table_has_the_papers_airfoils_and_lift(reference_data):
    polars = component("dataset", "airfoil_polars").load()
    *training, first, second = polars.outlines
    assert training == (reference_data / "lift/pgml_train_airfoils.txt").read_text().split()
    assert (first, second) == ("naca23012", "naca23024")
    theirs = pd.read_csv(reference_data / "lift/pgml_test_polars.csv")
    both = pd.read_csv(PAPER_TABLE).merge(theirs, on=["airfoil", "re", "alpha"])
    assert (both["cl"] - both["cl_xfoil"]).abs().max() < 0.02


@needs_xfoil
def test_xfoil_remakes_the_shipped_table(tmp_path):
    name, case = paper_cases()[-1]
    (solution,) = run_xfoil([case], tmp_path / "journal")
    shipped = pd.read_csv(PAPER_TABLE).query(f"airfoil == {name!r}")
    np.testing.assert_allclose(solution.results[:, :3], shipped[["cl", "cd", "cm"]], atol=2e-3)


@needs_xfoil
def test_xfoil_solves_a_dense_outline_and_resumes(tmp_path, monkeypatch):
    cases = [Case(naca_coordinates("0012", n), Conditions.of(4, 3e6)) for n in (161, 1601)]
    journal = tmp_path / "journal"
    run_xfoil(cases[:1], journal)
    polars = [each.results for each in run_xfoil(cases, journal, workers=2)]
    assert [polar[0, 0] for polar in polars] == pytest.approx([0.4424] * 2, abs=2e-3)
    monkeypatch.setenv("PATH", str(tmp_path))
    np.testing.assert_array_equal([each.results for each in run_xfoil(cases, journal)], polars)
    with pytest.raises(FlowUQError, match="apt install"):
        run_xfoil(cases, tmp_path / "another")


@needs_xfoil
@pytest.mark.parametrize("behaviour", ["exit 0", "kill -FPE $$", "exec sleep 60"])
def test_a_failing_xfoil_leaves_unconverged_points(tmp_path, monkeypatch, behaviour):
    (tmp_path / "xfoil").write_text(f"#!/bin/sh\n{behaviour}\n")
    (tmp_path / "xfoil").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(xfoil, "WALL_SECONDS", 0.2)
    case = Case(naca_coordinates("0012"), Conditions.of(2, 3e6))
    assert np.isnan(run_xfoil([case], tmp_path / "log")[0].results).all()


@needs_xfoil
@pytest.mark.parametrize(
    ("re", "asked"),
    [
        (6e4, {}),
        (5e5, {"ncrit": 3}),
        (2e6, {"trip": (0.1, 0.3)}),
        (5e6, {"mach": 0.45}),
        (1e6, {"flap": 12, "hinge": 0.7}),
    ],
)
def test_the_shipped_model_follows_xfoil_into_each_condition(tmp_path, re, asked):
    outline, alpha = naca_coordinates("3311"), [0, 2, 4]
    flow = Conditions.of(
        alpha, re, asked.get("ncrit", 9), *asked.get("trip", (1, 1)), asked.get("mach", 0)
    )
    case = Case(outline, flow, asked.get("flap", 0), asked.get("hinge", 0.75))
    (truth,) = run_xfoil([case], tmp_path / "journal")
    polar = flowuq.polar(outline, re, alpha, reference="xfoil", **asked)
    errors = np.abs(polar[list(xfoil.RESULTS)].to_numpy() - truth.results)
    errors[:, 1] /= truth.results[:, 1]
    np.testing.assert_array_less(errors.mean(0), [0.03, 0.06, 0.006, 0.06, 0.06])

    surface = flowuq.polar(outline, re, 2, cp=True, reference="xfoil", **asked)
    top = surface.query("side == 'upper' and 0.05 < x < 0.95")
    # XFOIL's edge speed is compressible, so Cp follows from the isentropic law.
    speed = np.interp(top["x"], truth.nodes[70::-1, 0], truth.layer[1, 70::-1, 0].astype(float))
    square = max(asked.get("mach", 0), 1e-3) ** 2
    cp = ((1 + 0.2 * square * (1 - speed**2)) ** 3.5 - 1) / (0.7 * square)
    assert np.abs(top["cp"] - cp).mean() < 0.04
