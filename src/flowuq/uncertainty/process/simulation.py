"""Draws of the error process, a few rows at a time. They do not depend on how rows are grouped."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from flowuq.uncertainty.process.model import Dynamics, ErrorProcess

# Directions of the state that get less noise than this get none, which saves random numbers.
LEAST_NOISE = 1e-9


@dataclass(frozen=True, eq=False)
class Coherence:
    """How the errors of some predicted rows hang together, and with the rows before them."""

    process: ErrorProcess
    moves: Tensor
    """(rows,): the steps from the row before to each row, or 0 where a new record starts."""
    posterior: Tensor | None = None
    """(rows, rank, rank): the covariance of the patterns' coefficients, given observations."""

    @cached_property
    def roots(self) -> Tensor | None:
        """Its symmetric square roots, which change smoothly from row to row."""
        if self.posterior is None:
            return None
        variances, axes = torch.linalg.eigh(self.posterior.double())
        return (axes * variances.clamp(min=0).sqrt()[:, None] @ axes.mT).float()


class Walk:
    """Independent copies of some `Dynamics`, which carry on from one call to the next."""

    def __init__(self, dynamics: Dynamics, copies: int, seed: int) -> None:
        self.dynamics, self.copies = dynamics, copies
        self.generator = torch.Generator().manual_seed(seed)
        self.state: Tensor | None = None

    def __call__(self, moves: Tensor) -> Tensor:
        """(rows, rank, copies): the coefficients after each of the (rows,) `moves`."""
        loading = self.dynamics.loading.float()
        found = torch.empty(len(moves), len(loading), self.copies)
        for row, steps in enumerate(moves.tolist()):
            if self.state is None or not steps:
                self.state = self._normal(loading.shape[1])
            else:
                transition, noise = _leap(self.dynamics, steps)
                self.state = (noise @ self._normal(noise.shape[1])).addmm_(transition, self.state)
            torch.mm(loading, self.state, out=found[row])
        return found

    def _normal(self, count: int) -> Tensor:
        return torch.randn(count, self.copies, generator=self.generator)


@lru_cache(maxsize=16)
def _leap(dynamics: Dynamics, steps: int) -> tuple[Tensor, Tensor]:
    """The transition over `steps`, and a factor of the covariance of its noise."""
    transition = dynamics.transition.matrix_power(steps)
    variances, axes = torch.linalg.eigh(torch.eye(len(transition)) - transition @ transition.T)
    kept = variances > LEAST_NOISE
    return transition.float(), (axes[:, kept] * variances[kept].sqrt()).float()


class Simulation:
    """`count` runs of a process, scaled to unit variance at every point."""

    def __init__(self, process: ErrorProcess, count: int, seed: int) -> None:
        self.process, self.count = process, count
        self.patterns = Walk(process.dynamics, count, seed)
        self.local = Walk(process.local.dynamics, len(process.patterns) * count, seed + 1)

    def __call__(self, coherence: Coherence) -> Tensor:
        """(rows, count, points)."""
        process, moves = self.process, coherence.moves
        coefficients, variance = self.patterns(moves), process.variance
        if coherence.roots is not None:
            coefficients = coherence.roots @ coefficients
            variance = torch.stack([process.variance_under(r) for r in coherence.roots])[:, None]
        z = coefficients.mT @ process.patterns.T
        if process.local.std.any():
            white = self.local(moves).view(len(moves), -1, self.count).transpose(0, 1).flatten(1)
            z.addcmul_(process.local.root.times(white).T.view_as(z), process.local.std)
        return z.mul_(variance.rsqrt())
