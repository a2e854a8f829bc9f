"""Working through a large matrix a part at a time."""

from collections.abc import Iterator

import numpy as np

CHUNK_VALUES = 2**23


def row_chunks(rows: int, width: int, values: int = CHUNK_VALUES) -> Iterator[slice]:
    """Slices of a (rows, width) matrix that each hold about `values` numbers."""
    step = max(1, values // max(1, width))
    for start in range(0, rows, step):
        yield slice(start, min(rows, start + step))


def column_chunks(rows: int, width: int, values: int) -> Iterator[slice]:
    """Slices of columns that hold about `values` numbers, or more where that would be too thin.

    Short pieces of rows are slow to read, above all from disk.
    """
    thinnest = 512 if width > 4096 else 32
    return row_chunks(width, rows, max(values, thinnest * rows))


def column_ranges(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest of each column of (rows, columns); NaN for one with no value."""
    low, high = np.full((2, values.shape[1]), np.nan, values.dtype)
    for chunk in row_chunks(len(values), values.shape[1], 2**18):
        np.fmin(low, np.fmin.reduce(values[chunk]), out=low)
        np.fmax(high, np.fmax.reduce(values[chunk]), out=high)
    return low, high
