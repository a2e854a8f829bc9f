from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import flowuq
from flowuq.commands.cli import main
from flowuq.polars.airfoil_model import shipped
from flowuq.polars.fitting import tunnel_level
from flowuq.solvers.airfoil.naca import naca_coordinates

ANGLES = np.arange(-4.0, 11)


def test_ladsons_tripped_section_lies_in_the_bands(reference_data):
    file = reference_data / "lift/CLCD_Ladson_expdata.dat"
    alpha, cl, cd = np.loadtxt(file, comments=("#", "variables", "zone")).T
    polar = flowuq.polar("0012", 6e6, alpha, trip=0.05, mach=0.15)
    for name, measured in ("cl", cl), ("cd", cd):
        inside = (polar[f"{name}_lower"] < measured) & (measured < polar[f"{name}_upper"])
        assert inside[alpha < 17.5].mean() >= 0.85
        assert inside[alpha > 17.5].mean() >= 0.8
    assert np.abs(polar["cl"] - cl)[alpha < 11].mean() < 0.05


@pytest.mark.parametrize("re", [1e5, 1e6, 5e6])
def test_a_deeply_stalled_section_has_its_measured_loads(re):
    # NACA 0015, from Sheldahl and Klimas (1981), SAND80-2114.
    polar = flowuq.polar("0015", re, [30, 35, 40, 45])
    for name, measured in ("cl", [0.855, 0.98, 1.035, 1.05]), ("cd", [0.57, 0.745, 0.92, 1.075]):
        assert pd.Series(measured).between(polar[f"{name}_lower"], polar[f"{name}_upper"]).all()
        np.testing.assert_allclose(polar[name], measured, rtol=0.35)
    assert (polar["cd_upper"] < 6 * polar["cd_lower"]).all()


def test_measured_pressures_lie_in_the_bands(reference_data):
    taps = pd.read_csv(reference_data / "tunnel/naca0012_cp.csv")
    taps = taps.query("mach == 0.3 and -5 < alpha < 9 and x > 0.02").copy()
    for (alpha, side), rows in taps.groupby(["alpha", "side"]):
        ours = flowuq.polar("0012", 3e6, alpha, mach=0.3, cp=True)
        ours = ours[ours["side"] == side].sort_values("x")
        for name in ("cp", "cp_lower", "cp_upper"):
            taps.loc[rows.index, f"our_{name}"] = np.interp(rows["x"], ours["x"], ours[name])
    assert np.abs(taps["our_cp"] - taps["cp"]).mean() < 0.07
    assert taps["cp"].between(taps["our_cp_lower"], taps["our_cp_upper"]).mean() > 0.9
    assert (taps["our_cp_upper"] - taps["our_cp_lower"]).mean() < 0.3


@pytest.mark.parametrize(
    "far", [{"re": 1.2e6}, {"airfoil": "2432"}, {"mach": 0.5}, {"alpha": 25}, {"flap": 15}]
)
def test_bands_widen_where_nothing_was_measured(far):
    near = {"airfoil": "2412", "re": 6e6, "alpha": 2}
    usual, wide = flowuq.polar(**near).iloc[0], flowuq.polar(**near | far).iloc[0]
    assert wide["cl_std"] > 1.2 * usual["cl_std"]
    assert wide["cd_std"] / wide["cd"] > 1.2 * usual["cd_std"] / usual["cd"]


def facility(airfoils, re=1e6):
    """A made-up tunnel that reads lift 8% low and drag 25% high."""
    table = flowuq.polar(airfoils, re, ANGLES)[["airfoil", "alpha", "cl", "cd"]]
    noise = np.random.default_rng(0).normal(size=(2, len(table)))
    cl, cd = 0.92 * table["cl"] + 0.005 * noise[0], table["cd"] * (1.25 + 0.02 * noise[1])
    return table.assign(re=re, cl=cl, cd=cd)


