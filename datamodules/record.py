"""One quantity over time and space, with what lies next to each of its values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from flowuq.datamodules.layout import Layout
from flowuq.numerics.chunks import row_chunks

_CACHED_VALUES = 2**18


def _alone(columns: np.ndarray) -> np.ndarray:
    return np.empty((len(columns), 0), int)


@dataclass(frozen=True, eq=False)
class Record:
    name: str
    values: np.ndarray
    """(rows, columns), NaN in gaps. Cleaning writes to it."""
    unit: str = ""
    beside: Callable[[np.ndarray], np.ndarray] = _alone
    """From (n,) columns to their neighbours in space, (n, most), −1 where there are fewer."""

    @classmethod
    def of(cls, values: np.ndarray, layout: Layout, variable: int) -> "Record":
        """A view of one variable of a snapshot matrix."""
        own = layout.columns(variable)
        is_cloud = len(layout.space) == 1 and not layout.is_grid
        beside = (_in_cloud if is_cloud else _on_grid)(layout, own)
        return cls(layout.variables[variable], values[:, own], layout.units[variable], beside)

    def blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        """Views of a few rows at a time, each with the number of its first row."""
        for chunk in row_chunks(len(self.values), self.values.shape[1], _CACHED_VALUES):
            yield chunk.start, self.values[chunk]

    def around(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
        """Rows, columns and values of the neighbours of (n,) entries, each (n, neighbours).

        They are the point itself a step earlier and later, and the points beside it at all three
        steps. The value is NaN where a neighbour is lacking.
        """
        near = np.column_stack([columns, self.beside(columns)])
        steps = np.repeat([0, -1, 1], near.shape[1])[1:]
        near, when = np.tile(near, 3)[:, 1:], rows[:, None] + steps
        there = (near >= 0) & (when >= 0) & (when < len(self.values))
        when = when.clip(0, len(self.values) - 1)
        return when, near, np.where(there, self.values[when, near], np.nan)


def _on_grid(layout: Layout, own: slice) -> Callable[[np.ndarray], np.ndarray]:
    def beside(columns: np.ndarray) -> np.ndarray:
        cells, shape = layout.cells[own], layout.valid.shape
        index, found = np.unravel_index(cells[columns], shape), []
        for axis in range(1, len(shape)):
            for step in -1, 1:
                wanted = cells[columns] + step * int(np.prod(shape[axis + 1 :]))
                at = np.searchsorted(cells, wanted).clip(max=len(cells) - 1)
                inside = (index[axis] + step >= 0) & (index[axis] + step < shape[axis])
                found.append(np.where(inside & (cells[at] == wanted), at, -1))
        return np.column_stack(found)

    return beside


def _in_cloud(layout: Layout, own: slice) -> Callable[[np.ndarray], np.ndarray]:
    @cache
    def search() -> Callable[[np.ndarray], np.ndarray]:
        from scipy.spatial import KDTree

        tree = KDTree(np.nan_to_num(layout.positions[own]), balanced_tree=False)
        ranks = list(range(2, 2 * tree.m + 4))
        return lambda columns: tree.query(tree.data[columns], ranks)[1]

    def beside(columns: np.ndarray) -> np.ndarray:
        near = search()(columns)
        return np.where((near < own.stop - own.start) & (near != columns[:, None]), near, -1)

    return beside
