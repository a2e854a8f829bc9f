"""The arrays of an HDF5 file, read a part at a time."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from flowuq.datamodules.readers.fields.lazy import Key, on_demand

_ATTRIBUTES = ("units", "_FillValue", "missing_value", "scale_factor", "add_offset")
_LIMITS = ("valid_range", "valid_min", "valid_max")


def numeric_arrays(file: h5py.File) -> dict[str, h5py.Dataset]:
    found = {}

    def keep(name: str, node: object) -> None:
        if isinstance(node, h5py.Dataset) and node.shape is not None and node.dtype.kind in "biufc":
            found[name] = node

    file.visititems(keep)
    return found


def lazy(path: Path, steps: Sequence[h5py.Dataset], dims: Sequence[str]) -> xr.Variable:
    """One array, or several of one shape along a new first axis, over the first of `dims`."""
    first = steps[0]
    attrs = {key: _scalar(first.attrs[key]) for key in _ATTRIBUTES if key in first.attrs}
    attrs |= {key: first.attrs[key] for key in _LIMITS if key in first.attrs}
    if len(steps) == 1:
        shape, read = first.shape, partial(read_part, path, first.name)
    else:
        shape, read = (len(steps), *first.shape), partial(read_steps, path, [s.name for s in steps])
    return xr.Variable(dims[: len(shape)], on_demand(shape, first.dtype, read), attrs)


def read_part(path: Path, name: str, key: Key) -> np.ndarray:
    # Opened for each read, as a series may have more files than a process may hold open.
    with h5py.File(path, "r") as file:
        return np.asarray(file[name][key])


def read_steps(path: Path, names: Sequence[str], key: Key) -> np.ndarray:
    if not isinstance(key[0], slice):
        return read_part(path, names[key[0]], key[1:])
    with h5py.File(path, "r") as file:
        return np.stack([file[name][key[1:]] for name in names[key[0]]])


def text(word: object) -> str:
    return word.decode(errors="replace") if isinstance(word, bytes) else str(word)


def _scalar(attribute: object) -> object:
    value = np.asarray(attribute).flat[0]
    return text(value) if isinstance(value, bytes) else value
