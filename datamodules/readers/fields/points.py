"""The points that every step of a series keeps to, as a grid if they form one."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from flowuq.datamodules.readers.fields.choices import Choices
from flowuq.datamodules.readers.fields.columns import Step
from flowuq.datamodules.readers.fields.series import same_places
from flowuq.errors import FlowUQError

_DOUBLE_ROUNDING, _SINGLE_ROUNDING = 1e-13, 1e-6
"""Shares of the largest coordinate: a seam's points are the same within the first, and a grid's
lines within the second."""
_MOST_DISAGREEMENT = 0.1
"""Of the field's spread, between the values at a repeated point, when most points are repeated."""


@dataclass(eq=False)
class Points:
    positions: np.ndarray
    """(points, axes), each point once."""
    varying: np.ndarray
    """(axes,) boolean. A slice through a volume has a coordinate that does not vary."""
    ticks: list[np.ndarray]
    """The values of each varying axis, rising, if the points fill most of a grid."""
    origin: str
    _seen: tuple[np.ndarray, np.ndarray] | None = None
    """The rows of the last step, and their cells: most series repeat them exactly."""

    @classmethod
    def of(cls, steps: list[Step], origin: str) -> "Points":
        """Those of the first file's steps together."""
        first = steps[0].positions
        others = [step.positions for step in steps if not np.array_equal(step.positions, first)]
        rows = np.concatenate([first, *others])
        spans, sizes = np.ptp(rows, axis=0), np.abs(rows).max(axis=0)
        varying = (spans > 0.1 * _SINGLE_ROUNDING * spans.max()) & (
            (spans > 0.2 * _SINGLE_ROUNDING * sizes) | (spans == spans.max())
        )
        varying[0] |= not varying.any()
        axes = [np.unique(axis, return_inverse=True) for axis in rows[:, varying].T]

        point = np.zeros(len(rows), int)
        for values, at in axes:
            line = _lines(values, _DOUBLE_ROUNDING * sizes.max())
            point = pd.factorize(point * len(values) + line[at])[0]
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(point), prepend=-1))
        for rounding in _DOUBLE_ROUNDING, _SINGLE_ROUNDING:
            lines = [_lines(values, rounding * np.abs(values).max()) for values, _ in axes]
            shape = [int(line[-1]) + 1 for line in lines]
            if math.prod(shape) < 2 * len(firsts):
                index = [line[at[firsts]] for line, (_, at) in zip(lines, axes, strict=True)]
                ticks = [
                    values[np.diff(line, prepend=-1) > 0]
                    for line, (values, _) in zip(lines, axes, strict=True)
                ]
                if np.bincount(np.ravel_multi_index(index, shape)).max() == 1:
                    return cls(rows[firsts], varying, ticks, origin)
        return cls(rows[firsts], varying, [], origin, (first, point[: len(first)]))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.ticks[::-1])) or (len(self.positions),)

    def arranged(self, step: Step, origin: str, choices: Choices) -> np.ndarray:
        """A step's values in the order of `shape`: NaN where it lacks a point, a mean on a seam."""
        if self._seen is None or not np.array_equal(self._seen[0], step.positions):
            self._seen = step.positions, self._cells(step.positions, origin)
        cells, size = self._seen[1], math.prod(self.shape)
        values = np.full((len(step.values), size), np.nan)
        values[:, cells] = step.values
        if (counts := np.bincount(cells, minlength=size)).max() == 1:
            return values
        shared = counts[cells] > 1
        for merged, given in zip(values, step.values, strict=True):
            known = shared & np.isfinite(given)
            at, repeats = cells[known], given[known]
            merged[at] = repeats
            if np.array_equal(merged[at], repeats):
                continue
            merged[at] = np.bincount(at, repeats)[at] / np.bincount(at)[at]
            is_rough = (merged[at] - repeats).std() > _MOST_DISAGREEMENT * repeats.std()
            if is_rough and 2 * (counts > 1).sum() > (counts > 0).sum():
                raise FlowUQError(
                    f"{origin} has several values for most of its points. If they are steps, add a "
                    "time column. If another column tells them apart, name all that locate a "
                    f"point, as {choices.spelled('coords', ['x', 'y', 'NAME'])}."
                )
            choices.note("Some points are given twice with different values. Each gets their mean.")
        return values

    def _cells(self, positions: np.ndarray, origin: str) -> np.ndarray:
        given = positions[:, self.varying]
        if self.ticks:
            pairs = list(zip(self.ticks, given.T, strict=True))
            at = [np.searchsorted((ticks[1:] + ticks[:-1]) / 2, axis) for ticks, axis in pairs]
            cells = np.ravel_multi_index(at[::-1], self.shape)
            found = np.column_stack([ticks[i] for ticks, i in zip(self.ticks, at, strict=True)])
        elif self._seen and same_places(self._seen[0], positions):
            return self._seen[1]
        else:
            from scipy.spatial import KDTree

            ours = self.positions[:, self.varying]
            cells = KDTree(ours).query(given)[1].clip(max=len(ours) - 1)
            found = ours[cells]
        # A grid's bad vectors may be left out, but a mesh that lacks points is another mesh.
        if same_places(found, given) and (self.ticks or 2 * len(given) > len(self.positions)):
            return cells
        raise FlowUQError(
            f"{origin}: its {len(positions)} points are not the {len(self.positions)} of "
            f"{self.origin}. Export every step on the same points."
        )


def _lines(values: np.ndarray, slack: float) -> np.ndarray:
    """Numbers for rising `values` that are the same for those within `slack` of the one before."""
    return np.r_[0, (np.diff(values) > slack).cumsum()]
