"""Later readings and fast probes, beside multi-time-delay linear estimation (docs/validation.md).

python benchmarks/probes.py [jet] [scale]
"""

import itertools
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from cases import CASES, print_row, run_parts
from observations import error, scores
from timing import peak_memory

import flowuq
from flowuq.datamodules.snapshots import Snapshots
from flowuq.datamodules.split import some_rows

FUTURE = 16


def recorded(name: str) -> tuple[Snapshots, Snapshots, pd.DataFrame, pd.DataFrame]:
    """The training and test data, and what the case's sensors read in every frame of each."""
    training, test = CASES[name].split()
    sensors = CASES[name].experiment().place(training)
    tables = (
        pd.DataFrame(data.values[:, sensors.columns], pd.Index(data.time, name="time"))
        for data in (training, test)
    )
    return training, test, *(table.set_axis(sensors.names, axis=1) for table in tables)


def time_delay_estimate(
    training: Snapshots, test: Snapshots, readings: pd.DataFrame, every: int, future: int
) -> float:
    """Ridge regression of the field on delayed readings, at its best by test error."""
    values = ((readings - readings.mean()) / readings.std().mean()).to_numpy()
    count, errors = len(training.time), []
    for delays, ridge in itertools.product((2, 4, 8, 16), (0.01, 0.03, 0.1, 0.3, 1, 3)):
        rows = np.arange(len(values))[:, None] + np.arange(-delays, min(delays, future) + 1)
        windows = np.pad(values, ((delays, delays), (0, 0)))[rows + delays].reshape(len(rows), -1)
        inputs, fields = windows[:count:every], training.values[::every]
        apart = inputs - inputs.mean(0)
        gram = apart.T @ apart + ridge * len(apart) * np.eye(apart.shape[1])
        mixing = (windows[count:] - inputs.mean(0)) @ np.linalg.solve(gram, apart.T)
        errors.append(error(fields.mean(0) + mixing @ fields, training, test))
    return min(errors)


def jet() -> None:
    training, test, past, later = recorded("jet")
    print_row("snapshots", "future", "error", "95% coverage", "seconds", "linear estimate")
    for every, future in itertools.product((1, 5), (0, FUTURE)):
        start = time.perf_counter()
        snapshots = some_rows(training, slice(None, None, every))
        model = flowuq.fit(snapshots, readings=past, future=future)
        own = scores(model, training, test, readings=later)
        seconds = time.perf_counter() - start
        peer = time_delay_estimate(training, test, pd.concat([past, later]), every, future)
        print_row(len(snapshots.time), future, *own, seconds, peer)


def scale() -> None:
    """The jet's training record, repeated."""
    training, _, past, _ = recorded("jet")
    print_row("probe samples", "snapshots", "seconds to fit", "to predict", "MB")
    for repeats in 1, 10:
        clock = np.arange(repeats * len(past))
        readings = past.iloc[clock % len(past)].set_axis(pd.Index(clock, name="time"))
        snapshots = replace(some_rows(training, clock[::5] % len(past)), time=clock[::5])
        with peak_memory() as peak:
            start = time.perf_counter()
            model = flowuq.fit(snapshots, readings=readings, future=FUTURE)
            fitted = time.perf_counter()
            model.predict(readings)
        seconds = fitted - start, time.perf_counter() - fitted
        print_row(len(clock), len(snapshots.time), *seconds, round(max(peak) - peak[0]))


if __name__ == "__main__":
    run_parts(jet, scale)
