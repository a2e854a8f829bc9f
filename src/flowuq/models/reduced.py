"""Targets as POD coefficients, and the way back to the field."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from torch import Tensor

from flowuq.numerics.factors import Pointwise, Values, expanded
from flowuq.numerics.pod import Decomposition
from flowuq.numerics.products import Matrix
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
    def _modes(self) -> Matrix:
        return Matrix(self.modes)

    @cached_property
    def _squares(self) -> Matrix:
        return Matrix(self.modes.square())

    def expand(self, coefficients: Distribution) -> Distribution:
        """From independent (steps × rank) coefficients to (steps × points) values."""
        leftover = self.leftover.repeat(coefficients.loc.shape[2] // len(self.modes))
        variance = expanded(coefficients.scale.square(), self._squares)
        share: Values = coefficients.epistemic_share
        if coefficients.epistemic_share.shape[1] > 1:
            doubt = expanded(coefficients.epistemic_std.square(), self._squares)
            share = Pointwise(_share, doubt, variance, leftover)
        loc, scale = expanded(coefficients.loc, self._modes), Pointwise(_scale, variance, leftover)
        return Distribution(loc, scale, coefficients.weights, share, coefficients=coefficients)


def _scale(variance: Tensor, leftover: Tensor) -> Tensor:
    return variance.add_(leftover).sqrt_()


def _share(doubt: Tensor, variance: Tensor, leftover: Tensor) -> Tensor:
    return doubt.div_(variance.mean(1).add_(leftover)).clamp_(max=1)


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
