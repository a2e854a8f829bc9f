"""Isolated gross outliers, each of which would spoil the scaling and the modes of a whole field.

A value's *height* is how far it lies outside the range of all its neighbours in space and time,
in units of a large ordinary fluctuation, or less on a smooth record. Fronts and travelling peaks
have a neighbour like themselves, and so no height. Showers and noisy vectors have heights of every
size up to the greatest. A wild value stands alone: far above the next height down.
"""

import numpy as np

from flowuq.console import note
from flowuq.datamodules.record import Record
from flowuq.numerics.chunks import row_chunks

ALONE = 5
"""Wild heights are this many times the greatest other one, and at least this high."""
ALWAYS = 100
"""From this height up, a value is wild even if the heights below it leave no such room."""
MOST_SHARE = 0.01
"""Peaks that are commoner than this belong to the data."""
SMOOTH = 2
"""On a smooth record, this many times the change from step to step is already large."""
FEWEST_ROWS = 8
_SAMPLE_SIDE = 256


def blank_wild(record: Record, spans: np.ndarray) -> None:
    """Turn wild values into gaps. `spans` is (columns,): each column's greatest less its least."""
    if len(record.values) < FEWEST_ROWS:
        return
    draw = np.random.default_rng(0).choice
    count, width = record.values.shape
    rows, columns = (np.sort(draw(n, min(n, _SAMPLE_SIDE), False)) for n in (count - 1, width))
    usual = _ordinary(*(record.values[np.ix_(rows + step, columns)] for step in range(2)))
    if not usual:
        return
    # Most data ends here, at the cost of a look at its widest columns.
    if not _peaks(record, np.flatnonzero(spans > ALONE * usual), usual, ALONE)[0].size:
        return
    heights, rows, columns = _peaks(record, np.flatnonzero(spans > usual), usual, 1)
    falling = np.sort(heights)[::-1]
    apart = (falling > ALONE * np.r_[falling[1:], 1]) | (falling > ALWAYS)
    most = max(3, int(MOST_SHARE * record.values.size))
    if not apart[:most].any() or (falling > ALWAYS).sum() > most:
        return
    wild = heights >= falling[np.flatnonzero(apart[:most])[-1]]
    row, column = rows[heights.argmax()], columns[heights.argmax()]
    note(
        f"{record.name} has {wild.sum():,} wild value{'s' if wild.sum() > 1 else ''}, far from "
        f"all others and from the neighbours, such as {record.values[row, column]:g} "
        f"at step {row + 1}. Each counts as a gap."
    )
    record.values[rows[wild], columns[wild]] = np.nan


def _ordinary(earlier: np.ndarray, block: np.ndarray) -> float:
    """A large but ordinary departure of (rows, columns) values from their columns' medians.

    It is less where the values keep close to the `earlier` ones, a step before.
    """
    ordered, counts = np.sort(block, axis=0), np.isfinite(block).sum(axis=0)
    fluctuation = _large(block - ordered[counts // 2, range(len(counts))])
    return min(fluctuation, SMOOTH * _large(block - earlier) or fluctuation)


def _large(departures: np.ndarray) -> float:
    """Zeros are left out, so that dry days do not make every shower large."""
    sizes = np.abs(departures)
    sizes = sizes[sizes > 0]
    return float(np.quantile(sizes, 0.95, method="lower")) if sizes.size else 0.0


def _peaks(
    record: Record, columns: np.ndarray, usual: float, least: float
) -> tuple[np.ndarray, ...]:
    """Heights, rows and columns of the values in `columns` that are higher than `least`."""
    found = [(np.empty(0), np.empty(0, int), np.empty(0, int))]
    for chunk in row_chunks(len(columns), len(record.values), 2**20):
        block = record.values[:, columns[chunk]]
        padded = np.pad(block, ((1, 1), (0, 0)), constant_values=np.nan)
        earlier, later = padded[:-2], padded[2:]
        beyond = np.fmax(block - np.fmax(earlier, later), np.fmin(earlier, later) - block)
        rows, at = np.nonzero(~(beyond <= least * usual) & np.isfinite(block))
        if not rows.size:
            continue
        value, near = block[rows, at], record.around(rows, columns[chunk][at])[2]
        low, high = np.fmin.reduce(near, axis=1), np.fmax.reduce(near, axis=1)
        beyond = np.fmax(value - high, low - value)
        kept = beyond > least * usual
        rows, at, beyond = rows[kept], at[kept], beyond[kept]
        # A lively point in a quiet field is judged by its own fluctuation, and its neighbours'.
        own = {
            column: _ordinary(*(each[:, [column]] for each in (earlier, block)))
            for column in np.unique(at)
        }
        lively = np.maximum([own[column] for column in at], (high - low)[kept] / 2)
        heights = beyond / np.maximum(usual, lively)
        kept = heights > least
        found.append((heights[kept], rows[kept], columns[chunk][at[kept]]))
    return tuple(map(np.concatenate, zip(*found, strict=True)))
