"""Default runs of `flowuq train` on published data, each as a whole process.

`python benchmarks/whole_runs.py [CASE ...] [--against SRC]` takes about half a minute a round.
With the `src` folder of another checkout, the two take turns, and each keeps its best time.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from cases import CASES, print_row

MOST_BYTES = 8 * 10**9


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    allocated: float
    resident: float
    """Gigabytes at the peak. This one counts mapped files too, such as PyTorch's libraries."""
    metrics: dict[str, float]


def measured(settings: list[str], source: str | None = None) -> Run:
    """One run, of the flowuq in the folder `source` if that is given."""
    with tempfile.TemporaryDirectory() as folder:
        start, cpu_start, peak = time.perf_counter(), _children_seconds(), np.zeros(2)
        process = subprocess.Popen(
            [sys.executable, "-m", "flowuq", "train", *settings, f"out={folder}/run"],
            stdout=subprocess.DEVNULL,
            stderr=(log := Path(folder, "log")).open("w"),
            env=os.environ | ({"PYTHONPATH": source} if source else {}),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES)),
        )
        while process.poll() is None:
            peak = np.maximum(peak, _memory(process.pid))
            time.sleep(0.05)
        assert process.returncode == 0, log.read_text()
        taken = time.perf_counter() - start, _children_seconds() - cpu_start
        return Run(*taken, *peak.tolist(), json.loads(Path(folder, "run/metrics.json").read_text()))


def _children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _memory(pid: int) -> np.ndarray:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
    return np.array([int(status.get(name, [0])[0]) * 1024 / 1e9 for name in ("RssAnon", "VmHWM")])


def compare(case: str, own: list[str], against: str | None, rounds: int) -> None:
    sources, settings = {None: own} | ({against: []} if against else {}), CASES[case].overrides()
    turns = [
        [measured([*settings, *more], source) for source, more in sources.items()]
        for _ in range(rounds)
    ]
    for source, runs in zip(sources, zip(*turns, strict=True), strict=True):
        print_row(
            f"{case}, {source}" if source else case,
            f"{min(run.seconds for run in runs):.1f} s",
            f"{min(run.cpu_seconds for run in runs):.1f} s",
            f"{runs[0].resident:.2f} GB",
            *(runs[0].metrics[name] for name in ("rel_l2_fluct", "crps", "coverage_95")),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["sst", "jet", "wake", "weather"])
    parser.add_argument("--against", metavar="SRC")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="for this checkout alone"
    )
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    print_row("case", "whole run", "CPU time", "memory", "error", "CRPS", "coverage")
    for case in options.cases:
        compare(case, options.set, options.against, options.rounds)
