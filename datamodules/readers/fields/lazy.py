"""Arrays that are read a part at a time, and what to say when a file cannot be read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing

from flowuq.errors import FlowUQError

Key = tuple[int | slice, ...]


@dataclass
class _OnDemand(BackendArray):
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Key], np.ndarray]

    def __getitem__(self, key: Any) -> np.ndarray:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self.read)


def on_demand(shape: tuple[int, ...], dtype: np.dtype, read: Callable[[Key], np.ndarray]) -> Any:
    """Data for an `xarray.Variable` that calls `read` with an index for each axis."""
    return indexing.LazilyIndexedArray(_OnDemand(shape, dtype, read))


@contextmanager
def reading(origin: object) -> Iterator[None]:
    """Blame the file for what its library raises: a damaged file can cause any exception."""
    try:
        yield
    except FlowUQError:
        raise
    except Exception as error:
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
        raise FlowUQError(
            f"Cannot read {origin}: {reason}. Check that the file is whole, and in the format "
            "that its name ends in."
        ) from None
