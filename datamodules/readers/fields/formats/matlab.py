"""MATLAB files. Axes are in the order that MATLAB shows, in v7.3 too."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from flowuq.datamodules.readers.fields.choices import unnamed
from flowuq.datamodules.readers.fields.formats.hdf5_arrays import read_part
from flowuq.datamodules.readers.fields.lazy import Key, on_demand
from flowuq.errors import FlowUQError


def open_mat(path: Path) -> xr.Dataset:
    """Every numeric array. The field u of a struct named flow is flow/u, and cells are steps."""
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            held, arrays = set(file), dict(_stored(path, file, file))
        units = ""
    else:
        from scipy.io import loadmat

        loaded = loadmat(path)
        held, arrays, units = set(loaded), dict(_loaded(loaded)), str(loaded.get("units"))
    if "resultslist" in held:
        raise FlowUQError(
            f"{path} is a PIVlab session. In PIVlab, use File > Export > MAT file, for all frames."
        )
    if pivlab := re.search(r"\[(\w+)\] respectively \[([\w/]+)\]", units):
        for name, array in arrays.items():
            if re.fullmatch(r"[xy]|[uv]_\w+|velocity_magnitude", name):
                array.attrs["units"] = pivlab[1 if name in "xy" else 2]
    steps = max((array.sizes.get("step", 0) for array in arrays.values()), default=0)
    return xr.Dataset({n: a for n, a in arrays.items() if a.sizes.get("step", steps) == steps})


def whole_bytes(path: Path) -> int:
    """Memory that opening the file takes."""
    from scipy.io import whosmat

    if h5py.is_hdf5(path):
        return 0
    sizes = (math.prod(shape) * (4 if kind == "single" else 8) for _, shape, kind in whosmat(path))
    return max(sum(sizes), path.stat().st_size)


def _loaded(arrays: Mapping[str, object]) -> Iterator[tuple[str, xr.Variable]]:
    """The variables of a v5 file."""
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray) or name.startswith("__"):
            continue
        if array.dtype.kind in "biufc":
            yield name, xr.Variable(unnamed(name, array.ndim), array)
        elif array.dtype.names:
            parts = {
                key: array[key].item() if array.size == 1 else array[key]
                for key in array.dtype.names
            }
            yield from _loaded({f"{name}/{key}": part for key, part in parts.items()})
        elif array.dtype.kind == "O" and array.size in array.shape:
            yield from _cells(name, list(array.flat))


def _stored(path: Path, file: h5py.File, group: h5py.Group) -> Iterator[tuple[str, xr.Variable]]:
    """The variables of a v7.3 file, unread."""

    def matrix(node: Any) -> Any:
        if not isinstance(node, h5py.Dataset) or node.attrs.get("MATLAB_class") == b"char":
            return None
        if "MATLAB_empty" in node.attrs:
            return np.empty((0, 0))
        where = node.name
        return xr.Variable(
            unnamed(where[1:], node.ndim),
            on_demand(
                node.shape[::-1], node.dtype, lambda key: read_part(path, where, key[::-1]).T
            ),
        )

    for node in group.values():
        name = node.name[1:]
        if isinstance(node, h5py.Group):
            if not name.startswith("#") and "MATLAB_sparse" not in node.attrs:
                yield from _stored(path, file, node)
        elif h5py.check_ref_dtype(node.dtype) and node.size in node.shape:
            yield from _cells(name, [matrix(file[cell]) for cell in node[()].flat])
        elif node.dtype.kind in "biufc" and isinstance(array := matrix(node), xr.Variable):
            yield name, array


def _cells(name: str, cells: Sequence[Any]) -> Iterator[tuple[str, xr.Variable]]:
    """A row of cells as steps, if they hold numbers in one shape. An empty one is a lost step."""
    if not all(
        isinstance(cell, np.ndarray | xr.Variable) and cell.dtype.kind in "biuf" for cell in cells
    ):
        return
    if len(shapes := {cell.shape for cell in cells if cell.size}) != 1:
        return
    shape = shapes.pop()
    lost = np.broadcast_to(np.nan, shape)

    def read(key: Key) -> np.ndarray:
        steps = np.arange(len(cells))[key[0]]
        parts = [(cells[at] if cells[at].size else lost)[key[1:]] for at in np.atleast_1d(steps)]
        return np.array(parts if steps.ndim else parts[0], float)

    data = on_demand((len(cells), *shape), np.dtype(float), read)
    yield name, xr.Variable(["step", *unnamed(name, len(shape))], data)
