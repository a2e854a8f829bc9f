"""The error process against dense Gaussian conditioning, and its fit against known processes."""

import numpy as np
import pytest
import torch

from flowuq.datamodules.observations import Observations
from flowuq.uncertainty.process import patches
from flowuq.uncertainty.process.dynamics import fit_dynamics
from flowuq.uncertainty.process.filtering import Smoother
from flowuq.uncertainty.process.model import Dynamics, ErrorProcess, LocalPart

STEPS, RANK, STATES = 14, 3, 5


def small_process(rng, points=12, extent=3.0):
    left, _, right = np.linalg.svd(rng.standard_normal((STATES, STATES)))
    transition = left * rng.uniform(0.6, 0.97, STATES) @ right
    loading = np.linalg.qr(rng.standard_normal((STATES, RANK)))[0].T
    patterns = torch.tensor(rng.uniform(-0.55, 0.55, (points, RANK))).half()
    local = LocalPart(
        (1 - patterns.float().square().sum(1)).sqrt(),
        torch.tensor(rng.uniform(0, extent, (points, 2))).float(),
        power=1.25,
    )
    return ErrorProcess(patterns, Dynamics(torch.tensor(transition), torch.tensor(loading)), local)


def dense_covariance(process, steps):
    """Of all (steps × points) values, straight from the model's definition."""
    patterns = process.patterns.double().numpy() @ process.dynamics.loading.numpy()
    places, std = process.local.places.double().numpy(), process.local.std.double().numpy()
    distance = np.linalg.norm(places[:, None] - places, axis=2)
    local = np.outer(std, std) * np.exp(-(distance**process.local.power))

    def between(later, earlier):
        if later < earlier:
            return between(earlier, later).T
        leap = np.linalg.matrix_power(process.dynamics.transition.numpy(), later - earlier)
        return patterns @ leap @ patterns.T + local * (later == earlier)

    return np.block([[between(t, s) for s in range(steps)] for t in range(steps)])


def observe(rng, covariance, counts, points):
    """Noisy observations of one draw, and their dense design matrix."""
    truth = np.linalg.cholesky(covariance) @ rng.standard_normal(len(covariance))
    step = np.repeat(np.arange(len(counts)), counts)
    columns = np.concatenate([rng.permutation(points)[:count] for count in counts])
    gains, variance = rng.uniform(0.5, 2, len(step)), rng.uniform(0.05, 0.3, len(step))
    design = np.zeros((len(step), len(covariance)))
    design[np.arange(len(step)), step * points + columns] = gains
    value = design @ truth + variance**0.5 * rng.standard_normal(len(step)).clip(-2, 2)
    parts = step, columns[:, None], gains[:, None], value, variance
    return Observations(*map(torch.tensor, parts)), design


def conditioned(covariance, design, seen, used):
    design, value, variance = design[used], seen.value.numpy()[used], seen.variance.numpy()[used]
    gain = np.linalg.solve(design @ covariance @ design.T + np.diag(variance), design @ covariance)
    return value @ gain, np.diag(covariance - covariance @ design.T @ gain)


def estimates(process, seen, steps, future):
    smoother, found = Smoother(process, future), []
    state = smoother.init()
    for step in range(steps):
        state, done = smoother.step(state, seen.at_step(step))
        found += done
    return [estimate.marginals() for estimate in found + smoother.pause(state)[1]]


@pytest.mark.parametrize("future", [0, 1, 3, 100])
def test_filter_and_smoother_agree_with_dense_conditioning(future):
    rng = np.random.default_rng(0)
    process = small_process(rng)
    covariance = dense_covariance(process, STEPS)
    seen, design = observe(rng, covariance, [2, 0, 7, 1, 0, 0, 12, 3, 1, 1, 0, 5, 2, 0], 12)
    found = estimates(process, seen, STEPS, future)
    assert len(found) == STEPS
    for step, marginals in enumerate(found):
        exact = conditioned(covariance, design, seen, seen.step.numpy() <= step + future)
        for ours, theirs in zip(marginals, exact, strict=True):
            np.testing.assert_allclose(ours, theirs.reshape(STEPS, -1)[step], atol=1e-3)


def test_a_long_lag_uses_most_of_its_later_steps_and_no_more():
    rng, future = np.random.default_rng(1), 8
    process = small_process(rng)
    covariance = dense_covariance(process, STEPS)
    seen, design = observe(rng, covariance, [1] * STEPS, 12)
    for step, (mean, _) in enumerate(estimates(process, seen, STEPS, future)):
        allowed = [
            conditioned(covariance, design, seen, seen.step.numpy() <= step + lag)[0]
            for lag in range(6, future + 1)
        ]
        assert min(np.abs(m.reshape(STEPS, -1)[step] - mean.numpy()).max() for m in allowed) < 2e-4


def test_a_pause_equals_steps_without_observations():
    rng = np.random.default_rng(2)
    process = small_process(rng)
    seen, _ = observe(rng, dense_covariance(process, 5), [6, 0, 0, 0, 2], 12)
    smoother = Smoother(process)
    state, _ = smoother.step(smoother.init(), seen.at_step(0))
    _, (last,) = smoother.step(smoother.pause(state, 3)[0], seen.at_step(4))
    torch.testing.assert_close(last.marginals(), estimates(process, seen, 5, 0)[-1])


def test_many_observations_in_patches_are_close_to_dense_conditioning():
    rng, points = np.random.default_rng(3), 900
    process = small_process(rng, points, extent=20.0)
    covariance = dense_covariance(process, 1)
    seen, design = observe(rng, covariance, [2 * patches.MOST_IN_ONE_PATCH], points)
    ((mean, variance),) = estimates(process, seen, 1, 0)
    exact_mean, exact_variance = conditioned(covariance, design, seen, slice(None))
    assert np.mean((mean.numpy() - exact_mean) ** 2 / exact_variance) < 0.01
    assert np.abs(variance.numpy() / exact_variance - 1).mean() < 0.01


def test_a_spike_is_kept_at_its_point_and_spares_the_rest():
    process = small_process(np.random.default_rng(4))
    zero = torch.zeros(1, dtype=torch.long)
    spike = Observations.at_points(zero, zero, torch.tensor([40.0]), torch.zeros(1))
    ((mean, _),) = estimates(process, spike, 1, 0)
    assert mean[0] == pytest.approx(40, abs=0.01)
    assert mean[1:].abs().max() < 0.5


def test_dynamics_recover_a_damped_rotation():
    rng, angle, damping = np.random.default_rng(5), 0.5, 0.9
    turn = damping * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    series = [rng.standard_normal(2)]
    for _ in range(3999):
        series.append(turn @ series[-1] + (1 - damping**2) ** 0.5 * rng.standard_normal(2))
    fitted = fit_dynamics(torch.tensor(np.array(series))[None], torch.arange(4000) % 800 + 1, 0.3)
    for lag in 0, 1, 4:
        found = fitted.loading @ fitted.transition.matrix_power(lag) @ fitted.loading.T
        np.testing.assert_allclose(found, np.linalg.matrix_power(turn, lag), atol=0.06)
