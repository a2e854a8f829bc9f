"""`flowuq fill` beside DINEOF and interpolation in time (docs/validation.md).

python benchmarks/holes.py [accuracy] [scale]
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from cases import CASES, print_row, run_parts
from scipy.ndimage import gaussian_filter
from timing import peak_memory

import flowuq

# The share of the values that are holes, and the cells over which their pattern is smoothed.
HOLES = {"jet": (0.2, 3), "weather": (0.5, 4)}
DINEOF_RANKS, DINEOF_STEPS = np.geomspace(2, 600, 24).astype(int), 8


def record(name: str) -> xr.DataArray:
    snapshots = CASES[name].experiment().dataset.load()
    return snapshots.layout.unflatten(snapshots.values, ["time"])


def holes_in(shape: tuple[int, ...], share: float, width: float) -> np.ndarray:
    noise = gaussian_filter(
        np.random.default_rng(0).standard_normal(shape, "f4"), (0, width, width)
    )
    return noise > np.quantile(noise, 1 - share)


def error(mean: np.ndarray, truth: np.ndarray, holes: np.ndarray) -> float:
    miss, fluctuation = mean.reshape(truth.shape) - truth, truth - truth.mean(0)
    return float(np.linalg.norm(miss[holes]) / np.linalg.norm(fluctuation[holes]))


def dineof(truth: np.ndarray, holes: np.ndarray) -> float:
    """Beckers and Rixen's iterated truncated SVD. It stops where the true error is least."""
    truth, holes = truth.reshape(len(truth), -1), holes.reshape(len(truth), -1)
    mean = np.nanmean(np.where(holes, np.nan, truth), 0)
    anomalies, errors = np.where(holes, 0, truth - mean), []
    generator, modes = np.random.default_rng(0), anomalies[:0].T
    for rank in DINEOF_RANKS:
        modes = np.c_[modes, generator.standard_normal((len(modes), rank - modes.shape[1]), "f4")]
        for _ in range(DINEOF_STEPS):
            # One step of subspace iteration from the last modes stands in for a whole SVD.
            modes = np.linalg.qr(anomalies.T @ (anomalies @ modes)).Q
            np.copyto(anomalies, (anomalies @ modes) @ modes.T, where=holes)
        errors.append(error(anomalies + mean, truth, holes))
    return min(errors)


def accuracy() -> None:
    print_row("case", "error", "95% coverage", "seconds", "DINEOF", "seconds", "linear in time")
    for name, pattern in HOLES.items():
        field = record(name)
        truth, holes = field.values, holes_in(field.shape, *pattern)
        start = time.perf_counter()
        filled = flowuq.fill(field.where(~holes))
        own = time.perf_counter()
        peer = dineof(truth, holes), time.perf_counter() - own
        covered = (filled["lower"].values <= truth) & (truth <= filled["upper"].values)
        series = pd.DataFrame(np.where(holes, np.nan, truth).reshape(len(truth), -1))
        linear = error(series.interpolate(limit_direction="both").to_numpy(), truth, holes)
        scores = error(filled["mean"].values, truth, holes), float(covered[holes].mean())
        print_row(name, *scores, own - start, *peer, linear)


def scale() -> None:
    """The weather, repeated in time or side by side."""
    weather = record("weather").values
    print_row("frames", "points", "seconds", "MB")
    for repeats in (1, 1, 1), (10, 1, 1), (1, 5, 2):
        values = np.tile(weather, repeats)
        values[holes_in(values.shape, *HOLES["weather"])] = np.nan
        with tempfile.TemporaryDirectory() as folder, peak_memory() as peak:
            start = time.perf_counter()
            flowuq.fill(values, time_dim=0, out=Path(folder) / "filled.nc")
            seconds = time.perf_counter() - start
        print_row(len(values), values[0].size, seconds, round(max(peak) - peak[0]))


if __name__ == "__main__":
    run_parts(accuracy, scale)
