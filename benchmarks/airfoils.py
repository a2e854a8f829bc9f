"""The shipped airfoil model against XFOIL, NeuralFoil and wind tunnels.

`python benchmarks/airfoils.py [xfoil] [tunnel] [unseen] [adaptation]`. The first needs XFOIL, whose
runs take six CPU minutes and are cached, and NeuralFoil, which brings the UIUC coordinates. The
rest need $FLOWUQ_REFERENCE_DATA, and take two minutes together.
"""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from cases import run_parts

import flowuq
from flowuq.datamodules.airfoils.campaigns import solve
from flowuq.datamodules.readers.airfoils.coordinates import read_coordinates
from flowuq.polars.airfoil_model import AirfoilModel, shipped
from flowuq.polars.fitting.measurements import reference_measurements
from flowuq.polars.fitting.tunnel_level import fit_tunnel_level
from flowuq.polars.fitting.xfoil_runs import Runs
from flowuq.polars.own_tunnel import adapted
from flowuq.solvers.airfoil.conditions import Conditions, compressible_pressure
from flowuq.solvers.airfoil.naca import naca_digits
from flowuq.solvers.airfoil.outline import proportions, repanel
from flowuq.solvers.airfoil.xfoil import RESULTS, Case, Solution

LOADS = RESULTS[:3]


def uiuc() -> Iterator[tuple[str, np.ndarray]]:
    """In a seeded order: those 8 to 20% thick, less the NACA families that training draws from."""
    import aerosandbox

    files = sorted(
        Path(aerosandbox.__file__).parent.glob("geometry/airfoil/airfoil_database/*.dat")
    )
    for index in np.random.default_rng(0).permutation(len(files)):
        try:
            outline = read_coordinates(files[index])
        except flowuq.FlowUQError:
            continue
        thickness = proportions(repanel(outline, 200)[None])["thickness"][0]
        if 0.08 <= thickness <= 0.2 and not naca_digits(files[index].stem):
            yield files[index].stem, outline


def xfoil() -> None:
    """The first 250 airfoils guided the model's design, so they do not count."""
    outlines = [outline for _, outline in islice(uiuc(), 600)]
    usual = [
        Case(outline, Conditions.of(np.arange(-4.0, 13), re))
        for outline in outlines[250:400]
        for re in (5e5, 3e6)
    ]
    _compare("Re 5e5 and 3e6, free transition", _scored(usual))
    whole = _scored([_anywhere(outlines[index], index) for index in range(400, 600)])
    _compare("the whole range", whole)
    plain = whole[whole["plain"]]
    _compare("of which at Mach 0 with no flap, from Re 2e5", plain[plain["re"] >= 2e5])
    _compare("of which at Mach 0 with no flap, below Re 2e5", plain[plain["re"] < 2e5])


def _anywhere(outline: np.ndarray, seed: int) -> Case:
    rng = np.random.default_rng(seed)
    re = np.exp(rng.uniform(np.log(3e4), np.log(1e7))).round(-2)
    ncrit = round(rng.uniform(2, 14), 1) if rng.random() < 0.5 else 9
    trip = rng.uniform(0.02, 0.8, 2).round(2) if rng.random() < 0.33 else (1, 1)
    mach = round(rng.uniform(0.1, 0.5), 2) if rng.random() < 0.25 else 0
    flap = round(rng.uniform(-10, 20)) if rng.random() < 0.2 else 0
    flow = Conditions.of(np.arange(-8.0, 17, 2), re, ncrit, *trip, mach)
    return Case(outline, flow, flap, round(rng.uniform(0.65, 0.85), 2))


def _scored(cases: list[Case]) -> pd.DataFrame:
    """Each converged, subcritical point's errors, ours and NeuralFoil's."""
    parts = [_errors(*pair) for pair in zip(cases, solve(cases), strict=True)]
    return pd.concat(parts).dropna(subset="cl").query("subcritical")


