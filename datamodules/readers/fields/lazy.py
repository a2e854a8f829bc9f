"""Arrays that are read a part at a time, and what to say when a file cannot be read."""

import errno
import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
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


def derived(
    rule: Callable[..., xr.Variable], first: xr.Variable, *rest: xr.Variable
) -> xr.Variable:
    """`rule` of the variables, value by value, as floats over the dimensions of the first."""
    dtype = np.result_type(np.float32, first.dtype)

    def read(key: Key) -> np.ndarray:
        at = dict(zip(first.dims, key, strict=True))
        parts = [each.isel(at, missing_dims="ignore").compute() for each in (first, *rest)]
        return rule(*parts).transpose(*parts[0].dims).values.astype(dtype, copy=False)

    return xr.Variable(first.dims, on_demand(first.shape, dtype, read), first.attrs, first.encoding)


def library(module: str, extra: str, origin: object) -> Any:
    """A reader that comes with an extra of flowuq."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise FlowUQError(f"{origin} needs {module}. Run: pip install 'flowuq[{extra}]'") from None


def damaged(origin: object, kind: str = "") -> FlowUQError:
    return FlowUQError(
        f"Cannot read {origin}{kind and f' as {kind}'}: it is damaged, cut short or in another "
        "format. Copy or export it again."
    )


@contextmanager
def reading(origin: object, kind: str = "") -> Iterator[None]:
    """Blame the file for what its library raises: a damaged file can cause any exception."""
    try:
        yield
    except FlowUQError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOENT, errno.EACCES):
            lack = "is not there" if error.errno == errno.ENOENT else "may not be read"
            raise FlowUQError(
                f"Cannot read {origin}: {error.filename or 'it'} {lack}. Check the path."
            ) from error
        raise damaged(origin, kind) from error
