"""The first paper's recipe beside flowuq's default: `python benchmarks/paper.py [CASE ...]`.

The sea-temperature cases run on the monthly ERSST file, with forecasts of 24 months. On a GPU the
recipes train in full, without the caps on their epochs.
"""

import sys
import tempfile
from pathlib import Path

import torch
from cases import CASES, print_row

from flowuq.console import console
from flowuq.experiment import config, runner
from flowuq.experiment.protocol import train_and_score

METRICS = {
    "cylinder_field": "rel_l2",
    "cylinder_probe": "rel_l2",
    "airfoil_wake_probe": "rel_l2",
    "shallow_water_trajectory": "normalised_l1",
    "shallow_water_coefficients": "normalised_l1",
    "sst_probe": "rel_l2",
    "sst_forecast": "rel_l2",
    "sst_field": "rel_l2",
    "airfoil_wake_field": "rel_l2",
}


def metrics_of(overrides: list[str]) -> dict[str, float]:
    settings, labels = config.compose([*overrides, "trainer.checkpoint_seconds=null"])
    with tempfile.TemporaryDirectory() as folder:
        return train_and_score(
            runner.experiment_of(settings), config.as_yaml(settings), Path(folder) / "run", labels
        )


def main() -> None:
    console.quiet = True
    print_row(
        "case", "metric", "recipe", "coverage_95", "seconds", "default", "coverage_95", "seconds"
    )
    for name in sys.argv[1:] or METRICS:
        dataset, _, task = name.rpartition("_")
        data = CASES["sst"].overrides() if dataset == "sst" else [f"dataset={dataset}"]
        data += ["task.horizon=24", "task.stride=6"] if task == "forecast" else []
        recipe = [f"experiment=paper_{name}", *["model.epochs=5000"] * torch.cuda.is_available()]
        both = [metrics_of([*choice, *data]) for choice in (recipe, [f"task={task}"])]
        shown = (METRICS[name], "coverage_95", "train_seconds")
        print_row(name, METRICS[name], *(metrics[key] for metrics in both for key in shown))


if __name__ == "__main__":
    main()
