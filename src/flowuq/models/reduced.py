"""Targets as POD coefficients, and the way back to the field."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from torch import Tensor

from flowuq.numerics.pod import Decomposition
from flowuq.uncertainty.distribution import Distribution

if TYPE_CHECKING:
    from flowuq.datamodules.problem import Problem

MOST_BASIS_VALUES = 2**27
MOST_COEFFICIENTS = 4096
LEAST_VARIANCE = 1e-14


@dataclass(frozen=True, eq=False)
class Basis:
    modes: Tensor
    """(rank, points), shared by all steps."""
    leftover: Tensor
    """(points,): the variance that the modes leave out."""

    @cached_property
    def _squares(self) -> Tensor:
        return self.modes.square()

    def expand(self, coefficients: Distribution) -> Distribution:
        """From independent (steps × rank) coefficients to (steps × points) values."""

        def lift(values: Tensor, matrix: Tensor) -> Tensor:
            return values.unflatten(-1, (-1, len(matrix))) @ matrix

        variance = lift(coefficients.scale.square(), self._squares).add_(self.leftover).flatten(-2)
        share = coefficients.epistemic_share
        if share.shape[1] > 1:
            doubt = lift(coefficients.epistemic_std.square(), self._squares).flatten(-2)
            share = (doubt / variance.mean(1)).clamp_(max=1)
        loc = lift(coefficients.loc, self.modes).flatten(-2)
        return Distribution(
            loc, variance.sqrt_(), coefficients.weights, share, coefficients=coefficients
        )


@dataclass(frozen=True, eq=False)
class Reduction:
    """A problem's targets in a POD basis of its training frames."""

    pod: Decomposition
    index: Tensor

    @property
    def rank(self) -> int:
        return len(self.pod.modes)

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        """(rows, steps × rank) coefficients, in float64."""
        return self.pod.coefficients[self.index[rows]].flatten(1).double()

    @property
    def coefficients(self) -> Tensor:
        """(rows, steps × rank), of every row, in float32."""
        return self.pod.coefficients[self.index].flatten(1)

    def basis(self, rank: int | None = None) -> Basis:
        pod = self.pod.truncated(rank or self.rank)
        return Basis(pod.modes, pod.leftover + LEAST_VARIANCE)


def reduce(problem: "Problem", rank: int, device: str = "cpu") -> Reduction:
    """At most `rank` modes, or as many as the task fixes."""
    frames, steps = problem.targets.frames, problem.targets.steps
    affordable = min(MOST_BASIS_VALUES // frames.shape[1], MOST_COEFFICIENTS // steps)
    rank = problem.modes or min(rank, max(8, affordable))
    return Reduction(frames.pod(rank, device), problem.targets.index)
