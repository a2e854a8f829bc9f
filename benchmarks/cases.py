"""Published data to benchmark on, found through FLOWUQ_REFERENCE_DATA (see docs/validation.md)."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from flowuq.console import console
from flowuq.datamodules.snapshots import Snapshots
from flowuq.experiment import config, runner
from flowuq.experiment.protocol import Experiment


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
            sys.exit("Set FLOWUQ_REFERENCE_DATA to the folder that docs/validation.md describes.")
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
        return runner.experiment_of(config.compose([*self.overrides(placed), *more])[0])

    def split(self) -> tuple[Snapshots, Snapshots]:
        experiment = self.experiment()
        training, test = experiment.split(experiment.dataset.load_with_settings())
        assert test is not None
        return training, test


CASES = {
    "sst": Case("sst", "ersst_v3b_monthly_1960-2016.nc", "sst", 204),
    "wake": Case("wake", "cylinder_nektar_wake.mat", "p_star", 80),
    "noisy wake": Case("wake", "cylinder_nektar_wake.mat", "p_star", 80, noise=0.026),
    "jet": Case("jet", "piv_jet_1000.nc", "u", 300),
    "weather": Case("weather", "era5_uk_t2m.nc", "t2m", 186),
    "rain": Case("rain", "us_stations_daily.nc", "precip", 366),
    "kolmogorov": Case("kolmogorov", "kolmogorov_re40.nc", "vorticity", 600),
}


def print_row(*cells: object) -> None:
    text = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(text)} |", flush=True)


def run_parts(*parts: Callable[[], None]) -> None:
    """Those that the command line names, or else all."""
    named, console.quiet = {part.__name__: part for part in parts}, True
    if unknown := set(sys.argv[1:]) - set(named):
        sys.exit(f"There is no part {unknown.pop()}. Choose from {', '.join(named)}.")
    for name in sys.argv[1:] or named:
        named[name]()
        print()
