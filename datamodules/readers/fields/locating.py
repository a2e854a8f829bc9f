"""Which of a field's coordinates locate its points, and whether they explain all its axes."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from flowuq.datamodules import coordinates
from flowuq.datamodules.readers.fields.choices import is_unnamed
from flowuq.errors import FlowUQError

_KEPT_ATTRIBUTES = ("units", "standard_name", "long_name", "axis", "positive")


@dataclass(frozen=True, eq=False)
class Places:
    coords: dict[str, xr.Variable]
    """Every coordinate over space, without the dimensions along which it is constant."""
    axes: list[str]
    """Those that locate a point."""


def places(
    field: xr.DataArray, space: list[str], time_dim: str | None, chosen: list[str], subject: str
) -> Places:
    """The `chosen` coordinates, or else those that the file names for the field or that look it."""
    declared = str(field.encoding.get("coordinates", field.attrs.get("coordinates", ""))).split()
    coords = {}
    for name, array in field.coords.items():
        variable = array.variable
        if array.dtype.kind not in "iuf" or not set(array.dims) & set(space):
            continue
        # WRF writes its latitudes again with every step.
        if time_dim in array.dims and (name in chosen or coordinates.compass(array)):
            first, last = (variable.isel({time_dim: at}) for at in (0, -1))
            if not first.equals(last):
                raise FlowUQError(
                    f"{subject}: its points move, as {name} does. Resample it on fixed ones."
                )
            variable = first
        if set(variable.dims) <= set(space) and (reduced := _reduced(variable)).ndim:
            coords[str(name)] = reduced
    if chosen:
        return Places(coords, [name for name in chosen if name in coords])

    kinds = {name: coordinates.direction_of(field.coords[name]) for name in coords}
    grid = [name for name in coords if name in space and (kinds[name] or name in declared)]
    others = [name for name in coords if name not in space and kinds[name]]
    named = [name for name in declared if name in coords and name not in space]
    if not others and 2 <= len(floats := [n for n in named if coords[n].dtype.kind == "f"]) <= 3:
        others = floats
    # Of two coordinates for one direction, and of a plane and a globe, the file may name one.
    others.sort(key=lambda name: name not in named)
    if others and others[0] in named:  # so that the depth of the sea bed is no third axis
        others = [n for n in others if n in named or kinds[n] in ("x", "y", "lat", "lon")]
    others = [
        n for n in others if not kinds[n] or n == next(o for o in others if kinds[o] == kinds[n])
    ]
    if {"x", "y", "lat", "lon"} <= {kinds[name] for name in others}:
        on_plane = {kinds[name] for name in named} & {"x", "lon"} == {"x"}
        others = [n for n in others if kinds[n] not in (("lat", "lon") if on_plane else ("x", "y"))]
    spanned = {dim for name in others if name in named for dim in coords[name].dims}
    if sum(name in named for name in others) >= len(spanned):
        grid = [name for name in grid if name not in spanned or not _is_index(coords[name])]
    others = [name for name in others if not set(grid) & set(coords[name].dims)]
    return Places(coords, [name for name in coords if name in grid + others])


def unexplained(
    field: xr.DataArray, space: list[str], time_dim: str | None, found: Places, chosen: list[str]
) -> str | None:
    """A dimension that only lacks another explanation for being space, where that is a risk.

    It is if the others are located and it is not, or if it stands before time and they after.
    """
    spanned = {dim for name in found.axes for dim in found.coords[name].dims}
    after_time = field.dims[field.dims.index(time_dim) + 1 :] if time_dim else ()
    for dim in space:
        if dim in spanned or dim in chosen or coordinates.is_spatial_dimension(field, dim):
            continue
        if len(found.axes) > (dim in found.coords) or (
            dim not in after_time and {*after_time} & {*space}
        ):
            return dim
    return None


def located(
    field: xr.DataArray, space: list[str], found: Places
) -> tuple[xr.DataArray, tuple[str, ...]]:
    """`field` with only its spatial coordinates, and the names of those that locate a point."""
    coords, axes = dict(found.coords), found.axes
    renamed, grid = {}, {}
    for dim in reversed(space):
        along = [name for name in axes if dim in coords[name].dims]
        if len(along) == 1 and coords[along[0]].ndim == 1 and along[0] not in set(space) - {dim}:
            renamed[dim] = grid[dim] = along[0]
            if along[0] != dim:
                coords.pop(dim, None)
            continue
        if is_unnamed(dim):
            spare = "xyz" if not along else ["point"] if len(space) == 1 else "ijk"
            renamed[dim] = next(name for name in spare if name not in {*coords, *renamed.values()})
        if not along:
            grid[dim] = renamed.get(dim, dim)
            index = xr.Variable(dim, np.arange(field.sizes[dim]), {"long_name": "index"})
            coords.setdefault(grid[dim], index)
    axes = [grid[dim] for dim in space if dim in grid] + [a for a in axes if a not in grid.values()]

    dims = [renamed.get(str(dim), dim) for dim in field.dims]
    located = xr.DataArray(field.variable, name=field.name).rename(
        {old: new for old, new in zip(field.dims, dims, strict=True) if old != new}
    )
    for name, array in coords.items():
        attrs = {key: str(array.attrs[key]) for key in _KEPT_ATTRIBUTES if key in array.attrs}
        located.coords[name] = ([renamed.get(str(d), d) for d in array.dims], array.values, attrs)
    return located, tuple(axes)


def _is_index(coordinate: xr.Variable) -> bool:
    is_pure = str(coordinate.attrs.get("units", "")) in ("", "1", "nondimensional")
    return is_pure and bool((np.diff(coordinate.values) == 1).all())


def _reduced(coordinate: xr.Variable) -> xr.Variable:
    """A coordinate without the dimensions along which it is constant, as a meshgrid's is."""
    coordinate = coordinate.to_base_variable().compute()
    for dim in coordinate.dims:
        if (coordinate == (first := coordinate.isel({dim: 0}))).all():
            coordinate = first
    return coordinate
