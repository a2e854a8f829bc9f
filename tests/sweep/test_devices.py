import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from flowuq.experiment.sweep.devices import Shares, visible_gpus
from flowuq.experiment.sweep.folder import SweepFolder


@pytest.mark.parametrize(
    ("asked", "jobs", "devices", "gpus", "per_gpu", "at_once", "threads"),
    [
        (-1, 100, 1, 0, 1, 16, 1),
        (-1, 3, 1, 0, 1, 3, 5),
        (-2, 100, 1, 0, 1, 15, 1),
        (2, 100, 1, 0, 1, 2, 8),
        (-1, 100, 4, 0, 1, 4, 4),
        (-1, 100, 1, 2, 1, 2, 8),
        (-1, 100, 1, 2, 4, 8, 2),
    ],
)
def test_sixteen_cores_are_shared_out(
    monkeypatch, asked, jobs, devices, gpus, per_gpu, at_once, threads
):
    monkeypatch.setattr("joblib.cpu_count", lambda: 16)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    shares = Shares.of_this_machine(asked, jobs, devices, tuple("ab"[:gpus]), per_gpu)
    assert (shares.at_once, shares.threads) == (at_once, threads)


def test_only_the_gpus_that_the_user_allows_are_handed_out(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,2")
    assert visible_gpus() == ("5", "2")


def test_every_listed_mig_slice_gets_a_job(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)  # as CUDA counts them
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-a,MIG-b,MIG-c")
    shares = Shares.of_this_machine(-1, 100, 1, visible_gpus(), 1)
    assert (shares.at_once, shares.gpus) == (3, ("MIG-a", "MIG-b", "MIG-c"))


@pytest.mark.parametrize("per_gpu", [1, 2])
def test_no_gpu_is_overbooked_by_jobs_of_unequal_length_and_size(tmp_path, per_gpu):
    shares, folder = Shares(6, 1, ("a", "b", "c"), per_gpu), SweepFolder(tmp_path)
    busy, peaks, guard = [], [], threading.Lock()

    def job(count, seconds):
        with shares.claim(count, folder) as gpus:
            assert len(set(gpus)) == count
            with guard:
                busy.extend(gpus)
                peaks.append(max(map(busy.count, gpus)))
            time.sleep(seconds)
            with guard:
                for gpu in gpus:
                    busy.remove(gpu)

    with folder.held(), ThreadPoolExecutor(6) as pool:
        list(pool.map(job, [1, 2, 1, 3, 2, 1, 1, 2], [0.3, 0.01, 0.1, 0.01, 0.2, 0.01, 0.1, 0.01]))
    assert len(peaks) == 8
    assert max(peaks) <= per_gpu


@pytest.mark.usefixtures("no_comparison")
def test_short_jobs_keep_off_the_gpu_of_a_long_one(bench, monkeypatch):
    """Taking turns by job number would put the third job on the first one's GPU."""
    monkeypatch.setattr("flowuq.experiment.sweep.launchers.visible_gpus", lambda: ("71", "72"))
    bench.sweep("dataset.act=outlast,a,b,c", at_once=2)
    diary = bench.entries(None)
    start = next(i for i, entry in enumerate(diary) if entry["act"] == "outlast")
    beside = {entry["gpus"] for entry in diary[start:] if entry["act"] != "outlast"}
    assert {diary[start]["gpus"]} | beside <= {"71", "72"}
    assert diary[start]["gpus"] not in beside
