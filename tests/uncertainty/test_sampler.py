"""Samples of a known error process have its covariance in space and in time."""

from dataclasses import replace

import pytest
import torch
import xarray as xr

import flowuq
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.process.local_root import LocalRoot
from flowuq.uncertainty.process.model import Dynamics, ErrorProcess, LocalPart
from flowuq.uncertainty.process.simulation import Coherence
from flowuq.uncertainty.sampler import Sampler

PLACES = torch.cartesian_prod(torch.arange(8.0), torch.arange(6.0)) / 3
POINTS = len(PLACES)
LOCAL = (-torch.cdist(PLACES, PLACES)).exp()


def remembering(memory):
    return Dynamics(torch.tensor([[memory]]).double(), torch.ones(1, 1).double())


PROCESS = ErrorProcess(
    torch.full((POINTS, 1), 0.6),
    remembering(0.9),
    LocalPart(torch.full((POINTS,), 0.8), PLACES, 1.0, remembering(0.5)),
)


def standard(moves):
    unit = Distribution.gaussian(torch.zeros(len(moves), POINTS), torch.ones(1))
    return replace(unit, coherence=Coherence(PROCESS, torch.tensor(moves)))


def seeded():
    return torch.Generator().manual_seed(0)


def test_the_sparse_root_has_the_local_correlation():
    root, identity = LocalRoot.of(PLACES, 1.0), torch.eye(POINTS)
    dense = root.times(identity)
    assert (dense @ dense.T - LOCAL).abs().mean() < 0.01
    torch.testing.assert_close(root.transposed_times(identity), dense.T)


@pytest.mark.parametrize(("row", "lag"), [(0, 0), (1, 1), (2, 4), (3, torch.inf)])
def test_samples_have_the_covariance_of_the_process(row, lag):
    samples = standard([0, 1, 3, 0]).sample(20_000, seeded())
    expected = 0.36 * 0.9**lag + 0.64 * 0.5**lag * LOCAL
    assert (samples[0].T @ samples[row] / 20_000 - expected).abs().mean() < 0.015


def test_samples_do_not_depend_on_the_chunks():
    def mixture(moves):
        plain = standard(moves)
        loc, spread = plain.loc + torch.tensor([[-1.0], [2.0]]), plain.scale.repeat(1, 3, 1) / 4
        weights = torch.tensor([0.3, 0.7]).expand(len(moves), 2)
        return replace(plain, loc=loc, scale=loc * 0 + 1, weights=weights, spread=spread)

    moves, sampler = [0, 1, 1, 2, 1, 0, 1], Sampler(3, seeded())
    parts = [sampler(mixture(moves[rows])) for rows in (slice(1), slice(1, 5), slice(5, 7))]
    torch.testing.assert_close(torch.cat(parts), mixture(moves).sample(3, seeded()))


@pytest.mark.parametrize(
    ("model", "settings"),
    [("gp", ["calibrate=false"]), ("pnn", ["model.head=dense", "trainer.max_epochs=2"])],
)
def test_samples_are_coherent_without_an_error_process(
    make_flow, sensor_table, read_at, model, settings
):
    """The flow's errors are smooth, and white noise would leave neighbours uncorrelated."""
    flow, overrides = make_flow(), ["process=null", *settings]
    trained = flowuq.fit(flow[:150], sensor_table, model=model, history=2, overrides=overrides)
    field = trained.predict(read_at(flow[150:], sensor_table), samples=100)
    z = (field["samples"] - field["mean"]) / field["std"]
    assert (z * z.shift(x=1)).mean() > 0.4
    assert float(z.std()) == pytest.approx(1, abs=0.1)


def test_an_uncalibrated_model_of_format_1_samples_like_its_real_errors(request):
    run = request.config.rootpath / "tests/released/runs/gp_uncalibrated"
    field = flowuq.load(run).predict(run / "readings.csv", samples=50)
    truth = xr.load_dataset(run / "predictions.nc")["truth"]
    drawn, real = ((each - field["mean"]) / field["std"] for each in (field["samples"], truth))
    drawn, real = (float((z * z.shift(x=1)).mean() / (z * z).mean()) for z in (drawn, real))
    assert drawn == pytest.approx(real, rel=0.4)
