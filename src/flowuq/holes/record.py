"""A record with holes, as standardised anomalies on an even time axis."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg
from scipy.spatial import KDTree

from flowuq.datamodules import times
from flowuq.datamodules.snapshots import Snapshots, allocate
from flowuq.numerics.chunks import row_chunks

REACH = 8
"""The most steps between a hole and a value that it is filled from."""
# Lags beyond the first are used as long as this share of the rows has them all.
WHOLE_WINDOWS = 2 / 3
# In a shorter record, points have no mean or variance of their own, only their variable's.
FEWEST_ROWS_BY_POINT = 8
LEVEL_NEIGHBOURS = 6
# A variance is drawn towards the usual one, which counts as this many values.
VARIANCE_PRIOR_VALUES = 4
LEAST_VARIANCE = 1e-6
CACHED_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class HoledRecord:
    anomalies: np.ndarray
    """(points, slots), float32: (value − centre) / unit, and NaN where there is no value."""
    slots: np.ndarray
    """(rows,): each snapshot's slot. Empty slots stand for skipped steps, and part trajectories."""
    centre: np.ndarray
    """(points,)."""
    unit: np.ndarray
    """(points,); zero for a variable that never changes."""
    by_point: bool
    """Whether points have enough values for a mean and a variance of their own."""

    @classmethod
    def of(
        cls, snapshots: Snapshots, places: np.ndarray, rows: np.ndarray, hidden: np.ndarray
    ) -> "HoledRecord":
        """Nothing here depends on the values that (rows, points) `hidden` marks in `rows`.

        A variable starts with one unit, since a point's own depends on the frames that it missed.
        """
        slots, (count, points) = _slots(snapshots), snapshots.values.shape
        anomalies = allocate((points, slots[-1] + REACH + 1), np.dtype(np.float32))
        centre, squares, seen = np.empty((3, points))
        for chunk in row_chunks(points, count, CACHED_VALUES):
            values = np.array(snapshots.values[:, chunk], dtype=float)
            values[rows] = np.where(hidden[:, chunk], np.nan, values[rows])
            seen[chunk] = np.isfinite(values).sum(0)
            centre[chunk] = np.nansum(values, 0) / seen[chunk].clip(min=1)
            values -= centre[chunk]
            anomalies[chunk], squares[chunk] = np.nan, np.nansum(values**2, 0)
            anomalies[chunk, slots] = values.T
        unit, by_point = np.empty(points), count >= FEWEST_ROWS_BY_POINT and seen.mean() >= 2
        for own in map(snapshots.layout.columns, range(len(snapshots.layout.variables))):
            if by_point:
                unit[own] = std = np.sqrt(squares[own].sum() / max((seen[own] - 1).sum(), 1))
                anomalies[own] /= std or 1
                shift = std * _missed_means(anomalies[own], places[own], seen[own], count)
            else:
                shift = np.average(centre[own], weights=seen[own]) - centre[own]
                unit[own] = std = np.sqrt(
                    (squares[own].sum() + seen[own] @ shift**2) / seen[own].sum()
                )
                anomalies[own] /= std or 1
            anomalies[own] -= shift[:, None] / (std or 1)
            centre[own] += shift
        return cls(anomalies, slots, centre, unit, by_point)

    def restandardise(self, filled: np.ndarray, variable: np.ndarray) -> None:
        """Give each point the mean and the variance that it has in `filled`. Changes both."""
        if not self.by_point:
            return
        shift, variance, seen = np.empty((3, len(filled)))
        chunks = list(row_chunks(len(filled), filled.shape[1], CACHED_VALUES))
        for chunk in chunks:
            values = filled[chunk][:, self.slots].astype(float)
            shift[chunk], variance[chunk] = values.mean(1), values.var(1, ddof=1)
            seen[chunk] = np.isfinite(self.anomalies[chunk]).sum(1)
        variance *= self.unit**2
        usual = (np.bincount(variable, variance) / np.bincount(variable))[variable]
        freedom = np.minimum(2 * seen, len(self.slots) - 1)
        trust = freedom / (freedom + VARIANCE_PRIOR_VALUES)
        unit = np.sqrt((variance + LEAST_VARIANCE * usual) ** trust * usual ** (1 - trust))
        factor = np.divide(self.unit, unit, out=np.zeros_like(unit), where=unit > 0)
        for values, chunk in product((self.anomalies, filled), chunks):
            values[chunk] = (values[chunk] - shift[chunk, None]) * factor[chunk, None]
        self.centre[:], self.unit[:] = self.centre + shift * self.unit, unit

    def standardised(self, values: np.ndarray) -> np.ndarray:
        """Of (rows, points) values in physical units."""
        return (values - self.centre) / np.where(self.unit > 0, self.unit, 1)

    @cached_property
    def reach(self) -> int:
        """The longest lag to use."""
        if not (np.diff(self.slots) == 1).any():
            return 0
        spans = (np.arange(-lag, lag + 1) for lag in range(2, REACH + 1))
        return 1 + sum(self.whole_windows(lags).mean() >= WHOLE_WINDOWS for lags in spans)

    def rows_with_holes(self, columns: np.ndarray) -> np.ndarray:
        return np.isnan(self.anomalies[columns]).any(0)[self.slots].nonzero()[0]

    def whole_windows(self, lags: np.ndarray) -> np.ndarray:
        """(rows,): whether the record has a snapshot at each of `lags` from a row."""
        is_snapshot = np.zeros(self.anomalies.shape[1], dtype=bool)
        is_snapshot[self.slots] = True
        return is_snapshot[self.slots[:, None] + np.unique(lags)].all(1)


