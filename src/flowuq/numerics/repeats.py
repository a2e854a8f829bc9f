"""Work that is done once for all the rows that share a pattern of gaps or a level of noise."""

from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

KEPT_VALUES = 2**22
T = TypeVar("T")


class Remembered(Generic[T]):
    """A dear function of a few small arrays, such as a pattern of gaps, which seldom change."""

    def __init__(self, function: Callable[..., T], values: int) -> None:
        """`function` gets the arrays as tensors, and each result holds about so many `values`."""
        self.function, self.most = function, min(256, 2 + KEPT_VALUES // max(1, values))
        self.results: dict[bytes, T] = {}

    def __call__(self, *arrays: np.ndarray) -> T:
        key = b"".join([each.tobytes() for each in arrays])
        if (result := self.results.get(key)) is None:
            if len(self.results) >= self.most:
                self.results.clear()
            result = self.results[key] = self.function(*map(torch.tensor, arrays))
        return result


def alike(keys: np.ndarray) -> list[np.ndarray]:
    """The numbers of the rows of (rows, width) `keys`, in groups of equal rows."""
    if len(keys) == 1:
        return [np.arange(1)]
    starts = [0, *(np.flatnonzero((keys[1:] != keys[:-1]).any(1)) + 1).tolist()]
    groups: dict[bytes, list[np.ndarray]] = {}
    for start, stop in zip(starts, [*starts[1:], len(keys)], strict=True):
        groups.setdefault(keys[start].tobytes(), []).append(np.arange(start, stop))
    return [np.concatenate(stretches) for stretches in groups.values()]


def gap_patterns(values: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Each distinct pattern of NaN, (width,), after the rows that have it."""
    missing = values.isnan()
    for rows in alike(missing.numpy()):
        yield torch.from_numpy(rows), missing[rows[0]]


def runs(*keys: Tensor) -> Iterator[slice]:
    """The stretches of consecutive rows over which none of the (rows, …) `keys` changes."""
    changes = torch.stack([(key[1:] != key[:-1]).flatten(1).any(1) for key in keys]).any(0)
    starts = [0, *(changes.nonzero()[:, 0] + 1).tolist()]
    return map(slice, starts, [*starts[1:], len(keys[0])])
