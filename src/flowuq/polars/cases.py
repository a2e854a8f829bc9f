"""The polar task's inputs: a row of angle, Reynolds number and the outline's coordinates."""

from dataclasses import dataclass

import numpy as np

POINTS = 201
PARAMETER_NAMES = ("alpha", "re", *(f"{axis}{i}" for i in range(POINTS) for axis in "xy"))


@dataclass(frozen=True, eq=False)
class Cases:
    """Rows of the first outline, then rows of the second, and so on."""

    alpha: np.ndarray
    """(rows,), in degrees."""
    reynolds: np.ndarray
    outlines: np.ndarray
    """(shapes, POINTS, 2), from `repanel`."""
    counts: np.ndarray
    """(shapes,): how many rows each has."""

    @classmethod
    def from_parameters(cls, parameters: np.ndarray) -> "Cases":
        shapes = parameters[:, 2:]
        starts = np.flatnonzero(np.r_[True, (shapes[1:] != shapes[:-1]).any(1)])
        outlines = shapes[starts].reshape(-1, POINTS, 2)
        return cls(
            parameters[:, 0], parameters[:, 1], outlines, np.diff(starts, append=len(shapes))
        )

    def parameters(self) -> np.ndarray:
        """(rows, PARAMETER_NAMES)."""
        by_shape = np.pad(self.outlines.reshape(len(self.outlines), -1), ((0, 0), (2, 0)))
        rows = by_shape.repeat(self.counts, axis=0)
        rows[:, 0], rows[:, 1] = self.alpha, self.reynolds
        return rows

    def by_shape(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, self.counts.cumsum()[:-1])
