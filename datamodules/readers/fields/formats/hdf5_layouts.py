"""HDF5 files whose axes are known: by dimension scales, as in Dedalus, or by a published layout."""

from collections.abc import Callable, Sequence
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from flowuq.datamodules.coordinates import leaf
from flowuq.datamodules.readers.fields.formats.hdf5_arrays import lazy, text
from flowuq.datamodules.readers.fields.formats.netcdf import merged
from flowuq.errors import FlowUQError

Arrays = dict[str, h5py.Dataset]
_COMPONENTS = ("component", "component 2", "component 3")


def with_known_axes(path: Path, file: h5py.File, arrays: Arrays) -> xr.Dataset | None:
    """The fields over named dimensions. `attrs["runs"]` names the one that counts runs."""
    layouts: Sequence[Callable[[Path, h5py.File, Arrays], xr.Dataset | None]]
    layouts = _the_well, _pdebench_groups, _pdebench_arrays, _scaled
    return next(filter(None, (layout(path, file, arrays) for layout in layouts)), None)


def check_stands_alone(path: Path, file: h5py.File, arrays: Arrays) -> None:
    """Refuse a file whose arrays mean something only with a description that is elsewhere."""
    numbered = all(name.removeprefix("data").isdigit() for name in arrays)
    by_meshio = numbered and "data0" in arrays and len({a.shape for a in arrays.values()}) > 1
    by_fenics = any(leaf(name) == "topology" for name in arrays) and "Mesh" in file
    if by_meshio or by_fenics:
        raise FlowUQError(
            f"{path} holds only the arrays of an XDMF file, which says what they are. Give the "
            f"path of that file, usually {path.with_suffix('.xdmf').name}."
        )


def _field(
    path: Path, steps: Sequence[h5py.Dataset], dims: Sequence[str], space: Sequence[str]
) -> xr.Variable:
    """Axes beyond `dims` hold components. Several `steps` are stacked on the first of `dims`."""
    variable = lazy(path, steps, [*dims, *_COMPONENTS])
    variable.encoding["coordinates"] = " ".join(space)
    return variable


def _the_well(path: Path, file: h5py.File, arrays: Arrays) -> xr.Dataset | None:
    """(runs, time, *space, *components). Attributes say which of the first two a field lacks."""
    groups = [f"t{order}_fields" for order in range(3)]
    if "dimensions/time" not in arrays or not any(group in file for group in groups):
        return None
    usual = [name for name in file["dimensions"] if name != "time"]
    space = [text(name) for name in file["dimensions"].attrs.get("spatial_dims", usual)]
    # A coordinate may be stored once for each run.
    ticks = {dim: np.atleast_2d(arrays[f"dimensions/{dim}"])[0] for dim in ("time", *space)}
    fields = {}
    for name, array in arrays.items():
        if name.partition("/")[0] in groups:
            varying = {"trajectory": "sample_varying", "time": "time_varying"}
            dims = [dim for dim, key in varying.items() if array.attrs.get(key, True)] + space
            sizes = dict(zip(dims, array.shape, strict=False))
            if all(sizes.get(dim) == len(ticks[dim]) for dim in dims if dim in ticks):
                fields[leaf(name)] = _field(path, [array], dims, space)
    return xr.Dataset(fields, ticks, {"runs": "trajectory"})


def _pdebench_groups(path: Path, file: h5py.File, arrays: Arrays) -> xr.Dataset | None:
    """A numbered group for each run, with `data` over (time, *space, components) and `grid`."""
    runs = sorted((name for name in file if name.isdigit()), key=int)
    if not runs or not all({f"{run}/data", f"{run}/grid/t"} <= arrays.keys() for run in runs):
        return None
    space = [axis for axis in "xyz" if f"{runs[0]}/grid/{axis}" in arrays]
    ticks = {axis: arrays[f"{runs[0]}/grid/{axis}"][()] for axis in ("t", *space)}
    # The groups of any numbered series are called `step`.
    dims = ["step", *ticks] if len(runs) > 1 else list(ticks)
    data = _field(path, [arrays[f"{run}/data"] for run in runs], dims, space)
    return xr.Dataset({"data": data}, ticks, {"runs": "step"})


def _pdebench_arrays(path: Path, file: h5py.File, arrays: Arrays) -> xr.Dataset | None:
    """Arrays over (runs, time, *space), beside `x-coordinate` and often one time too many."""
    ticks = {
        axis: arrays[f"{axis}-coordinate"][()] for axis in "xyz" if f"{axis}-coordinate" in arrays
    }
    shape, space = tuple(each.size for each in ticks.values()), list(ticks)
    fitting = {
        n: a for n, a in arrays.items() if a.ndim > len(shape) and a.shape[-len(shape) :] == shape
    }
    timed = [array for array in fitting.values() if array.ndim == len(shape) + 2]
    if not ticks or not timed or not ("tensor" in arrays or "t-coordinate" in arrays):
        return None
    steps = timed[0].shape[1]
    if "t-coordinate" in arrays and arrays["t-coordinate"].size >= steps:
        ticks["time"] = arrays["t-coordinate"][:steps]
    fields = {
        name: _field(
            path, [array], ["trajectory", "time"][: array.ndim - len(shape)] + space, space
        )
        for name, array in fitting.items()
    }
    return xr.Dataset(fields, ticks, {"runs": "trajectory"})


def _scaled(path: Path, file: h5py.File, arrays: Arrays) -> xr.Dataset | None:
    """Dimension scales in a group apart. Dedalus has several for time, and none for components."""
    fields = {
        name: array for name, array in arrays.items() if array.ndim > 1 and not array.is_scale
    }
    is_dedalus = "scales/sim_time" in arrays and "tasks" in file
    if is_dedalus:
        fields = {leaf(name): array for name, array in fields.items() if name.startswith("tasks/")}
    elif not fields or not all(len(axis) for array in fields.values() for axis in array.dims):
        return None
    parts = []
    for name, array in fields.items():
        dims, ticks, components = [], {}, iter(_COMPONENTS)
        for number, (axis, size) in enumerate(zip(array.dims, array.shape, strict=True)):
            scale = axis[0] if len(axis) else None
            if is_dedalus and not number:
                scale = arrays["scales/sim_time"]
            dim = axis.label or (next(components) if scale is None else leaf(scale.name))
            dims.append(dim if size > 1 or not number else f"constant {number}")
            if scale is not None and scale.shape == (size,):
                ticks[dims[-1]] = lazy(path, [scale], dims[-1:]).compute()
        space = [dim for dim in dims[1:] if dim in ticks] if is_dedalus else []
        parts.append(xr.Dataset({name: _field(path, [array], dims, space)}, ticks))
    return merged(parts)
