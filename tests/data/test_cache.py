import errno
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest

from flowuq.datamodules.sources.cache import Checkpoint, cache_folder, cached
from flowuq.errors import FlowUQError

ARRAYS = {"field": np.arange(600, dtype=np.float32).reshape(20, 30), "period": np.array(6.05)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWUQ_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


class Simulation:
    def __init__(self, seconds=0.0):
        self.calls, self.seconds = 0, seconds

    def __call__(self):
        self.calls += 1
        time.sleep(self.seconds)
        return ARRAYS


def test_the_environment_chooses_the_folder(folder, monkeypatch):
    assert cache_folder() == folder
    monkeypatch.delenv("FLOWUQ_CACHE")
    assert "flowuq" in cache_folder().parts


def test_a_result_is_simulated_once_and_stored_as_ordinary_hdf5(folder):
    simulate = Simulation()
    cached("case", {"a": 1, "b": 2.5}, simulate)
    again = cached("case", {"b": 2.5, "a": 1}, simulate)
    assert simulate.calls == 1
    np.testing.assert_equal(again, ARRAYS)
    assert again["field"].dtype == np.float32
    with h5py.File(next(folder.glob("*.h5"))) as stored:
        np.testing.assert_equal(stored["field"][...], ARRAYS["field"])


def test_every_name_and_setting_has_its_own_entry():
    simulate = Simulation()
    for name, value in [("case", 1.0), ("case", 1.0 + 1e-12), ("case", "1.0"), ("other", 1.0)]:
        cached(name, {"a": value}, simulate)
    assert simulate.calls == 4


def test_damage_anywhere_in_the_file_is_rebuilt(folder, capsys):
    simulate = Simulation()
    cached("case", {}, simulate)
    (path,) = folder.glob("*.h5")
    whole = path.read_bytes()
    flipped = [
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        for at in np.linspace(0, len(whole) - 1, 30).astype(int)
    ]
    for count, damaged in enumerate([b"", whole[:-1], whole + b"x", *flipped], start=2):
        path.write_bytes(damaged)
        np.testing.assert_equal(cached("case", {}, simulate), ARRAYS)
        np.testing.assert_equal(cached("case", {}, simulate), ARRAYS)
        assert simulate.calls == count
    assert "damaged" in capsys.readouterr().err


def test_a_failure_is_not_cached(folder):
    def unstable():
        raise FlowUQError("unstable")

    with pytest.raises(FlowUQError, match="unstable"):
        cached("case", {}, unstable)
    assert not list(folder.glob("*.h5"))
    np.testing.assert_equal(cached("case", {}, Simulation()), ARRAYS)


def test_concurrent_callers_simulate_once():
    simulate = Simulation(seconds=0.3)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: cached("case", {}, simulate), range(3)))
    assert simulate.calls == 1
    np.testing.assert_equal(results, [ARRAYS] * 3)


def test_a_process_killed_while_writing_leaves_no_entry_and_no_lock(folder):
    script = """
import os, signal, h5py
from flowuq.datamodules.sources.cache import cached
h5py.File.close = lambda self: os.kill(os.getpid(), signal.SIGKILL)
cached("case", {}, lambda: {"field": [1.0]})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert not list(folder.glob("*.h5"))
    np.testing.assert_equal(cached("case", {}, Simulation()), ARRAYS)


def test_a_full_disk_names_the_folder_and_keeps_the_last_checkpoint(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    checkpoint = Checkpoint("case", {})
    checkpoint.write(ARRAYS)
    monkeypatch.setattr(h5py.File, "update", full)
    with pytest.raises(FlowUQError, match=r"No space left.*FLOWUQ_CACHE"):
        cached("case", {}, Simulation())
    np.testing.assert_equal(checkpoint.read(), ARRAYS)


def test_a_cache_that_cannot_be_made_is_refused_before_simulating(folder):
    folder.write_text("a file, not a folder")
    simulate = Simulation()
    with pytest.raises(FlowUQError, match="FLOWUQ_CACHE"):
        cached("case", {}, simulate)
    assert simulate.calls == 0


def test_success_deletes_the_checkpoint():
    checkpoint = Checkpoint("case", {})
    checkpoint.write(ARRAYS)
    cached("case", {}, Simulation())
    assert checkpoint.read() is None
