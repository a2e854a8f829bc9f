"""The linear-Gaussian model of standardised errors."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from flowuq.uncertainty.process.local_root import LocalRoot


@dataclass(frozen=True, eq=False)
class Dynamics:
    """x' = transition · x + noise, and the patterns' coefficients are a = loading · x.

    The state is whitened: its covariance is always I, so the noise has covariance I − F Fᵀ, and
    cov(a[t + k], a[t]) = loading · Fᵏ · loadingᵀ, where F is the transition.
    """

    transition: Tensor
    """(states, states), float64, with singular values below one."""
    loading: Tensor
    """(rank, states), float64. The coefficients have about unit covariance."""

    @classmethod
    def forgetful(cls, rank: int = 1) -> "Dynamics":
        """New at each step."""
        return cls(torch.zeros(rank, rank).double(), torch.eye(rank).double())

    def autocovariance(self, combinations: Tensor, lags: int) -> Tensor:
        """(lags, count): that of each of (count, rank) `combinations` of the coefficients."""
        carried = of_state = combinations.double() @ self.loading
        found = of_state.new_empty(lags, len(combinations))
        for lag in range(lags):
            found[lag], carried = (carried * of_state).sum(1), carried @ self.transition
        return found


@dataclass(frozen=True, eq=False)
class LocalPart:
    """What the patterns leave out. Its correlation in space is exp(−distance^power)."""

    std: Tensor
    """(points,)."""
    places: Tensor
    """(points, axes), in units of the correlation's range. Variables lie far apart."""
    power: float
    dynamics: Dynamics = field(default_factory=Dynamics.forgetful)
    """Of rank one and unit variance: how every point's value moves. The filter leaves this out."""

    @cached_property
    def root(self) -> LocalRoot:
        return LocalRoot.of(self.places, self.power)

    def correlation(self, these: Tensor, those: Tensor) -> Tensor:
        """Between two lists of points, in float32."""
        square = torch.zeros(len(these), len(those))
        # The usual |a|² + |b|² − 2ab would not put a point at distance zero from itself.
        for a, b in zip(self.places[these].T, self.places[those].T.contiguous(), strict=True):
            apart = a[:, None] - b
            square.addcmul_(apart, apart)
        # Far smaller results would be subnormal, which processors handle slowly.
        return square.log_().mul_(self.power / 2).clamp_(-30, 3).exp_().neg_().exp_()


@dataclass(frozen=True, eq=False)
class Narrowing:
    """How far a band may narrow, given the share of the variance that the process says is left.

    It is fitted to trials on held-out blocks, and makes up for what the process gets wrong.
    """

    log_shares: tuple[float, ...] = (0.0,)
    """Rising to zero."""
    factors: tuple[float, ...] = (1.0,)
    """On the standard deviation, at each of those shares; the last is one."""

    def __call__(self, share: Tensor) -> Tensor:
        """The standard deviation with the observations, over that without them."""
        factor = np.interp(share.log().numpy(), self.log_shares, self.factors)
        return share.sqrt().mul_(torch.from_numpy(factor)).clamp_(max=1)


@dataclass(frozen=True, eq=False)
class ErrorProcess:
    """z[t] = patterns · a[t] + local part, where z = (truth − mean) / std of a prediction.

    The prediction keeps its own marginal distributions, those of z / √variance,
    and the process adds how they hang together in space and time.
    """

    stored_patterns: Tensor
    """(points, rank), in float16."""
    dynamics: Dynamics
    local: LocalPart
    narrowing: Narrowing = Narrowing()
    largest_error: float = math.inf
    """A |z| beyond this is taken for a fault of the observation."""
    usual_std: Tensor | None = None
    """(points,): the mean std of the held-out predictions, standardised. None if not fitted."""
    drift: Tensor | None = None
    """(points, regions): more patterns, whose coefficients never change. See `with_drift`."""
    passing_heaviness: float = math.inf
    """Tails heavier than this are a size that is misjudged at each point, and stays so."""

    @classmethod
    def of_correlation(cls, factor: Tensor) -> "ErrorProcess":
        """From a (rank, points) factor with unit columns: no local part, and no memory."""
        rank, points = factor.shape
        local = LocalPart(torch.zeros(points), torch.arange(float(points))[:, None], 1.0)
        return cls(factor.T, Dynamics.forgetful(rank), local)

    @cached_property
    def patterns(self) -> Tensor:
        """(points, rank), in float32."""
        return self.stored_patterns.float()

    @cached_property
    def variance(self) -> Tensor:
        """(points,): of z, and about one on average."""
        return self.variance_under(torch.eye(self.patterns.shape[1]))

    def variance_under(self, root: Tensor) -> Tensor:
        """The same, if the coefficients are multiplied by the (rank, rank) `root`."""
        loading = root.double() @ self.dynamics.loading
        covariance = (loading @ loading.T).float()
        return (self.patterns @ covariance).mul_(self.patterns).sum(1) + self.local.std.square()

    @cached_property
    def with_drift(self) -> "ErrorProcess":
        """With the drift among its patterns, as samples need it. The filter leaves it out."""
        if self.drift is None:
            return self
        parts = self.dynamics.transition, self.dynamics.loading
        still = torch.eye(self.drift.shape[1], dtype=torch.float64)
        dynamics = Dynamics(*(torch.block_diag(part, still) for part in parts))
        patterns = torch.cat([self.stored_patterns, self.drift], 1)
        return replace(self, stored_patterns=patterns, dynamics=dynamics, drift=None)

    @cached_property
    def persistence(self) -> Dynamics:
        """Of rank one and unit variance: how the leading pattern moves."""
        return Dynamics(self.dynamics.transition, normalize(self.dynamics.loading[:1]))
