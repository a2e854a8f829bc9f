import numpy as np
import pytest
from scipy.integrate import simpson

from flowuq.errors import FlowUQError
from flowuq.experiment import config
from flowuq.solvers.kolmogorov import KolmogorovFlow, nodes, random_vorticity


def source(*overrides):
    settings, _ = config.compose(["dataset=kolmogorov", *overrides])
    return config.build(settings["dataset"], "dataset")


def test_a_taylor_green_vortex_decays_at_the_exact_rate():
    x, y = nodes(32), nodes(32)[:, None]
    start = np.cos(2 * x) * np.cos(3 * y)
    found = KolmogorovFlow(32, 20, 4, amplitude=0).advance(start, 2.0, 0.8)
    np.testing.assert_allclose(found, start * np.exp(-13 * 2.0 / 20), atol=1e-12)


def test_a_slow_flow_settles_to_the_laminar_solution():
    flow = KolmogorovFlow(32, 2, 3, amplitude=1.5)
    u, v = flow.velocity(flow.advance(random_vorticity(32, 0), 50, 0.3))
    laminar = 1.5 * 2 / 3**2 * np.sin(3 * nodes(32))[:, None]
    assert max(abs(u - laminar).max(), abs(v).max()) < 1e-5


def test_a_faint_wave_is_carried_by_the_stream():
    # In the stream u = sin y, a faint ω′ = cos 2x changes at −u ∂x ω′ − v′ ∂y ω, which is
    # (2 − ½) sin y sin 2x. This fixes the sign of advection, which the energy budget cannot.
    x, y, faint, time = nodes(32), nodes(32)[:, None], 1e-6, 1e-4
    start = -np.cos(y) + faint * np.cos(2 * x)
    rate = (KolmogorovFlow(32, 1e15, 1, amplitude=0).advance(start, time, 0.8) - start) / time
    np.testing.assert_allclose(rate / faint, 1.5 * np.sin(y) * np.sin(2 * x), atol=1e-3)


def test_energy_changes_by_the_work_of_the_force_less_dissipation():
    flow = KolmogorovFlow(48, 40, 4, amplitude=1)
    vorticity = flow.record(3 * random_vorticity(48, 1), 0.02, 101, 0.8).astype(float)
    velocity = flow.velocity(vorticity)
    energy = (velocity**2).sum(1).mean((1, 2)) / 2
    work = (velocity[:, 0] * np.sin(4 * nodes(48))[:, None]).mean((1, 2))
    dissipation = (vorticity**2).mean((1, 2)) / 40
    assert energy[-1] - energy[0] == pytest.approx(simpson(work - dissipation, dx=0.02), rel=1e-4)


def test_errors_fall_spectrally_in_space_and_at_fourth_order_in_time():
    def solve(cells, courant):
        start = 3 * random_vorticity(cells, 2)
        every = cells // 16
        return KolmogorovFlow(cells, 40, 4, 1).advance(start, 1.0, courant)[::every, ::every]

    def distance(found, truth):
        return np.linalg.norm(found - truth) / np.linalg.norm(truth)

    truth = solve(144, 0.8)
    coarse, middle, fine = (distance(solve(cells, 0.4), truth) for cells in (32, 64, 96))
    assert middle < coarse / 20
    assert fine < middle / 15
    truth = solve(32, 0.02)
    order = np.log2(distance(solve(32, 0.2), truth) / distance(solve(32, 0.1), truth))
    assert order == pytest.approx(4, abs=0.3)


@pytest.mark.parametrize("field", ["vorticity", "velocity"])
def test_each_declared_symmetry_takes_a_solution_to_a_solution(field, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWUQ_CACHE", str(tmp_path))
    small = "dataset.cells=32", "dataset.snapshots=2", "dataset.spin_up=1", "dataset.interval=1"
    data, flow = source(*small, f"dataset.field={field}").load(), KolmogorovFlow(32, 40, 4, 1)
    k = np.fft.fftfreq(32, 1 / 32)

    def vorticity(values):
        if field == "vorticity":
            return values.reshape(32, 32).astype(float)
        u, v = np.fft.fft2(values.reshape(2, 32, 32))
        return np.fft.ifft2(1j * k * v - 1j * k[:, None] * u).real.astype(float)

    generators = list(data.symmetries.generators(data.layout))
    assert len(generators) == 4
    for cells, sign in generators:
        first, second = map(vorticity, sign[:, None] * data.values.reshape(2, -1, 1024)[..., cells])
        np.testing.assert_allclose(flow.advance(first, 1.0, 0.8), second, atol=1e-3)


def test_both_fields_come_from_one_cached_simulation(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWUQ_CACHE", str(tmp_path))
    small = "dataset.cells=32", "dataset.snapshots=6", "dataset.spin_up=1"
    vorticity, velocity = source(*small).load(), source(*small, "dataset.field=velocity").load()
    assert len(list(tmp_path.glob("kolmogorov-*.h5"))) == 1
    u, v = np.fft.fft2(velocity.values.reshape(6, 2, 32, 32)).swapaxes(0, 1)
    k = np.fft.fftfreq(32, 1 / 32)
    curl = np.fft.ifft2(1j * k * v - 1j * k[:, None] * u).real
    np.testing.assert_allclose(curl.reshape(6, -1), vorticity.values, atol=1e-4)


def test_a_grid_too_coarse_for_the_flow_is_refused():
    with pytest.raises(FlowUQError, match=r"Set dataset\.cells to 136 or more"):
        source("dataset.reynolds=1000")
