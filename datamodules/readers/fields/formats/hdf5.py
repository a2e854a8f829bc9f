"""HDF5 as h5py and simulation codes write it: plain arrays in groups."""

import re
from collections import Counter, defaultdict
from pathlib import Path

import h5py
import xarray as xr

from flowuq.datamodules.readers.fields.choices import unnamed
from flowuq.datamodules.readers.fields.formats.hdf5_arrays import lazy, numeric_arrays
from flowuq.datamodules.readers.fields.formats.hdf5_layouts import (
    check_stands_alone,
    with_known_axes,
)
from flowuq.datamodules.readers.fields.formats.netcdf import open_netcdf

_MOST_COMPONENTS = 3


def open_hdf5(path: Path) -> xr.Dataset:
    with h5py.File(path, "r") as file:
        arrays = numeric_arrays(file)
        if _is_netcdf([array for array in arrays.values() if array.ndim > 1]):
            return open_netcdf(path)
        check_stands_alone(path, file, arrays)
        dataset = with_known_axes(path, file, arrays) or xr.Dataset(
            {
                name: lazy(path, steps, ["step"] * (len(steps) > 1) + unnamed(name, steps[0].ndim))
                for name, steps in _series(arrays).items()
            }
        )
    return xr.decode_cf(dataset, decode_times=False, decode_timedelta=False, decode_coords=False)


def _is_netcdf(fields: list[h5py.Dataset]) -> bool:
    """Whether each axis has one scale, in the array's own group or one above it."""
    return bool(fields) and all(
        len(scales) == 1 and array.name.startswith(scales[0].name.rpartition("/")[0] + "/")
        for array in fields
        for scales in array.dims
    )


def _series(arrays: dict[str, h5py.Dataset]) -> dict[str, list[h5py.Dataset]]:
    """Each array alone, except that step_0/u, step_1/u, … are together the steps of u."""
    alike: dict[tuple[str, tuple[int, ...]], dict[float, str]] = defaultdict(dict)
    for name, array in arrays.items():
        if number := re.search(r"\d+(\.\d+)?(?=\D*$)", name):
            pattern = name[: number.start()] + "*" + name[number.end() :]
            alike[pattern, array.shape][float(number[0])] = name
    series = {name: [array] for name, array in arrays.items()}
    lengths = Counter(len(steps) for steps in alike.values() if len(steps) > _MOST_COMPONENTS)
    for (pattern, _), steps in alike.items():
        if lengths and len(steps) == max(lengths, key=lambda length: (lengths[length], length)):
            words = [word.replace("*", "").strip("_-. ") for word in pattern.split("/")]
            name = next(filter(None, reversed(words)), "data")
            members = [series.pop(steps[number])[0] for number in sorted(steps)]
            series[pattern if name in series else name] = members
    return series
