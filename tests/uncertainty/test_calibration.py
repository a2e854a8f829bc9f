"""Calibration of a model that is wrong in known ways."""

import numpy as np
import pytest
import torch

from flowuq.datamodules.examples import Frames, Scaling, Targets
from flowuq.uncertainty.calibration import calibrate
from flowuq.uncertainty.distribution import Distribution

ROWS, POINTS = 400, 60
RNG = np.random.default_rng(0)


def calibrated(errors, means=None, in_time=False):
    """Fit on the first rows, for a model that always claims unit variance; predict the rest."""
    means = torch.zeros(errors.shape) if means is None else torch.tensor(means).float()
    truth = means + torch.tensor(errors).float()
    frames = Frames(truth[:ROWS].numpy(), Scaling(torch.zeros(POINTS), torch.ones(POINTS)), False)

    def raw(rows):
        return Distribution.gaussian(means[rows], torch.ones(POINTS))

    blocks = torch.arange(ROWS) * 5 // ROWS
    calibration = calibrate(raw, Targets(frames, torch.arange(ROWS)[:, None]), blocks, in_time)
    return calibration(raw(slice(ROWS, None))), truth[ROWS:]


def covered(prediction, truth, level):
    lower, upper = prediction.interval(level)
    return ((lower < truth) & (truth < upper)).double()


def test_heavy_tails_and_regions_of_different_error():
    prediction, truth = calibrated(RNG.standard_t(3, (1200, POINTS)) * np.geomspace(0.3, 3, POINTS))
    for level in (0.5, 0.95):
        for region in covered(prediction, truth, level).chunk(3, dim=1):
            assert float(region.mean()) == pytest.approx(level, abs=0.025)


def test_errors_that_follow_the_season():
    season = np.sin(np.arange(1200) * 0.52)[:, None]
    errors = RNG.normal(size=(1200, POINTS)) * (1 + 0.6 * season)
    prediction, truth = calibrated(errors, season * RNG.normal(size=POINTS))
    inside = covered(prediction, truth, 0.95)
    for rows in (season[ROWS:, 0] > 0.5, season[ROWS:, 0] < -0.5):
        assert float(inside[rows].mean()) == pytest.approx(0.95, abs=0.025)


def test_samples_give_the_right_spread_of_an_area_mean():
    errors = RNG.normal(size=(600, 1)) + RNG.normal(size=(600, POINTS))
    prediction, _ = calibrated(errors)
    means = prediction.sample(100, torch.Generator().manual_seed(0)).mean(2)
    assert float(means.std()) == pytest.approx(np.sqrt(1 + 1 / POINTS), rel=0.15)


def test_a_trend_in_the_errors_is_allowed_to_go_on():
    trend = (np.arange(600)[:, None] / ROWS - 0.5) * 3 * RNG.normal(size=POINTS)
    errors = trend + RNG.normal(size=(600, POINTS))
    assert covered(*calibrated(errors, in_time=False), 0.95).mean() < 0.85
    assert covered(*calibrated(errors, in_time=True), 0.95).mean() > 0.92
