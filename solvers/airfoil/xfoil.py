"""Runs Drela's XFOIL: in parallel, resumably, and through its hangs and crashes.

Debian's build dies with graphics off, so every run draws on one shared virtual display. XFOIL can
exit 0 having failed, so each sweep gets a fresh process and folder, and only its polar file counts.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flowuq.errors import FlowUQError
from flowuq.solvers.airfoil.outline import repanel

COLUMNS = ("alpha", "cl", "cd", "cm")
MOST_POINTS = 300  # XFOIL's arrays are fixed, and it ignores a file that overflows them
CPU_SECONDS_PER_ITERATION = 0.0015  # as is usual; CPU time, so a busy machine loses nothing
WALL_SECONDS = 300


@dataclass(frozen=True, eq=False)
class Case:
    """One polar: free transition, Ncrit 9, Mach 0, on XFOIL's default 160 panels."""

    outline: np.ndarray
    reynolds: float
    angles: np.ndarray
    """Degrees, rising; evenly spaced for a sweep."""
    iterations: int = 40
    sweep: bool = True
    """Whether to step outward from 0°, each angle starting from the last, as XFOIL's users do.

    Angles that this leaves unconverged, or all of them without it, start from nothing.
    """

    @property
    def key(self) -> str:
        numbers = np.r_[
            self.outline.ravel(), self.reynolds, self.angles, self.iterations, self.sweep
        ]
        return hashlib.sha256(numbers.astype(np.float32).tobytes()).hexdigest()[:20]


def run_xfoil(
    cases: Sequence[Case],
    journal: Path,
    workers: int = 1,
    progress: Callable[[float], None] = lambda done: None,
) -> list[np.ndarray]:
    """Each case's polar, (angles, COLUMNS), with NaN where XFOIL did not converge.

    Finished cases are appended to `journal`, and those already in it are not run again.
    """
    done = _read_journal(journal)
    pending = [case for case in cases if case.key not in done]
    if pending:
        journal.parent.mkdir(parents=True, exist_ok=True)
        with _display() as display, journal.open("a") as log, ThreadPoolExecutor(workers) as pool:
            try:
                polars = pool.map(lambda case: _polar(case, display), pending)
                for count, (case, polar) in enumerate(zip(pending, polars, strict=True), 1):
                    done[case.key] = polar
                    # The newline comes first, to end any line that a kill cut short.
                    print(
                        "\n" + json.dumps([case.key, polar.tolist()]), end="", file=log, flush=True
                    )
                    progress(len(cases) - len(pending) + count)
            finally:
                pool.shutdown(cancel_futures=True)
    return [done[case.key] for case in cases]


def polar_rows(text: str) -> np.ndarray:
    """The rows of a polar file, (rows, COLUMNS). One that overflowed or was cut short is NaN."""
    body = re.split(r"(?m)^ *-{3,}[- ]*$", text, maxsplit=1)[1:]
    lines = [line.split() for line in "".join(body).splitlines() if line.strip()]
    rows = np.full((len(lines), len(COLUMNS)), np.nan)
    for row, words in zip(rows, lines, strict=True):
        with suppress(ValueError, IndexError):
            row[:] = [float(words[column]) for column in (0, 1, 2, 4)]
    return rows


def _read_journal(journal: Path) -> dict[str, np.ndarray]:
    done = {}
    for line in journal.read_text().splitlines() if journal.exists() else []:
        with suppress(json.JSONDecodeError):
            key, polar = json.loads(line)
            done[key] = np.array(polar)
    return done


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


def _polar(case: Case, display: str) -> np.ndarray:
    polar = np.full((len(case.angles), len(COLUMNS)), np.nan)
    polar[:, 0] = case.angles

    def attempt(commands: str) -> None:
        for row in _session(case, commands, display):
            if np.isfinite(row).all() and row[2] > 0:
                polar[np.argmin(np.abs(case.angles - row[0])), 1:] = row[1:]

    start = int(np.argmin(np.abs(case.angles)))
    for angles in (case.angles[start:], case.angles[:start][::-1]):
        if case.sweep and len(angles) > 1:
            # ASEQ gives up after four failures in a row.
            attempt(f"ASEQ {angles[0]:.4f} {angles[-1]:.4f} {angles[1] - angles[0]:.4f}\n")
    # The steepest come last, so that a crash there loses least.
    if missing := sorted(case.angles[np.isnan(polar[:, 1])], key=abs):
        attempt("".join(f"ALFA {angle:.4f}\nINIT\n" for angle in missing))
    return polar


def _session(case: Case, commands: str, display: str) -> np.ndarray:
    import resource  # not on every system that reads polar files

    outline = case.outline if len(case.outline) <= MOST_POINTS else repanel(case.outline, 280)
    script = (
        f"LOAD shape.dat\nPANE\nOPER\nVISC {case.reynolds:.0f}\nITER {case.iterations}\n"
        f"PACC\npolar.txt\n\n{commands}\nQUIT\n"
    )
    seconds = 1 + int(CPU_SECONDS_PER_ITERATION * case.iterations * len(case.angles))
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
                process.communicate(script.encode(), timeout=WALL_SECONDS)
            process.kill()
        written = folder / "polar.txt"
        return polar_rows(written.read_text() if written.exists() else "")
