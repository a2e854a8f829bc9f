"""Fields from readings, with the model loaded."""

from collections.abc import Iterator
from functools import partial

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

ROWS = 10_000


def prediction() -> Iterator[Ratio]:
    yield from _compared("1,000 points", from_xarray(meandering_street(300, 25, 40)))
    yield from _compared("20,000 points", from_xarray(meandering_street(1000, 100, 200)))
    yield from _compared("sst", CASES["sst"].split()[0])


def _compared(name: str, training: Snapshots) -> Iterator[Ratio]:
    """PySHRED trains for one epoch, which changes nothing in its speed."""
    sensors = flowuq.place_sensors(training, 10, method="random")
    model = flowuq.fit(training, sensors)
    known = sensor_readings(training, locate(sensors, training.layout, "sensors"))
    readings = np.resize(known, (ROWS, known.shape[1]))
    # The record repeats, and a trajectory column says where, so that no seam looks like a fault.
    table = pd.DataFrame(readings, columns=list(model.sensor_names))
    table["trajectory"] = np.arange(ROWS) // len(known)
    shreds = (Shred(compress=compress, epochs=1) for compress in (True, False))
    engines = {shred.name: shred.train(training.values, known) for shred in shreds}
    ours, with_bounds, *theirs = race(
        *(partial(model.predict, table, level) for level in (None, 0.95)),
        *(partial(shred_fields, engine, readings) for engine in engines.values()),
        rounds=9,
    )
    for label, taken in zip(engines, theirs, strict=True):
        yield Ratio(f"{name}: mean and std of {ROWS:,} rows", ours, f"{label}, mean alone", taken)
    yield Ratio(f"{name}: the same and both bounds", with_bounds, "the faster", min(theirs), None)
