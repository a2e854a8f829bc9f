"""NetCDF and Zarr, whose dimensions have names."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from flowuq.datamodules.readers.fields.choices import unnamed
from flowuq.datamodules.readers.fields.lazy import library, on_demand
from flowuq.errors import FlowUQError


def open_netcdf(path: Path) -> xr.Dataset:
    dataset = _open_groups(path, engine="netcdf4")
    with path.open("rb") as file:
        classic = file.read(3) == b"CDF"
    # The library reads zeros past the end of a NetCDF 3 file.
    stored = [(v.size, v.encoding.get("dtype", np.dtype("S1"))) for v in dataset.variables.values()]
    if classic and path.stat().st_size < sum(size * dtype.itemsize for size, dtype in stored):
        dataset.close()
        raise FlowUQError(f"{path} is shorter than its header says. Copy or download it again.")
    return dataset


def open_zarr(path: Path) -> xr.Dataset:
    zarr = library("zarr", "zarr", path)
    root = zarr.open(path, mode="r")
    nodes: Any = [("data", root)]
    if isinstance(root, zarr.Group):
        nodes = zarr.open_group(path, mode="r", use_consolidated=False).members(max_depth=None)
    arrays: dict[str, Any] = {name: node for name, node in nodes if isinstance(node, zarr.Array)}
    if any("pickle" in str(array.metadata.to_dict()).lower() for array in arrays.values()):
        raise FlowUQError(f"{path} holds pickled objects, which could run code. Save only numbers.")
    if isinstance(root, zarr.Group) and all(map(_has_dimensions, arrays.values())):
        return _open_groups(path, engine="zarr", consolidated=False)
    dataset = xr.Dataset()
    for name, array in arrays.items():
        data = on_demand(array.shape, array.dtype, array.__getitem__)
        dataset[name] = unnamed(name, array.ndim), data
    return dataset


def merged(parts: Iterable[xr.Dataset]) -> xr.Dataset:
    """One dataset, unread. A name that a later part uses for something else gets a number."""
    dataset = xr.Dataset()
    for number, part in enumerate(parts, 1):
        resized = {dim for dim, size in part.sizes.items() if dataset.sizes.get(dim, size) != size}
        clashing = resized | {
            name
            for name, array in part.variables.items()
            if name in dataset.variables
            and (name in part.data_vars or not array.equals(dataset.variables[name]))
        }
        part = part.rename({name: f"{name}_{number}" for name in clashing})
        dataset = dataset.merge(part, join="exact", compat="override")
    return dataset


def _has_dimensions(array: Any) -> bool:
    named = getattr(array.metadata, "dimension_names", None) or "_ARRAY_DIMENSIONS" in array.attrs
    return bool(named) or not array.ndim


def _open_groups(path: Path, **options: Any) -> xr.Dataset:
    """All groups as one dataset, in which the fields of a group are named group/field."""
    with warnings.catch_warnings(action="ignore"):
        groups = xr.open_groups(
            path, decode_times=False, decode_timedelta=False, cache=False, **options
        )
        dataset = merged(
            group.rename({name: f"{prefix}/{name}".lstrip("/") for name in group.data_vars})
            for prefix, group in groups.items()
        )
        for name, variable in list(dataset.variables.items()):
            if variable.ndim <= 1 and " since " in str(variable.attrs.get("units")):
                dataset[name] = _as_dates(variable)
    dataset.set_close(groups["/"].close)
    return dataset


def _as_dates(variable: xr.Variable) -> xr.Variable:
    """Dates, or the numbers as they are for units such as "months since", which fix no date."""
    try:
        return xr.coders.CFDatetimeCoder().decode(variable.to_base_variable()).load()
    except (ValueError, OverflowError):
        return variable
