"""Default runs on Kolmogorov flow, where `auto` goes on with `model=conv`.

python benchmarks/conv.py [plain] [symmetries] [moving] [voronoi SECONDS] [OVERRIDE ...]
"""

import json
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


def default_run(name: str, overrides: list[str], folder: Path) -> None:
    start, out = time.perf_counter(), folder / name
    runner.train(*config.compose([*CASE.overrides(), *ROWS[name], f"out={out}", *overrides]))
    minutes, metrics = (
        (time.perf_counter() - start) / 60,
        json.loads((out / "metrics.json").read_bytes()),
    )
    table = "observations" if name == "moving" else "readings"
    result = flowuq.load(out).predict(**{table: out / f"{table}.csv"}, samples=2)
    truth = shell_spectrum(xr.load_dataset(out / "predictions.nc")["truth"].values)
    ratios = (shell_spectrum(result[part].values) / truth for part in ("samples", "mean"))
    spans = (f"{ratio.min():.2f} to {ratio.max():.2f}" for ratio in ratios)
    print_row(name, metrics["rel_l2_fluct"], metrics["coverage_95"], *spans, minutes)


def beside_voronoi(seconds: float, folder: Path) -> None:
    """Its best by test error, against ours in the same time and in a tenth of it."""
    experiment, (training, test) = CASE.experiment("model=conv"), CASE.split()
    sensors, shape = experiment.place(training).columns, training.layout.valid.shape[1:]
    known, unknown = (np.asarray(each.values).reshape(-1, *shape) for each in (training, test))
    dtype = experiment.model.working_dtype(torch.device("cpu"))
    found = voronoi.estimates(known, unknown, sensors, seconds, dtype)
    print_row("Voronoi CNN", *min((relative_error(f, known, unknown), at) for at, f in found))
    for budget in (seconds / 10, seconds):
        own = ["model=conv", f"model.seconds={budget}", f"out={folder / str(budget)}"]
        _, metrics = runner.train(*config.compose([*CASE.overrides(), *own]))
        print_row("conv", metrics["rel_l2_fluct"], metrics["train_seconds"])


if __name__ == "__main__":
    overrides = [each for each in sys.argv[1:] if "=" in each]
    words = [each for each in sys.argv[1:] if "=" not in each] or [*ROWS, "voronoi", "300"]
    with tempfile.TemporaryDirectory() as folder:
        print_row("run", "error", "coverage", "samples' spectrum", "mean's spectrum", "minutes")
        for name in filter(ROWS.__contains__, words):
            default_run(name, overrides, Path(folder))
        if "voronoi" in words:
            print_row("model", "error", "seconds")
            beside_voronoi(float(words[words.index("voronoi") + 1]), Path(folder))
