"""The error process given observations: a Kalman filter and a fixed-lag smoother.

    smoother = Smoother(process, future)
    state = smoother.init()
    for observations in steps:
        state, estimates = smoother.step(state, observations)
    state, estimates = smoother.pause(state)

Every step's estimate comes out once, in order. With `future=0` it comes from its own call.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from flowuq.datamodules.observations import Observations
from flowuq.numerics.chunks import row_chunks
from flowuq.uncertainty.process.model import ErrorProcess
from flowuq.uncertainty.process.patches import Patch, patches_of

# An observation this many standard deviations from its forecast is mostly a spike in the field.
SPIKE = 4.0
# Each waiting step holds three matrices of the state's size.
MOST_FUTURE = 128
LEAST_SHARE = 1e-10


@dataclass(frozen=True, eq=False)
class Evidence:
    """What one step's observations say."""

    seen: Observations
    spike_variance: Tensor
    """(observations,): more variance at their own points alone, for the unlikely ones."""
    patches: list[Patch]


@dataclass(frozen=True, eq=False)
class Estimate:
    """One step's standardised errors, given the observations."""

    process: ErrorProcess
    coefficients: Tensor
    """(rank,)."""
    covariance: Tensor
    """(rank, rank)."""
    evidence: Evidence | None

    def marginals(self) -> tuple[Tensor, Tensor]:
        """The mean and the variance at every point, each (points,), in float32.

        The local part is kriged from what the patterns leave of the observations. With kriging
        weights W, the field is (patterns − W·design) a + W·value.
        """
        patterns, local = self.process.patterns, self.process.local
        rank, root = len(self.covariance), _root(self.covariance)
        mean, variance = patterns @ self.coefficients.float(), local.std.square()
        if self.evidence is None:
            return mean, variance + (patterns @ root.float()).square_().sum(1)

        seen, spikes = self.evidence.seen, self.evidence.spike_variance.clone()
        for patch in self.evidence.patches:
            residual = patch.value - patch.design @ self.coefficients
            spikes[patch.members[patch.own]] *= (residual @ patch.whitening)[patch.own]
            seen_root = (patch.design @ root).float()
            for chunk in row_chunks(len(patch.points), rank + len(patch.corners), 2**19):
                points = patch.points[chunk]
                weights = local.correlation(points, patch.corners) @ patch.local_design.T
                weights *= local.std[points, None]
                doubt = (patterns[points] @ root.float()).addmm_(weights, seen_root, alpha=-1)
                mean[points] += weights @ residual.float()
                left = (variance[points] - weights.square_().sum(1)).clamp_(min=LEAST_SHARE)
                variance[points] = left + doubt.square_().sum(1)
        spread = seen.weights * (spikes / seen.weights.square().sum(1))[:, None]
        return mean.index_add_(0, seen.columns.flatten(), spread.flatten().float()), variance

    def shift_and_factor(self) -> tuple[Tensor, Tensor]:
        """How many standard deviations a prediction moves, and its calibrated narrowing."""
        mean, variance = self.marginals()
        return mean, self.process.narrowing(variance.div_(self.process.variance))


@dataclass(frozen=True, eq=False)
class _Waiting:
    """A step that waits for later ones, as the Bryson–Frazier smoother needs it.

    With design H, innovation v of covariance S, and gain K:
    """

    evidence: Evidence | None
    coefficients: Tensor
    """(rank,): as forecast."""
    cross: Tensor
    """(rank, states): the forecast's covariance of the coefficients with the state."""
    score: Tensor
    """Hᵀ S⁻¹ v."""
    information: Tensor
    """Hᵀ S⁻¹ H."""
    onward: Tensor
    """F (I − K H): takes this forecast's error to the next one's."""


@dataclass(frozen=True, eq=False)
class State:
    """The forecast of the next step's state, from the observations so far."""

    mean: Tensor
    covariance: Tensor
    waiting: tuple[_Waiting, ...] = ()


