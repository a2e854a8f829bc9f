"""Calibration of a model that is wrong in known ways. Each part has a test that needs it."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from flowuq.datamodules.examples import Frames, Scaling, Targets
from flowuq.experiment.config import component
from flowuq.uncertainty.calibration import calibrate
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.held_out import start_up_end
from flowuq.uncertainty.remoteness import Period, Unfamiliarity

ROWS, POINTS = 400, 60
BLOCKS = torch.arange(ROWS) * 5 // ROWS


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def calibrated():
    defaults = component("calibration")

    def calibrated(errors, means=None, in_time=False, timed=False, rows=ROWS, **settings):
        """Fit on the first rows, for a model that always claims unit variance; predict the rest."""
        means = torch.zeros(errors.shape) if means is None else torch.tensor(means).float()
        truth, ones = means + torch.tensor(errors).float(), torch.ones(errors.shape[1])
        frames = Frames(truth[:rows].numpy(), Scaling(0 * ones, ones), False)

        def raw(rows):
            return Distribution.gaussian(means[rows], ones)

        targets, blocks = (
            Targets(frames, torch.arange(rows)[:, None]),
            torch.arange(rows) * 5 // rows,
        )
        calibration = calibrate(raw, targets, blocks, in_time, replace(defaults, **settings))
        horizon = torch.arange(len(truth) - rows) / rows if timed else None
        return calibration(raw(slice(rows, None)), horizon), truth[rows:]

    return calibrated


def covered(prediction, truth, level=0.95):
    lower, upper = prediction.interval(level)
    return ((lower < truth) & (truth < upper)).double()


def test_heavy_tails_and_regions_of_different_error(calibrated, rng):
    prediction, truth = calibrated(rng.standard_t(3, (1200, POINTS)) * np.geomspace(0.3, 3, POINTS))
    for level in (0.5, 0.95):
        for region in covered(prediction, truth, level).chunk(3, dim=1):
            assert float(region.mean()) == pytest.approx(level, abs=0.025)


def test_a_point_that_was_quiet_in_training_may_stir(calibrated, rng):
    errors = rng.normal(size=(800, POINTS))
    errors[:ROWS, :10] *= 1e-5
    errors[ROWS:, :10] *= 0.03
    assert covered(*calibrated(errors, variance_floor=0))[:, :10].mean() < 0.01
    for part in covered(*calibrated(errors)).tensor_split([10], dim=1):
        assert 0.93 < part.mean() < 0.975


def test_errors_that_follow_the_season(calibrated, rng):
    season = np.sin(np.arange(1200) * 0.52)[:, None]
    errors = rng.normal(size=(1200, POINTS)) * (1 + 0.6 * season)
    inside = covered(*calibrated(errors, season * rng.normal(size=POINTS)))
    for rows in (season[ROWS:, 0] > 0.5, season[ROWS:, 0] < -0.5):
        assert float(inside[rows].mean()) == pytest.approx(0.95, abs=0.025)


def test_a_short_record_allows_for_the_error_of_its_own_scales(calibrated, rng):
    """Scales from ten rows, checked on those same rows, would cover 0.90."""
    assert 0.94 < covered(*calibrated(rng.normal(size=(60, 2000)), rows=10)).mean() < 0.97


def test_the_band_holds_for_errors_as_large_as_the_latest(calibrated, rng):
    errors = rng.normal(size=(800, POINTS)) * np.where(np.arange(800) < 320, 1, 1.6)[:, None]
    assert covered(*calibrated(errors)).mean() < 0.88
    assert 0.935 < covered(*calibrated(errors, in_time=True)).mean() < 0.98


def test_a_trend_in_the_errors_is_allowed_to_go_on(calibrated, rng):
    trend = (np.arange(600)[:, None] / ROWS - 0.5) * 3 * rng.normal(size=POINTS)
    errors = trend + rng.normal(size=(600, POINTS))
    assert covered(*calibrated(errors), 0.95).mean() < 0.85
    assert 0.92 < covered(*calibrated(errors, in_time=True)).mean() < 0.995


def test_bands_widen_with_the_time_since_the_record(calibrated, rng):
    errors = rng.normal(size=(800, 300)) + 0.08 * rng.normal(size=(800, 300)).cumsum(0)
    errors -= errors[:ROWS].mean(0)
    untimed, timed = (covered(*calibrated(errors, in_time=True, timed=t)) for t in (False, True))
    assert untimed[-100:].mean() < 0.9
    for quarter in timed.chunk(4):
        assert 0.92 < quarter.mean() < 0.985


def test_steady_errors_get_the_same_bands_at_every_time(calibrated, rng):
    errors = rng.normal(size=(800, POINTS))
    untimed, timed = (calibrated(errors, in_time=True, timed=t)[0].std for t in (False, True))
    assert torch.equal(untimed, timed)


def test_the_horizon_counts_lengths_of_the_record_up_to_a_limit():
    period = Period(np.array(["2000-01-01", "2000-01-11"], "datetime64[ns]"), longest_horizon=1)
    dates = np.array(["1999-12-30", "2000-01-05", "2000-01-16", "2100-01-01"], "datetime64[s]")
    assert period.horizon(dates).tolist() == pytest.approx([0.2, np.nan, 0.5, 1], nan_ok=True)
    assert period.horizon(np.arange(3)) is None


def test_an_opening_that_errs_most_is_left_out(rng):
    rows, steady = torch.arange(100), torch.tensor(1 + 0.1 * rng.normal(size=100))
    assert start_up_end(rows, steady + 5 * (rows < 4), 0.1) == 10
    assert start_up_end(rows, steady + 5 * (rows < 4) + 9 * (rows > 95), 0.1) == 0


def test_bands_follow_the_distance_from_training_readings_only_where_errors_do(rng):
    readings, rows = torch.tensor(rng.normal(size=(ROWS, 6))), torch.arange(ROWS)
    scatter = torch.tensor(rng.lognormal(0, 0.02, ROWS)).float()
    assert Unfamiliarity.fit(readings, BLOCKS, rows, scatter, 0.8)[0] is None
    fitted, _ = Unfamiliarity.fit(readings, BLOCKS, rows, scatter * readings.norm(dim=1), 0.8)
    usual, exact = torch.tensor(rng.normal(size=(200, 6))), torch.zeros(200, 6)
    assert float(fitted(usual, exact).mean()) == pytest.approx(1, abs=0.1)
    assert 2 < fitted(3 * usual, exact).mean() < 4
    # Noise that is declared, and a dead sensor, make no reading strange.
    assert float(fitted(3 * usual, exact + 8).mean()) < 1.3
    usual[:, 0] = usual[:5] = torch.nan
    assert float(fitted(usual, exact).mean()) == pytest.approx(1, abs=0.15)