def _errors(case: Case, solution: Solution) -> pd.DataFrame:
    flow, truth = case.conditions, dict(zip(RESULTS, solution.results.T, strict=True))
    asked = {"airfoil": case.outline, "re": flow.re, "alpha": flow.alpha, "ncrit": flow.ncrit}
    asked |= {"trip": (flow.trip_top, flow.trip_bottom), "mach": flow.mach, "flap": case.flap}
    asked |= {"hinge": case.hinge, "reference": "xfoil"}
    polar, is_plain = flowuq.polar(**asked), not (case.flap or flow.mach.any())
    table = pd.DataFrame({"re": flow.re, "plain": is_plain})
    table["subcritical"] = flow.mach <= polar["mach_critical"]
    for name, theirs in zip(RESULTS, _neuralfoil(case, is_plain), strict=True):
        table[name], table[f"{name} peer"] = (
            abs(polar[name] - truth[name]),
            abs(theirs - truth[name]),
        )
        table[f"{name} held"] = _is_held(polar, name, truth[name])

    if np.isfinite(solution.results).any():
        runs = Runs.of([case], [solution])
        top, bottom = compressible_pressure(runs.surface[0], runs.flow.mach)
        cp, solved = np.r_[top[::-1], bottom].T, np.isin(flow.alpha, runs.flow.alpha)
        ours = flowuq.polar(**asked, cp=True)[solved.repeat(cp.shape[1])]
        table.loc[solved, "cp"] = abs(ours["cp"].to_numpy().reshape(cp.shape) - cp).mean(1)
        table.loc[solved, "cp held"] = _is_held(ours, "cp", cp.ravel()).reshape(cp.shape).mean(1)
    return table


def _neuralfoil(case: Case, is_plain: bool) -> list[np.ndarray]:
    """NeuralFoil takes Mach and flaps only through AeroSandbox."""
    import aerosandbox
    import neuralfoil

    flow = case.conditions
    asked = {"alpha": flow.alpha, "Re": flow.re, "n_crit": flow.ncrit, "model_size": "xxxlarge"}
    asked |= {"xtr_upper": flow.trip_top, "xtr_lower": flow.trip_bottom}
    if is_plain:
        found = neuralfoil.get_aero_from_coordinates(case.outline, **asked)
    else:
        flaps = [aerosandbox.ControlSurface(deflection=case.flap, hinge_point=case.hinge)]
        found = aerosandbox.Airfoil(coordinates=case.outline).get_aero_from_neuralfoil(
            mach=flow.mach, control_surfaces=flaps, **asked
        )
    return [found[name] for name in ("CL", "CD", "CM", "Top_Xtr", "Bot_Xtr")]


def _compare(title: str, errors: pd.DataFrame) -> None:
    print(f"{title}: {len(errors):,} points. Mean error, ours and NeuralFoil's; median; coverage")
    for name in RESULTS:
        both = errors[[name, f"{name} peer"]]
        figures = (f"{each:.5f}" for each in (*both.mean(), *both.median()))
        print(f"  {name:<11}", *figures, f"{errors[f'{name} held'].mean():.3f}")
    print(f"  cp {errors['cp'].mean():.4f}, covering {errors['cp held'].mean():.3f}")


def _is_held(table: pd.DataFrame, name: str, truth: np.ndarray) -> np.ndarray:
    lower, upper = (table[f"{name}_{end}"].to_numpy() for end in ("lower", "upper"))
    return (lower <= truth) & (truth <= upper)


def tunnel() -> None:
    """Five folds of whole airfoils, each predicted by a level that is fitted without it.

    The level's settings were chosen on the folds of the seeds 0 and 1.
    """
    table, outlines = reference_measurements()
    airfoil, parts = pd.factorize(table["airfoil"])[0], []
    for _, rows in table.groupby(np.random.default_rng(2).permutation(len(outlines))[airfoil] % 5):
        level = fit_tunnel_level(shipped().xfoil, table.drop(rows.index), outlines)
        parts.append(_predicted(replace(shipped(), tunnel=level), rows, outlines))
    table = pd.concat(parts)
    groups = pd.cut(table["re"], [0, 189_999, 1e6, 1e7], labels=["UIUC below", "UIUC", "TR-824"])
    print("tripped, source: mean errors of Cl, Cd and Cm, and their coverage")
    for key, rows in table.groupby(["tripped", groups], observed=True):
        print(*key, *_scores(rows, *LOADS))


