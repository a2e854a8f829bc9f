"""The predictive distribution and its scores, against SciPy and quadrature."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import integrate, stats

from flowuq.datamodules.examples import Scaling
from flowuq.evaluation.scores import Scores
from flowuq.numerics.bulk import job_of
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.tails import Tails

MIXTURES = {"one": ([1.0], [0.3], [1.7]), "three": ([0.5, 0.3, 0.2], [-2, 0.5, 3], [0.4, 1, 0.7])}


@pytest.fixture(params=itertools.product(MIXTURES, (0.0, 0.4), (False, True)))
def pair(request):
    """One distribution as ours, and as a plain mixture of SciPy's Gaussians."""
    name, heaviness, is_standardised = request.param
    weights, locs, scales = (torch.tensor([part], dtype=torch.float64) for part in MIXTURES[name])
    tails = Tails(heaviness)
    ours = Distribution(locs[..., None], scales[..., None], weights, torch.zeros(1, 1), tails)
    if is_standardised:
        scaling = Scaling(at(3.0)[0], at(0.5)[0])
        ours = replace(ours, loc=2 * (ours.loc - 3), scale=2 * ours.scale, scaling=scaling)
    parts = [
        (weight * share, stats.norm(loc, scale * factor))
        for weight, loc, scale in zip(*MIXTURES[name], strict=True)
        for share, factor in tails.parts
    ]
    return ours, lambda method, y: sum(w * getattr(normal, method)(y) for w, normal in parts)


def at(value):
    return torch.tensor([[value]], dtype=torch.float64)


@pytest.mark.parametrize("y", [-4.0, 0.2, 2.5])
def test_density_cdf_and_crps(pair, y):
    ours, exact = pair
    assert float(ours.cdf(at(y))) == pytest.approx(exact("cdf", y), abs=1e-10)
    assert float(ours.log_density(at(y))) == pytest.approx(np.log(exact("pdf", y)))
    below = integrate.quad(lambda x: exact("cdf", x) ** 2, -40, y)[0]
    above = integrate.quad(lambda x: exact("sf", x) ** 2, y, 40)[0]
    assert float(ours.crps(at(y))) == pytest.approx(below + above, rel=1e-6)


def test_moments_and_quantiles(pair):
    ours, exact = pair
    x = np.linspace(-40, 40, 40001)
    mean = np.trapezoid(x * exact("pdf", x), x)
    assert float(ours.mean) == pytest.approx(mean)
    assert float(ours.std) ** 2 == pytest.approx(np.trapezoid((x - mean) ** 2 * exact("pdf", x), x))
    for probability in (0.025, 0.4, 0.995):
        assert exact("cdf", float(ours.quantile(probability))) == pytest.approx(
            probability, abs=1e-5
        )


def test_samples_follow_the_same_distribution(pair):
    ours, exact = pair
    samples = ours.sample(5000, torch.Generator().manual_seed(0)).flatten().numpy()
    assert stats.kstest(samples, lambda y: exact("cdf", y)).pvalue > 0.01


def test_the_density_is_finite_far_out():
    far = replace(Distribution.gaussian(torch.zeros(1, 1), torch.ones(1, 1)), tails=Tails(0.5))
    assert far.log_density(torch.tensor([[1e6]])).isfinite()


def test_scores_match_their_definitions_and_skip_gaps():
    rng = np.random.default_rng(0)
    mean, std, centre = (
        rng.normal(size=(60, 20)),
        rng.uniform(0.5, 2, (60, 20)),
        rng.normal(size=20),
    )
    truth = mean + 1.3 * std * rng.normal(size=mean.shape)
    truth[rng.random(truth.shape) < 0.1] = np.nan
    scores = Scores(torch.tensor(centre))
    for rows in (slice(0, 25), slice(25, None)):
        share = torch.full((len(mean[rows]), 1), 0.36)
        prediction = Distribution.gaussian(
            torch.tensor(mean[rows]), torch.tensor(std[rows] ** 2), share
        )
        scores.add(prediction, torch.tensor(truth[rows]))

    seen = np.isfinite(truth)
    error, z = (mean - truth)[seen], ((truth - mean) / std)[seen]
    levels = np.arange(1, 100) / 100
    coverage = (np.abs(z) < stats.norm.ppf(0.5 + levels / 2)[:, None]).mean(1)
    crps = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5
    assert scores.summary() == pytest.approx(
        {
            "rmse": np.sqrt(np.mean(error**2)),
            "rel_l2": np.linalg.norm(error) / np.linalg.norm(truth[seen]),
            "rel_l2_fluct": np.linalg.norm(error) / np.linalg.norm((truth - centre)[seen]),
            "mean_energy_share": np.sum((mean - centre)[seen] ** 2)
            / np.nansum((truth - centre) ** 2),
            "nll": -stats.norm.logpdf(truth, mean, std)[seen].mean(),
            "crps": (std[seen] * crps).mean(),
            "coverage_50": coverage[49],
            "coverage_90": coverage[89],
            "coverage_95": coverage[94],
            "calibration_error": np.abs(coverage - levels).mean(),
            "interval_width_95": 2 * stats.norm.ppf(0.975) * std[seen].mean(),
            "mean_std": std[seen].mean(),
            "aleatoric_std": 0.8 * std[seen].mean(),
            "epistemic_std": 0.6 * std[seen].mean(),
        },
        rel=1e-5,
    )


@pytest.mark.parametrize("heaviness", [0.0, 0.6])
@pytest.mark.parametrize("probability", [1e-4, 0.025, 0.5, 0.75, 0.9995])
@pytest.mark.parametrize("values", [1, 2**40], ids=["small job", "compiled"])
def test_quantiles_of_awkward_mixtures(heaviness, probability, values):
    """Far-apart modes, scales over four decades and vanishing weights, in float32."""
    rng = np.random.default_rng(0)
    loc = rng.normal(size=(200, 4, 50)) * 10 ** rng.uniform(-3, 1, (200, 1, 50))
    scale, weights = 10 ** rng.uniform(-3, 1, loc.shape), rng.dirichlet([0.3] * 4, 200)
    parts = [torch.tensor(part, dtype=torch.float32) for part in (loc, scale, weights)]
    tails = Tails(heaviness)
    mixture = Distribution(*parts, torch.zeros(200, 1), tails)
    with job_of(values):
        found = mixture.quantile(probability).double().numpy()

    def cdf(x):
        each = sum(w * stats.norm.cdf(x[:, None], loc, s * scale) for w, s in tails.parts)
        return (weights[..., None] * each).sum(1)

    slack, error = 1e-3 * scale.min(1) + 1e-6 * np.abs(loc).max(1), 1e-6
    assert (cdf(found - slack) < probability + error).all()
    assert (cdf(found + slack) > probability - error).all()
