"""Time and memory of default runs on large files: `python benchmarks/scale.py [ROWSxPOINTS ...]`.

Each run may allocate 8 GB (Linux's RLIMIT_DATA; mapped files are the kernel's to evict).
"""

import sys
import tempfile

import numpy as np
from cases import print_row
from synthetic import synthetic_ocean
from whole_runs import measured

SIZES = (
    "50000x200",
    "1000000x200",
    "1914x64800",
    "2000x45000",
    "20000x45000",
    "500x200000",
    "500x2000000",
)


def measure(rows: int, points: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/field.npy"
        synthetic_ocean(
            rows, points, np.lib.format.open_memmap(path, "w+", np.float32, (rows, points))
        )
        run = measured(["dataset=file", f"dataset.path={path}", "dataset.time_dim=0"])
    print_row(
        f"{rows:,} × {points:,}",
        *(f"{seconds:.0f} s" for seconds in (run.seconds, run.cpu_seconds)),
        *(f"{gigabytes:.2f} GB" for gigabytes in (run.allocated, run.resident)),
        run.metrics["rel_l2_fluct"],
        run.metrics["coverage_95"],
    )


if __name__ == "__main__":
    memory = "allocated", "with mapped files"
    print_row("snapshots × points", "whole run", "CPU time", *memory, "error", "coverage")
    for size in sys.argv[1:] or SIZES:
        measure(*map(int, size.split("x")))
