"""What each row of a record gives, in memory that does not grow with the record's length."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar, cast

import torch
from torch import Tensor

KEPT_ROWS = 4096
"""A record of up to this many rows keeps its tables. As many rows serve for choices in any."""

T = TypeVar("T", covariant=True)


class ByRow(Protocol[T]):
    """A tensor, or anything else that gives the values of some rows."""

    def __getitem__(self, rows: Tensor | slice, /) -> T: ...


@dataclass(frozen=True, eq=False)
class _OnDemand(Generic[T]):
    function: Callable[[Tensor], T]
    count: int

    def __getitem__(self, rows: Tensor | slice) -> T:
        if isinstance(rows, slice) or rows.dtype == torch.bool:
            rows = torch.arange(self.count)[rows]
        return self.function(rows)


def by_row(function: Callable[[Tensor], T], count: int) -> ByRow[T]:
    """`function(rows)` for any of `count` rows: worked out once if they are few, else as asked."""
    if count <= KEPT_ROWS:
        return cast(ByRow[T], function(torch.arange(count)))
    return _OnDemand(function, count)
