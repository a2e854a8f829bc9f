"""Threads for work that releases the GIL, as Numba's kernels do."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import numba
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
_thread_pools = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Two pools that take turns each spin while the other works, which is slower than one."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


def most_threads() -> int:
    """NUMBA_NUM_THREADS, by default one for each core."""
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """The results in order. A failure or an interrupt cancels the work that has not begun."""
    pool = ThreadPoolExecutor(most_threads())
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)
