import numpy as np
import pytest

from flowuq.errors import FlowUQError
from flowuq.experiment.config import component

SMALL = {"runs": 6, "cells": 32, "snapshots": 4, "duration": 0.04}


@pytest.fixture(scope="module")
def snapshots():
    return component("dataset", "shallow_water", **SMALL).load()


def test_rows_are_whole_runs_in_time_order(snapshots):
    np.testing.assert_array_equal(snapshots.trajectory, np.arange(24) // 4)
    np.testing.assert_allclose(snapshots.time, [0.01, 0.02, 0.03, 0.04] * 6)
    assert snapshots.layout.space == ("y", "x")


def test_centres_form_a_latin_hypercube(snapshots):
    strata = np.floor((snapshots.parameters[["x", "y"]].to_numpy() + 0.5) * 6)
    np.testing.assert_array_equal(np.sort(strata, axis=0).T, [np.arange(6)] * 2)


def test_each_wave_keeps_the_volume_and_the_centre_of_its_bump(snapshots):
    rise = snapshots.values - snapshots.rest_level
    np.testing.assert_allclose(rise.mean(axis=1), 2 * np.pi * 0.05**2, rtol=1e-4)
    centres = np.angle(rise @ np.exp(2j * np.pi * snapshots.layout.positions)) / (2 * np.pi)
    stated = snapshots.parameters[list(snapshots.layout.axes)].to_numpy()[snapshots.trajectory]
    np.testing.assert_allclose(centres, stated, atol=2e-3)


def test_a_second_load_comes_from_the_cache_unless_a_setting_changed(snapshots, monkeypatch):
    monkeypatch.delattr("flowuq.solvers.shallow_water.simulate")
    again = component("dataset", "shallow_water", **SMALL, weights="points", bounds=[0, 9]).load()
    np.testing.assert_array_equal(again.values, snapshots.values)
    with pytest.raises(AttributeError, match="simulate"):
        component("dataset", "shallow_water", **SMALL, seed=1).load()


def test_a_dataset_too_large_for_memory_is_refused_before_it_is_simulated():
    with pytest.raises(FlowUQError, match=r"dataset\.cells"):
        component("dataset", "shallow_water", cells=4096)
