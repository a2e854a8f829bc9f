"""Shares a grid's rows among the cores.

The kernels release the GIL and run on ordinary threads. Unlike OpenMP's, these sleep while they
wait, so a busy machine costs only its share, and they add nothing to Numba's compile time.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from flowuq.solvers.navier_stokes.grid import RIM, Grid
from flowuq.solvers.threads import most_threads

# Waking a thread costs about as much as the work on this many nodes saves.
NODES_PER_THREAD = 40_000


class RowThreads:
    """At most NUMBA_NUM_THREADS threads, each with one block of the interior rows."""

    def __init__(self, grid: Grid) -> None:
        rows, columns = grid.shape
        count = max(1, min(most_threads(), rows * columns // NODES_PER_THREAD))
        edges = np.linspace(RIM, rows - RIM, count + 1).astype(int).tolist()
        self._blocks = [slice(start, stop) for start, stop in pairwise(edges)]
        self._pool = ThreadPoolExecutor(count)

    def run(self, work: Callable[[slice], object]) -> None:
        others = [self._pool.submit(work, block) for block in self._blocks[1:]]
        work(self._blocks[0])
        for other in others:
            other.result()
