"""Bounded distributions, against SciPy's normal and against their own samples."""

import numpy as np
import pytest
import torch
from scipy import stats

from flowuq.datamodules.examples import Scaling
from flowuq.evaluation.scores import Scores
from flowuq.uncertainty.bounds import fit_curves, plain_bounds
from flowuq.uncertainty.censored import Censored
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.tails import Tails


def between(floor, ceiling, points):
    return plain_bounds(np.array([[floor, ceiling]], "float32"), np.zeros(points, int))


def seeded():
    return torch.Generator().manual_seed(2)


def test_a_censored_gaussian_has_the_textbook_scores():
    loc = np.array([-1.0, 0.0, 0.4, 2.0, 30.0])
    gaussian = Distribution.gaussian(torch.tensor(loc).float()[None], torch.ones(5))
    censored, normal = Censored.of(gaussian, between(0, np.inf, 5)), stats.norm()
    assert censored.mean[0].numpy() == pytest.approx(
        loc * normal.cdf(loc) + normal.pdf(loc), abs=1e-5
    )
    dry = torch.zeros(1, 5)
    assert censored.log_density(dry)[0, :4].numpy() == pytest.approx(normal.logcdf(-loc[:4]), 1e-4)
    assert censored.log_density(dry + 1)[0].numpy() == pytest.approx(normal.logpdf(1 - loc), 1e-4)
    assert censored.log_density(dry - 1).isfinite().all()
    below, up_to = censored.cdf_step(dry)
    assert not below.any()
    assert up_to[0].numpy() == pytest.approx(normal.cdf(-loc), abs=1e-6)


@pytest.mark.parametrize("components", [1, 3])
@pytest.mark.parametrize("limits", [(0, 1), (0, np.inf), (-np.inf, 1)])
def test_every_method_describes_the_samples(components, limits):
    generator, points = seeded(), 8
    loc = torch.linspace(-1, 6, points) + 0.5 * torch.randn(1, components, 1, generator=generator)
    scale = 0.3 + torch.rand(loc.shape, generator=generator)
    unbounded = Distribution(
        loc,
        scale,
        torch.full((1, components), 1 / components),
        torch.zeros(1, 1),
        Tails(0.5),
        scaling=Scaling(torch.full((points,), 0.1), torch.full((points,), 0.25)),
    )
    bounds = between(*limits, points)
    for bound in bounds:
        bound.curves[..., :-1] = 0.3 * torch.randn(
            bound.curves[..., :-1].shape, generator=generator
        )
    censored = Censored.of(unbounded, bounds)
    draws = censored.sample(100_000, generator)[0].double()
    assert torch.equal(draws, draws.clamp(*limits))

    def agree(ours, sampled, within=0.004):
        assert ours[0].numpy() == pytest.approx(sampled.numpy(), abs=within)

    agree(censored.mean, draws.mean(0))
    agree(censored.std, draws.std(0))
    agree(censored.quantile(0.9), draws.quantile(0.9, 0), 0.01)
    for y in (-0.2, 0.0, 0.3, 1.0):
        truth = torch.full((1, points), y)
        below, up_to = censored.cdf_step(truth)
        agree(below, (draws < y).double().mean(0), 0.006)
        agree(up_to, (draws <= y).double().mean(0), 0.006)
        agree(
            censored.crps(truth), ((draws - y).abs() - (draws - draws.roll(1, 0)).abs() / 2).mean(0)
        )


def test_a_right_prediction_of_mostly_zeros_scores_as_right():
    loc = torch.randn(400, 100, generator=seeded()) - 0.5
    censored = Censored.of(Distribution.gaussian(loc, torch.ones(100)), between(0, np.inf, 100))
    truth = censored.sample(1, torch.Generator().manual_seed(1))[:, 0]
    scores = Scores(truth.mean(0))
    scores.add(censored, truth)
    for level, name in ((0.5, "coverage_50"), (0.95, "coverage_95")):
        lower, upper = censored.interval(level)
        inside = ((lower <= truth) & (truth <= upper)).double().mean()
        assert scores.summary()[name] == pytest.approx(float(inside), abs=1e-4)
    assert scores.summary()["calibration_error"] < 0.005


def test_fitted_curves_recover_a_censored_truth_from_its_mean():
    """A model of least squares predicts the mean, which is not the centre of what was clipped."""
    generator, floor = seeded(), between(0, np.inf, 50)
    centre = torch.randn(800, 50, generator=generator) - 0.5
    ideal = Censored.of(Distribution.gaussian(centre, torch.ones(50)), floor)
    truth = ideal.sample(1, generator)[:, 0]
    model = Distribution.gaussian(ideal.mean, (truth - ideal.mean).square().mean().expand(50))
    fitted = fit_curves(floor, [(model[:400], truth[:400])], smoothing=0.5)
    best, clipped, bent = (
        float(each[400:].crps(truth[400:]).mean())
        for each in (ideal, Censored.of(model, floor), Censored.of(model, fitted))
    )
    assert bent < 1.01 * best < 0.95 * clipped


def test_curves_do_not_close_the_band_on_values_that_are_only_near_the_bound():
    truth = torch.randn(400, 50, generator=seeded()).mul(3).exp() * 1e-6
    model = Distribution.gaussian(torch.full((400, 50), 0.01), torch.ones(50))
    floor = fit_curves(between(0, np.inf, 50), [(model, truth)], smoothing=0.5)
    lower, upper = Censored.of(model, floor).interval(0.95)
    assert ((lower <= truth) & (truth <= upper)).float().mean() > 0.94


def test_absurd_means_still_give_finite_values_within_the_bounds():
    mean = torch.tensor([[-1e6, 1e6, 0.5, 0.5]])
    gaussian = Distribution.gaussian(mean, torch.tensor([1e-2, 1e-2, 1e8, 1e-12]))
    censored = Censored.of(gaussian, between(0, 1, 4))
    assert censored.mean[0].numpy() == pytest.approx([0, 1, 0.5, 0.5], abs=0.01)
    assert ((censored.std > 0) & (censored.std <= 0.51)).all()
