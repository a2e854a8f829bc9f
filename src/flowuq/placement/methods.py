"""The simpler ways to add sensors to those already taken. All see training data only."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules import geometry
from flowuq.datamodules.examples import Frames
from flowuq.datamodules.snapshots import Snapshots
from flowuq.errors import FlowUQError
from flowuq.numerics.sampling import stratified_indices
from flowuq.placement.sites import Sites


@dataclass(frozen=True, eq=False)
class Survey:
    """What a placement method may look at."""

    training: Snapshots
    noise_std: np.ndarray
    """(points,) of the sensed field, in physical units."""
    history: int
    generator: torch.Generator
    errors: Callable[[list[int]], Tensor]
    """(rows, points) held-out errors of a model trained on sensors at the given columns."""

    @cached_property
    def frames(self) -> Frames:
        return Frames.of(self.training.readable.values, self.training.readable.layout)


def random(survey: Survey, sites: Sites, count: int) -> None:
    scores = torch.rand(len(sites.free), generator=survey.generator, dtype=torch.float64).numpy()
    if (weights := sites.layout.weights) is not None:
        # The largest of these is a draw by weight (Efraimidis and Spirakis 2006).
        scores = np.log1p(-scores) / weights
    for _ in range(count):
        sites.take_best(scores)


def surface(survey: Survey, sites: Sites, count: int) -> None:
    """Evenly along the body's outline, starting a quarter of a gap from its first vertex."""
    body = sites.layout.body
    if body is None:
        raise FlowUQError(
            "sensors.placement=surface needs a body, and this data has none. Use greedy."
        )
    closed = np.vstack([body, body[:1]])
    length = np.r_[0, np.linalg.norm(np.diff(closed, axis=0), axis=1).cumsum()]
    order = [("x", "y").index(axis) for axis in sites.layout.axes]
    for along in (np.arange(count) + 0.25) / count * length[-1]:
        position = np.array([np.interp(along, length, closed[:, axis]) for axis in order])
        sites.take_best(-geometry.distances(sites.layout, position))


def qr(survey: Survey, sites: Sites, count: int) -> None:
    """Pivoted QR of as many POD modes as sensors (Manohar et al. 2018)."""
    frames = survey.frames
    _pivot(frames.pod(len(sites.taken) + count).modes, sites, count)


def uncertainty(survey: Survey, sites: Sites, count: int) -> None:
    """Where a model trained on the sensors so far errs most (Maulik et al. 2020, §3.3.3).

    Each pick then takes out the error that it would explain, so that picks do not bunch.
    """
    if survey.training.sensed is not None:
        raise FlowUQError(
            "Placement by uncertainty needs sensors that read the target. Use greedy."
        )
    for batch in (count,) if sites.taken else (1, count - 1):
        if batch:
            rows = stratified_indices(
                len(survey.training.values), max(32, 2**26 // len(sites.free))
            ).numpy()
            errors = survey.errors(sites.taken) if sites.taken else survey.frames[rows, :]
            errors = errors.nan_to_num()
            _pivot(errors, sites, batch)


def _pivot(factor: Tensor, sites: Sites, count: int) -> None:
    """Take the point of most variance under the covariance factorᵀ·factor, condition, repeat.

    A trace of noise on each reading keeps this going past the factor's rank.
    """
    factor = factor.clone()
    jitter = 1e-6 * float(factor.square().sum(0).mean()) + 1e-30

    def condition(column: int) -> None:
        along = factor[:, column].clone()
        variance = float(along.square().sum()) + jitter
        factor.addr_(along, along @ factor, alpha=-1 / (variance + (variance * jitter) ** 0.5))

    for column in sites.taken:
        condition(column)
    for _ in range(count):
        condition(sites.take_best(factor.square().sum(0).numpy()))
