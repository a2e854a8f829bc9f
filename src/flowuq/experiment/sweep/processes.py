"""Holds a sweep's processes to their share of the cores, and ends them with the sweep."""

import os
import threading
import time
from contextlib import suppress

import psutil

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)


def thread_limits(threads: int) -> dict[str, str]:
    """The environment that holds every numerical library to `threads`."""
    return dict.fromkeys(THREAD_VARIABLES, str(max(1, threads)))


def end_with(pid: int) -> None:
    """End this process when another does, so that a killed parent leaves nothing running."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            other = psutil.Process(pid)
            while other.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
