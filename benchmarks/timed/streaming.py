"""The field of one reading: from a stream in Python, and from an exported file."""

import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from cases import CASES
from peers import Shred, shred_fields
from synthetic import meandering_street
from timing import Ratio, Work, race

import flowuq
from flowuq.datamodules.readers.fields import from_xarray
from flowuq.datamodules.sensors import locate
from flowuq.datamodules.snapshots import Snapshots
from flowuq.datamodules.tasks import sensor_readings
from flowuq.inference.surrogate import Surrogate

READINGS, ROUNDS = 10, 20
"""Each contender takes so many readings in a row, as in use, in each of so many rounds."""
PEER_ROWS = 120
ONNX_SECONDS = 3e-4


def streaming() -> Iterator[Ratio]:
    yield from _compared("1,000 points", from_xarray(meandering_street(300, 25, 40)))
    yield from _compared("20,000 points", from_xarray(meandering_street(1000, 100, 200)))
    yield from _compared("sst", CASES["sst"].split()[0])
    yield from _compared("jet", CASES["jet"].split()[0], is_exported=True)


def _compared(name: str, training: Snapshots, is_exported: bool = False) -> Iterator[Ratio]:
    """PySHRED trains for one epoch on a few rows, which changes nothing in its speed."""
    sensors = flowuq.place_sensors(training, 10, method="random")
    model = flowuq.fit(training, sensors, overrides=["model.trial=null"])  # conv would lose
    known = sensor_readings(training, locate(sensors, training.layout, "sensors"))
    engines = [
        Shred(compress=compress, epochs=1).train(training.values[:PEER_ROWS], known[:PEER_ROWS])
        for compress in (True, False)
    ]
    arrays, dataset, *theirs = _each(
        _streamed(model.stream().arrays, known),
        _streamed(model.stream(), known),
        *(partial(shred_fields, engine, known[: Shred.lags]) for engine in engines),
    )
    peer = "the faster PySHRED, mean alone", min(theirs)
    yield Ratio(f"{name}: a stream, as arrays", arrays, *peer, 5)
    yield Ratio(f"{name}: a stream, as a Dataset", dataset, *peer, None)
    if is_exported:
        (taken,) = _each(_exported(model, known))
        yield Ratio(f"{name}: the exported file", taken, "the time aimed at", ONNX_SECONDS, 1)


def _each(*works: Work) -> list[float]:
    def repeat(work: Work) -> None:
        for _ in range(READINGS):
            work()

    return [each / READINGS for each in race(*(partial(repeat, w) for w in works), rounds=ROUNDS)]


def _streamed(stream: Callable, known: np.ndarray) -> Work:
    """With its history full, so that every expert works."""
    for reading in known[: -READINGS * ROUNDS]:
        stream(reading)
    rows = iter(known[-READINGS * ROUNDS :])
    return lambda: stream(next(rows))


def _exported(model: Surrogate, known: np.ndarray) -> Work:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    with tempfile.TemporaryDirectory() as folder:
        model.export(path := Path(folder) / "model.onnx")
        session = onnxruntime.InferenceSession(path)
    return partial(session.run, None, {"readings": known[None, -model.lags :].astype(np.float32)})
