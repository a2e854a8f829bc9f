import signal
import subprocess
import sys

import numpy as np
import pytest

from flowuq.datamodules.sources.cylinder import Cylinder
from flowuq.errors import FlowUQError
from flowuq.experiment.config import component
from flowuq.solvers.navier_stokes.flow import Flow
from flowuq.solvers.navier_stokes.forces import bubble_length, shedding

BRIEF = {"resolution": 10, "time_limit": 6, "snapshots": 8}


def within(value, low, high, slack):
    return low * (1 - slack) <= value <= high * (1 + slack)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWUQ_CACHE", str(tmp_path))
    return tmp_path


@pytest.fixture(scope="module")
def cylinder():
    return component("dataset", "cylinder")


def test_the_default_cylinder_sheds_as_published(cylinder):
    recording = cylinder.recording()
    found = shedding(recording["forces"], recording["period"])
    assert recording["settled"]
    assert found.strouhal == pytest.approx(0.164, rel=0.02)  # Williamson (1988)
    assert within(found.drag, 1.33, 1.38, slack=0.03)
    assert within(found.lift_amplitude, 0.32, 0.35, slack=0.03)
    assert abs(found.lift) < 0.005


def test_the_first_half_of_the_snapshots_determines_the_second(cylinder):
    snapshots = cylinder.load()
    phase = snapshots.time / cylinder.recording()["period"] % 1
    assert np.diff(np.sort(phase)).min() > 1e-3
    angles = 2 * np.pi * np.outer(phase, np.arange(20))
    harmonics = np.hstack([np.cos(angles), np.sin(angles[:, 1:])])
    first, second = np.split(snapshots.values, 2)
    predicted = harmonics[100:] @ np.linalg.lstsq(harmonics[:100], first)[0]
    assert np.linalg.norm(predicted - second) < 5e-4 * np.linalg.norm(second)


def test_the_snapshots_mask_the_body_and_carry_its_outline(cylinder):
    snapshots = cylinder.load()
    field = snapshots.layout.unflatten(snapshots.values, ["time"])
    assert dict(field.sizes) == {"time": 200, "y": 70, "x": 192}
    assert (field.isnull() == (np.hypot(field.x, field.y) < 0.5)).all()
    np.testing.assert_allclose(np.hypot(*snapshots.layout.body.T), 0.5)
    # The upper shear layer turns clockwise.
    assert (field.sel(x=0, y=0.6, method="nearest") < 0).all()


def test_the_cylinder_at_re_40_settles_to_the_published_steady_state():
    source = component("dataset", "cylinder", reynolds=40, resolution=14)
    state, flow = source.settled(), source.start()
    flow.restore(state)
    assert state["settled"]
    assert state["period"] == np.inf
    assert within(flow.step()[1], 1.50, 1.59, slack=0.05)
    assert within(bubble_length(flow, rear=0.5), 2.13, 2.35, slack=0.05)


def test_the_plain_airfoil_has_the_published_drag_at_no_incidence():
    flow = component("dataset", "airfoil_wake", angle=0, flap=0, resolution=64).start()
    _, drag, lift = flow.advance(5)[-1]
    assert drag == pytest.approx(0.12, rel=0.05)  # Kurtulus
    assert abs(lift) < 0.01


def test_a_flap_adds_lift_and_an_unsettled_wake_says_so(capsys):
    settings = {"reynolds": 300, "angle": 5, "resolution": 24, "time_limit": 3, "snapshots": 3}
    plain, flapped = (component("dataset", "airfoil_wake", flap=h, **settings) for h in (0, 0.1))
    assert flapped.recording()["forces"][-1, 2] > 1.3 * plain.recording()["forces"][-1, 2] > 0
    assert flapped.load().layout.valid.shape == (1, 240, 352)
    assert "neither steady nor periodic" in capsys.readouterr().err


def test_the_fine_preset_resolves_the_wake_as_finely_as_its_snapshots():
    source = component("dataset", "airfoil_wake_fine")
    grid = source.grid()
    rows, columns = grid.within(source.watched)
    assert max(np.diff(grid.x[rows]).max(), np.diff(grid.y[columns]).max()) <= 5 / 239