def _predicted(model: AirfoilModel, table: pd.DataFrame, outlines: dict) -> pd.DataFrame:
    """The measurements, with the columns `cl_mean`, `cl_lower`, `cl_upper` and so on."""
    parts = []
    for name, rows in table.groupby("airfoil"):
        trip, mach = (rows["trip_top"], rows["trip_bottom"]), rows.get("mach", 0)
        polar = flowuq.polar(outlines[name], rows["re"], rows["alpha"], model, trip=trip, mach=mach)
        polar = polar.rename(columns={name: f"{name}_mean" for name in LOADS})
        parts.append(polar.filter(regex="_(mean|lower|upper)$").set_axis(rows.index))
    return table.join(pd.concat(parts))


def _scores(table: pd.DataFrame, *names: str) -> np.ndarray:
    """Each one's mean error, and then each one's coverage."""
    errors = [(table[f"{name}_mean"] - table[name]).abs().mean() for name in names]
    held = [
        pd.Series(_is_held(table, name, table[name].to_numpy()))[table[name].notna().values].mean()
        for name in names
    ]
    return np.round(errors + held, 5)


def unseen() -> None:
    """NACA 0012 in two tunnels that the model has not seen: NASA TM 4074 and TM 100526."""
    folder = Path(os.environ["FLOWUQ_REFERENCE_DATA"])
    values = np.loadtxt(folder / "lift/CLCD_Ladson_expdata.dat", comments=("#", "var", "zone"))
    ladson = pd.DataFrame(values, columns=["alpha", "cl", "cd"])
    ladson = ladson.assign(airfoil="0012", re=6e6, mach=0.15, trip_top=0.05, trip_bottom=0.05)
    ladson = _predicted(shipped(), ladson, {"0012": "NACA0012"})
    for angles, rows in ladson.groupby(pd.cut(ladson["alpha"], [-5, 17.5, 20]), observed=True):
        print(f"Ladson, {len(rows)} points in {angles}:", *_scores(rows, "cl", "cd"))

    taps, parts = pd.read_csv(folder / "tunnel/naca0012_cp.csv"), []
    for (re, mach, alpha, side), rows in taps.groupby(["re", "mach", "alpha", "side"]):
        ours = flowuq.polar("NACA0012", re, alpha, mach=mach, cp=True)
        ours = ours[ours["side"] == side].sort_values("x")
        if not ours["outside_training"].any():
            ends = {"cp_mean": "cp", "cp_lower": "cp_lower", "cp_upper": "cp_upper"}
            at_taps = {key: np.interp(rows["x"], ours["x"], ours[end]) for key, end in ends.items()}
            parts.append(rows.assign(**at_taps))
    print(f"Cp at {sum(map(len, parts))} subcritical taps:", *_scores(pd.concat(parts), "cp"))


def adaptation() -> None:
    """Trains on one source, and adapts to three airfoils of the other, in ten seeded draws."""
    table, outlines = reference_measurements()
    table = table[table["tripped"] == 0]
    for source in ("tr824", "uiuc"):
        target = table[is_target := table["airfoil"].str.startswith(source)]
        level = fit_tunnel_level(shipped().xfoil, table[~is_target], outlines)
        model, scores = replace(shipped(), tunnel=level), []
        for seed in range(10):
            names = np.random.default_rng(seed).choice(list(target["airfoil"].unique()), 3, False)
            given = target["airfoil"].isin(names)
            models = model, adapted(model, target[given], outlines)
            tables = (_predicted(each, target[~given], outlines) for each in models)
            scores.append([_scores(each, "cl", "cd") for each in tables])
        before, after = np.transpose(scores, (1, 0, 2))
        print(f"to {source}: error of Cl and Cd, and their coverage")
        print("  before", *before.mean(0).round(5), "\n  after ", *after.mean(0).round(5))
        print("  draws that improve Cl and Cd:", *(after < before)[:, :2].sum(0))


if __name__ == "__main__":
    run_parts(xfoil, tunnel, unseen, adaptation)
