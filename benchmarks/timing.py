"""Clocks, and the rows of a table of times."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
Work = Callable[[], object]


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(*works: Work, rounds: int = 5) -> list[float]:
    """The best time of each. They take turns, so that a slow spell of the machine hits all."""
    times = [[seconds(work) for work in works] for _ in range(rounds)]
    return [min(each) for each in zip(*times, strict=True)]


@contextmanager
def peak_memory() -> Iterator[list[float]]:
    """This process's resident megabytes, sampled while the block runs."""
    process, done = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss / 1e6]

    def watch() -> None:
        while not done.wait(0.02):
            samples.append(process.memory_info().rss / 1e6)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()


def python(*arguments: object, status: int = 0) -> Callable[[], str]:
    """A whole process, as work to time. It returns what the process printed."""

    def work() -> str:
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout

    return work


def command(*arguments: object, status: int = 0) -> Callable[[], str]:
    return python("-m", "flowuq", *arguments, status=status)


def spelled(duration: float) -> str:
    return f"{_rounded(duration)} s" if duration >= 0.1 else f"{_rounded(1000 * duration)} ms"


def times(ratio: float, target: float | None = None) -> str:
    """In bold if it misses the target."""
    return f"**{_rounded(ratio)}x**" if target and ratio < target else f"{_rounded(ratio)}x"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}"


@dataclass(frozen=True)
class Ratio:
    """flowuq's time beside another's. `target` is the least speed-up that was aimed at."""

    work: str
    ours: float
    other: str
    theirs: float
    target: float | None = 2

    def cells(self) -> dict[str, str]:
        return {
            "work": self.work,
            "flowuq": spelled(self.ours),
            "compared with": self.other,
            "its time": spelled(self.theirs),
            "speed-up": times(self.theirs / self.ours, self.target),
            "target": f"{round(self.target, 2):g}x" if self.target else "",
        }
