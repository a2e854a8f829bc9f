"""Where each column of a snapshot matrix lies in space."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from flowuq.datamodules.areas import cell_areas
from flowuq.datamodules.coordinates import compass
from flowuq.errors import FlowUQError


@dataclass(frozen=True, eq=False)
class Layout:
    """Maps the valid points of one or more variables to columns, and back.

    `valid` is boolean over ("variable", *space) and carries the coordinates with their `units`
    attributes. Columns follow its True entries in C order. A grid has one dimension for each
    axis; a point cloud has one dimension, with a coordinate on it for each axis.
    """

    valid: xr.DataArray
    axes: tuple[str, ...]
    """Names of the coordinates that locate a point, as a sensors file must spell them."""
    units: tuple[str, ...]
    """One for each variable; empty where unknown."""
    body: np.ndarray | None = None
    """Closed outline of an immersed body, (vertices, 2) as (x, y)."""
    mesh: np.ndarray | None = None
    """The cells that scattered points were read with: the bytes of a .vtu file (see mesh.py)."""
    by_area: bool = True
    """Whether fits weigh each point by its cell, or all alike."""

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(str(name) for name in self.valid["variable"].values)

    @property
    def space(self) -> tuple[str, ...]:
        return tuple(str(dim) for dim in self.valid.dims[1:])

    @cached_property
    def cells(self) -> np.ndarray:
        """Flat index into `valid` of each column, (points,)."""
        return np.flatnonzero(self.valid.values)

    @property
    def size(self) -> int:
        return len(self.cells)

    @cached_property
    def variable_index(self) -> np.ndarray:
        """Which variable each column holds, (points,)."""
        return self.cells // self.valid[0].size

    def columns(self, variable: int) -> slice:
        """Those that hold one variable."""
        return slice(*np.searchsorted(self.variable_index, [variable, variable + 1]))

    @property
    def is_grid(self) -> bool:
        """Whether each axis is a dimension, unlike on a curvilinear grid or among loose points."""
        return set(self.axes) == set(self.space)

    @property
    def cell_positions(self) -> np.ndarray:
        """Coordinates of every cell of one variable, masked or not, (cells, axes)."""
        sizes = {dim: self.valid.sizes[dim] for dim in self.space}
        full = [self.valid[axis].variable.set_dims(sizes).values.ravel() for axis in self.axes]
        return np.stack(full, axis=1).astype(float)

    @cached_property
    def positions(self) -> np.ndarray:
        """Coordinates of each column, (points, axes)."""
        every = self.cell_positions
        return every[self.cells % len(every)]

    @cached_property
    def areas(self) -> np.ndarray:
        """The size of each column's cell, (points,), with a mean of one over each variable."""
        places = self.cell_positions.reshape(*self.valid.shape[1:], -1)
        kinds = {compass(self.valid[axis]): index for index, axis in enumerate(self.axes)}
        areas = cell_areas(places, kinds.get("lat"), kinds.get("lon")).ravel()
        areas, variable = areas[self.cells % len(areas)], self.variable_index
        return areas * np.bincount(variable)[variable] / np.bincount(variable, areas)[variable]

    @cached_property
    def weights(self) -> np.ndarray | None:
        """What each column counts for in a fit, (points,) float32; None where all count alike."""
        # Coordinates that were rounded for a file do not make a grid uneven.
        if not self.by_area or np.ptp(self.areas) < 0.02:
            return None
        return self.areas.clip(min=1e-6).astype(np.float32)

    def unflatten(self, values: np.ndarray, leading: Sequence[str] = ()) -> xr.DataArray:
        """Put `values`, (*leading, points), on the coordinates. Masked points are NaN.

        The `variable` dimension is there only when there are several.
        """
        if self.size == self.valid.size:
            full = values
        else:
            full = np.full((*values.shape[:-1], self.valid.size), np.nan, dtype=values.dtype)
            full[..., self.cells] = values
        field = xr.DataArray(
            full.reshape(*values.shape[:-1], *self.valid.shape),
            dims=(*leading, *self.valid.dims),
            coords=self.valid.coords,
        )
        if len(set(self.units)) > 1:
            field.coords["variable_units"] = "variable", list(self.units)
        elif any(self.units):
            field.attrs["units"] = self.units[0]
        return field.squeeze("variable", drop=True) if len(self.variables) == 1 else field

    def columns_of(self, mask: xr.DataArray | np.ndarray) -> np.ndarray:
        """Which columns a mask over space marks as neither zero nor NaN, (points,) boolean."""
        grid = self.valid.isel(variable=0, drop=True)
        try:
            if isinstance(mask, xr.DataArray):
                mask = mask.reindex_like(grid).broadcast_like(grid).transpose(*grid.dims)
            marked = np.broadcast_to(np.nan_to_num(np.asarray(mask)) != 0, self.valid.shape)
        except ValueError:
            raise FlowUQError(
                f"The mask does not fit the data. Give it over {dict(grid.sizes)}."
            ) from None
        return marked[self.valid.values]
