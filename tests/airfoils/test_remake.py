import shutil
from dataclasses import replace

import numpy as np
import pytest

import flowuq
from flowuq.polars import remake
from flowuq.polars.fitting import tunnel_level
from flowuq.polars.fitting.measurements import reference_measurements
from flowuq.solvers.airfoil.naca import naca_coordinates

NOTES = {
    "clean": (1, 1),
    "": (0, 0),
    'Zigzag trip (h = 0.023") @ 2% u.s. & 5% l.s.': (0.02, 0.05),
    "plain trip @ x/c = 40% (h/c = 0.2%; w/c = 0.9%)": (0.4, 1),
}


@pytest.fixture
def measured(tmp_path, monkeypatch):
    """A made-up tunnel, laid out as the reference data is."""
    folder, names = tmp_path / "tunnel", [f"{camber}4{12 + camber}" for camber in range(1, 7)]
    (folder / "coords").mkdir(parents=True)
    for name in names:
        np.savetxt(folder / f"coords/naca{name}.dat", naca_coordinates(name, 61))
    table = flowuq.polar([f"naca{name}" for name in names], 2e6, np.arange(-4.0, 12))
    table = table.assign(re=2e6, note="clean")
    table.loc[: len(NOTES) - 1, "note"] = list(NOTES)
    table["tripped"] = (table["note"] != "clean").astype(int)
    table.to_csv(folder / "polars.csv", index=False)
    monkeypatch.setenv("FLOWUQ_REFERENCE_DATA", str(tmp_path))


def test_a_trips_place_is_not_confused_with_its_size(measured):
    table, _ = reference_measurements()
    np.testing.assert_allclose(table[["trip_top", "trip_bottom"]][:4], list(NOTES.values()))


@pytest.mark.skipif(not (shutil.which("xfoil") and shutil.which("Xvfb")), reason="needs XFOIL")
def test_a_small_model_is_remade_from_nothing(measured, tmp_path, monkeypatch):
    monkeypatch.setattr(remake, "SCHEDULE", replace(remake.SCHEDULE, width=8, steps=200_000))
    small = replace(tunnel_level.SCHEDULE, members=5, width=8, steps=100, batch=32)
    monkeypatch.setattr(tunnel_level, "SCHEDULE", small)
    monkeypatch.setattr(tunnel_level, "CLUSTERS", 4)
    remake.main(["model", "--share", "0.0002", "-o", str(tmp_path / "model")])
    asked = {"airfoil": "3415", "re": 2e6, "alpha": [0, 4, 8]}
    remade, truth = flowuq.polar(**asked, run=tmp_path / "model"), flowuq.polar(**asked)
    np.testing.assert_allclose(remade["cl"], truth["cl"], atol=0.1)
    np.testing.assert_allclose(remade["cd"], truth["cd"], rtol=0.3)
    assert np.isfinite(flowuq.polar(**asked, run=tmp_path / "model", cp=True)["cp_upper"]).all()


def test_a_small_model_never_replaces_the_shipped_one(capsys):
    with pytest.raises(SystemExit):
        remake.main(["model", "--share", "0.1"])
    assert "needs --out" in capsys.readouterr().err
