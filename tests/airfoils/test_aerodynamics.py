import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline

from flowuq.errors import FlowUQError
from flowuq.solvers.airfoil.boundary_layer import boundary_layer
from flowuq.solvers.airfoil.naca import naca_coordinates
from flowuq.solvers.airfoil.outline import proportions, repanel
from flowuq.solvers.airfoil.panel import hess_smith, linear_vortex
from flowuq.solvers.airfoil.random_shapes import random_airfoil


def karman_trefftz(panels, alpha, wedge=12):
    """The outline of a mapped circle, and its exact lift."""
    centre, power = -0.08 + 0.08j, 2 - wedge / 180
    circle = centre + (1 - centre) * np.exp(1j * np.linspace(0, 2 * np.pi, panels + 1))
    ratio = ((circle - 1) / (circle + 1)) ** power
    shape = power * (1 + ratio) / (1 - ratio) / 4
    lift = 2 * np.pi * abs(1 - centre) * np.sin(np.radians(alpha) - np.angle(1 - centre))
    return np.column_stack([shape.real, shape.imag]), lift


@pytest.mark.parametrize(
    ("method", "wedge", "order", "finest"),
    [(hess_smith, 12, 1, 8e-3), (linear_vortex, 12, 2, 1e-4), (linear_vortex, 0, 2, 1e-4)],
)
def test_panel_lift_converges_to_the_exact_one(method, wedge, order, finest):
    errors = []
    for panels in (80, 160, 320):
        outline, exact = karman_trefftz(panels, 5, wedge)
        errors.append(abs(method(outline).loads(5)[0, 0] - exact))
    assert np.log2(np.divide(errors[:-1], errors[1:])) == pytest.approx(order, abs=0.15)
    assert errors[-1] < finest


@pytest.mark.parametrize("method", [hess_smith, linear_vortex])
def test_an_ellipse_has_the_exact_speed_and_moment_and_no_drag(method):
    turn = np.linspace(0, 2 * np.pi, 301)
    flow = method(np.column_stack([(1 + np.cos(turn)) / 2, 0.1 * np.sin(turn)]))
    assert np.abs(flow.speed(0)).max() == pytest.approx(1.2, abs=1e-3)
    assert flow.pressure(0).max() == pytest.approx(1, abs=0.01)
    lift, drag, moment = flow.loads(3)[0]
    angle = np.radians(3)
    assert lift == pytest.approx(2 * np.pi * 1.2 * np.sin(angle), rel=0.01)
    munk = np.pi / 4 * (1 - 0.2**2) * np.sin(2 * angle)
    assert moment == pytest.approx(munk - lift * np.cos(angle) / 4, abs=1e-3)
    assert abs(drag) < 1e-3


def test_a_blunt_edge_gives_xfoils_inviscid_loads():
    lift, _, moment = linear_vortex(repanel(naca_coordinates("23024"), 160)).loads(4)[0]
    assert (lift, moment) == pytest.approx((0.6940, -0.0209), abs=1e-3)


@pytest.mark.parametrize("name", ["naca23012", "naca23024"])
def test_hess_smith_matches_the_papers_authors(reference_data, name):
    outline = pd.read_csv(reference_data / f"lift/pgml_coords_{name}.csv").to_numpy()
    theirs = pd.read_csv(reference_data / "lift/pgml_test_polars.csv").query("airfoil == @name")
    loads = hess_smith(outline).loads(theirs["alpha"])
    np.testing.assert_allclose(loads[:, :2], theirs[["cl_panel", "cdp_panel"]], atol=1e-6)


def test_a_flat_plate_grows_as_blasius_and_prandtl_say():
    x = np.linspace(0, 1, 401)[1:]
    reynolds = np.array([1e5, 5e6, 1e9])
    layer = boundary_layer(np.ones((401, 3)), np.full((400, 1), 1 / 400), reynolds)
    theta = layer.momentum_thickness
    assert theta[:, 0] == pytest.approx(0.664 * np.sqrt(x / 1e5), rel=0.015)
    assert theta[-1, 2] == pytest.approx(0.036 * 1e9**-0.2, rel=0.4)
    # Schubauer and Skramstad found transition from Re_x = 2.8 million in quiet air.
    assert layer.laminar[:, 1].mean() * 5e6 == pytest.approx(2.8e6, rel=0.25)


def test_howarths_retarded_flow_separates_near_its_exact_place():
    x = np.linspace(0, 0.2, 401)[:, None]
    layer = boundary_layer(1 - x, np.diff(x, axis=0), np.array([1e4]))
    assert 0.2 * layer.attached.mean() == pytest.approx(0.120, abs=0.005)


@pytest.mark.parametrize("name", ["23012", "23024"])
def test_naca_sections_match_published_ordinates(reference_data, name):
    published = np.loadtxt(reference_data / f"airfoils/naca{name}.dat", skiprows=1)[1:-1]
    dense = naca_coordinates(name, 20_001)
    assert np.linalg.norm(published[:, None] - dense, axis=2).min(1).max() < 2e-4


@pytest.mark.parametrize(("name", "lift"), [("23012", 0.3), ("43012", 0.6), ("25112", 0.3)])
def test_five_digit_mean_lines_have_their_design_lift(name, lift):
    outline = naca_coordinates(name, 4001)
    x, camber = ((outline[2000:] + outline[2000::-1]) / 2).T
    turn = np.arccos(np.clip(1 - 2 * x, -1, 1))
    assert 2 * np.trapezoid(np.gradient(camber, x) * np.cos(turn), turn) == pytest.approx(
        lift, 0.03
    )


def test_four_digits_are_camber_and_thickness():
    measures = proportions(repanel(naca_coordinates("naca 0015"), 200)[None])
    assert measures["thickness"] == pytest.approx(0.15, abs=2e-4)
    assert measures["place of greatest thickness"] == pytest.approx(0.3)
    outline = naca_coordinates("4412")
    mean_line = (outline[100:] + outline[100::-1]) / 2
    assert mean_line[mean_line[:, 1].argmax()] == pytest.approx((0.4, 0.04), abs=0.008)


@pytest.mark.parametrize("name", ["241", "2400", "2012", "27012", "63-212", "wing"])
def test_other_names_are_refused(name):
    with pytest.raises(FlowUQError, match="NACA"):
        naca_coordinates(name)


def test_repanelling_follows_scipys_spline():
    coarse = naca_coordinates("2412", 61)
    arc = np.r_[0, np.hypot(*np.diff(coarse, axis=0).T).cumsum()]
    dense = CubicSpline(arc, coarse)(np.linspace(0, arc[-1], 100_000))
    new = repanel(coarse, 20)
    assert np.linalg.norm(new[:, None] - dense, axis=2).min(1).max() < 2e-5
    assert np.hypot(*(new[10] - (1, 0))) == pytest.approx(np.hypot(*(dense - (1, 0)).T).max())


def test_random_airfoils_repeat_and_span_thin_to_thick():
    def draw(seed):
        return repanel(random_airfoil(np.random.default_rng(seed)), 100)

    thickness = proportions(np.stack([draw(seed) for seed in range(60)]))["thickness"]
    assert 0.02 < thickness.min() < 0.07 < 0.2 < thickness.max() < 0.35
    np.testing.assert_array_equal(draw(3), draw(3))
