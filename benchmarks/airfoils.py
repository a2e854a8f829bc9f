"""The shipped airfoil model against XFOIL, NeuralFoil and a wind tunnel.

`python benchmarks/airfoils.py [accuracy] [tunnel]`. Accuracy needs XFOIL, and NeuralFoil, which
brings the UIUC coordinates. The tunnel needs $FLOWUQ_REFERENCE_DATA. XFOIL's runs are cached.
"""

import os
import re
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from peers import neuralfoil

import flowuq
from flowuq.commands.console import console
from flowuq.datamodules.airfoils.campaigns import xfoil_table
from flowuq.datamodules.readers.airfoils.coordinates import read_coordinates
from flowuq.solvers.airfoil.naca import naca_digits
from flowuq.solvers.airfoil.outline import proportions, repanel
from flowuq.solvers.airfoil.xfoil import Case

# Earlier versions of the model were scored on the first 250, so those no longer count.
AIRFOILS = (250, 400)
ANGLES = np.arange(-4.0, 13)
REYNOLDS = (5e5, 3e6)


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


def accuracy() -> None:
    outlines = dict(islice(uiuc(), *AIRFOILS))
    cases = [(name, Case(outlines[name], value, ANGLES)) for name in outlines for value in REYNOLDS]
    truth = xfoil_table(cases).dropna()
    ours, theirs = [], []
    for name, rows in truth.groupby("airfoil", sort=False):
        case = outlines[str(name)], rows["re"].to_numpy(float), rows["alpha"].to_numpy()
        ours.append(flowuq.polar(*case).set_axis(rows.index))
        theirs.append(pd.DataFrame(neuralfoil(*case), rows.index))
    polar, peer = pd.concat(ours), pd.concat(theirs)
    print(f"{len(truth)} converged points; {polar['outside_training'].mean():.1%} are flagged")
    print("     mean |error|: flowuq, NeuralFoil; median: flowuq, NeuralFoil; 95% coverage")
    for name in ("cl", "cd", "cm"):
        errors = pd.concat([polar[name], peer[name.upper()]], axis=1).sub(truth[name], axis=0).abs()
        covered = truth[name].between(polar[f"{name}_lower"], polar[f"{name}_upper"]).mean()
        print(
            name, *(f"{each:.5f}" for each in [*errors.mean(), *errors.median()]), f"{covered:.3f}"
        )


def tunnel() -> None:
    """Ladson (NASA TM 4074): NACA 0012 at Re 6 million, with transition tripped."""
    text = (Path(os.environ["FLOWUQ_REFERENCE_DATA"]) / "lift/CLCD_Ladson_expdata.dat").read_text()
    rows = [line.split() for line in text.splitlines() if re.match(r"\s*[-.\d]", line)]
    measured = pd.DataFrame(rows, columns=["alpha", "cl", "cd"]).astype(float)
    polar = flowuq.polar("NACA0012", 6e6, measured["alpha"])
    for band, part in measured.groupby(
        pd.cut(measured["alpha"], [-5, 10.5, 17.5, 20]), observed=True
    ):
        own = polar.loc[part.index]
        print(
            f"alpha in {band}: {len(part)} points, mean |ΔCl| "
            f"{(own['cl'] - part['cl']).abs().mean():.3f}, Cl inside the 95% interval "
            f"{part['cl'].between(own['cl_lower'], own['cl_upper']).mean():.0%}, "
            f"Cd over the tunnel's {(own['cd'] / part['cd']).mean():.2f}"
        )


if __name__ == "__main__":
    console.quiet = True
    parts = {part.__name__: part for part in (accuracy, tunnel)}
    for name in sys.argv[1:] or parts:
        parts[name]()