def test_one_airfoils_polar_teaches_the_tunnel_for_others(tmp_path):
    measured, out = facility(["naca2412"]), tmp_path / "mine"
    measured.loc[3, "cl"] += 1  # a slip of the pen
    measured.to_csv(tmp_path / "polars.csv", index=False)
    main(["adapt", str(tmp_path / "polars.csv"), "-o", str(out)])
    other = facility(["naca4415"])
    before, after = (flowuq.polar("naca4415", 1e6, ANGLES, run=run) for run in (None, out))
    for name in ("cl", "cd"):
        errors = [np.abs(polar[name] - other[name]).mean() for polar in (before, after)]
        assert errors[1] < 0.55 * errors[0]
        assert other[name].between(after[f"{name}_lower"], after[f"{name}_upper"]).all()
    np.testing.assert_allclose(after[["cm", "cm_std"]], before[["cm", "cm_std"]])

    out.write_bytes(out.read_bytes()[:-9])
    with pytest.raises(flowuq.FlowUQError, match="damaged"):
        flowuq.polar("naca4415", 1e6, 0, run=out)
    with pytest.raises(SystemExit, match="one of the inputs"):
        main(["adapt", str(tmp_path / "polars.csv"), "-o", str(tmp_path / "polars.csv")])


def test_a_facility_that_agrees_with_xfoil_undoes_the_discrepancy(tmp_path):
    asked = {"re": 6e6, "alpha": ANGLES, "trip": 0}
    measured = flowuq.polar(["0012", "2415", "23012"], **asked, reference="xfoil").assign(re=6e6)
    measured.to_csv(tmp_path / "polars.csv", index=False)
    runs = None, flowuq.adapt(tmp_path / "polars.csv", trip=0)
    truth = flowuq.polar("4412", **asked, reference="xfoil")["cd"]
    before, after = (
        np.abs(flowuq.polar("4412", **asked, run=r)["cd"] - truth).mean() for r in runs
    )
    assert after < 0.3 * before


def test_adapting_knows_a_trip_from_a_facility(tmp_path):
    clean, tripped = (flowuq.polar(["0012"], 2e6, ANGLES, trip=trip) for trip in (None, 0.1))
    table = pd.concat([clean.assign(tripped="no"), tripped.assign(tripped="yes")]).assign(re=2e6)
    table.to_csv(tmp_path / "polars.csv", index=False)
    with pytest.raises(flowuq.FlowUQError, match="line 17 is tripped, but not where"):
        flowuq.adapt(tmp_path / "polars.csv")
    after = flowuq.polar("0012", 2e6, ANGLES, run=flowuq.adapt(tmp_path / "polars.csv", trip=0.1))
    np.testing.assert_allclose(after["cd"], clean["cd"], rtol=1e-6)
    assert (after["cd_std"] < clean["cd_std"]).all()


def test_drag_in_counts_is_refused(tmp_path):
    table = facility(["naca2412"])
    table.assign(cd=1e4 * table["cd"]).to_csv(tmp_path / "polars.csv", index=False)
    with pytest.raises(flowuq.FlowUQError, match=r"cd is typically.*not counts"):
        flowuq.adapt(tmp_path / "polars.csv")


def test_a_discrepancy_and_the_scatter_between_airfoils_are_learnt(monkeypatch):
    small = replace(tunnel_level.SCHEDULE, members=5, width=8, steps=150, batch=64)
    monkeypatch.setattr(tunnel_level, "SCHEDULE", small)
    monkeypatch.setattr(tunnel_level, "CLUSTERS", 8)
    names = [f"{camber}4{thickness}" for camber in range(1, 5) for thickness in range(10, 20)]
    outlines = {name: naca_coordinates(name, 61) for name in names}
    table = flowuq.polar(outlines, 1e6, ANGLES, reference="xfoil")
    # Each wind-tunnel model has an error of its own, which no other airfoil tells.
    own = np.random.default_rng(0).normal(0, 0.05, len(names)).repeat(len(ANGLES))
    table = table.assign(re=1e6, trip_top=1, trip_bottom=1, cl=0.75 * table["cl"] + own)
    tested = table["airfoil"].isin(names[::3])
    level = tunnel_level.fit_tunnel_level(shipped().xfoil, table[~tested], outlines)
    polar = flowuq.polar(outlines, 1e6, ANGLES, replace(shipped(), tunnel=level))
    assert np.abs(polar["cl"] - table["cl"])[tested].mean() < 0.06
    assert polar["cl_std"][tested].median() == pytest.approx(0.05, rel=0.4)
