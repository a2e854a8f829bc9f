import io
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import flowuq
from flowuq.commands.cli import main
from flowuq.commands.polar import parse_angles
from flowuq.datamodules.readers.airfoils.polar_files import read_polar_table
from flowuq.polars.airfoil_model import SHIPPED_MODEL
from flowuq.solvers.airfoil.conditions import critical_mach
from flowuq.solvers.airfoil.naca import naca_coordinates

ANGLES = np.arange(-8.0, 19, 2)
REFERENCES = ("tunnel", "xfoil")


@pytest.mark.parametrize("name", ["0012", "23012", "23024"])
def test_the_shipped_model_agrees_with_xfoil(reference_data, name):
    rows, _ = read_polar_table(reference_data / f"lift/naca{name}_re3e6.pol", None)
    alpha, cl, cd, cm = rows.query("-14 <= alpha <= 14")[["alpha", "cl", "cd", "cm"]].to_numpy().T
    polar = flowuq.polar(f"NACA{name}", 3e6, alpha, reference="xfoil")
    assert np.abs(polar["cl"] - cl).mean() < 0.008
    assert np.abs(polar["cd"] / cd - 1).mean() < 0.03
    assert np.abs(polar["cm"] - cm).mean() < 0.002
    assert ((polar["cl_lower"] < cl) & (cl < polar["cl_upper"])).mean() >= 0.85
    assert not polar["outside_training"].any()
    assert set(polar["reference"]) == {"xfoil"}


@pytest.mark.parametrize("reference", REFERENCES)
def test_a_mirror_negates_lift_and_moment_and_keeps_drag(reference):
    outline = naca_coordinates("4412", 121)
    polar, mirrored = (
        flowuq.polar(
            outline * (1, s), 1e6, s * ANGLES, reference=reference, trip=(0.3, 1)[::s], flap=s * 5
        )
        for s in (1, -1)
    )
    negated = ["cl", "cm", "cl_panel", "cl_lower"]
    np.testing.assert_allclose(polar[negated], -mirrored[[*negated[:3], "cl_upper"]], atol=1e-9)
    kept = ["cd", "cd_std", "mach_critical", "outside_training"]
    np.testing.assert_allclose(
        polar[[*kept, "xtr_top"]].astype(float), mirrored[[*kept, "xtr_bottom"]].astype(float), 1e-8
    )


@pytest.mark.parametrize("reference", REFERENCES)
def test_tiny_steps_in_shape_and_angle_give_the_slope_of_large_ones(reference):
    outline = naca_coordinates("2412", 101)
    bump = np.column_stack([0 * outline[:, 0], np.sin(np.pi * outline[:, 0]) ** 2])

    def slopes(step):
        shapes = [outline + step * bump, outline - step * bump]
        polar = flowuq.polar(shapes, 5e5, [4 - 100 * step, 4 + 100 * step], reference=reference)
        grid = polar[["cl", "cd", "cm", "cd_upper"]].to_numpy().reshape(2, 2, -1) / step
        return np.array([np.diff(grid, axis=0).sum(1), np.diff(grid, axis=1).sum(0)])

    np.testing.assert_allclose(slopes(1e-8), slopes(1e-5), rtol=2e-3)


def test_a_polar_has_no_jumps_or_corners():
    coarse, fine = (flowuq.polar("4412", 2e5, np.arange(-5, 18, step)) for step in (0.01, 0.005))
    for name in ("cl", "cd", "cm"):
        # Halving the step quarters the second difference of a smooth curve; a corner's only halves.
        bends = [np.abs(np.diff(polar[name], 2)).max() for polar in (coarse, fine)]
        assert bends[0] > 3.3 * bends[1]


def test_bands_widen_past_stall_and_outside_training(capsys):
    usual = flowuq.polar("2412", 1e6, [4, 19, 35], reference="xfoil")
    assert usual["cl_std"].is_monotonic_increasing
    assert usual["cl_std"][1] > 3 * usual["cl_std"][0]
    assert usual["outside_training"].tolist() == [False, False, True]
    for airfoil, reynolds, reason in [("2445", 1e6, "thickness is 0.4"), ("2412", 5e3, "Re is")]:
        strange = flowuq.polar(airfoil, reynolds, 4, reference="xfoil")
        assert strange["outside_training"].all()
        assert strange["cl_std"][0] > 3 * usual["cl_std"][0]
        assert reason in capsys.readouterr().err
    assert not flowuq.polar("2412", [3e4, 1e7], 4)["outside_training"].any()


def test_flow_beyond_the_critical_mach_is_flagged(capsys):
    # NACA 0012 turns sonic at Mach 0.73, where its least Cp at Mach 0 is −0.41.
    assert critical_mach(np.sqrt(1.41)) == pytest.approx(0.73, abs=0.005)
    polar = flowuq.polar("0012", 6e6, 0, mach=[0.3, 0.7, 0.76])
    np.testing.assert_allclose(polar["mach_critical"], 0.73, atol=0.015)
    assert polar["outside_training"].tolist() == [False, False, True]
    assert "above the critical" in capsys.readouterr().err


@pytest.mark.parametrize("reference", REFERENCES)
def test_pressures_integrate_to_the_lift(reference):
    asked = {"airfoil": "4412", "re": 3e6, "alpha": [-2, 6], "mach": 0.2, "reference": reference}
    for lift, (alpha, rows) in zip(
        flowuq.polar(**asked)["cl"], flowuq.polar(**asked, cp=True).groupby("alpha"), strict=True
    ):
        force = np.trapezoid(rows["cp"], rows["x"] + 1j * rows["y"])
        assert (force * np.exp(-1j * np.radians(alpha))).real == pytest.approx(lift, abs=0.02)
        assert rows["cp"].between(rows["cp_lower"], rows["cp_upper"]).all()


