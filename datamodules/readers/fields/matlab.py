"""MATLAB files. Axes are in the order that MATLAB shows, in v7.3 too."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from flowuq.datamodules.readers.fields.choices import unnamed
from flowuq.datamodules.readers.fields.hdf5 import numeric_arrays, read_part
from flowuq.datamodules.readers.fields.lazy import Key, on_demand


def open_mat(path: Path) -> xr.Dataset:
    """Every numeric array; the field u of a struct named flow is flow/u."""
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            arrays = {
                name: on_demand(array.shape[::-1], array.dtype, partial(_read_reversed, path, name))
                for name, array in numeric_arrays(file).items()
                if not name.startswith("#") and array.attrs.get("MATLAB_class") != b"char"
            }
    else:
        from scipy.io import loadmat

        arrays = dict(_numeric(loadmat(path)))
    return xr.Dataset({name: (unnamed(name, data.ndim), data) for name, data in arrays.items()})


def whole_bytes(path: Path) -> int:
    """Memory that opening the file takes."""
    from scipy.io import whosmat

    if h5py.is_hdf5(path):
        return 0
    sizes = (math.prod(shape) * (4 if kind == "single" else 8) for _, shape, kind in whosmat(path))
    return max(sum(sizes), path.stat().st_size)


def _read_reversed(path: Path, name: str, key: Key) -> np.ndarray:
    return read_part(path, name, key[::-1]).T


def _numeric(arrays: Mapping[str, object]) -> Iterator[tuple[str, np.ndarray]]:
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray) or name.startswith("__"):
            continue
        if array.dtype.kind in "biufc":
            yield name, array
        elif array.dtype.names and array.size == 1:
            yield from _numeric({f"{name}/{key}": array[key].item() for key in array.dtype.names})
