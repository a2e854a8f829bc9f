"""Readings that are rounded, noisy, spiked or faulty: `python benchmarks/imperfect_readings.py`.

Each is tried with times that carry on from training, and as a bare array, which starts cold.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from cases import CASES, print_row

from flowuq.datamodules.examples import Series
from flowuq.experiment import config, runner
from flowuq.inference.surrogate import Surrogate

FIRST_ROWS = 10


@dataclass(frozen=True)
class Trial:
    model: Surrogate
    series: Series
    truth: torch.Tensor

    def score(self, readings: np.ndarray, noise: np.ndarray | None = None) -> dict[str, float]:
        checked = self.model.checked(replace(self.series, readings=readings), noise)
        missed, square_error = torch.empty(2, len(readings))
        for rows, prediction in self.model.predictions(checked):
            (lower, upper), truth = prediction.interval(0.95), self.truth[rows]
            missed[rows] = ((truth < lower) | (truth > upper)).float().mean(1)
            square_error[rows] = (prediction.mean - truth).square().mean(1)
        return {
            "coverage": 1 - float(missed[FIRST_ROWS:].mean()),
            "error": float(square_error[FIRST_ROWS:].mean().sqrt()),
            "flagged": float(checked.outside.float().mean()),
            "silent": float((missed * ~checked.outside).mean()),
        }

    def of_rows(self, rows: np.ndarray) -> "Trial":
        return Trial(self.model, Series(*(each[rows] for each in self.columns)), self.truth[rows])

    @property
    def columns(self) -> tuple[np.ndarray, np.ndarray]:
        return self.series.readings, self.series.parameters


def layouts(seed: int) -> Iterator[tuple[str, list[str]]]:
    wake = CASES["wake"].overrides(placed=True)
    for variable in ("p_star", "U_star:0", "U_star:1"):
        for count, method in (2, "greedy"), (4, "random"), (10, "random"):
            placed = [f"sensors.count={count}", f"sensors.placement={method}", f"seed={seed}"]
            yield "wake", [*wake, f"dataset.variable={variable}", *placed]
    for count, method in (2, "surface"), (5, "surface"), (10, "random"):
        yield "cylinder", [f"sensors.count={count}", f"sensors.placement={method}", f"seed={seed}"]
    yield "sst", CASES["sst"].overrides()


def trials(overrides: list[str]) -> Iterator[Trial]:
    experiment = runner.experiment_of(config.compose([*overrides, "process=null"])[0])
    snapshots, test = experiment.split(experiment.dataset.load_with_settings())
    training = experiment.train(snapshots)
    series = experiment.task.examples(test, training.sensors).series
    timed = Trial(training.surrogate, series, torch.tensor(test.values))
    yield from (timed, timed.of_rows(np.arange(len(series))))


def noisy(exact: np.ndarray, size: float, rng: np.random.Generator) -> dict[str, np.ndarray]:
    found = {f"{places} decimals": exact.round(places) for places in (3, 4)}
    for digits in (3, 4):
        found[f"{digits} digits"] = np.char.mod(f"%.{digits}g", exact).astype(float)
    for share in (0.001, 0.01, 0.1):
        found[f"noise of {share:.1%}"] = exact + share * size * rng.normal(size=exact.shape)
    return found


def faulty(exact: np.ndarray, size: float) -> dict[str, np.ndarray]:
    first = np.eye(exact.shape[1])[0]
    return {
        "2% gain": 1.02 * exact,
        "2% gain on one sensor": exact * (1 + 0.02 * first),
        "offset of 10%": exact + 0.1 * size,
        "drift to 30% on one sensor": exact
        + np.outer(np.linspace(0, 0.3 * size, len(exact)), first),
        "unit 1000 times larger": exact / 1000,
        "two sensors swapped": exact[:, [1, 0, *range(2, exact.shape[1])]],
    }


def scores(trial: Trial, rng: np.random.Generator) -> Iterator[tuple[str, dict[str, float]]]:
    exact, size = trial.series.readings, float(trial.model.target_scaling.unit[0])
    clean, spiked = trial.score(exact), exact.copy()
    yield "exact", clean
    for name, readings in noisy(exact, size, rng).items():
        own, declared = trial.score(readings), trial.score(readings, (readings - exact).std(0))
        yield name, own | {"over declared": own["error"] / declared["error"]}
    spiked[30, -1] += 5 * size
    yield "a spike", (own := trial.score(spiked)) | {"over declared": own["error"] / clean["error"]}
    for name, readings in faulty(exact, size).items():
        yield name, {"silent": trial.score(readings)["silent"]}
    if trial.series.time is None:
        rows = np.arange(len(exact))
        for name, some in {"newest first": rows[::-1].copy(), "half the rate": rows[::2]}.items():
            yield name, {"silent": trial.of_rows(some).score(exact[some])["silent"]}


def main(seed: int = 0) -> None:
    found, rng = defaultdict(list), np.random.default_rng(seed)
    for case, overrides in layouts(seed):
        for trial in trials(overrides):
            for name, each in scores(trial, rng):
                found[name].append(each | {"case": case})
    worst = {"coverage": "min", "flagged": "max", "over declared": "max", "silent": "max"}
    print_row("readings", *(f"{name}: mean, worst" for name in worst))
    for name, each in found.items():
        table = pd.DataFrame(each)
        cells = (
            f"{table[key].mean():.2f}, {table[key].agg(how):.2f}" if key in table else ""
            for key, how in worst.items()
        )
        print_row(name, *cells)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
