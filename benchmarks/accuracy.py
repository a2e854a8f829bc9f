"""Errors and coverage on published data: `python benchmarks/accuracy.py [PART ...]`.

The parts are `defaults`, `placed`, `refined`, `robustness`, `forecast`, `added` and `pysensors`.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import xarray as xr
from cases import CASES, Case, print_row, run_parts
from peers import pysensors_fields, relative_error

from flowuq.datamodules.readers.fields import from_xarray
from flowuq.evaluation.scores import Scores
from flowuq.evaluation.scoring import evaluate
from flowuq.uncertainty.distribution import Distribution

SEEDS = (0, 1, 2)
COLUMNS = (
    "rel_l2_fluct",
    "crps",
    "coverage_50",
    "coverage_95",
    "last quarter",
    "outside_training",
    "seconds",
    "one-step linear estimate",
    "climatology",
)


def scored(case: Case, *overrides: str, placed: bool = False, split=None):
    experiment = case.experiment(*overrides, placed=placed)
    snapshots, test = split or case.split()
    training = experiment.train(snapshots)
    with tempfile.TemporaryDirectory() as folder:
        evaluation = evaluate(experiment, training, test, Path(folder) / "predictions.nc")
    details = evaluation.details
    more = {
        "seconds": training.seconds,
        "last quarter": np.nanmean(np.array_split(details["by_row"]["coverage_95"], 4)[-1]),
        **{name: scores["rel_l2_fluct"] for name, scores in details["baselines"].items()},
    }
    return evaluation.metrics | more, details, training


def averaged(label: str, case: Case, *overrides: str, placed: bool = False, seeds=SEEDS) -> None:
    split = case.split()
    runs = [scored(case, *overrides, f"seed={s}", placed=placed, split=split)[0] for s in seeds]
    print_row(
        label,
        *(f"{np.mean([run[name] for run in runs]):.4g}" for name in COLUMNS if name in runs[0]),
    )


def defaults() -> None:
    print_row("case", *COLUMNS)
    for name, case in CASES.items():
        # conv.py has the default runs on Kolmogorov flow, which take minutes.
        averaged(name, case, *["model.trial=null"] * (name == "kolmogorov"))
    for model in ("gp", "pnn", "mdn", "ensemble", "gappy_pod"):
        averaged(f"sst, {model}", CASES["sst"], f"model={model}", seeds=(0,))


def placed() -> None:
    print_row("case, greedy sensors", *COLUMNS)
    for name in ("sst", "jet"):
        for count in (10, 5):
            averaged(f"{name}, {count}", CASES[name], f"sensors.count={count}", placed=True)


def refined() -> None:
    """The jet's grid, with the cells of a tenth of its columns each cut into five."""
    case = CASES["jet"]
    u = xr.load_dataset(case.experiment().dataset.path)["u"]
    x, tenth = u["x"].values, u.sizes["x"] // 10
    print_row("jet, 10 greedy sensors", "area_rel_l2_fluct")
    grids = {"as measured": x}
    for name, first in (("edge", 0), ("middle", len(x) // 2)):
        finer = np.linspace(x[first], x[first + tenth], 5 * tenth + 1)
        grids[f"refined at the {name}"] = np.r_[x[:first], finer, x[first + tenth + 1 :]]
    for name, ticks in grids.items():
        split = case.experiment().split(from_xarray(u.interp(x=ticks).astype("float32"), None))
        print_row(name, scored(case, "model=gp", placed=True, split=split)[0]["area_rel_l2_fluct"])


def added() -> None:
    print_row("five more sea sensors", *COLUMNS)
    for method, seeds in {"random": range(10), "uncertainty": (0,), "greedy": (0,)}.items():
        averaged(
            method,
            CASES["sst"],
            "model=gp",
            "sensors.add=5",
            f"sensors.add_by={method}",
            seeds=seeds,
        )


def robustness() -> None:
    case, rng = CASES["sst"], np.random.default_rng(0)
    snapshots, test = case.split()
    training = case.experiment().train(snapshots)
    model, truth = training.surrogate, torch.from_numpy(test.values)
    series = case.experiment().task.examples(test, training.sensors).series

    def score(readings: np.ndarray, noise: float | None = None) -> list[float]:
        scores, given = Scores(model.target_scaling.centre), replace(series, readings=readings)
        for rows, prediction in model.distributions(given, noise):
            scores.add(prediction, truth[rows])
        names = ("rel_l2_fluct", "interval_width_95", "coverage_95")
        flagged = float(model.checked(given, noise).outside.float().mean())
        return [*(scores.summary()[name] for name in names), flagged]

    print_row(
        "sst readings", "rel_l2_fluct", "interval_width_95", "coverage_95", "outside_training"
    )
    print_row("as trained", *score(series.readings))
    dead = [score(np.where(rng.permutation(10) < 3, np.nan, series.readings)) for _ in range(8)]
    print_row("3 of 10 dead, mean of 8 choices", *np.mean(dead, axis=0))
    print_row("3 of 10 dead, least covered", *min(dead, key=lambda row: row[2]))
    print_row(
        "0.5 K of declared noise",
        *score(series.readings + rng.normal(0, 0.5, series.readings.shape), 0.5),
    )
    print_row("in kelvin", *score(series.readings + 273.15))


def forecast(horizon: int = 12) -> None:
    """Against Gaussians round the monthly mean, and round today's reconstruction held still."""
    case = CASES["sst"]
    snapshots, test = split = case.split()
    _, details, _ = scored(case, "task=forecast", f"task.horizon={horizon}", split=split)
    now = case.experiment().train(snapshots)
    series = case.experiment().task.examples(test, now.sensors).series
    today = torch.cat([prediction.mean for _, prediction in now.surrogate.distributions(series)])
    scaling = now.surrogate.target_scaling
    past, future = torch.from_numpy(snapshots.values), torch.from_numpy(test.values)
    past_estimate = scaling.restored(now.fit.held_out(torch.arange(len(past))).mean)
    months, origins = past.unflatten(0, (-1, 12)), len(future) - horizon

    def crps(mean: torch.Tensor, variance: torch.Tensor, truth: torch.Tensor) -> float:
        return float(Distribution.gaussian(mean, variance + 1e-8).crps(truth).mean())

    print_row("lead", "crps", "coverage_95", "crps of climatology", "crps of holding today's field")
    for lead, ours in enumerate(details["by_step"], 1):
        truth, month = future[lead : lead + origins], (torch.arange(origins) + lead) % 12
        held = (past[lead:] - past_estimate[:-lead]).square().mean(0)
        climatology = crps(months.mean(0)[month], months.var(0)[month], truth)
        print_row(
            lead, ours["crps"], ours["coverage_95"], climatology, crps(today[:origins], held, truth)
        )


def pysensors() -> None:
    """Its best of 15 settings by test error."""
    print_row("case", "on the given sensors", "placing as many itself")
    for name in ("sst", "wake", "jet"):
        case = CASES[name]
        snapshots, test = case.split()
        columns = case.experiment().place(snapshots).columns
        both = snapshots.values, test.values
        print_row(
            name,
            *(
                min(relative_error(f, *both) for f in pysensors_fields(*both, sensors, case.noise))
                for sensors in (columns, len(columns))
            ),
        )


if __name__ == "__main__":
    run_parts(defaults, placed, refined, robustness, forecast, added, pysensors)
