"""The changes of coordinates that turn one solution of a flow into another."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from flowuq.datamodules import times
from flowuq.datamodules.layout import Layout
from flowuq.datamodules.readers import tables
from flowuq.errors import FlowUQError
from flowuq.schema.settings import Settings

CELL_TOLERANCE = 0.1
"""How far from a whole number of cells a typed distance may be, such as 1.57 for π/2."""

CellMap = tuple[np.ndarray, np.ndarray]
"""(source, sign): a field over (variables, cells) becomes sign[:, None] · field[:, source]."""


@dataclass(frozen=True)
class Move(Settings):
    """One symmetry in full: reflect, then shift, and change some variables' signs."""

    reflect: dict[str, float] = field(default_factory=dict)
    """For each dimension, the coordinate of its mirror."""
    shift: dict[str, float] = field(default_factory=dict)
    """For each dimension, a distance. That dimension is periodic."""
    negate: tuple[str, ...] = ()


@dataclass(frozen=True)
class Symmetries(Settings):
    """Entries are dimensions of the grid. Every combination of the symmetries is one too."""

    shifts: tuple[str, ...] = ()
    """Periodic dimensions, along which any shift is a solution too."""
    reflections: tuple[str, ...] = ()
    """Dimensions that may be mirrored about their middle."""
    rotations: tuple[str, ...] = ()
    """The two dimensions whose plane may be turned by quarter turns."""
    moves: tuple[Move, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.shifts or self.reflections or self.rotations or self.moves)

    @property
    def periodic(self) -> set[str]:
        return {*self.shifts, *(dim for move in self.moves for dim in move.shift)}

    def check(self, layout: Layout) -> None:
        """Refuse what does not fit the grid."""
        grid = [dim for dim in layout.space if dim in layout.axes]
        moved = [dim for move in self.moves for dim in (*move.reflect, *move.shift)]
        for key, dims in (vars(self) | {"moves": moved}).items():
            for dim in dims:
                if dim not in grid or not times.is_even(np.sort(layout.valid[dim].values)):
                    raise FlowUQError(
                        f"dataset.symmetries.{key} names {dim}, which is not an evenly spaced "
                        f"dimension of a grid. The data is over {tables.listed(layout.space)}."
                    )
        sizes = [layout.valid.sizes[dim] for dim in set(self.rotations)]
        if sizes and (len(sizes) != 2 or sizes[0] != sizes[1]):
            raise FlowUQError(
                "dataset.symmetries.rotations needs two dimensions of the same length."
            )
        if len(layout.variables) > 1 and (self.reflections or self.rotations):
            raise FlowUQError(
                f"Reflections and rotations move values without turning them, which is wrong if "
                f"{tables.listed(layout.variables)} form a vector. Use them with one scalar "
                "variable, or give a reflection under moves, with the variables that it negates."
            )
        for move in self.moves:
            self._cell_map(move, layout)

    def generators(self, layout: Layout) -> Iterator[CellMap]:
        """What each does to a field, with any shift as one of a single cell."""
        cells, same = _cells(layout), np.ones(len(layout.variables))
        axis = layout.space.index
        yield from ((np.roll(cells, 1, axis(dim)).ravel(), same) for dim in self.shifts)
        yield from ((np.flip(cells, axis(dim)).ravel(), same) for dim in self.reflections)
        if self.rotations:
            first, second = map(axis, dict.fromkeys(self.rotations))
            yield np.rot90(cells, 1, (first, second)).ravel(), same
        yield from (self._cell_map(move, layout) for move in self.moves)

    def _cell_map(self, move: Move, layout: Layout) -> CellMap:
        if unknown := [name for name in move.negate if name not in layout.variables]:
            raise FlowUQError(
                f"dataset.symmetries.moves negates {unknown[0]}, but the data has "
                f"{tables.listed(layout.variables)}. Name some of those."
            )
        cells = _cells(layout)
        for dim, mirror in move.reflect.items():
            along, axis = layout.valid[dim].values, layout.space.index(dim)
            middle = (along[0] + along[-1]) / 2
            offset = _whole_cells(2 * (mirror - middle), along, f"The mirror at {dim}={mirror:g}")
            if offset and dim not in self.periodic:
                raise FlowUQError(
                    f"dataset.symmetries.moves has a mirror at {dim}={mirror:g}, but the grid's "
                    f"middle is at {middle:g}. Crop the data evenly about the mirror or, if {dim} "
                    "is periodic, declare a shift along it."
                )
            cells = np.roll(np.flip(cells, axis), offset, axis)
        for dim, distance in move.shift.items():
            steps = _whole_cells(distance, layout.valid[dim].values, f"A shift of {distance:g}")
            cells = np.roll(cells, steps, layout.space.index(dim))
        return cells.ravel(), np.where(np.isin(layout.variables, move.negate), -1.0, 1.0)


def _cells(layout: Layout) -> np.ndarray:
    return np.arange(layout.valid[0].size).reshape(layout.valid.shape[1:])


def _whole_cells(distance: float, along: np.ndarray, what: str) -> int:
    spacing = float(along[-1] - along[0]) / max(1, len(along) - 1) or 1.0
    if abs(distance / spacing - (steps := round(distance / spacing))) > CELL_TOLERANCE:
        raise FlowUQError(
            f"{what} in dataset.symmetries.moves does not take the grid's points, which are "
            f"{abs(spacing):g} apart, onto each other. Give more digits, or regrid the data."
        )
    return steps
