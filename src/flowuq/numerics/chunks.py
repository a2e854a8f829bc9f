"""Working through a large matrix a part at a time."""

from collections.abc import Iterator

CHUNK_VALUES = 2**23


def row_chunks(rows: int, width: int, values: int = CHUNK_VALUES) -> Iterator[slice]:
    """Slices of a (rows, width) matrix that each hold about `values` numbers."""
    step = max(1, values // max(1, width))
    for start in range(0, rows, step):
        yield slice(start, min(rows, start + step))
