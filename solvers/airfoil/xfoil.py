"""Runs Drela's XFOIL: in parallel, resumably, and through its hangs and crashes.

Debian's build dies with graphics off, so every run draws on one shared virtual display. XFOIL can
exit 0 having failed, so each shape gets a fresh process and folder, and only its files count.
"""

import hashlib
import io
import os
import shutil
import sqlite3
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from flowuq.errors import FlowUQError
from flowuq.solvers.airfoil.conditions import Conditions
from flowuq.solvers.airfoil.outline import repanel

Start = Literal["cold", "both", "warm"]

RESULTS = ("cl", "cd", "cm", "xtr_top", "xtr_bottom")
NODES = 160  # XFOIL's default
MOST_POINTS = 300  # XFOIL's arrays are fixed, and it ignores a file that overflows them
CPU_SECONDS_PER_ITERATION = 0.002  # as is usual; CPU time, so a busy machine loses nothing
WALL_SECONDS = 300
# x, y, edge speed, momentum thickness and shape factor, in a line of XFOIL's DUMP.
DUMPED = ((10, 19), (19, 28), (28, 37), (47, 57), (67, 77))


@dataclass(frozen=True, eq=False)
class Case:
    """One shape, on XFOIL's default panels, in any number of flows."""

    outline: np.ndarray
    conditions: Conditions
    flap: float = 0.0
    """Degrees down, about the point at x = `hinge` that is midway between the surfaces."""
    hinge: float = 0.75
    iterations: int = 45
    start: Start = "both"
    """Warm steps outward from 0° through rising angles, each from the last, as XFOIL's users do.

    Cold starts each from nothing, and both does so for those that warm leaves unconverged.
    """

    @property
    def key(self) -> str:
        settings = self.flap, self.hinge, self.iterations, get_args(Start).index(self.start)
        numbers = np.r_[self.outline.ravel(), *self.conditions.columns().values(), settings]
        return hashlib.sha256(numbers.astype(np.float32).tobytes()).hexdigest()[:20]


@dataclass(frozen=True, eq=False)
class Solution:
    """NaN where XFOIL did not converge."""

    results: np.ndarray
    """(cases, RESULTS)."""
    nodes: np.ndarray
    """(NODES, 2): XFOIL's panels, in Selig order."""
    layer: np.ndarray
    """(cases, NODES, 3): edge speed (positive on top), momentum thickness and shape factor."""


def run_xfoil(
    cases: Sequence[Case],
    journal: Path,
    workers: int = 1,
    progress: Callable[[float], None] = lambda done: None,
) -> list[Solution]:
    """Each case's solution. They are kept in `journal`, and those in it are not run again."""
    journal.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(journal, isolation_level=None, timeout=WALL_SECONDS)) as kept:
        kept.execute("pragma journal_mode = wal")
        kept.execute("pragma synchronous = normal")
        kept.execute("create table if not exists solved (key text primary key, arrays blob)")
        done = {key for (key,) in kept.execute("select key from solved")}
        if pending := [case for case in cases if case.key not in done]:
            with _display() as display, ThreadPoolExecutor(workers) as pool:
                try:
                    solved = pool.map(lambda case: _packed(_solve(case, display)), pending)
                    for count, (case, arrays) in enumerate(zip(pending, solved, strict=True), 1):
                        kept.execute("replace into solved values (?, ?)", (case.key, arrays))
                        progress(len(cases) - len(pending) + count)
                finally:
                    pool.shutdown(cancel_futures=True)
        query = "select arrays from solved where key = ?"
        return [_unpacked(*kept.execute(query, (case.key,)).fetchone()) for case in cases]


def _packed(solution: Solution) -> bytes:
    buffer = io.BytesIO()
    for array in vars(solution).values():
        np.save(buffer, array)
    return buffer.getvalue()


def _unpacked(arrays: bytes) -> Solution:
    buffer = io.BytesIO(arrays)
    return Solution(np.load(buffer), np.load(buffer), np.load(buffer))


