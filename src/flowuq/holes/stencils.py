"""Tiles of the field, and the values near each in space and time that fill its holes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from flowuq.datamodules.geometry import balanced_places
from flowuq.datamodules.layout import Layout
from flowuq.numerics.partition import compact_groups

TILE_POINTS = 48
THINNING = 3

Design: TypeAlias = Mapping[int, tuple[int, ...]]
"""For each lag, taken both ways: how many of the nearest points to take among all points, among
a third of them, a ninth and so on. So a stencil is dense close by and reaches far at little cost.
"""

SPARSE: Design = {0: (48, 16, 8, 6), 1: (24, 8), 3: (0, 10), 8: (0, 0, 6)}
"""For fitting the prior."""
SMALL: Design = {0: (88, 20, 10, 8), 1: (52, 14, 6), 2: (0, 10, 6)}
"""For the early passes."""
DESIGNS: dict[str, Design] = {
    "long": {
        0: (112, 28, 16, 12, 8, 6, 4),
        1: (64, 20, 10),
        2: (0, 16, 8),
        3: (0, 0, 10),
        5: (0, 0, 8),
        8: (0, 0, 6),
    },
    "wide": {0: (144, 32, 16, 8, 6, 4), 1: (112, 24, 8)},
    "one frame": {0: (192, 64, 32, 16, 12, 8, 6)},
}
"""For the last pass: slow flows, fast flows, and snapshots that are independent of each other."""
OTHER_VARIABLES: Design = {0: (64, 16), 1: (0, 12)}
"""Added to a design, and shared among the other variables."""


@dataclass(frozen=True, eq=False)
class Stencil:
    """Entry i of a row's window is column `columns[i]`, `lags[i]` steps later."""

    columns: np.ndarray
    lags: np.ndarray
    tile: np.ndarray
    """The columns to fill, which are the last entries."""


@dataclass(frozen=True, eq=False)
class Tiling:
    places: np.ndarray
    """(points, axes), in which plain distance tells which points are neighbours."""
    variable: np.ndarray
    """(points,)."""
    spacing: np.ndarray
    """(points,): the distance between points thereabouts."""
    tiles: list[np.ndarray]
    """The columns of each. A tile is of one variable."""
    levels: list[list[tuple[np.ndarray, KDTree]]]
    """For each variable, its columns thinned again and again."""

    @classmethod
    def of(cls, layout: Layout) -> "Tiling":
        places, spacing = _places(layout), np.ones(layout.size)
        tiles, levels = [], []
        for variable in range(len(layout.variables)):
            own = np.arange(layout.size)[layout.columns(variable)]
            groups = compact_groups(places[own], math.ceil(len(own) / TILE_POINTS))
            tiles += [own[group] for group in groups]
            thinned = [np.concatenate([own[_along_a_curve(places, own, g)] for g in groups])]
            while len(thinned[-1]) > THINNING:
                thinned.append(thinned[-1][THINNING // 2 :: THINNING])
            levels.append([(columns, KDTree(places[columns])) for columns in thinned])
            if len(own) > 1:
                second_nearest = levels[-1][0][1].query(places[own], [min(3, len(own))])[0][:, 0]
                spacing[own] = np.where(second_nearest > 0, second_nearest, 1)
        return cls(places, layout.variable_index, spacing, tiles, levels)

    def stencil(self, tile: np.ndarray, design: Design, reach: int) -> Stencil:
        """With lags of at most `reach`."""
        own, others = self.variable[tile[0]], len(self.levels) - 1
        parts = []
        for variable in range(len(self.levels)):
            wanted, sharers = (design, 1) if variable == own else (OTHER_VARIABLES, others)
            for lag, counts in wanted.items():
                if lag <= min(reach, max(design)):
                    near = self._near(tile, variable, [-(-count // sharers) for count in counts])
                    parts += [(near, -lag), (near, lag)] if lag else [(np.setdiff1d(near, tile), 0)]
        parts.append((tile, 0))
        lags = [np.full(len(columns), lag) for columns, lag in parts]
        return Stencil(np.concatenate([near for near, _ in parts]), np.concatenate(lags), tile)

    def _near(self, tile: np.ndarray, variable: int, counts: list[int]) -> np.ndarray:
        """Level by level, the columns closest to any point of the tile that are not yet taken."""
        taken, own = np.zeros(0, dtype=int), self.places[tile]
        centre = own.mean(0)
        for count, (columns, tree) in zip(counts, self.levels[variable], strict=False):
            searched = min(2 * (count + len(taken)) + len(tile), len(columns))
            found = np.setdiff1d(columns[tree.query(centre, searched)[1]], taken)
            apart = cdist(self.places[found], np.r_[own, [centre]])
            taken = np.r_[taken, found[np.lexsort([apart[:, -1], apart[:, :-1].min(1)])[:count]]]
        return taken


def _along_a_curve(places: np.ndarray, own: np.ndarray, group: np.ndarray) -> np.ndarray:
    """A group in an order that keeps neighbours together, so that a stride thins it evenly."""
    return group[np.concatenate(compact_groups(places[own[group]], len(group) // THINNING))]


def _places(layout: Layout) -> np.ndarray:
    """A grid's are its indices, so that neither its units nor a stretching of it matter."""
    if len(layout.space) == 1:
        return balanced_places(layout)
    return np.stack(np.unravel_index(layout.cells, layout.valid.shape)[1:], 1).astype(float)
