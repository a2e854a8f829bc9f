import numba
import numpy as np
import pytest
from scipy.spatial.distance import pdist

from flowuq.errors import FlowUQError
from flowuq.solvers.airfoil.naca import naca_coordinates
from flowuq.solvers.navier_stokes import row_threads
from flowuq.solvers.navier_stokes.bodies import circle, contains, flapped_airfoil, surface_markers
from flowuq.solvers.navier_stokes.flow import Flow
from flowuq.solvers.navier_stokes.forces import shedding
from flowuq.solvers.navier_stokes.grid import Box, Grid, Zone
from flowuq.solvers.navier_stokes.sampling import Window
from flowuq.solvers.navier_stokes.settling import recurrence

REYNOLDS = 50
TOLERANCE = 5e-4


def taylor_vortex(x, y, time):
    """Vorticity, u and v of an exact solution: a shielded vortex that the stream carries."""
    spread = 0.1 + 4 * time / REYNOLDS
    x = x - time
    r2 = (x**2 + y**2) / spread
    stream = 0.03 / spread * np.exp(-r2)
    return 4 / spread * (1 - r2) * stream, 1 - 2 * y / spread * stream, 2 * x / spread * stream


def carried_vortex(cell, courant=1.0):
    """The flow at t = 1, when the vortex has moved from uniform cells into stretched ones."""
    zone = Zone(Box((-0.5, 0.5), (-0.3, 0.3)), cell, growth=cell)
    grid = Grid.stretched(Box((-3, 4), (-3, 3)), [zone])
    start = taylor_vortex(grid.x[:, None], grid.y, 0)[0]
    flow = Flow(grid, REYNOLDS, vorticity=start, courant=courant)
    flow.advance(1.0)
    return flow


def past_circle(cell=0.05, **options):
    zone = Zone.round_body(circle(), cell, growth=0.1)
    return Flow(Grid.stretched(Box((-30, 30), (-30, 30)), [zone]), 100, circle(), **options)


def test_vorticity_and_velocity_converge_at_second_order_in_space():
    x, y = np.linspace(0, 2, 41), np.linspace(-1, 1, 31)
    exact = np.array(taylor_vortex(x, y[:, None], 1.0))
    errors = []
    for cell in (0.04, 0.02, 0.01):
        flow = carried_vortex(cell)
        window = Window(flow.grid, x, y)
        found = np.vstack([window.sample(flow, "vorticity"), window.sample(flow, "velocity")])
        errors.append(np.linalg.norm(found - exact, axis=(1, 2)))
    np.testing.assert_allclose(-np.diff(np.log2(errors), axis=0), 2, atol=0.2)
    assert errors[-1][0] < 2e-3 * np.linalg.norm(exact[0])


def test_time_stepping_converges_at_third_order():
    coarse, medium, fine = (carried_vortex(0.1, courant).vorticity for courant in (0.8, 0.4, 0.2))
    order = np.log2(np.linalg.norm(coarse - medium) / np.linalg.norm(medium - fine))
    assert order == pytest.approx(3, abs=0.3)


def test_the_fluid_inside_a_body_tends_to_rest_at_first_order():
    inside, speeds = np.linspace(-0.25, 0.25, 11), []
    for flow in (past_circle(cell=0.04), past_circle(cell=0.02)):
        flow.advance(2.0)
        speeds.append(np.hypot(*Window(flow.grid, inside, inside).sample(flow, "velocity")).max())
    assert np.log2(speeds[0] / speeds[1]) == pytest.approx(1, abs=0.2)


def test_drag_is_the_rate_of_change_of_the_vortex_impulse_and_circulation_stays_zero():
    flow = past_circle(cell=0.04)
    area = np.outer(np.gradient(flow.grid.x), np.gradient(flow.grid.y))
    flow.advance(1.0)
    before = (flow.vorticity * area * flow.grid.y).sum()
    _, drag, lift = flow.advance(1.5).T
    after = (flow.vorticity * area * flow.grid.y).sum()
    assert drag.mean() == pytest.approx(-2 * (after - before) / 0.5, rel=0.01)
    assert np.abs(lift).max() < 1e-3
    assert abs((flow.vorticity * area).sum()) < 1e-4


