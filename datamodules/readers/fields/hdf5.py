"""HDF5 as h5py and simulation codes write it: plain arrays in groups."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from flowuq.datamodules.readers.fields.choices import unnamed
from flowuq.datamodules.readers.fields.lazy import Key, on_demand
from flowuq.datamodules.readers.fields.netcdf import open_netcdf

_ATTRIBUTES = ("units", "_FillValue", "missing_value", "scale_factor", "add_offset")
_MOST_COMPONENTS = 3


def open_hdf5(path: Path) -> xr.Dataset:
    with h5py.File(path, "r") as file:
        arrays = numeric_arrays(file)
        fields = [array for array in arrays.values() if array.ndim > 1]
        if fields and all(len(scales) for array in fields for scales in array.dims):
            return open_netcdf(path)
        variables = {}
        for name, steps in _series(arrays).items():
            first = steps[0]
            attrs = {key: _scalar(first.attrs[key]) for key in _ATTRIBUTES if key in first.attrs}
            if len(steps) == 1:
                dims, shape = unnamed(name, first.ndim), first.shape
                read = partial(read_part, path, first.name)
            else:
                dims, shape = ["step", *unnamed(name, first.ndim)], (len(steps), *first.shape)
                read = partial(_read_steps, path, [step.name for step in steps])
            variables[name] = xr.Variable(dims, on_demand(shape, first.dtype, read), attrs)
    return xr.decode_cf(xr.Dataset(variables), decode_times=False, decode_timedelta=False)


def numeric_arrays(file: h5py.File) -> dict[str, h5py.Dataset]:
    found = {}

    def keep(name: str, node: object) -> None:
        if isinstance(node, h5py.Dataset) and node.shape is not None and node.dtype.kind in "biufc":
            found[name] = node

    file.visititems(keep)
    return found


def read_part(path: Path, name: str, key: Key) -> np.ndarray:
    # Opened for each read, as a series may have more files than a process may hold open.
    with h5py.File(path, "r") as file:
        return np.asarray(file[name][key])


def _read_steps(path: Path, names: Sequence[str], key: Key) -> np.ndarray:
    if not isinstance(key[0], slice):
        return read_part(path, names[key[0]], key[1:])
    with h5py.File(path, "r") as file:
        return np.stack([file[name][key[1:]] for name in names[key[0]]])


def _series(arrays: dict[str, h5py.Dataset]) -> dict[str, list[h5py.Dataset]]:
    """Each array alone, except that step_0/u, step_1/u, … are together the steps of u."""
    alike: dict[tuple[str, tuple[int, ...]], dict[float, str]] = defaultdict(dict)
    for name, array in arrays.items():
        if number := re.search(r"\d+(\.\d+)?(?=\D*$)", name):
            pattern = name[: number.start()] + "*" + name[number.end() :]
            alike[pattern, array.shape][float(number[0])] = name
    series = {name: [array] for name, array in arrays.items()}
    for (pattern, _), steps in alike.items():
        if len(steps) > _MOST_COMPONENTS:
            words = [word.replace("*", "").strip("_-. ") for word in pattern.split("/")]
            name = next(filter(None, reversed(words)), "data")
            members = [series.pop(steps[number])[0] for number in sorted(steps)]
            series[pattern if name in series else name] = members
    return series


def _scalar(attribute: object) -> object:
    value = np.asarray(attribute).flat[0]
    return value.decode(errors="replace") if isinstance(value, bytes) else value
