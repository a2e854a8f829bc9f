"""Parameter studies beside SciPy's thin-plate RBFInterpolator: docs/validation.md."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import fronts
import numpy as np
import pandas as pd
import xarray as xr
from cases import print_row
from scipy.interpolate import RBFInterpolator

import flowuq

SEEDS = 5


@dataclass(frozen=True)
class Study:
    """The last 40 cases are for testing."""

    name: str
    fields: xr.DataArray
    parameters: pd.DataFrame
    sizes: tuple[int, ...]

    def fit(self, cases: np.ndarray) -> flowuq.Surrogate:
        return flowuq.fit(self.fields[cases], parameters=self.parameters.iloc[cases])

    def error(self, predicted: np.ndarray, cases: np.ndarray) -> float:
        truth, mean = self.fields.values[-40:], self.fields.values[cases].mean(0)
        return float(np.linalg.norm(predicted - truth) / np.linalg.norm(truth - mean))

    def scores(self, cases: np.ndarray) -> tuple[float, float]:
        """flowuq's error, and the coverage of its 95% band."""
        result, truth = self.fit(cases).predict(self.parameters[-40:]), self.fields.values[-40:]
        inside = (result["lower"].values <= truth) & (truth <= result["upper"].values)
        return self.error(result["mean"].values, cases), float(inside.mean())

    def scipy_error(self, cases: np.ndarray) -> float:
        spline = RBFInterpolator(self.parameters.iloc[cases], self.fields.values[cases])
        return self.error(spline(self.parameters[-40:]), cases)

    def added(self, seed: int) -> tuple[float, float]:
        """The errors after ten suggested cases and after ten random ones, from five random ones."""
        pool = np.random.default_rng(seed).permutation(len(self.parameters) - 40)
        left = self.parameters.iloc[pool[5:]].assign(case=pool[5:])
        chosen = flowuq.suggest(self.fit(pool[:5]), 10, candidates=left).merge(left)["case"]
        return self.scores(np.r_[pool[:5], chosen])[0], self.scores(pool[:15])[0]


def studies() -> Iterator[Study]:
    if root := os.environ.get("FLOWUQ_REFERENCE_DATA"):
        folder = Path(root) / "transonic"
        pressure = xr.load_dataset(folder / "naca0012_surface.nc")["p"]
        yield Study("transonic", pressure, pd.read_csv(folder / "parameters.csv"), (4, 12, 40))
    for name, (_, count) in fronts.STUDIES.items():
        values = np.random.default_rng(1).random((140, count))
        table = pd.DataFrame(values, columns=list("abc"[:count]))
        yield Study(name, fronts.simulated(name, values), table, (12, 40))


def main() -> None:
    print_row("study", "runs", "SciPy", "flowuq", "95% coverage", "CPU seconds")
    for study in studies():
        for size in study.sizes:
            cases, start = np.arange(size), time.process_time()
            scores = *study.scores(cases), time.process_time() - start
            print_row(study.name, size, study.scipy_error(cases), *scores)
    print_row("study", "ten suggested", "ten random", f"seeds won, of {SEEDS}")
    for study in studies():
        suggested, random = np.array([study.added(seed) for seed in range(SEEDS)]).T
        print_row(study.name, suggested.mean(), random.mean(), (suggested < random).sum())


if __name__ == "__main__":
    main()
