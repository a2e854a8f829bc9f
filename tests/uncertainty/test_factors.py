"""A factored prediction gives what its dense values would, wherever it is worked out."""

import pickle

import numpy as np
import pytest
import torch
import xarray as xr

import flowuq
from flowuq.inference import results, tiling
from flowuq.numerics.bulk import job_of
from flowuq.numerics.factors import LowRank, Picked, Pointwise, dense, linear_image, part
from flowuq.numerics.products import Matrix
from flowuq.uncertainty.bounds import plain_bounds
from flowuq.uncertainty.censored import Censored
from flowuq.uncertainty.distribution import Distribution


def normal(*shape):
    return torch.tensor(np.random.default_rng(len(shape)).normal(size=shape), dtype=torch.float32)


@pytest.mark.parametrize(("rows", "terms"), [(3, 1), (3, 40), (256, 40)])
def test_products_of_every_size_agree_with_numpy(rows, terms):
    weights, matrix, bias = normal(rows, 2, terms), Matrix(normal(terms, 900)), normal(800)
    expected = weights.double().numpy() @ matrix.values.numpy()[:, 100:]
    columns = slice(100, None)
    np.testing.assert_allclose(matrix.weighted(weights, None, columns), expected, atol=1e-4)
    copy = pickle.loads(pickle.dumps(matrix))
    found = copy.weighted(weights, bias, columns)
    np.testing.assert_allclose(found, expected + bias.numpy(), atol=1e-4)


def test_parts_and_images_of_factors_are_those_of_their_values():
    coefficients, modes, table = normal(6, 1, 3), normal(3, 20), normal(2, 1, 20)
    index, low_rank = torch.tensor([0, 1, 1, 0, 0, 1]), LowRank(coefficients, Matrix(modes))
    values = Pointwise(torch.Tensor.addcmul_, low_rank, Picked(table, index), modes[0])
    expected = coefficients @ modes + table[index] * modes[0]
    inner = part(part(values, slice(1, 6), slice(4, 18)), torch.tensor([3, 0]), slice(2, 9))
    torch.testing.assert_close(dense(inner), expected[[4, 1], :, 6:13])
    torch.testing.assert_close(linear_image(low_rank, torch.diff), (coefficients @ modes).diff())


def test_the_mean_is_had_without_working_out_the_scale():
    def refused(scale):
        raise AssertionError("The scale was worked out.")

    loc, ones = LowRank(normal(4, 1, 3), Matrix(normal(3, 9))), torch.ones(4, 1)
    whole = Distribution(loc, Pointwise(refused, loc), ones, ones).changed(epistemic_share=0 * ones)
    expected = normal(4, 1, 3)[:, 0] @ normal(3, 9)
    torch.testing.assert_close(whole.marginals(points=slice(2, 5)).mean, expected[:, 2:5])


@pytest.mark.parametrize("model", ["auto", "pnn"])
def test_nothing_of_a_prediction_stays_behind_on_the_cpu(model, request):
    """PyTorch's meta device refuses to mix its tensors with others, as a GPU does."""
    run = request.config.rootpath / "tests/released/runs" / model
    surrogate = flowuq.load(run)
    [*_, (_, prediction)] = surrogate.distributions(surrogate.series(run / "readings.csv"), 0.1)
    bounds = plain_bounds(np.array([[0.0, np.inf]]), np.zeros(surrogate.shape.width, int))
    moved = Censored.of(prediction, bounds).to(torch.device("meta"))
    for values in (moved.mean, moved.std, *moved.interval(0.9)):
        assert values.is_meta
        assert values.shape == prediction.mean.shape


@pytest.mark.parametrize("model", ["gp", "mdn"])
def test_a_large_job_gives_what_a_small_one_does(
    make_flow, sensor_table, read_at, monkeypatch, model
):
    """Its tiles and compiled quantiles, on a masked field that rests on a floor."""
    flow = make_flow(130).clip(min=9.5)
    flow[:, 3, 4:7] = flow[:, -1, -1] = np.nan
    options = {"model": model, "bounds": (9.5, None), "overrides": ["trainer.max_epochs=1"]}
    trained = flowuq.fit(flow[:100], sensor_table, history=2, **options)
    expected = trained.predict(readings := read_at(flow[100:], sensor_table))
    monkeypatch.setattr(results, "job_of", lambda values: job_of(2**40))
    monkeypatch.setattr(tiling, "TILE_VALUES", 100)
    xr.testing.assert_allclose(trained.predict(readings), expected, atol=1e-4)
