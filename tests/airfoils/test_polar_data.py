import shutil

import numpy as np
import pandas as pd
import pytest

from flowuq.datamodules.airfoils.campaigns import paper_cases
from flowuq.datamodules.sources.airfoil_polars import PAPER_TABLE
from flowuq.errors import FlowUQError
from flowuq.experiment.config import component
from flowuq.solvers.airfoil import xfoil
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
    (polar,) = run_xfoil([case], tmp_path / "journal")
    shipped = pd.read_csv(PAPER_TABLE).query(f"airfoil == {name!r}")
    np.testing.assert_allclose(polar, shipped[list(xfoil.COLUMNS)], atol=2e-3)


@needs_xfoil
def test_xfoil_solves_a_dense_outline_and_resumes_after_a_kill(tmp_path, monkeypatch):
    cases = [Case(naca_coordinates("0012", n), 3e6, np.array([4.0])) for n in (161, 1601)]
    journal = tmp_path / "journal"
    run_xfoil(cases[:1], journal)
    journal.write_text(journal.read_text() + '\n["cut sh')
    polars = run_xfoil(cases, journal, workers=2)
    assert [polar[0, 1] for polar in polars] == pytest.approx([0.4424] * 2, abs=2e-3)
    monkeypatch.setenv("PATH", str(tmp_path))
    np.testing.assert_array_equal(run_xfoil(cases, journal), polars)
    with pytest.raises(FlowUQError, match="apt install"):
        run_xfoil(cases, tmp_path / "another")


@needs_xfoil
@pytest.mark.parametrize("behaviour", ["exit 0", "kill -FPE $$", "exec sleep 60"])
def test_a_failing_xfoil_leaves_unconverged_points(tmp_path, monkeypatch, behaviour):
    (tmp_path / "xfoil").write_text(f"#!/bin/sh\n{behaviour}\n")
    (tmp_path / "xfoil").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(xfoil, "WALL_SECONDS", 0.2)
    (polar,) = run_xfoil([Case(naca_coordinates("0012"), 3e6, np.array([2.0]))], tmp_path / "log")
    np.testing.assert_array_equal(polar, [[2, np.nan, np.nan, np.nan]])