def _slots(snapshots: Snapshots) -> np.ndarray:
    """Snapshots with no regular spacing count as consecutive."""
    moves = np.ones(len(snapshots.time) - 1)
    if step := times.time_step(snapshots.time):
        moves = np.rint(times.intervals(snapshots.time) / step).clip(1, REACH + 1)
    if snapshots.trajectory is not None:
        moves[np.diff(snapshots.trajectory) != 0] = REACH + 1
    return np.r_[REACH, moves].cumsum().astype(int)


def _missed_means(
    anomalies: np.ndarray, places: np.ndarray, counts: np.ndarray, rows: int
) -> np.ndarray:
    """(points,): the mean that centred, unit-variance anomalies would have without their holes.

    Each point was centred on the frames in which it happened to be seen, which leaves a false
    pattern. The differences between neighbours, in frames that show both, are known far better.
    This is the weighted least-squares fit to those differences and to each point's own zero.
    """

    def precision(seen: np.ndarray) -> np.ndarray:
        """Of the mean of some rows, as an estimate of the mean of all."""
        return seen * rows / (rows + 1.0 - seen)

    points, neighbours = len(places), min(LEVEL_NEIGHBOURS, len(places) - 1)
    if not neighbours:
        return np.zeros(points)
    first = np.arange(points).repeat(neighbours)
    second = KDTree(places).query(places, neighbours + 1)[1][:, 1:].ravel()
    seen, total, squares = np.empty((3, len(first)))
    for chunk in row_chunks(len(first), anomalies.shape[1], CACHED_VALUES):
        apart = anomalies[first[chunk]] - anomalies[second[chunk]]
        apart[unseen := np.isnan(apart)] = 0
        seen[chunk], total[chunk] = (~unseen).sum(1), apart.sum(1)
        squares[chunk] = np.einsum("ps,ps->p", apart, apart)
    mean, freedom = total / seen.clip(min=1), (seen - 1).clip(min=0)
    squares = (squares - total * mean).clip(min=0)
    usual = (squares.sum() + 1) / (freedom.sum() + 1)
    variance = (squares + VARIANCE_PRIOR_VALUES * usual) / (freedom + VARIANCE_PRIOR_VALUES)
    # A point's pairs share its errors, so together they count as one.
    weights = precision(seen) / variance / neighbours
    select = sparse.eye_array(points, format="csr")
    difference = select[first] - select[second]
    normal = difference.T @ sparse.diags_array(weights) @ difference
    normal += sparse.diags_array(precision(counts))
    jacobi = sparse.diags_array(1 / normal.diagonal())
    return cg(normal, difference.T @ (weights * mean), maxiter=500, M=jacobi)[0]
