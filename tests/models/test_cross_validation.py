"""Error bars come from rows that the model has not seen, whatever the model does."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest
import torch
import xarray as xr
from bands import coverage

import flowuq
from flowuq.datamodules.snapshots import Snapshots
from flowuq.experiment import config, runner
from flowuq.models.base import Fit, Model, Predictor
from flowuq.uncertainty.distribution import Distribution


@pytest.fixture(scope="module")
def rough():
    """Independent snapshots with far more modes than a short record shows."""
    rng = np.random.default_rng(0)
    modes = rng.normal(size=(200, 200)) / (1 + np.arange(200)[:, None]) ** 0.6
    values = rng.normal(size=(260, 200)) @ modes
    return xr.DataArray(values, {"time": np.arange(260.0), "x": np.arange(200.0)}, name="u")


def coverage_from(model, sensors, truth):
    return coverage(model.predict(truth.values[:, sensors["x"].astype(int)]), truth)


@dataclass(frozen=True, eq=False)
class Memory(Predictor):
    lags: int
    inputs: torch.Tensor
    targets: torch.Tensor

    def __call__(self, inputs):
        nearest = self.targets[torch.cdist(inputs.flat(1), self.inputs).argmin(1)]
        return Distribution.gaussian(nearest, torch.tensor(0.01))


@dataclass(frozen=True)
class Memorise(Model):
    """Makes no error at all on its own training rows."""

    problems: list = field(default_factory=list)

    def fit(self, problem, trainer):
        self.problems.append(problem)
        return Fit(Memory(1, problem.inputs(1).flat(1), problem.targets[:]))


def train(model, data, *overrides):
    settings, _ = config.compose(
        ["dataset=file", "dataset.path=unread.nc", "sensors.count=5", *overrides]
    )
    pipeline = replace(runner.experiment_of(settings), model=model)
    return pipeline.train(Snapshots.from_fields({"u": data}))


def test_a_predictor_alone_gets_error_bars_that_hold(rough):
    trained = train(Memorise(), rough[:100])
    sensors = trained.sensors.table(trained.problem.snapshots.layout)
    assert 0.92 < coverage_from(trained.surrogate, sensors, rough[100:]) < 0.98


def test_a_refit_is_given_no_frame_of_its_block(rough):
    model = Memorise()
    train(model, rough[:60], "task=forecast", "task.horizon=3", "task.modes=null")
    whole, *refits = model.problems
    for held, refit in zip(whole.held, refits, strict=True):
        hidden = whole.examples.truth(held.numpy()).numpy()
        for frames in (refit.snapshots.values, refit.examples.frames, refit.targets.frames.values):
            assert not np.isin(frames, hidden).any()
        np.testing.assert_allclose(refit.targets.frames[:, :].mean(0), 0, atol=1e-5)


@pytest.mark.parametrize(
    "settings", ["model=gappy_pod", "model=gappy_pod model.rank=20", "model=gp"]
)
def test_many_sensors_on_few_snapshots_are_covered(rough, settings):
    """With 40 modes of 60 snapshots, the basis rebuilds its own rows far better than new ones."""
    sensors = flowuq.place_sensors(rough[:60], 40, method="qr")
    model = flowuq.fit(rough[:60], sensors, history=0, overrides=settings.split())
    assert 0.92 < coverage_from(model, sensors, rough[60:]) < 0.99


def test_a_point_that_moves_in_one_block_keeps_a_band_of_its_own_size(rough):
    data = rough[:100].copy()
    data[:80, 0] = 0
    sensors = {"x": [10, 20, 30]}
    field = flowuq.fit(data, sensors, model="gappy_pod").predict(data.values[:, sensors["x"]])
    assert field["std"][:, 0].max() < 3 * data[80:, 0].std()
