"""Values at many points for many rows, kept as small factors until they are asked for."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, TypeAlias

import torch
from torch import Tensor

from flowuq.numerics.products import Change, Matrix

Values: TypeAlias = "Tensor | Factors"
"""(rows, ..., points). A tensor may also be (points,), or have 1 for the points."""
Rows: TypeAlias = slice | Tensor

ALL = slice(None)


class Factors(ABC):
    """A way to work out (rows, ..., points) values."""

    @abstractmethod
    def computed(self) -> Tensor:
        """The values, as a new tensor."""

    @abstractmethod
    def part(self, rows: Rows, points: slice) -> "Factors": ...

    @abstractmethod
    def to(self, device: torch.device) -> "Factors": ...


@dataclass(frozen=True, eq=False)
class LowRank(Factors):
    """(rows, ..., rank) coefficients times some `points` of (rank, all points) maps."""

    coefficients: Tensor
    maps: Matrix
    points: slice = field(default_factory=lambda: ALL)

    def computed(self) -> Tensor:
        return self.maps.weighted(self.coefficients, columns=self.points)

    def part(self, rows: Rows, points: slice) -> "LowRank":
        if points == ALL:
            return replace(self, coefficients=self.coefficients[rows])
        kept = range(self.maps.values.shape[1])[self.points][points]
        return LowRank(self.coefficients[rows], self.maps, slice(kept.start, kept.stop, kept.step))

    def to(self, device: torch.device) -> "LowRank":
        return LowRank(self.coefficients.to(device), self.maps.under(_mover(device)), self.points)


@dataclass(frozen=True, eq=False)
class Picked(Factors):
    """For each row, the entry of a (entries, ..., points) table that its `index` names."""

    table: Tensor
    index: Tensor

    def computed(self) -> Tensor:
        return self.table.index_select(0, self.index)

    def part(self, rows: Rows, points: slice) -> "Picked":
        return Picked(self.table[..., points], self.index[rows])

    def to(self, device: torch.device) -> "Picked":
        return Picked(self.table.to(device), self.index.to(device))


class Pointwise(Factors):
    """`operation(first, *others)`, which may overwrite `first`, so that a chain needs one array."""

    def __init__(self, operation: Callable[..., Tensor], first: Values, *others: Values) -> None:
        self.operation, self.operands = operation, (first, *others)

    def computed(self) -> Tensor:
        first, *others = self.operands
        own = first.clone() if isinstance(first, Tensor) else first.computed()
        return self.operation(own, *map(dense, others))

    def part(self, rows: Rows, points: slice) -> "Pointwise":
        return Pointwise(self.operation, *(part(each, rows, points) for each in self.operands))

    def to(self, device: torch.device) -> "Pointwise":
        return Pointwise(self.operation, *(each.to(device) for each in self.operands))


def dense(values: Values) -> Tensor:
    return values if isinstance(values, Tensor) else values.computed()


def part(values: Values, rows: Rows = ALL, points: slice = ALL) -> Values:
    if isinstance(values, Factors):
        return values.part(rows, points)
    values = values[rows] if values.ndim > 1 else values
    return values[..., points] if values.shape[-1] > 1 else values


def times_rows(values: Values, factor: Tensor) -> Values:
    """Times a `factor` that has as many axes, and is the same at all points."""
    if isinstance(values, LowRank):
        return replace(values, coefficients=values.coefficients * factor)
    return Pointwise(Tensor.mul_, values, factor)


def linear_image(values: Values, linear: Change) -> Tensor:
    """`linear(values)`, for a linear map of the points. Low-rank values never become dense."""
    if isinstance(values, LowRank) and values.points == ALL:
        return values.maps.under(linear).weighted(values.coefficients)
    return linear(dense(values))


def expanded(coefficients: Tensor, maps: Matrix) -> Values:
    """From (rows, ..., steps × rank) to (rows, ..., steps × points). Several steps are dense."""
    rank = len(maps.values)
    if coefficients.shape[-1] == rank:
        return LowRank(coefficients, maps)
    return maps.weighted(coefficients.unflatten(-1, (-1, rank))).flatten(-2)


class Deferred:
    """A field of a dataclass that may be given as factors. It is made dense when it is first read.

    `vars(holder)` shows it as it is.
    """

    def __set_name__(self, kind: type, name: str) -> None:
        self.name = name

    def __get__(self, holder: Any, kind: type | None = None) -> Tensor:
        if holder is None:  # The field has no default.
            raise AttributeError(self.name)
        held = vars(holder)
        held[self.name] = dense(held[self.name])
        return held[self.name]

    def __set__(self, holder: Any, values: Values) -> None:
        vars(holder)[self.name] = values


@cache
def _mover(device: torch.device) -> Change:
    return partial(Tensor.to, device=device)
