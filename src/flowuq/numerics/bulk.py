"""Whether a job is large enough for a compiled kernel, which takes half a second to load."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_values = ContextVar("values", default=0)


@contextmanager
def job_of(values: int) -> Iterator[None]:
    """What follows is part of a result with that many values in each field."""
    token = _values.set(values)
    try:
        yield
    finally:
        _values.reset(token)


def is_bulk(least_values: int) -> bool:
    return _values.get() >= least_values
