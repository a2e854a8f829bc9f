"""Fields from readings, with the model loaded."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from cases import CASES
from peers import Shred, shred_fields
from synthetic import meandering_street
from timing import Ratio, race

import flowuq
from flowuq.datamodules.readers.fields import from_xarray
from flowuq.datamodules.sensors import locate
from flowuq.datamodules.snapshots import Snapshots
from flowuq.datamodules.tasks import sensor_readings

ROWS, ROUNDS = 10_000, 5
SHORT_ROWS, PLAIN = 200, "a plain prediction"
NOISE = 0.3
"""As a share of the readings' own standard deviation."""


def prediction() -> Iterator[Ratio]:
    yield from _with_peers(_Job("1,000 points", from_xarray(meandering_street(300, 25, 40))))
    yield from _with_peers(_Job("20,000 points", from_xarray(meandering_street(1000, 100, 200))))
    yield from _with_peers(sst := _Job("sst", CASES["sst"].split()[0]))
    yield from _with_plain(sst)


class _Job:
    """A default model with 10 sensors, and `ROWS` readings for it."""

    def __init__(self, name: str, training: Snapshots) -> None:
        self.name, self.training = name, training
        self.sensors = flowuq.place_sensors(training, 10, method="random")
        self.model = flowuq.fit(training, self.sensors)
        self.known = sensor_readings(training, locate(self.sensors, training.layout, "sensors"))
        self.readings = np.resize(self.known, (ROWS, self.known.shape[1]))

    def table(self, readings: np.ndarray) -> pd.DataFrame:
        """The record repeats, and a trajectory column says where, so that no seam is a fault."""
        table = pd.DataFrame(readings, columns=list(self.model.sensor_names))
        return table.assign(trajectory=np.arange(len(table)) // len(self.known))


def _with_peers(job: _Job) -> Iterator[Ratio]:
    """PySHRED trains for one epoch, which changes nothing in its speed."""
    shreds = [Shred(compress=compress, epochs=1) for compress in (True, False)]
    engines = [shred.train(job.training.values, job.known) for shred in shreds]
    predict = partial(job.model.predict, job.table(job.readings))
    mean, with_std, on_modes, on_points = race(
        partial(predict, mean_only=True),
        partial(predict, level=None),
        *(partial(shred_fields, engine, job.readings) for engine in engines),
        rounds=ROUNDS,
    )
    modes, points = (f"{shred.name}, mean alone" for shred in shreds)
    yield Ratio(f"{job.name}: mean and std of {ROWS:,} rows", with_std, points, on_points, 3)
    yield Ratio(f"{job.name}: mean and std of {ROWS:,} rows", with_std, modes, on_modes, 1)
    yield Ratio(f"{job.name}: their mean alone", mean, modes, on_modes, 2)


def _with_plain(job: _Job) -> Iterator[Ratio]:
    """Harder predictions beside a plain one. All give the mean, the std and both bounds."""
    noise = NOISE * job.known.std(0)
    noisy = job.readings + noise * np.random.default_rng(0).standard_normal(job.readings.shape)
    dead = np.where(np.arange(len(noise)) == 0, np.nan, job.readings)
    kinds = {"": (job.readings, None), "a dead sensor": (dead, None), "noise": (noisy, noise)}
    mixture = flowuq.fit(job.training, job.sensors, model="mdn")
    works = [
        partial(job.model.predict, job.table(given), noise=std) for given, std in kinds.values()
    ]
    plain, *poor, mixed = race(*works, partial(mixture.predict, job.table(job.readings)), rounds=3)
    for kind, taken in zip([*kinds][1:], poor, strict=True):
        yield Ratio(f"{job.name}: {kind}, {ROWS:,} rows", taken, PLAIN, plain, 1 / 1.5)
    yield Ratio(f"{job.name}: `mdn`, {ROWS:,} rows", mixed, PLAIN, plain, 1 / 3)

    # A model keeps what it has worked out for a fault, so its first short call gains least.
    with tempfile.TemporaryDirectory() as folder:
        job.model.save(saved := Path(folder) / "model")
        fresh = [flowuq.load(saved) for _ in range(3 * len(kinds))]

    def first_call(given: np.ndarray, std: np.ndarray | None) -> None:
        fresh.pop().predict(job.table(given[:SHORT_ROWS]), noise=std)

    plain, *poor = race(*(partial(first_call, *each) for each in kinds.values()), rounds=3)
    for kind, taken in zip([*kinds][1:], poor, strict=True):
        work = f"{job.name}: {kind}, a first call on {SHORT_ROWS} rows"
        yield Ratio(work, taken, PLAIN, plain, None)
