"""Results that do not depend on how many threads there are."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def single_threaded(when: bool) -> Iterator[None]:
    """Threads change the order of sums, and training a network amplifies that round-off.

    Small work gains little from them, so it goes without, and gives the same result in a sweep's
    job as alone.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if when else threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
