"""Runs the first paper's studies with one seed, and draws docs/images/studies.png.

`python benchmarks/paper_studies.py FOLDER` keeps the sweeps in FOLDER, and runs those missing.
"""

import subprocess
import sys
from pathlib import Path

import pandas as pd
from cases import CASES
from matplotlib.figure import Figure

ROOT = Path(__file__).parents[1]
# Each sweep's key for the horizontal axis, and its metric.
STUDIES = {
    "shallow_water_sensors": ("sensors.count", "normalised_l1"),
    "shallow_water_noise": ("noise.level", "normalised_l1"),
    "mixture_size": ("model.components", "normalised_l1"),
    "gappy_pod_sensors": ("sensors.count", "normalised_l1"),
    "airfoil_wake_snapshots": ("split.train", "rel_l2"),
    "airfoil_wake_noise": ("noise.level", "rel_l2"),
    "sst_sensors": ("sensors.count", "rel_l2_fluct"),
    "sst_added_sensors": ("sensors.add_by", "rel_l2_fluct"),
}


def summary(name: str, folder: Path) -> pd.DataFrame:
    monthly = {
        "sst_sensors": [*CASES["sst"].overrides(placed=True), "sensors.placement=random"],
        "sst_added_sensors": CASES["sst"].overrides(),
    }
    if not (table := folder / name / "summary.csv").exists():
        settings = [f"sweep={name}", *monthly.get(name, []), "seed=0", "logger=none"]
        subprocess.run(
            [sys.executable, ROOT / "sweep.py", *settings, f"out={table.parent}"], check=True
        )
    return pd.read_csv(table)


def main(folder: Path) -> None:
    figure = Figure(figsize=(12, 9), layout="constrained")
    panels = figure.subplots(4, 4).reshape(2, 2, 4).swapaxes(1, 2).reshape(8, 2)
    for (name, (key, metric)), (errors, coverage) in zip(STUDIES.items(), panels, strict=True):
        table = summary(name, folder)
        others = [
            c
            for c in table.columns[1 : table.columns.get_loc("status")]
            if c != key and table[c].nunique() > 1
        ]
        for label, line in table.groupby(others) if others else [((), table)]:
            style = "o" if line[key].dtype.kind not in "if" else "o-"
            errors.plot(line[key], line[metric], style, label=", ".join(map(str, label)))
            coverage.plot(line[key], line["coverage_95"], style)
        errors.set(title=name, ylabel=metric)
        if table[metric].max() > 20 * table[metric].min():
            errors.set_yscale("log")
        if others:
            errors.legend(fontsize="small")
        coverage.axhline(0.95, color="grey", linestyle=":")
        coverage.set(xlabel=key, ylabel="coverage_95", ylim=(0.85, 1.005))
    figure.savefig(ROOT / "docs/images/studies.png", dpi=90)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
