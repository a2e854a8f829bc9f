"""Cuts one snapshot of a prediction down to points, lines and planes that can be drawn.

Cuts are made before reading, so only what is drawn leaves the disk.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import xarray as xr

from flowuq.datamodules.coordinates import compass
from flowuq.numerics.chunks import row_chunks

FIELDS = ["truth", "mean", "std", "lower", "upper", "reference"]
MOST_CELLS = 700  # along one axis of a grid: about the pixels of a panel
MOST_POINTS = 20_000


@dataclass(frozen=True, eq=False)
class Section:
    values: xr.Dataset
    """Those of `FIELDS` that there are, over (up, across) of a grid or over scattered points."""
    axes: tuple[str, ...]
    """None, one or two: the horizontal one first."""
    index: dict[str, xr.DataArray]
    """For each spatial dimension of the file, where in it each value lies."""
    cut: dict[str, float]
    """The coordinates that are fixed to get a plane from a volume."""

    @property
    def is_grid(self) -> bool:
        return set(self.values.dims) == set(self.axes)

    def read(self, field: xr.DataArray) -> np.ndarray:
        """The same cut of other snapshots: (frames, *section) from (frames, *space)."""
        sizes = self.values["mean"].sizes
        index = {dim: at.variable.set_dims(sizes).values for dim, at in self.index.items()}
        box = field.isel({dim: slice(at.min(), at.max() + 1) for dim, at in index.items()})
        within = (slice(None), *(at - at.min() for at in index.values()))
        chunks = row_chunks(len(box), box[0].size)
        return np.concatenate([box[frames].values[within] for frames in chunks])

    def sorted(self) -> "Section":
        """A line, with each of its places once and in order."""
        along = self.values[self.axes[0]]
        order = {along.dims[0]: np.unique(along.values, return_index=True)[1]}
        index = {dim: at.isel(order, missing_dims="ignore") for dim, at in self.index.items()}
        return replace(self, values=self.values.isel(order), index=index)


def sections(snapshot: xr.Dataset, axes: Sequence[str]) -> Iterator[Section]:
    """One section of a field with up to two axes; the planes through the middle of a volume."""
    snapshot = snapshot[[name for name in FIELDS if name in snapshot]].assign_coords(
        {f"index of {dim}": (dim, np.arange(size)) for dim, size in snapshot["mean"].sizes.items()}
    )
    spread = [axis for axis in axes if snapshot[axis].min() < snapshot[axis].max()]
    spread.sort(key=lambda axis: _precedence(snapshot[axis]))
    cut = _grid if set(spread) <= set(snapshot.dims) else _scattered
    for drawn in combinations(spread[:3], min(2, len(spread))):
        others = [axis for axis in spread if axis not in drawn]
        values, fixed = cut(snapshot, drawn, others)
        index = {str(dim): values[f"index of {dim}"] for dim in snapshot["mean"].dims}
        if values["mean"].notnull().any():
            yield Section(values, drawn, index, fixed)


def _precedence(coordinate: xr.DataArray) -> tuple[int, float]:
    """Longitude or x is horizontal, and z vertical. Among other names, the longer axis leads."""
    letter = re.match(r"[xyz](?![a-z]{2})|.*[_ :]([xyz])$", str(coordinate.name).casefold())
    name = compass(coordinate) or (letter and (letter[1] or letter[0]))
    rank = {"lon": 0, "x": 0, "lat": 1, "y": 1, "z": 3}.get(name or "", 2)
    return rank, float(coordinate.min()) - float(coordinate.max())


def _grid(
    snapshot: xr.Dataset, drawn: tuple[str, ...], others: list[str]
) -> tuple[xr.Dataset, dict[str, float]]:
    most = MOST_CELLS if len(drawn) == 2 else MOST_POINTS
    plane = snapshot.isel(
        {
            dim: slice(None, None, math.ceil(size / most)) if dim in drawn else size // 2
            for dim, size in snapshot.sizes.items()
        }
    )
    return plane.load().transpose(*drawn[::-1]), {axis: float(plane[axis]) for axis in others}


def _scattered(
    snapshot: xr.Dataset, drawn: tuple[str, ...], others: list[str]
) -> tuple[xr.Dataset, dict[str, float]]:
    """Takes a slab about one point thick in place of a plane. Curvilinear grids come here too."""
    flat = xr.Dataset(
        {
            name: ("points", array.set_dims(snapshot["mean"].sizes).values.ravel(), array.attrs)
            for name, array in snapshot.variables.items()
            if array.dims
        }
    )
    count, fixed = flat.sizes["points"], {}
    for axis in others:
        fixed[axis] = float(np.quantile(flat[axis], 0.5, method="nearest"))
        distance = np.abs(flat[axis].values - fixed[axis])
        reach = np.quantile(distance, min(1, 1.5 * count ** (-1 / 3)), method="lower")
        flat = flat.isel(points=distance <= reach)
    if (count := flat.sizes["points"]) > MOST_POINTS:
        flat = flat.isel(points=np.random.default_rng(0).choice(count, MOST_POINTS, replace=False))
    return flat, fixed
