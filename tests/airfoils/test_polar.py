import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import flowuq
from flowuq.commands.cli import main
from flowuq.commands.polar import parse_angles
from flowuq.datamodules.examples import Series
from flowuq.polars.cases import POINTS, Cases
from flowuq.polars.prediction import SHIPPED_MODEL
from flowuq.solvers.airfoil.naca import naca_coordinates
from flowuq.solvers.airfoil.outline import repanel
from flowuq.solvers.airfoil.xfoil import polar_rows

ANGLES = np.arange(-8.0, 19, 2)


@pytest.mark.parametrize("name", ["0012", "23012", "23024"])
def test_the_shipped_model_agrees_with_xfoil(reference_data, name):
    rows = polar_rows((reference_data / f"lift/naca{name}_re3e6.pol").read_text())
    alpha, cl, cd, cm = rows[np.abs(rows[:, 0]) <= 14].T
    polar = flowuq.polar(f"NACA{name}", 3e6, alpha)
    assert np.abs(polar["cl"] - cl).mean() < 0.008
    assert np.abs(polar["cd"] / cd - 1).mean() < 0.03
    assert np.abs(polar["cm"] - cm).mean() < 0.002
    assert ((polar["cl_lower"] < cl) & (cl < polar["cl_upper"])).mean() >= 0.85
    assert not polar["outside_training"].any()


def test_a_mirror_negates_lift_and_moment_and_keeps_drag():
    outline = naca_coordinates("4412", 121)
    polar, mirrored = (flowuq.polar(outline * (1, s), 1e6, s * ANGLES) for s in (1, -1))
    negated = ["cl", "cm", "cl_panel", "cl_lower"]
    np.testing.assert_allclose(polar[negated], -mirrored[[*negated[:3], "cl_upper"]], atol=2e-5)
    np.testing.assert_allclose(polar[["cd", "cd_std"]], mirrored[["cd", "cd_std"]], rtol=1e-3)
    assert polar["outside_training"].equals(mirrored["outside_training"])


def test_bands_widen_past_stall_and_outside_training(capsys):
    usual = flowuq.polar("2412", 1e6, [4, 19, 35])
    assert usual["cl_std"].is_monotonic_increasing
    assert usual["cl_std"][1] > 5 * usual["cl_std"][0]
    assert usual["outside_training"].tolist() == [False, False, True]
    for airfoil, reynolds, reason in [("2445", 1e6, "thickness is 0.4"), ("2412", 3e4, "Re is")]:
        strange = flowuq.polar(airfoil, reynolds, 4)
        assert strange["outside_training"].all()
        assert strange["cl_std"][0] > 3 * usual["cl_std"][0]
        assert reason in capsys.readouterr().err
    assert not flowuq.polar("2412", [2e5, 1e7], 4)["outside_training"].any()


def test_a_case_does_not_depend_on_its_company_or_its_route():
    many = flowuq.polar("2412", np.array([[5e5], [2e6]]), np.linspace(-5, 15, 700))
    alone = flowuq.polar("2412", 2e6, 15)
    np.testing.assert_allclose(many[alone.columns][-1:].astype(float), alone.astype(float), 1e-3)
    outline = repanel(naca_coordinates("2412", upright=True), POINTS - 1)[None]
    parameters = Cases(np.array([15.0]), np.array([2e6]), outline, np.array([1])).parameters()
    ((_, general),) = flowuq.load(SHIPPED_MODEL).distributions(Series(np.empty((1, 0)), parameters))
    np.testing.assert_allclose(general.mean, alone[["cl", "cd", "cm"]], atol=1e-5)


def test_every_readable_real_file_has_a_sane_polar(reference_data):
    files = set((reference_data / "airfoils").glob("*.[dt][ax]t"))
    for file in sorted(f for f in files if f.stem not in ("mh112", "tmr_nakayama_A")):
        polar = flowuq.polar(file, 1e6, [0, 4])
        assert np.isfinite(polar.to_numpy(float)).all(), file
        assert polar["outside_training"].any() or 0.2 < np.diff(polar["cl"])[0] < 0.6, file


def test_panel_lift_is_the_papers_and_survives_a_cusp(reference_data):
    theirs = pd.read_csv(reference_data / "lift/pgml_test_polars.csv")
    for name, rows in theirs.groupby("airfoil"):
        polar = flowuq.polar(reference_data / f"lift/pgml_coords_{name}.csv", 3e6, rows["alpha"])
        np.testing.assert_allclose(polar["cl_panel"], rows["cl_panel"], atol=0.002)
    circle = -0.05 + 0.1j + (1.05 - 0.1j) * np.exp(1j * np.linspace(0, 2 * np.pi, 161))
    joukowski = circle + 1 / circle
    exact = 8 * np.pi * 0.1 / np.ptp(joukowski.real)
    polar = flowuq.polar(np.column_stack([joukowski.real, joukowski.imag]), 1e6, 0)
    assert polar["cl_panel"][0] == pytest.approx(exact, abs=0.005)


def test_the_command_writes_a_table_and_a_picture(tmp_path):
    out, plot = tmp_path / "polar.csv", tmp_path / "polar.png"
    main(["polar", "NACA2412", "--re=3e6", "--alpha=-10:15:1", f"--out={out}", f"--plot={plot}"])
    table = pd.read_csv(out)
    bands = [
        f"{name}{end}" for name in ("cl", "cd", "cm") for end in ("", "_std", "_lower", "_upper")
    ]
    assert list(table) == ["alpha", *bands[:4], "cl_panel", "outside_training", *bands[4:]]
    assert table["alpha"].tolist() == list(range(-10, 16))
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_the_command_imports_nothing_of_training():
    command = [sys.executable, "-X", "importtime", "-m", "flowuq", "polar", "0012", "--re", "1e6"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert len(pd.read_csv(io.StringIO(done.stdout))) == 26
    assert not re.findall(r"\| +(pytorch_lightning|hydra|matplotlib|scipy|numba)\n", done.stderr)


def test_ranges_include_their_stop():
    assert parse_angles("0:0.3:0.1") == [0, 0.1, 0.2, 0.3]
    assert parse_angles("2:-2:-2") == [2, 0, -2]
    assert parse_angles("-1,2.5") == [-1, 2.5]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("2412 --re 3", "Re is 3"),
        ("2412 --re nan", "Re is nan"),
        ("2412 --re 1e6 --alpha 0:5:0", "start:stop:step"),
        ("2412 --re 1e6 --alpha 5:0:1", "0 angles"),
        ("2412 --re 1e6 --alpha 0:5:1e-9", "at most"),
        ("2412 --re 1e6 --alpha 90", "within ±45"),
        ("2412 --re 1e6 --level 95", "between 0 and 1"),
        ("2412 --re 1e6 --plot polar.doc", ".png"),
        ("2412 --re 1e6 --run nowhere", "nowhere"),
        ("wing.dat --re 1e6 -o wing.dat", "one of the inputs"),
    ],
)
def test_bad_arguments_are_named(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt(Path("wing.dat"), naca_coordinates("0012"))
    with pytest.raises(SystemExit, match=message):
        main(["polar", *arguments.split()])
