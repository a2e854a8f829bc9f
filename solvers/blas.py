"""Keeps NumPy's BLAS threads out of the way of Numba's and PyTorch's."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_thread_pools = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Two pools that take turns each spin while the other works, which is slower than one."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield
