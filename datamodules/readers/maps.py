"""Named maps over a field's space, from a file or from Python, put on the field's points."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from flowuq.datamodules import coordinates, sensors
from flowuq.datamodules.interpolation import Interpolator
from flowuq.datamodules.layout import Layout
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.fields import assembly, formats, masks, paths
from flowuq.datamodules.readers.fields.choices import Choices, is_unnamed, unnamed
from flowuq.datamodules.readers.fields.lazy import reading
from flowuq.errors import FlowUQError

MapsLike: TypeAlias = str | Path | xr.Dataset | xr.DataArray | np.ndarray | Mapping[str, Any]
# A place is on a point of the field if that point has this much of its interpolation weight.
ON_POINT = 0.95
LISTED = "listed point"
"""The dimension of a map that came as a table."""


def each_variable(layout: Layout) -> list[tuple[str, int]]:
    """For a map or point that names no variable: each one's ending for its name, and its index."""
    several = len(layout.variables) > 1
    return [(f".{name}" * several, index) for index, name in enumerate(layout.variables)]


def read_maps(
    source: MapsLike, layout: Layout, origin: str, default_name: str
) -> list[tuple[str, xr.DataArray]]:
    """Each map, with the field's names for the coordinates that they share."""
    if isinstance(source, str | Path):
        source = _opened(Path(source), layout)
    if isinstance(source, xr.DataArray | np.ndarray):
        source = {getattr(source, "name", None) or default_name: source}
    if not isinstance(source, Mapping):
        raise FlowUQError(f"{origin} holds no maps. Give a file, a Dataset or a dict of arrays.")
    ours = {masks.kind_of(layout.valid[axis]): axis for axis in layout.axes}
    if isinstance(source, xr.Dataset):
        # A map made from a coordinate keeps its attributes, so it may look like one.
        lacking = ours.keys() - {masks.kind_of(each) for each in source.coords.values()}
        source = source.set_coords([n for n, a in source.items() if masks.kind_of(a) in lacking])
        source = {str(name): array for name, array in source.items() if _is_map(array)}
    found = []
    for name, array in source.items():
        if not isinstance(array, xr.DataArray):
            array = np.asarray(array)
            array = xr.DataArray(array, dims=unnamed(str(name), array.ndim))
        kinds = {masks.kind_of(array[own]): own for own in array.coords}
        renamed = {own: ours[k] for k, own in kinds.items() if ours.get(k, own) not in array.coords}
        found.append((str(name), array.rename(renamed)))
    if not found:
        raise FlowUQError(
            f"{origin} holds no map. Save an array over {tables.listed(layout.axes)}."
        )
    return found


def _is_map(array: xr.DataArray) -> bool:
    """Files also hold the bounds of cells, and scalars that describe the grid."""
    is_bounds = str(array.name).casefold().endswith(("_bnds", "_bounds"))
    return array.ndim > 0 and array.dtype.kind in "biuf" and not is_bounds


def _opened(path: Path, layout: Layout) -> xr.Dataset:
    files = paths.data_files(path)[:1]
    if formats.format_of(files[0]) is formats.TEXT:
        table = tables.without_totals(sensors.read_places(path, layout), str(path))
        positions, _, variables = sensors.listed_places(table, layout, str(path))
        if any(variables):
            raise FlowUQError(
                f"{path} has a variable column. To weigh variables apart, save a NetCDF file "
                "with a variable dimension."
            )
        axes = [tables.find_column(table, sensors.spellings(layout, a), "") for a in layout.axes]
        maps = {
            str(column): (LISTED, tables.numbers(table, column, str(path)))
            for column in tables.numeric_columns(table, str(path))
            if column not in axes
        }
        return xr.Dataset(
            maps, {a: (LISTED, at) for a, at in zip(layout.axes, positions.T, strict=True)}
        )
    with assembly.opened(files, Choices(one_step=True)) as (datasets, _), reading(path):
        return datasets[0].compute()


