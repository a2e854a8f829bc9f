import numpy as np
import pytest
from scipy.optimize import brentq

from flowuq.errors import FlowUQError
from flowuq.solvers.shallow_water import cell_centres, gaussian_bumps, simulate

GRAVITY = 9.8


def final_state(initial, duration, steps):
    """Of one run on the unit square."""
    return simulate(
        initial[None],
        spacing=(1 / initial.shape[1], 1 / initial.shape[2]),
        gravity=GRAVITY,
        time_step=duration / steps,
        steps_between=steps,
        snapshots=1,
    )[0, 0]


def lopsided(ny, nx):
    """Smooth, moving, and with no symmetry of its own."""
    y, x = 2 * np.pi * np.mgrid[:ny, :nx] / np.reshape([ny, nx], (2, 1, 1))
    depth = 1 + 0.2 * np.sin(x + 0.3) * np.cos(y) + 0.1 * np.cos(x + y + 1)
    return np.stack([depth, depth * (0.3 + 0.2 * np.sin(y + 2)), depth * (0.2 * np.cos(x) - 0.1)])


@pytest.mark.parametrize("shape", [(32, 32), (17, 40), (2, 25)])
def test_mass_and_momentum_are_conserved_after_bores_form(shape):
    initial = lopsided(*shape)
    final = final_state(initial, 1.0, 600)
    assert np.abs(final - initial).max() > 0.1
    np.testing.assert_allclose(final.mean((1, 2)), initial.mean((1, 2)), rtol=0, atol=1e-14)


@pytest.mark.parametrize("swap", [False, True])
@pytest.mark.parametrize("sign_y", [1, -1])
@pytest.mark.parametrize("sign_x", [1, -1])
def test_the_eight_symmetries_of_the_square_and_shifts_are_kept(swap, sign_y, sign_x):
    def transform(state):
        state = state[:, ::sign_y, ::sign_x] * np.reshape([1, sign_x, sign_y], (3, 1, 1))
        state = state[[0, 2, 1]].transpose(0, 2, 1) if swap else state
        return np.roll(state, (5, 11), axis=(1, 2))

    initial = lopsided(24, 24)
    np.testing.assert_allclose(
        final_state(transform(initial), 0.3, 100),
        transform(final_state(initial, 0.3, 100)),
        rtol=0,
        atol=1e-12,
    )


def simple_wave(phase, duration):
    """An exact solution, running diagonally: u − 2c is constant, and c moves at u + c."""

    def celerity(at):
        return np.sqrt(GRAVITY) * (1 + 0.05 * np.sin(2 * np.pi * at))

    def velocity(at):
        return 2 * (celerity(at) - np.sqrt(GRAVITY))

    origin = phase
    for _ in range(60):
        origin = phase - np.sqrt(2) * (velocity(origin) + celerity(origin)) * duration
    depth = celerity(origin) ** 2 / GRAVITY
    momentum = depth * velocity(origin) / np.sqrt(2)
    return np.stack([depth, momentum, momentum])


def test_fifth_order_in_space_against_an_exact_nonlinear_wave():
    errors = []
    for cells in (32, 64, 128):
        phase = cell_centres(cells) + cell_centres(cells)[:, None]
        final = final_state(simple_wave(phase, 0), 0.05, cells)
        errors.append(np.abs(final - simple_wave(phase, 0.05)).mean())
    orders = -np.diff(np.log2(errors))
    assert (orders > 4.6).all(), orders


def test_fourth_order_in_time():
    finals = [final_state(lopsided(48, 48), 0.03, steps) for steps in (8, 16, 32)]
    coarse, fine = np.abs(np.diff(finals, axis=0)).mean(axis=(1, 2, 3))
    assert np.log2(coarse / fine) == pytest.approx(4, abs=0.3)


def stoker_depth(x, time, deep, shallow):
    """A dam at x = 0 breaks onto a wet bed: a rarefaction runs left and a bore runs right."""
    left = np.sqrt(GRAVITY * deep)

    def behind_rarefaction(h):
        return 2 * (left - np.sqrt(GRAVITY * h))

    def behind_bore(h):
        return (h - shallow) * np.sqrt(GRAVITY * (h + shallow) / (2 * h * shallow))

    middle = brentq(lambda h: behind_rarefaction(h) - behind_bore(h), shallow, deep)
    bore_speed = middle * behind_bore(middle) / (middle - shallow)
    fan = np.clip((2 * left - x / time) ** 2 / (9 * GRAVITY), middle, deep)
    return np.where(x < bore_speed * time, fan, shallow)


def test_a_dam_break_matches_stokers_solution():
    x = cell_centres(800)
    initial = np.zeros((3, 1, len(x)))
    initial[0] = np.where(x < 0, 2.0, 1.0)
    depth = final_state(initial, 0.04, 400)[0, 0]
    # The periodic edge is a second dam, whose waves have not reached the middle half.
    middle = np.abs(x) < 0.25
    error = np.abs(depth - stoker_depth(x, 0.04, 2.0, 1.0))[middle]
    assert error.mean() < 3e-3
    assert np.median(error) < 1e-4
    assert depth.min() > 1 - 1e-3
    assert depth.max() < 2 + 1e-3


def test_a_bump_across_the_edge_keeps_its_volume():
    bumps = gaussian_bumps(np.array([[0.0, 0.0], [0.49, -0.5]]), 64, width=0.05, height=1.0)
    np.testing.assert_allclose(bumps[:, 0].mean(axis=(1, 2)) - 1, 2 * np.pi * 0.05**2)


def test_runs_are_independent_and_report_progress():
    initial, done = np.stack([lopsided(12, 12), lopsided(12, 12)[:, ::-1]]), []
    states = simulate(
        initial,
        spacing=(1 / 12, 1 / 12),
        gravity=GRAVITY,
        time_step=0.005,
        steps_between=4,
        snapshots=3,
        progress=done.append,
    )
    np.testing.assert_allclose(states[1, -1], final_state(initial[1], 0.06, 12), atol=1e-14)
    assert done == [1, 2]


def test_an_unstable_step_is_reported():
    with pytest.raises(FlowUQError, match="smaller step"):
        final_state(lopsided(32, 32), 5.0, 50)


def test_a_dry_bed_is_refused():
    with pytest.raises(FlowUQError, match="positive depth"):
        final_state(np.zeros((3, 8, 8)), 0.1, 10)