@dataclass(frozen=True, eq=False)
class Smoother:
    process: ErrorProcess
    future: int = 0
    """The most later steps that an estimate uses. From 8 up, estimates share a backward pass in
    batches, and each uses at least three quarters as many."""

    def init(self) -> State:
        states = len(self.process.dynamics.transition)
        return State(torch.zeros(states).double(), torch.eye(states).double())

    def step(self, state: State, seen: Observations) -> tuple[State, list[Estimate]]:
        """Take in one step's observations of z. Returns the estimates that are now complete."""
        transition, loading = self.process.dynamics.transition, self.process.dynamics.loading
        coefficients, cross = loading @ state.mean, loading @ state.covariance
        expected = cross @ loading.T
        evidence = self._evidence(seen, coefficients, expected) if len(seen) else None
        design, innovation = _whitened(evidence, coefficients, expected)
        gain = cross.T @ design.T
        mean = state.mean + gain @ innovation
        following = _forecast(self._advance, mean, state.covariance.addmm(gain, gain.T, alpha=-1))
        if not self.future:
            learnt = design @ expected
            moments = loading @ mean, expected.addmm(learnt.T, learnt, alpha=-1)
            return following, [Estimate(self.process, *moments, evidence)]

        design = design @ loading
        backward = innovation @ design, design.T @ design, transition - transition @ gain @ design
        waiting = (*state.waiting, _Waiting(evidence, coefficients, cross, *backward))
        future = min(self.future, MOST_FUTURE)
        done = max(1, future // 4) if len(waiting) > future else 0
        return replace(following, waiting=waiting[done:]), self._smoothed(waiting, done)

    def pause(self, state: State, steps: int = 0) -> tuple[State, list[Estimate]]:
        """End a run of steps: the estimates that still wait, and the state after `steps` unseen."""
        leap = self.process.dynamics.transition.matrix_power(steps)
        later = _forecast(leap.matmul, state.mean, state.covariance)
        return later, self._smoothed(state.waiting, len(state.waiting))

    @cached_property
    def _coupled(self) -> int:
        """The states after this many each decay alone, as the slow ones do."""
        transition = self.process.dynamics.transition
        return int((transition - transition.diag().diag()).nonzero().numpy().max(initial=-1)) + 1

    def _advance(self, states: Tensor) -> Tensor:
        """transition @ (states, columns), without the products with its zeros."""
        transition, count = self.process.dynamics.transition, self._coupled
        alone = transition.diagonal()[count:, None] * states[count:]
        return torch.cat([transition[:count, :count] @ states[:count], alone])

    def _evidence(self, seen: Observations, coefficients: Tensor, covariance: Tensor) -> Evidence:
        design = seen.of(self.process.patterns)
        expected = (design @ covariance * design).sum(1) + seen.of(self.process.local.std).square()
        surprise = ((seen.value - design @ coefficients) / SPIKE).square()
        spikes = (surprise - expected - seen.variance).clamp(min=0)
        widened = replace(seen, variance=seen.variance + spikes)
        return Evidence(seen, spikes, patches_of(self.process, widened, design))

    def _smoothed(self, waiting: tuple[_Waiting, ...], count: int) -> list[Estimate]:
        """The first `count` of the waiting steps, given them all."""
        if not count:
            return []
        loading, estimates = self.process.dynamics.loading, []
        score, information = waiting[-1].score, waiting[-1].information
        for index, step in reversed(list(enumerate(waiting))):
            if step is not waiting[-1]:
                score = step.score + score @ step.onward
                information = step.information + step.onward.T @ information @ step.onward
            if index < count:
                covariance = step.cross @ (loading.T - information @ step.cross.T)
                coefficients = step.coefficients + step.cross @ score
                estimates.append(Estimate(self.process, coefficients, covariance, step.evidence))
        return estimates[::-1]


def _root(covariance: Tensor) -> Tensor:
    """R with R Rᵀ = covariance, which exact observations can leave singular."""
    root, failed = torch.linalg.cholesky_ex(covariance)
    if not failed:
        return root
    variances, axes = torch.linalg.eigh(covariance)
    return axes * variances.clamp(min=0).sqrt()


def _forecast(advance: Callable[[Tensor], Tensor], mean: Tensor, covariance: Tensor) -> State:
    """`advance` multiplies by F. The covariance is F P Fᵀ + Q, with Q = I − F Fᵀ."""
    identity = torch.eye(len(mean), dtype=mean.dtype)
    known = advance(advance(identity - covariance).T)
    return State(advance(mean[:, None])[:, 0], identity.sub_(known + known.T, alpha=0.5))


def _whitened(
    evidence: Evidence | None, coefficients: Tensor, covariance: Tensor
) -> tuple[Tensor, Tensor]:
    """A (rows, rank) design and its innovations, independent and of unit variance.

    They say as much of the coefficients as all the observations, in at most `rank` rows.
    """
    rank = len(coefficients)
    if evidence is None:
        return covariance[:0], coefficients[:0]
    rows = torch.cat([torch.column_stack([p.design, p.value])[p.own] for p in evidence.patches])
    if len(rows) > rank:
        rows = torch.linalg.qr(rows, mode="r").R[:rank]
    design = rows[:, :rank]
    rows[:, rank] -= design @ coefficients
    root = torch.linalg.cholesky(design @ covariance @ design.T + torch.eye(len(rows)))
    rows = torch.linalg.solve_triangular(root, rows, upper=False)
    return rows[:, :rank], rows[:, rank]
