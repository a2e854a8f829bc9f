"""Time and memory of default runs on large files: `python benchmarks/scale.py [ROWSxPOINTS ...]`.

Each run may allocate 8 GB (Linux's RLIMIT_DATA; mapped files are the kernel's to evict).
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from cases import print_row
from synthetic import synthetic_ocean

CAP = 8 * 10**9
SIZES = ("1914x64800", "2000x45000", "20000x45000", "500x200000", "500x2000000")


def memory(pid: int) -> np.ndarray:
    """Resident gigabytes: allocated, and with mapped files."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
    return np.array([int(status.get(name, [0])[0]) * 1024 / 1e9 for name in ("RssAnon", "VmHWM")])


def measure(rows: int, points: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/field.npy"
        synthetic_ocean(
            rows, points, np.lib.format.open_memmap(path, "w+", np.float32, (rows, points))
        )
        settings = [
            "dataset=file",
            f"dataset.path={path}",
            "dataset.time_dim=0",
            f"out={folder}/run",
        ]
        start, peak = time.perf_counter(), np.zeros(2)
        run = subprocess.Popen(
            [sys.executable, "-m", "flowuq", "train", *settings],
            stdout=subprocess.DEVNULL,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
        )
        while run.poll() is None:
            peak = np.maximum(peak, memory(run.pid))
            time.sleep(0.05)
        assert run.returncode == 0
        print_row(
            f"{rows:,} × {points:,}",
            f"{time.perf_counter() - start:.0f} s",
            *(f"{gb:.1f} GB" for gb in peak),
        )


if __name__ == "__main__":
    print_row("snapshots × points", "whole run", "allocated", "with mapped files")
    for size in sys.argv[1:] or SIZES:
        measure(*map(int, size.split("x")))