@contextmanager
def _display() -> Iterator[str]:
    for program in ("xfoil", "Xvfb"):
        if not shutil.which(program):
            raise FlowUQError(
                f"{program} is not installed. On Debian: apt install xfoil xvfb xfonts-base"
            )
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "64x64x8"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            number = server.stdout.readline().decode().strip() if server.stdout else ""
            if not number:
                raise FlowUQError("Xvfb did not start, and XFOIL needs it. Run Xvfb to see why.")
            yield f":{number}"
        finally:
            server.terminate()


def _solve(case: Case, display: str) -> Solution:
    angles = case.conditions.alpha
    solution = Solution(
        np.full((len(angles), len(RESULTS)), np.nan),
        np.full((NODES, 2), np.nan, np.float32),
        np.full((len(angles), NODES, 3), np.nan, np.float16),
    )
    if case.start != "cold":
        start = int(np.argmin(np.abs(angles)))
        for points in (range(start, len(angles)), range(start - 1, -1, -1)):
            _session(case, list(points), True, display, solution)
    failed = np.isnan(solution.results[:, 0])
    # The steepest come last, since they are the likeliest to crash it.
    missing = sorted(np.flatnonzero(failed).tolist(), key=lambda point: abs(angles[point]))
    while missing and case.start != "warm":
        reached = _session(case, missing, False, display, solution)
        missing = missing[reached + 1 :]
    return solution


def _session(case: Case, points: list[int], warm: bool, display: str, solution: Solution) -> int:
    """Fill in those of `points` that converge. Returns how many ended before a crash or hang."""
    import resource  # not on every system

    outline = case.outline if len(case.outline) <= MOST_POINTS else repanel(case.outline, 280)
    flap = f"GDES\nFLAP\n{case.hinge:.4f}\n999\n0.5\n{case.flap:.4f}\nEXEC\n\n" if case.flap else ""
    script = f"LOAD shape.dat\n{flap}PANE\nOPER\nVISC 1e6\nITER {case.iterations}\n"
    for point in points:
        alpha, re, ncrit, top, bottom, mach = (c[point] for c in case.conditions.columns().values())
        script += (
            f"RE {re:.0f}\nMACH {mach:.4f}\nVPAR\nN {ncrit:.4f}\nXTR {top:.4f} {bottom:.4f}\n\n"
            f"PACC\n{point}.pol\n\nALFA {alpha:.4f}\nPACC\nPDEL 0\nDUMP {point}.dump\n"
        ) + ("" if warm else "INIT\n")
    seconds = 1 + int(CPU_SECONDS_PER_ITERATION * case.iterations * len(points))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savetxt(folder / "shape.dat", outline, fmt="%.7f", header="shape", comments="")
        with subprocess.Popen(
            ["xfoil"],
            cwd=folder,
            env={**os.environ, "DISPLAY": display, "GFORTRAN_ERROR_BACKTRACE": "0"},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                resource.prlimit(process.pid, resource.RLIMIT_CPU, (seconds, seconds))
                process.communicate(f"{script}\nQUIT\n".encode(), timeout=WALL_SECONDS)
            process.kill()
        reached = [point for point in points if (folder / f"{point}.dump").exists()]
        for point in reached:
            # An unconverged point leaves only a header, and one that overflowed leaves stars.
            with suppress(ValueError, IndexError):
                _record(folder / str(point), point, solution)
        return len(reached)


def _record(stem: Path, point: int, solution: Solution) -> None:
    words = stem.with_suffix(".pol").read_text().splitlines()[-1].split()
    results = [float(words[column]) for column in (1, 2, 4, 5, 6)]
    lines = stem.with_suffix(".dump").read_text().splitlines()[1 : NODES + 1]
    surface = np.array([[line[start:end] for start, end in DUMPED] for line in lines], float)
    if results[1] > 0 and np.isfinite(results).all():
        solution.nodes[:], solution.layer[point] = surface[:, :2], surface[:, 2:]
        solution.results[point] = results