def test_a_case_does_not_depend_on_its_company():
    shapes = ["0012", naca_coordinates("6409", 81), "2412"]
    many = flowuq.polar(shapes, [[5e5], [2e6]], np.linspace(-5, 15, 200), mach=0.1)
    assert many["airfoil"][::400].tolist() == ["0012", 1, "2412"]
    alone = flowuq.polar("2412", 2e6, 15, mach=0.1)
    pd.testing.assert_frame_equal(many[alone.columns][-1:].reset_index(drop=True), alone, rtol=1e-9)
    named = flowuq.polar({"root": shapes[1].tolist(), "tip": "2412"}, 2e6, 15, mach=0.1)
    assert named["airfoil"].tolist() == ["root", "tip"]
    np.testing.assert_allclose(named["cd"], many["cd"][799::400], 1e-9)


def test_the_shipped_model_is_small():
    assert SHIPPED_MODEL.stat().st_size < 10e6


def test_every_readable_real_file_has_a_sane_polar(reference_data):
    files = set((reference_data / "airfoils").glob("*.[dt][ax]t"))
    for file in sorted(f for f in files if f.stem not in ("mh112", "tmr_nakayama_A")):
        polar = flowuq.polar(file, 1e6, [0, 4])
        assert np.isfinite(polar.drop(columns="reference").to_numpy(float)).all(), file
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


def test_the_command_writes_tables_and_a_picture(tmp_path):
    out, cp, plot = tmp_path / "polar.csv", tmp_path / "cp.csv", tmp_path / "polar.png"
    flow = "--re 1e6,3e6 --alpha=-2:4:3 --ncrit 5 --trip 0.1,1 --mach 0.2 --flap 5 --hinge 0.8"
    main(["polar", "NACA2412", "0009", *flow.split(), f"-o{out}", f"--cp={cp}", f"--plot={plot}"])
    asked = {"ncrit": 5, "trip": (0.1, 1), "mach": 0.2, "flap": 5, "hinge": 0.8}
    for file in out, cp:
        expected = flowuq.polar(
            ["NACA2412", "0009"], [[1e6], [3e6]], [-2, 1, 4], cp=file == cp, **asked
        )
        written = pd.read_csv(file, dtype={"airfoil": str})
        pd.testing.assert_frame_equal(written, expected, check_dtype=False, rtol=1e-5)
        assert list(written)[:3] == ["airfoil", "alpha", "re"]
        assert set(written["reference"]) == {"tunnel"}
    assert plot.read_bytes().startswith(b"\x89PNG")
    with pytest.raises(SystemExit, match="not an earlier polar"):
        main(["polar", "0009", "--re=1e6", f"-o{cp}"])


def test_a_name_that_a_spreadsheet_would_run_stays_text(tmp_path):
    flowuq.polar({"=1+1": "0012"}, 1e6, 0, cp=tmp_path / "cp.csv")
    assert set(pd.read_csv(tmp_path / "cp.csv")["airfoil"]) == {"'=1+1"}


def test_the_command_imports_nothing_of_training():
    command = [sys.executable, "-X", "importtime", "-m", "flowuq", "polar", "0012", "--re", "1e6"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert len(pd.read_csv(io.StringIO(done.stdout))) == 26
    assert not re.findall(r"\| +(torch|hydra|matplotlib)\n", done.stderr)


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
        ("2412 --re 1e6;2e6", "a list such as"),
        ("2412 --re 1e6 --trip 5,5", "trip_top is 5"),
        ("2412 --re 1e6 --mach 1.2", "mach is 1.2"),
        ("2412 --re 1e6 --ncrit=-1", "ncrit is -1"),
        ("2412 --re 1e6 --flap 10 --hinge 75", "hinge is 75"),
        ("2412 --re 1e6 --hinge 0.7", "needs a deflection"),
        ("2412 tail.dat --re 1e6", "tail.dat is not a file"),
        ("2412 --re 1e6 -o a.csv --cp a.csv", "one file"),
        ("2412 --re 1e6 --run wing.dat", "not a model"),
        ("2412 --re 1e6 --run . --mach 0.2", "cannot take mach"),
        ("2412 --re 1e6 --run . --reference xfoil", "what it was trained on"),
        ("2412 --re 1e6 --run . --cp cp.csv", "no pressures"),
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


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"airfoil": []}, "0 cases"),
        ({"airfoil": None}, "a list of these"),
        ({"airfoil": ["0012", [[0, 1], [2]]]}, "The airfoil 1 is not numbers"),
        ({"re": [1e6, 2e6, 3e6]}, "as a column"),
        ({"trip": (0.1, 0.2, 0.3)}, "top, bottom"),
        ({"reference": "flight"}, "tunnel or xfoil"),
        ({"alpha": np.zeros(200_000), "cp": "cp.csv"}, "surface points"),
    ],
)
def test_bad_keywords_are_named(changed, message):
    with pytest.raises(flowuq.FlowUQError, match=message):
        flowuq.polar(**{"airfoil": "0012", "re": 1e6, "alpha": [0, 1]} | changed)


def test_the_example_finds_a_far_better_section(request):
    example = runpy.run_path(request.config.rootpath / "examples/best_section.py")
    best = example["optimised"]()
    (before, _), (after, _) = map(example["lift_over_drag"], (0 * best, best))
    assert after > 1.4 * before
    assert not flowuq.polar(example["section"](best), 1e6, 4)["outside_training"].any()
