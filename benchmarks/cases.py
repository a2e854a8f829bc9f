"""Published data to benchmark on, found through FLOWUQ_REFERENCE_DATA (see docs/benchmarks.md)."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flowuq import config, job
from flowuq.datamodules.snapshots import Snapshots
from flowuq.run import Experiment


@dataclass(frozen=True)
class Case:
    folder: str
    file: str
    variable: str
    test: int
    noise: float = 0.0

    def overrides(self, placed: bool = False) -> list[str]:
        """As train.py takes them. With `placed`, flowuq chooses the sensors."""
        if not (root := os.environ.get("FLOWUQ_REFERENCE_DATA")):
            sys.exit("Set FLOWUQ_REFERENCE_DATA to the folder that docs/benchmarks.md describes.")
        folder = Path(root) / self.folder
        return [
            "dataset=file",
            f"dataset.path={folder / self.file}",
            f"dataset.variable={self.variable}",
            f"sensors.file={'null' if placed else folder / 'sensors.csv'}",
            f"split.test={self.test}",
            f"noise.level={self.noise}",
            "noise.scale=absolute",
        ]

    def experiment(self, *more: str, placed: bool = False) -> Experiment:
        return job.experiment_of(config.compose([*self.overrides(placed), *more])[0])

    def split(self) -> tuple[Snapshots, Snapshots]:
        experiment = self.experiment()
        training, test = experiment.split(experiment.dataset.load())
        assert test is not None
        return training, test


CASES = {
    "sst": Case("sst", "ersst_v3b_monthly_1960-2016.nc", "sst", 204),
    "wake": Case("wake", "cylinder_nektar_wake.mat", "p_star", 80),
    "noisy wake": Case("wake", "cylinder_nektar_wake.mat", "p_star", 80, noise=0.026),
    "jet": Case("jet", "piv_jet_1000.nc", "u", 300),
}


def relative_error(predicted: np.ndarray, training: Snapshots, test: Snapshots) -> float:
    """`rel_l2_fluct` of a peer's prediction."""
    fluctuation = test.values - training.values.mean(0)
    return float(np.linalg.norm(predicted - test.values) / np.linalg.norm(fluctuation))


def synthetic_ocean(rows: int, points: int, out: np.ndarray | None = None) -> np.ndarray:
    """(rows, points) float32: a season, 200 smooth patterns of red noise, and white noise."""
    rng = np.random.default_rng(0)
    position, number = np.linspace(0, 1, points, dtype=np.float32), np.arange(1, 201)
    amplitudes = rng.standard_normal((rows, len(number)), dtype=np.float32)
    for row in range(1, rows):
        amplitudes[row] = 0.8 * amplitudes[row - 1] + 0.6 * amplitudes[row]
    phase = 2 * np.pi * np.arange(rows) / 52.18
    amplitudes[:, 0], amplitudes[:, 1] = 5 * np.sin(phase), 5 * np.cos(phase)
    amplitudes /= number.astype(np.float32) ** 0.8
    waves = (np.pi * rng.permutation(len(number)) * rng.uniform(0.9, 1.1)).astype(np.float32)[
        :, None
    ]
    out = np.empty((rows, points), np.float32) if out is None else out
    step = max(1, 2**24 // max(rows, len(number)))
    for start in range(0, points, step):
        block = amplitudes @ np.cos(waves * position[start : start + step] + waves)
        out[:, start : start + step] = (
            15 + block + 0.05 * rng.standard_normal(block.shape, np.float32)
        )
    return out


def print_row(*cells: object) -> None:
    text = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(text)} |", flush=True)
