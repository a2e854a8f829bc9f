"""Observations at fresh random places, beside optimal interpolation (docs/validation.md).

python benchmarks/observations.py [moving] [density] [buoy] [scale]
"""

import itertools
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from cases import CASES, print_row, run_parts
from scipy.spatial.distance import cdist
from timing import peak_memory

import flowuq
from flowuq.datamodules import geometry
from flowuq.datamodules.snapshots import Snapshots
from flowuq.inference.surrogate import Surrogate

# Observations a step, their noise, and the part of the date that a climatology goes by.
MOVING = {"sst": (30, 0.2, "month"), "weather": (10, 0.2, "hour"), "jet": (100, 0.0, None)}
FUTURE = 12


def observed(test: Snapshots, count: int, noise: float) -> tuple[pd.DataFrame, np.ndarray]:
    """The table, and the (steps, count) columns that it reads."""
    rng, layout = np.random.default_rng(0), test.layout
    columns = np.array([rng.choice(layout.size, count, replace=False) for _ in test.time])
    values = np.take_along_axis(test.values, columns, 1) + noise * rng.standard_normal(
        columns.shape
    )
    table = pd.DataFrame(layout.positions[columns.ravel()], columns=list(layout.axes))
    return table.assign(time=test.time.repeat(count), value=values.ravel(), noise=noise), columns


def error(mean: np.ndarray, training: Snapshots, test: Snapshots) -> float:
    fluctuation = test.values - np.nanmean(training.values, 0)
    return float(np.sqrt(np.nansum((mean - test.values) ** 2) / np.nansum(fluctuation**2)))


def scores(model: Surrogate, training: Snapshots, test: Snapshots, **given: object) -> list[float]:
    """The error and the 95% coverage."""
    result, cells = model.predict(**given), test.layout.cells
    mean, lower, upper = (
        result[name].values.reshape(len(test.time), -1)[:, cells]
        for name in ("mean", "lower", "upper")
    )
    covered = ((lower <= test.values) & (test.values <= upper))[np.isfinite(test.values)]
    return [error(mean, training, test), float(covered.mean())]


def optimal_interpolation(name: str, training: Snapshots, test: Snapshots) -> list[float]:
    """Its error about a climatology, with a covariance by distance and with the record's own.

    Each takes its best range and nugget by test error on every eighth step.
    """
    count, noise, part = MOVING[name]
    table, columns = observed(test, count, noise)
    past, now = (
        getattr(pd.DatetimeIndex(data.time), part) if part else np.zeros(len(data.time))
        for data in (training, test)
    )
    climate = {key: training.values[past == key].mean(0) for key in set(past)}
    anomalies = training.values - np.array([climate[key] for key in past])
    background = np.array([climate[key] for key in now])
    misses = table["value"].to_numpy().reshape(columns.shape)
    misses = misses - np.take_along_axis(background, columns, 1)
    std, places = anomalies.std(0), geometry.balanced_places(test.layout)

    def analysis(step: int, reach: float | None, nugget: float) -> np.ndarray:
        seen = columns[step]
        if reach is None:
            covariance = anomalies.T @ anomalies[:, seen] / len(anomalies)
        else:
            covariance = np.outer(std, std[seen]) * np.exp(-cdist(places, places[seen]) / reach)
        among = covariance[seen] + np.diag(noise**2 + nugget * std[seen] ** 2)
        return background[step] + covariance @ np.linalg.solve(among, misses[step])

    def best(reaches: list[float | None]) -> float:
        def miss(setting: tuple[float | None, float]) -> float:
            some = range(0, len(columns), 8)
            return sum(np.square(analysis(t, *setting) - test.values[t]).sum() for t in some)

        setting = min(itertools.product(reaches, (0.01, 0.1, 0.3)), key=miss)
        return error(np.array([analysis(t, *setting) for t in range(len(columns))]), training, test)

    return [best([0.05, 0.1, 0.2, 0.4, 0.8, 1.6]), best([None])]


def moving() -> None:
    print_row(
        *("case", "past only", "coverage", f"future={FUTURE}", "coverage", "seconds"),
        *("half the points", "OI by distance", "OI by the record's covariance"),
    )
    for name, (count, noise, _) in MOVING.items():
        training, test = CASES[name].split()
        table, start = observed(test, count, noise)[0], time.perf_counter()
        model = flowuq.fit(training, sensors=0, future=FUTURE)
        later = scores(model, training, test, observations=table)
        seconds, model = time.perf_counter() - start, replace(model, future=0)
        past = scores(model, training, test, observations=table)
        half = scores(model, training, test, observations=observed(test, count // 2, noise)[0])
        print_row(
            name, *past, *later, seconds, half[0], *optimal_interpolation(name, training, test)
        )


def density() -> None:
    """Error and coverage in the last 60 steps, from one observation a step to a third of all."""
    print_row("case", "1", "1, noisy", "100", "100, noisy", "a third", "a third, noisy")
    for name in MOVING:
        training, test = CASES[name].split()
        model, cells = flowuq.fit(training, sensors=0), []
        test = replace(test, values=test.values[-60:], time=test.time[-60:])
        noisy = 0.5 * float(model.target_scaling.unit[0])
        for count, noise in itertools.product((1, 100, test.layout.size // 3), (0, noisy)):
            found = scores(model, training, test, observations=observed(test, count, noise)[0])
            cells.append("{:.3f}, {:.3f}".format(*found))
        print_row(name, *cells)


def buoy() -> None:
    """The sensor that flowuq would place next, given as observations and by training again."""
    print_row("case", "10 sensors", "a buoy added", "trained with it", "share of the gain")
    for name in MOVING:
        training, test = CASES[name].split()
        experiment = CASES[name].experiment("sensors.add=1")
        sensors = experiment.place(training)
        table = sensors.table(training.layout)
        index = pd.Index(test.time, name="time")
        readings = pd.DataFrame(test.values[:, sensors.columns], index, list(sensors.names))
        added = readings.iloc[:, -1].to_frame("value").assign(**table.iloc[-1].drop("name"))
        fewer, more = flowuq.fit(training, table[:-1]), flowuq.fit(training, table)
        before = scores(fewer, training, test, readings=readings)[0]
        given = scores(fewer, training, test, readings=readings, observations=added)[0]
        again = scores(more, training, test, readings=readings)[0]
        print_row(name, before, given, again, (before - given) / (before - again))


def scale() -> None:
    """Time and memory of prediction on sst into a file, at ten times the sizes."""
    training, test = CASES["sst"].split()
    model = flowuq.fit(training, sensors=0, future=FUTURE)
    print_row("steps", "observations a step", "seconds", "added MB")
    for steps, count in (204, 30), (2040, 30), (204, 300), (10, 1000), (10, 10_000):
        months = pd.date_range(test.time[0], periods=steps, freq=pd.DateOffset(months=1))
        values = np.resize(test.values, (steps, test.layout.size))
        table = observed(replace(test, values=values, time=months.to_numpy()), count, 0.2)[0]
        with tempfile.TemporaryDirectory() as folder, peak_memory() as peak:
            start = time.perf_counter()
            model.predict(observations=table, out=Path(folder) / "field.nc")
            seconds = time.perf_counter() - start
        print_row(steps, count, seconds, round(max(peak) - peak[0]))


if __name__ == "__main__":
    run_parts(moving, density, buoy, scale)