@dataclass(frozen=True, eq=False)
class MapPlacer:
    layout: Layout
    any_grid: bool
    """Whether each point may take the nearest value of a map on another grid."""

    def by_column(
        self, array: xr.DataArray, name: str, where: str
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Names and (points,) values, zero where the map is missing.

        A map with a `variable` dimension spans those variables. Any other further dimension
        holds several maps.
        """
        layout = self.layout
        if array.dtype.kind not in "biuf" or np.isinf(array.values).any():
            raise FlowUQError(f"{where} holds values that are not finite numbers. Correct them.")
        array = array.copy(data=np.nan_to_num(array.values.astype(float)))
        space = self._space(array, where)
        others = [d for d in array.dims if d not in space and d != "variable"]
        if "time" in others and array.sizes["time"] > 1:
            raise FlowUQError(f"{where} changes with time. Give one map for all times.")
        for index in itertools.product(*(range(array.sizes[dim]) for dim in others)):
            one = array.isel(dict(zip(others, index, strict=True)))
            at = (
                array[d].values[i] for d, i in zip(others, index, strict=True) if array.sizes[d] > 1
            )
            label = ".".join([name, *map(str, at)])
            if "variable" not in one.coords:
                values = self._on_cells(one, where)
                for ending, variable in each_variable(layout):
                    yield label + ending, values * (layout.variable_index == variable)
                continue
            total = np.zeros(layout.size)
            for own in one.transpose("variable", ...) if "variable" in one.dims else [one]:
                variable = sensors.variable_named(layout, str(own["variable"].item()), where)
                total += self._on_cells(own, where) * (layout.variable_index == variable)
            yield label, total

    @cached_property
    def _grid(self) -> xr.DataArray:
        return self.layout.valid.isel(variable=0, drop=True)

    def _space(self, array: xr.DataArray, where: str) -> set:
        """The map's dimensions that are space."""
        located = {
            dim for axis in self.layout.axes if axis in array.coords for dim in array[axis].dims
        }
        space = located | ({*array.dims} & {*self.layout.space})
        if not space or all(map(is_unnamed, array.dims)):
            return {*array.dims} - {"variable"}
        others = (str(dim) for dim, size in array.sizes.items() if dim not in space and size > 1)
        if strange := [dim for dim in others if coordinates.is_spatial_dimension(array, dim)]:
            raise FlowUQError(
                f"{where} lies over {strange[0]}, but the data has "
                f"{tables.listed(self.layout.axes)}. Use the data's coordinates."
            )
        return space

    def _on_cells(self, array: xr.DataArray, where: str) -> np.ndarray:
        """(points,): the values of a map over space alone, repeated for each variable."""
        layout, grid = self.layout, self._grid
        if {*array.dims} <= {*grid.dims}:
            # A map that lacks an axis of the grid is the same all along it.
            lacking = [d for d in grid.dims if d not in array.dims and d not in array.coords]
            array = array.expand_dims({dim: grid[dim].values for dim in lacking})
        located = [axis for axis in layout.axes if axis in array.coords]
        if not all(array[axis].variable.equals(grid[axis].variable) for axis in located):
            if len(located) < len(layout.axes):
                absent = min({*layout.axes} - {*located})
                raise FlowUQError(f"{where} has no coordinate {absent}. Add it.")
            has_cells = LISTED not in array.dims and all(array[axis].size > 1 for axis in located)
            if self.any_grid and has_cells:
                return masks.nearest_values(array, layout.axes, layout.positions)
            return self._matched(array, where)[layout.cells % grid.size]
        if {*array.dims} == {*grid.dims}:
            array = array.transpose(*grid.dims)
        array = array if array.shape == grid.shape else array.squeeze()
        return masks.by_shape(array, layout, where)

    def _matched(self, array: xr.DataArray, where: str) -> np.ndarray:
        """(cells,), from a map of some of the field's places, in any order."""
        layout, used = self.layout, array.values != 0
        at = [array[axis].variable.set_dims(dict(array.sizes)).values[used] for axis in layout.axes]
        positions = np.column_stack(at).astype(float)
        cells, shares = self._unmasked(positions, np.zeros(len(positions), np.int64))
        if (is_off := shares.max(1, initial=0) < ON_POINT).any():
            raise FlowUQError(
                f"{where} has a value at {sensors.spelled(layout, positions[is_off][0])}, which is "
                "not a point of the data. Give it on the data's grid."
            )
        nearest = np.take_along_axis(cells, shares.argmax(1)[:, None], 1)[:, 0]
        return np.bincount(nearest, array.values[used], self._grid.size)

    @cached_property
    def _unmasked(self) -> Interpolator:
        valid = self.layout.valid[:1]
        return Interpolator(replace(self.layout, valid=valid.copy(data=np.ones(valid.shape, bool))))
