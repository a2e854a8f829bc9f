"""Draws of the error process, a few rows at a time. They do not depend on how rows are grouped."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from flowuq.uncertainty.process.model import Dynamics, ErrorProcess
from flowuq.uncertainty.tails import Tails

# Directions of the state that get less noise than this get none, which saves random numbers.
LEAST_NOISE = 1e-9
# The share of the patterns that get no lasting factor, and the largest variance of its log.
LEADING_SHARE, MOST_LASTING = 0.25, 0.25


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
    """`count` runs of a process, scaled to unit variance at every point.

    Part of the `tails` is a misjudged size of the errors. So in each run, the lesser patterns get a
    factor that stays, and the local part a smooth field of them. That keeps the covariance, and
    makes a variance over time as uncertain as that size is.
    """

    def __init__(self, process: ErrorProcess, tails: Tails, count: int, seed: int) -> None:
        self.process, self.count, local = process, count, process.local
        self.patterns = Walk(process.dynamics, count, seed)
        self.local = Walk(local.dynamics, len(local.std) * count, seed + 1)
        # A factor exp(N(−v, v)) on a share s of the variance gives that a variance of s²(e⁴ᵛ − 1).
        leading = round(LEADING_SHARE * process.patterns.shape[1])
        parts = torch.column_stack([process.patterns[:, leading:], local.std])
        share = float((parts.square() / process.variance[:, None]).square().sum(1).mean()) + 1e-12
        wanted = max(0.0, tails.heaviness**2 - process.passing_heaviness**2)
        spread = min(math.log1p(math.expm1(4 * wanted) / share) / 4, MOST_LASTING)
        reached = math.log1p(share * math.expm1(4 * spread)) / 4
        self.lacking = Tails(math.sqrt(max(0.0, tails.heaviness**2 - reached)))
        generator = torch.Generator().manual_seed(seed + 2)
        white, normal = (
            torch.randn(size, count, generator=generator) for size in process.patterns.shape
        )
        smooth = local.root.times(white).T if local.std.any() else white.T
        sizes, self.pattern_sizes = (
            (spread**0.5 * each - spread).exp_() for each in (smooth, normal)
        )
        self.local_std, self.pattern_sizes[:leading] = local.std * sizes, 1

    def __call__(self, coherence: Coherence) -> Tensor:
        """(rows, count, points)."""
        process, moves = self.process, coherence.moves
        coefficients, variance = self.patterns(moves).mul_(self.pattern_sizes), process.variance
        if coherence.roots is not None:
            coefficients = coherence.roots @ coefficients
            variance = torch.stack([process.variance_under(r) for r in coherence.roots])[:, None]
        z = coefficients.mT @ process.patterns.T
        if process.local.std.any():
            white = self.local(moves).view(len(moves), -1, self.count).transpose(0, 1).flatten(1)
            z.addcmul_(process.local.root.times(white).T.view_as(z), self.local_std)
        return z.mul_(variance.rsqrt())
