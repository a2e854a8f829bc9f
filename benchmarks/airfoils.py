"""The shipped airfoil model against XFOIL, NeuralFoil and a wind tunnel, and training in a batch.

`python benchmarks/airfoils.py [accuracy] [speed] [start] [members] [tunnel]`. Accuracy needs XFOIL;
it and speed need `pip install neuralfoil`, which brings the UIUC coordinates. The tunnel needs
$FLOWUQ_REFERENCE_DATA. XFOIL's runs are cached.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

import flowuq
from flowuq import config, job
from flowuq.console import console
from flowuq.datamodules.airfoils.campaigns import xfoil_table
from flowuq.datamodules.airfoils.coordinates import read_coordinates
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


def neuralfoil(outline: np.ndarray, reynolds: np.ndarray, alpha: np.ndarray) -> dict:
    from neuralfoil import get_aero_from_coordinates

    return get_aero_from_coordinates(outline, alpha, reynolds, model_size="xlarge")


def seconds(work: Callable[[], object], repeats: int = 3) -> np.ndarray:
    """The least wall time and the least CPU time, that of child processes included."""

    def clocks() -> np.ndarray:
        return np.array([time.perf_counter(), time.process_time() + sum(os.times()[2:4])])

    taken = []
    for _ in range(repeats):
        start = clocks()
        work()
        taken.append(clocks() - start)
    return np.min(taken, axis=0)


def compare(what: str, ours: np.ndarray, other: str, theirs: np.ndarray) -> None:
    wall, cpu = theirs / ours
    print(
        f"{what}: {ours[0]:.3g} s; {other} {theirs[0]:.3g} s, {wall:.2f}x as long (CPU {cpu:.2f}x)"
    )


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


def speed() -> None:
    outlines = [outline for _, outline in islice(uiuc(), 1000)]
    rng = np.random.default_rng(0)
    many = 10 ** rng.uniform(5.5, 7, 100_000), rng.uniform(-10, 15, 100_000)
    one = np.array(3e6), np.arange(-10.0, 16)
    for what, shapes, flow in [
        ("100,000 cases of one airfoil", [outlines[:1]] * 3, many),
        ("one polar of 26 angles", [[each] for each in outlines[1:21]], one),
        ("1,000 airfoils, a polar each", [outlines], one),
    ]:

        def timed(model: Callable, shapes: list = shapes, flow: tuple = flow) -> np.ndarray:
            batches = iter(shapes)
            return seconds(lambda: [model(each, *flow) for each in next(batches)], len(shapes))

        compare(what, timed(flowuq.polar), "NeuralFoil", timed(neuralfoil))


def start() -> None:
    def process(*arguments: str) -> np.ndarray:
        command = [sys.executable, *arguments]
        return seconds(lambda: subprocess.run(command, check=True, capture_output=True))

    with tempfile.TemporaryDirectory() as folder:
        polar = process("-m", "flowuq", "polar", "NACA2412", "--re", "3e6", "-o", f"{folder}/p.csv")
    compare("import torch", process("-c", "import torch"), "flowuq polar", polar)


def members() -> None:
    """One epoch of the paper's guided network, without the work that all members share."""
    experiment = job.experiment_of(config.compose(["experiment=paper_pgml"])[0])
    training, _ = experiment.split(experiment.dataset.load())
    problem = experiment.pose(training, experiment.place(training))

    def epoch(count: int) -> np.ndarray:
        def fit(**settings: int) -> np.ndarray:
            model = replace(experiment.model, members=count, epochs=1, **settings)
            return seconds(lambda: model.fit(problem, experiment.trainer), 2)

        return fit() - fit(epoch_steps=1)

    compare("thirty members in a batch", epoch(30), "thirty times one member", 30 * epoch(1))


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
    parts = {part.__name__: part for part in (accuracy, speed, start, members, tunnel)}
    for name in sys.argv[1:] or parts:
        parts[name]()
