"""POD, placement and scoring, on a synthetic field the size of the weekly sea grid."""

from collections.abc import Iterator

import numpy as np
import torch
import xarray as xr
from peers import pysensors_fields, pysensors_model, relative_error
from synthetic import synthetic_ocean
from timing import Ratio, race

import flowuq
from flowuq.datamodules.readers.fields import from_xarray
from flowuq.experiment import config
from flowuq.numerics.chunks import row_chunks
from flowuq.numerics.pod import leading_modes
from flowuq.uncertainty.distribution import Distribution

ROWS, POINTS = 1040, 44_219


def algebra() -> Iterator[Ratio]:
    yield from (_pod(), _placement(), _scoring())


def _pod() -> Ratio:
    from sklearn.utils.extmath import randomized_svd

    values, device = synthetic_ocean(ROWS, POINTS), config.component("trainer").device
    values -= values.mean(0)
    works = (
        lambda: leading_modes(torch.from_numpy(values), 100, device).numpy(),
        lambda: randomized_svd(values, 100)[2],
    )
    left = [np.linalg.norm(values - values @ modes.T @ modes) for modes in (w() for w in works)]
    ours, theirs = (f"residual {each / np.linalg.norm(values):.5f}" for each in left)
    our_time, their_time = race(*works, rounds=3)
    work = f"100 POD modes of {ROWS:,} × {POINTS:,}, {ours}"
    return Ratio(work, our_time, f"scikit-learn's randomised SVD, {theirs}", their_time)


def _placement() -> Ratio:
    values = synthetic_ocean(ROWS + 300, POINTS)
    past, future = np.split(values, [ROWS])
    coords = {"time": np.arange(ROWS), "x": np.arange(POINTS)}
    training, centred = from_xarray(xr.DataArray(past, coords)), past - past.mean(0)
    our_time, their_time = race(
        lambda: flowuq.place_sensors(training, 50),
        lambda: pysensors_model(centred, 50, 50),
        rounds=3,
    )
    sensors = flowuq.place_sensors(training, 50)
    field = flowuq.fit(training, sensors, model="gp").predict(future[:, sensors["x"].astype(int)])
    ours = relative_error(field["mean"].values, past, future)
    theirs = min(relative_error(f, past, future) for f in pysensors_fields(past, future, 50, 0))
    work = f"placing 50 sensors on it, test error {ours:.3f}"
    return Ratio(work, our_time, f"PySensors' fit, test error {theirs:.3f}", their_time)


def _scoring() -> Ratio:
    import scoringrules

    rng = np.random.default_rng(0)
    mean, truth = rng.standard_normal((2, 1000, 40_000), np.float32)
    std = rng.uniform(0.5, 2, mean.shape).astype(np.float32)

    def ours() -> np.ndarray:
        totals = np.zeros(2)
        for rows in row_chunks(*mean.shape, 2**18):
            loc, scale, y = (torch.from_numpy(part[rows]) for part in (mean, std, truth))
            prediction = Distribution.gaussian(loc, scale.square())
            totals += [float(prediction.crps(y).sum()), -float(prediction.log_density(y).sum())]
        return totals / mean.size

    def theirs() -> list[float]:
        rules = scoringrules.crps_normal, scoringrules.logs_normal
        return [float(rule(truth, mean, std).mean()) for rule in rules]

    np.testing.assert_allclose(ours(), theirs(), rtol=1e-4)
    our_time, their_time = race(ours, theirs, rounds=3)
    return Ratio("CRPS and NLL of 40 million Gaussians", our_time, "scoringrules", their_time)
