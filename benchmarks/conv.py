"""Default runs on Kolmogorov flow, where `auto` goes on with `model=conv`.

python benchmarks/conv.py [plain] [symmetries] [moving] [OVERRIDE ...]

`plain` also trains the Voronoi CNN for as long.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import voronoi
import xarray as xr
from cases import CASES, print_row
from peers import relative_error

import flowuq
from flowuq.experiment import config, runner

CASE, LAST_WAVENUMBER = CASES["kolmogorov"], 15
ROWS = {
    "plain": [],
    "symmetries": [
        "dataset.symmetries.shifts=[x]",
        "dataset.symmetries.moves=[{shift:{y:1.5708}},{reflect:{y:0.3927},negate:[vorticity]},"
        "{reflect:{x:0,y:0}}]",
    ],
    "moving": ["sensors.file=null", "sensors.placement=moving", "sensors.count=64"],
}


def shell_spectrum(fields: np.ndarray) -> np.ndarray:
    """The mean power of (..., y, x) fields at each whole wavenumber from 1 on."""
    waves = np.fft.fftfreq(fields.shape[-1], 1 / fields.shape[-1])
    shell = np.rint(np.hypot(waves[:, None], waves)).astype(int).ravel()
    power = np.square(np.abs(np.fft.fft2(fields))).reshape(-1, len(shell)).mean(0)
    return np.bincount(shell, power)[1 : LAST_WAVENUMBER + 1]


def run(name: str, overrides: list[str], folder: Path) -> float:
    """Prints its row, and returns its seconds."""
    start, out = time.perf_counter(), folder / name
    _, metrics = runner.train(*config.compose([*CASE.overrides(), *overrides, f"out={out}"]))
    seconds = time.perf_counter() - start
    table = "observations" if name == "moving" else "readings"
    result = flowuq.load(out).predict(**{table: out / f"{table}.csv"}, samples=2)
    truth = shell_spectrum(xr.load_dataset(out / "predictions.nc")["truth"].values)
    ratios = (shell_spectrum(result[part].values) / truth for part in ("samples", "mean"))
    spans = (f"{ratio.min():.2f} to {ratio.max():.2f}" for ratio in ratios)
    print_row(name, metrics["rel_l2_fluct"], metrics["coverage_95"], *spans, seconds)
    return seconds


def beside_voronoi(seconds: float, folder: Path) -> None:
    """Its best by test error in the `seconds` of a default run, and ours in a tenth of them."""
    experiment, (training, test) = CASE.experiment("model=conv"), CASE.split()
    sensors, shape = experiment.place(training).columns, training.layout.valid.shape[1:]
    known, unknown = (np.asarray(each.values).reshape(-1, *shape) for each in (training, test))
    dtype = experiment.model.working_dtype(torch.device("cpu"))
    found = voronoi.estimates(known, unknown, sensors, seconds, dtype)
    error, spent = min((relative_error(each, known, unknown), at) for at, each in found)
    print_row("Voronoi CNN", error, "", "", "", spent)
    run("a tenth of the time", ["model=conv", f"model.seconds={seconds / 10}"], folder)


if __name__ == "__main__":
    overrides = [each for each in sys.argv[1:] if "=" in each]
    names = [each for each in sys.argv[1:] if "=" not in each] or [*ROWS]
    print_row("run", "error", "coverage", "samples' spectrum", "mean's spectrum", "seconds")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            seconds = run(name, [*ROWS[name], *overrides], Path(folder))
            if name == "plain":
                beside_voronoi(seconds, Path(folder))