def test_the_curl_of_the_velocity_is_the_vorticity():
    velocity, vorticity = (
        snapshots.layout.unflatten(snapshots.values[-1]).sel(x=slice(1.5, 8))
        for field in ("velocity", "vorticity")
        for snapshots in [component("dataset", "cylinder", field=field, **BRIEF).load()]
    )
    u, v = velocity.sel(variable="u"), velocity.sel(variable="v")
    curl = v.differentiate("x") - u.differentiate("y")
    assert np.linalg.norm(curl - vorticity) < 0.2 * np.linalg.norm(vorticity)
    assert float(u.isel(y=0).mean()) == pytest.approx(1, abs=0.1)


def test_more_snapshots_continue_the_same_flow_without_settling_again(empty_cache):
    few, more = (component("dataset", "cylinder", **BRIEF | {"snapshots": n}) for n in (3, 5))
    np.testing.assert_array_equal(few.load().values, more.load().values[:3])
    assert len(list(empty_cache.glob("cylinder-settled-*.h5"))) == 1


@pytest.mark.parametrize(
    "change", [{"reynolds": 90}, {"resolution": 11}, {"courant": 0.9}, {"per_period": 10.3}]
)
def test_a_changed_setting_is_not_served_from_the_cache(change):
    before, after = (component("dataset", "cylinder", **BRIEF | c).load() for c in ({}, change))
    assert not np.array_equal(before.values, after.values)


def test_a_damaged_cache_is_rebuilt_to_the_same_snapshots(empty_cache):
    source = component("dataset", "cylinder", **BRIEF)
    expected = source.load().values
    for path in empty_cache.glob("*.h5"):
        path.write_bytes(path.read_bytes()[:-100] + b"\xff" * 100)
    np.testing.assert_array_equal(source.load().values, expected)


@pytest.mark.parametrize("killed_at", [4.5, 7.2], ids=["while settling", "while recording"])
def test_a_killed_simulation_resumes_to_the_same_snapshots(killed_at, tmp_path, monkeypatch):
    source = component("dataset", "cylinder", **BRIEF)
    expected = source.recording()
    monkeypatch.setenv("FLOWUQ_CACHE", str(tmp_path))
    script = f"""
import os, signal
from flowuq.experiment.config import component
from flowuq.datamodules.sources import wake
from flowuq.solvers.navier_stokes.flow import Flow
wake.CHECKPOINT_SECONDS, step = 0, Flow.step
def fatal_step(flow, *until):
    if flow.time > {killed_at}:
        os.kill(os.getpid(), signal.SIGKILL)
    return step(flow, *until)
Flow.step = fatal_step
component("dataset", "cylinder", **{BRIEF}).load()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL

    stepped_from, step = [], Flow.step

    def watched_step(flow, *until):
        stepped_from.append(flow.time)
        return step(flow, *until)

    monkeypatch.setattr(Flow, "step", watched_step)
    np.testing.assert_equal(source.recording(), expected)
    assert stepped_from[0] > killed_at - 1.2
    assert not list(tmp_path.glob("*unfinished*"))


def test_a_run_that_blows_up_is_not_cached(empty_cache, monkeypatch):
    monkeypatch.setattr(Cylinder, "__post_init__", lambda self: None)
    with pytest.raises(FlowUQError, match="unstable"):
        component("dataset", "cylinder", courant=3, **BRIEF).load()
    assert not list(empty_cache.glob("*.h5"))


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("cylinder", {"courant": 1.5}, "stability limit"),
        ("cylinder", {"reynolds": 1e4}, "Raise the resolution to 100"),
        ("cylinder", {"reynolds": 0}, "dataset.reynolds"),
        ("cylinder", {"resolution": 10**6}, "Lower dataset.resolution"),
        ("cylinder", {"snapshots": 10**6}, "at most 39945"),
        ("airfoil_wake", {"flap": 0.001}, "shorter than a cell"),
        ("airfoil_wake", {"angle": 120}, "dataset.angle"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(name, settings, message):
    with pytest.raises(FlowUQError, match=message):
        component("dataset", name, **settings).load()