def test_threads_do_not_change_the_result(monkeypatch):
    monkeypatch.setattr(row_threads, "NODES_PER_THREAD", 1)
    results = []
    for count in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", count)
        flow = past_circle()
        flow.advance(0.5)
        results.append(flow.vorticity)
    np.testing.assert_allclose(*results, atol=2e-3)


def test_too_long_a_step_is_stopped_with_its_cause():
    with pytest.raises(FlowUQError, match=r"unstable at t = .*courant"):
        past_circle(courant=3.0).advance(20)


def test_a_body_outside_the_uniform_cells_is_refused():
    with pytest.raises(FlowUQError, match="not uniform"):
        Flow(past_circle().grid, 100, circle() + 1)


def test_markers_lie_evenly_beneath_a_smooth_surface():
    markers = surface_markers(circle(), spacing=0.05, inset=0.01)
    assert len(markers) == round(np.pi / 0.05)
    np.testing.assert_allclose(np.hypot(*markers.T), 0.49, atol=1e-4)


def test_the_flap_hangs_from_the_trailing_edge_with_one_row_of_markers():
    outline = flapped_airfoil(naca_coordinates("0012"), angle=30, flap=0.1)
    along, down = np.array([np.sqrt(3), -1]) / 2, np.array([-1, -np.sqrt(3)]) / 2
    assert contains(outline, np.array([0.3 * along, 0.3 * along + 0.07 * down])).tolist() == [1, 0]
    markers = surface_markers(outline, spacing=0.01, inset=0.002)
    on_flap = markers[(markers @ along > 0.999) & (markers @ down > 0.005)]
    np.testing.assert_allclose(on_flap @ down, np.arange(1, 11) / 100, atol=1e-9)
    assert pdist(markers).min() > 0.007


TIMES = np.cumsum(np.random.default_rng(0).uniform(0.02, 0.03, 480))
PHASE = 2 * np.pi * TIMES[:, None] / 2.3 - np.linspace(0, 9, 30)


@pytest.mark.parametrize(
    ("states", "period"),
    [
        (5 + np.sin(PHASE) + np.cos(3 * PHASE), 2.3),
        (np.sin(PHASE) + 0.05 * np.sin(PHASE / 2), 4.6),
        (5 + 1e-5 * np.sin(PHASE), np.inf),
    ],
    ids=["periodic", "period doubled", "steady"],
)
def test_a_settled_record_gives_its_period(states, period):
    found = recurrence(TIMES, states, TOLERANCE)
    assert found.mismatch < TOLERANCE
    assert found.period == pytest.approx(period, rel=1e-5)


@pytest.mark.parametrize(
    "states",
    [
        5 + 0.01 * np.sin(PHASE) * np.exp(-0.01 * TIMES[:, None]),
        np.sin(PHASE) + 0.01 * TIMES[:, None],
        np.sin(PHASE) + np.sin(np.sqrt(2) * PHASE),
        np.zeros_like(PHASE),
    ],
    ids=["dying away", "drifting", "quasi-periodic", "not reached yet"],
)
def test_an_unsettled_record_is_not_taken_for_settled(states):
    assert recurrence(TIMES, states, TOLERANCE).mismatch > TOLERANCE


def test_shedding_is_averaged_over_whole_cycles():
    phase = 2 * np.pi * TIMES / 4.1
    forces = np.column_stack([TIMES, 1.3 + 0.2 * np.cos(2 * phase), 0.4 + 0.3 * np.sin(phase)])
    np.testing.assert_allclose(shedding(forces, 4.1), [1 / 4.1, 1.3, 0.4, 0.3], rtol=1e-3)
