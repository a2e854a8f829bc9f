"""Masks: files that say which points to use."""

from collections.abc import Hashable
from pathlib import Path

import numpy as np
import xarray as xr

from flowuq.console import note
from flowuq.datamodules import coordinates
from flowuq.datamodules.layout import Layout
from flowuq.datamodules.readers.fields import assembly, paths
from flowuq.datamodules.readers.fields.choices import Choices, Undecided
from flowuq.datamodules.readers.fields.dimensions import Piece, pieces_of
from flowuq.datamodules.readers.fields.lazy import reading
from flowuq.datamodules.readers.tables import listed
from flowuq.errors import FlowUQError


def read_mask(path: str | Path, layout: Layout) -> np.ndarray:
    """Which columns lie where the file's mask is neither zero nor missing, (points,) boolean.

    A mask with coordinates may be on any grid: each point takes its nearest value, and points
    beyond its edge are left out. A mask without them has the shape of one snapshot.
    """
    piece, mask = _open(path, layout)
    ours = {kind_of(layout.valid[axis]): axis for axis in layout.axes}
    located = [axis for axis in piece.axes if mask[axis].attrs.get("long_name") != "index"]
    if (
        located
        and len(located) == len(piece.axes)
        and {kind_of(mask[a]) for a in located} <= {*ours}
    ):
        columns = [layout.axes.index(ours[kind_of(mask[axis])]) for axis in piece.axes]
        keep = nearest_values(mask, piece.axes, layout.positions[:, columns])
    else:
        keep = by_shape(mask, layout, path)
    if not keep.any():
        raise FlowUQError(f"{path} leaves no point. A mask is non-zero at the points to use.")
    note(f"{path} keeps {keep.sum():,} of {keep.size:,} points, those where it is not zero.")
    return keep


def _open(path: str | Path, layout: Layout) -> tuple[Piece, xr.DataArray]:
    def first_piece(variable: str | None) -> tuple[Piece, xr.DataArray]:
        choices = Choices(variable, one_step=True)
        with assembly.opened(paths.data_files(path)[:1], choices) as (datasets, choices):
            if len(masks := _masks(datasets[0], layout)) == 1:
                choices = Choices(masks, choices.time_dim, choices.coords, one_step=True)
            piece = next(pieces_of(datasets[0], choices))
            with reading(path):
                mask = piece.field.isel({piece.time_dim: 0} if piece.time_dim else {}).compute()
        return piece, mask.copy(data=np.nan_to_num(mask.values) != 0)

    try:
        return first_piece(None)
    except Undecided as question:
        masks = [str(name) for name in question.options if "mask" in str(name).casefold()]
        if question.key == "variable" and len(masks) == 1:
            return first_piece(masks[0])
        raise FlowUQError(
            f"{path} is not clear as a mask: its {question.key} could be "
            f"{listed(question.options)}. Save one array named mask, over named coordinates or "
            "in the shape of one snapshot."
        ) from None


def _masks(dataset: xr.Dataset, layout: Layout) -> list[str]:
    """The arrays named as masks. An ocean model has one for each of its staggered grids."""
    masks = [array for name, array in dataset.items() if "mask" in str(name).casefold()]
    for fitting in (
        lambda mask: mask.squeeze().shape[-len(layout.space) :] == layout.valid.shape[1:],
        lambda mask: mask.squeeze().ndim == len(layout.space),
        lambda mask: mask.name in ("mask", "mask_rho", "tmask", "tmaskutil", "maskC"),
    ):
        masks = list(filter(fitting, masks)) or masks
    return [str(mask.name) for mask in masks]


def kind_of(coordinate: xr.DataArray) -> str:
    return coordinates.compass(coordinate) or str(coordinate.name).casefold()


def nearest_values(mask: xr.DataArray, axes: tuple[str, ...], positions: np.ndarray) -> np.ndarray:
    """The mask's value at each of `positions`, (points, axes); zero beyond its edge."""
    from scipy.spatial import KDTree

    def embedded(places: np.ndarray, names: list[str]) -> np.ndarray:
        """Longitude goes round a circle on which a small step is a degree long."""
        turns = [n for n, axis in enumerate(names) if coordinates.compass(mask[axis]) == "lon"]
        angles = np.radians(places[:, turns])
        circle = np.degrees(np.hstack([np.cos(angles), np.sin(angles)]))
        return np.hstack([np.delete(places, turns, axis=1), circle])

    # A grid is searched axis by axis, and a cloud all at once.
    groups = [[axis] for axis in axes] if set(axes) == set(mask.dims) else [list(axes)]
    inside = np.ones(len(positions), bool)
    indices: dict[Hashable, np.ndarray] = {}
    for names in groups:
        places = xr.broadcast(*(mask[axis] for axis in names))
        tree = KDTree(
            embedded(np.stack([p.values.ravel() for p in places], 1).astype(float), names)
        )
        distance, index = tree.query(embedded(positions[:, [axes.index(a) for a in names]], names))
        ring = min(3 ** len(names), tree.n)
        spacing = tree.query(tree.data, k=[ring if len(names) > 1 else 2])[0][:, 0]
        inside &= distance <= 0.75 * spacing[index]
        indices |= dict(zip(places[0].dims, np.unravel_index(index, places[0].shape), strict=True))
    return inside * mask.values[tuple(indices[dim] for dim in mask.dims)]


def by_shape(mask: xr.DataArray, layout: Layout, path: str | Path) -> np.ndarray:
    shape, values = layout.valid.shape[1:], mask.values
    if values.shape != shape:
        values = values.T
    if values.shape != shape:
        raise FlowUQError(
            f"{path} is {' x '.join(map(str, mask.shape))}, but a snapshot is "
            f"{' x '.join(map(str, shape))}. Give the mask that shape, or the coordinates "
            f"{listed(layout.axes)}."
        )
    return np.broadcast_to(values, layout.valid.shape)[layout.valid.values]
