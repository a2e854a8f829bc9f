"""The Gaussian's mean and variance in the holes of many windows, each with holes of its own."""

from typing import NamedTuple

import numpy as np
from numba import njit

# A window's unrest starts from one, with the weight of this many values.
UNREST_PRIOR_VALUES = 10
LEAST_LEFT = 1e-9


class Conditioned(NamedTuple):
    mean: np.ndarray
    """(rows, wanted): the value itself where there was one."""
    variance: np.ndarray
    """(rows, wanted): zero where there was a value."""
    unrest: np.ndarray
    """(rows,): the squared Mahalanobis distance of a window's values, over how many it has."""


def condition(
    precision: np.ndarray, windows: np.ndarray, wanted: int, left_out: np.ndarray | None = None
) -> Conditioned:
    """The last `wanted` entries of (rows, entries) zero-mean `windows`, with NaN in the holes.

    With precision Q, the holes h have covariance Q_hh⁻¹ and mean −Q_hh⁻¹·Q_hv·x_v. For each row,
    z·zᵀ is first taken from the covariance, where z is that row of `left_out`: by the
    Sherman–Morrison formula that adds u·uᵀ to Q, with u = Q·z / √(1 − zᵀ·Q·z).
    """
    holes = np.isnan(windows)
    values = np.where(holes, 0, windows)
    pull, update = values @ precision, np.zeros_like(values)
    if left_out is not None:
        update = left_out @ precision
        update /= np.sqrt((1 - np.vecdot(update, left_out)).clip(min=LEAST_LEFT))[:, None]
        pull += update * np.vecdot(update, values)[:, None]
    mean, variance = values[:, -wanted:].copy(), np.zeros((len(values), wanted))
    distance = np.vecdot(pull, values)
    _solve(precision, update, pull, holes, mean, variance, distance)
    count = holes.shape[1] - holes.sum(1)
    unrest = (distance.clip(min=0) + UNREST_PRIOR_VALUES) / (count + UNREST_PRIOR_VALUES)
    return Conditioned(mean, variance, unrest)


@njit(cache=True, nogil=True, fastmath=True)
def _solve(
    precision: np.ndarray,
    update: np.ndarray,
    pull: np.ndarray,
    holes: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    distance: np.ndarray,
) -> None:
    """Writes the last three. With Q_hh = L·Lᵀ, the last entries need only L's last block."""
    first_wanted = holes.shape[1] - mean.shape[1]
    at, work = np.empty(holes.shape[1], np.uint32), np.empty((3, holes.shape[1]))
    own_update, solved, column = work[0], work[1], work[2]
    for row in range(len(holes)):
        count = others = 0
        for entry in range(holes.shape[1]):
            if holes[row, entry]:
                at[count], own_update[count] = entry, update[row, entry]
                count, others = count + 1, others + (entry < first_wanted)
        if count == others:
            continue
        matrix = np.empty((count, count))
        for i in range(count):
            source, target, weight = precision[at[i]], matrix[i], own_update[i]
            for j in range(count):
                target[j] = source[at[j]] + weight * own_update[j]
        factor = np.linalg.cholesky(matrix)
        for i in range(count):
            line, total = factor[i], -pull[row, at[i]]
            for j in range(i):
                total -= line[j] * solved[j]
            solved[i] = total / line[i]
            distance[row] -= solved[i] ** 2
        for k in range(others, count):
            # Column k of L⁻¹.
            centre = spread = 0.0
            for i in range(k, count):
                total = 1.0 if i == k else 0.0
                for j in range(k, i):
                    total -= factor[i, j] * column[j]
                column[i] = total / factor[i, i]
                centre, spread = centre + column[i] * solved[i], spread + column[i] ** 2
            mean[row, at[k] - first_wanted], variance[row, at[k] - first_wanted] = centre, spread
