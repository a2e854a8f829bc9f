"""Shares one machine's cores and GPUs among the jobs that run on it at once."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import joblib
from filelock import Timeout

from flowuq.experiment.sweep.folder import SweepFolder


def visible_gpus() -> tuple[str, ...]:
    """Names for CUDA_VISIBLE_DEVICES, among those that it already allows."""
    import torch

    allowed = [name.strip() for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")]
    if all(name.startswith("MIG-") for name in allowed):
        return tuple(allowed)  # CUDA counts only the first, since a process can use only one
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return tuple(allowed[:count] if any(allowed) else map(str, range(count)))


@dataclass(frozen=True)
class Shares:
    at_once: int
    threads: int
    """For each job."""
    gpus: tuple[str, ...] = ()
    """Those to hand out. A cluster hands out its own."""
    jobs_per_gpu: int = 1

    @classmethod
    def of_this_machine(
        cls, asked: int, jobs: int, devices: int, gpus: tuple[str, ...], jobs_per_gpu: int
    ) -> "Shares":
        """`asked` is joblib's `n_jobs`, and `devices` the most processes that one job trains in."""
        cores = joblib.cpu_count()
        at_once = asked
        if asked < 1:
            places = len(gpus) * jobs_per_gpu if gpus else cores // devices
            at_once = places + 1 + min(asked, -1)
        at_once = max(1, min(at_once, jobs))
        limit = os.environ.get("OMP_NUM_THREADS", "")
        threads = min(cores // at_once, int(limit) if limit.isdigit() else cores)
        return cls(at_once, max(1, threads), gpus, jobs_per_gpu)

    @contextmanager
    def claim(self, count: int, folder: SweepFolder) -> Iterator[list[str]]:
        """Wait for a place on `count` GPUs, and hold it as a lock until the job ends."""
        with ExitStack() as places:
            taken: list[str] = []
            # One job gathers at a time, or two could each hold half of what both need.
            with folder.lock("gpus"):
                while True:
                    for share in range(self.jobs_per_gpu):
                        for index, gpu in enumerate(self.gpus):
                            if len(taken) < count and gpu not in taken:
                                lock = folder.lock(f"gpu-{index}-{share}")
                                with suppress(Timeout):
                                    places.enter_context(lock.acquire(blocking=False))
                                    taken.append(gpu)
                    if len(taken) == count:
                        break
                    time.sleep(0.1)
            yield taken
