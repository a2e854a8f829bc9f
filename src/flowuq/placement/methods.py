"""Ways to add sensors to those already taken. All look at training data only."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules import geometry
from flowuq.datamodules.examples import Frames, Series
from flowuq.datamodules.snapshots import Snapshots
from flowuq.errors import FlowUQError
from flowuq.placement.sites import Sites
from flowuq.pod import Decomposition, decompose, leading_modes
from flowuq.sampling import evenly

MOST_ROWS = 1024
FIELD_POINTS = 4096
CANDIDATES = 4096
RANK = 96
SHORTLIST = 24
LAGS = (0, 1, 2, 3, 5, 8)
RIDGE = 0.02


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

    @property
    def sensed(self) -> Snapshots:
        return self.training.sensed or self.training

    def thinned(self, snapshots: Snapshots, columns: np.ndarray) -> Frames:
        """Some columns of a field, standardised among themselves."""
        layout = snapshots.layout
        return Frames.standardised(
            snapshots.values.take(columns, axis=1), layout.variable_index[columns], layout.variables
        )

    def some(self, columns: np.ndarray, most: int) -> np.ndarray:
        return columns[evenly(len(columns), most).numpy()]

    @cached_property
    def frames(self) -> Frames:
        layout = self.sensed.layout
        return Frames.standardised(self.sensed.values, layout.variable_index, layout.variables)

    def pod(self, rank: int) -> Decomposition:
        return decompose(self.frames, rank, self.frames.has_gaps)


def random(survey: Survey, sites: Sites, count: int) -> None:
    scores = torch.rand(len(sites.free), generator=survey.generator, dtype=torch.float64).numpy()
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
    _pivot(survey.pod(len(sites.taken) + count).modes, sites, count)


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
            rows = evenly(len(survey.training.values), max(32, 2**26 // len(sites.free))).numpy()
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


def greedy(survey: Survey, sites: Sites, count: int) -> None:
    """Each sensor is the one whose recent readings explain most of the field still unexplained.

    The field's POD coefficients A are regressed on the lagged readings X of the sensors so far.
    With the residual maker M = (I + XXᵀ/λ)⁻¹, adding readings x lowers tr(AᵀMA) by
    tr(AᵀMx (λ + xᵀMx)⁻¹ xᵀMA), where λ holds the noise. All candidates are screened lag by lag,
    and the best are then scored with their lags together.
    """
    training, sensed = survey.training, survey.sensed
    depth = Series(training.values, training.values, None, training.trajectory).depth
    rows = evenly(len(depth), MOST_ROWS)
    lags = torch.tensor([lag for lag in LAGS if lag <= min(survey.history, int(depth.max()) // 4)])
    earlier, known = (rows - lags[:, None]).clamp(min=0), lags[:, None] < depth[rows]

    target = survey.thinned(training, survey.some(np.arange(training.layout.size), FIELD_POINTS))
    field = target[rows.numpy(), :].nan_to_num()
    field = field @ leading_modes(field, RANK, precise=False).T
    residual_maker = torch.eye(len(rows))
    spread = field

    def survey_points() -> tuple[np.ndarray, Tensor, Tensor]:
        sites.require_room()
        columns = np.r_[survey.some(np.flatnonzero(sites.free), CANDIDATES), sites.taken].astype(
            int
        )
        frames = survey.thinned(sensed, columns)
        values = frames[:, :].nan_to_num()
        noise = (torch.from_numpy(survey.noise_std[columns]).float() / frames.scaling.unit).square()
        return columns, values, len(rows) * (noise + RIDGE * values.var(0) + 1e-6)

    def lagged(picks: Tensor) -> Tensor:
        """(picks, rows, lags)."""
        return (values[:, picks][earlier] * known[..., None]).permute(2, 1, 0)

    def absorb(pick: int) -> None:
        nonlocal spread, remaining
        x = lagged(torch.tensor([pick]))[0]
        mx = residual_maker @ x
        root = torch.linalg.cholesky(x.T @ mx + ridge[pick] * torch.eye(len(lags)))
        update = torch.linalg.solve_triangular(root, mx.T, upper=False)
        residual_maker.addmm_(update.T, update, alpha=-1)
        seen, explained = update @ present, update @ field
        spread = spread - update.T @ explained
        remaining = remaining - seen.square().sum(0)
        overlap.addmm_(explained.T, seen, alpha=-1)

    goal = len(sites.taken) + count
    while len(sites.taken) < goal:
        columns, values, ridge = survey_points()
        present = values[rows]
        residual_maker, spread = torch.eye(len(rows)), field
        remaining, overlap = present.square().sum(0), field.T @ present
        for pick in range(len(columns) - len(sites.taken), len(columns)):
            absorb(pick)
        while len(sites.taken) < goal and (free := torch.from_numpy(sites.free[columns])).any():
            screen = (overlap.square().sum(0) / (remaining.clamp(min=0) + ridge)).where(free, -1)
            picks = _shortlist(screen, overlap, free)
            x = lagged(picks)
            mx = (
                (residual_maker @ x.transpose(0, 1).flatten(1))
                .unflatten(1, (len(picks), -1))
                .transpose(0, 1)
            )
            gram = x.mT @ mx + ridge[picks, None, None] * torch.eye(len(lags))
            cross = x.mT @ spread
            pick = int(picks[(cross * torch.linalg.solve(gram, cross)).sum((1, 2)).argmax()])
            sites.take(int(columns[pick]))
            absorb(pick)


def _shortlist(screen: Tensor, overlap: Tensor, free: Tensor) -> Tensor:
    """High scorers that explain different things, since neighbours would all say the same."""
    best = screen.topk(min(int(free.sum()), 40 * SHORTLIST))
    directions = torch.nn.functional.normalize(overlap[:, best.indices], dim=0).numpy()
    scores, picks = best.values.numpy() + 1e-30, []
    for _ in range(min(SHORTLIST, len(scores))):
        picks.append(pick := int(scores.argmax()))
        scores = scores * (1 - np.clip(directions[:, pick] @ directions, -1, 1) ** 8)
        scores[picks] = -1
    return best.indices[picks]


METHODS = {
    "random": random,
    "surface": surface,
    "qr": qr,
    "uncertainty": uncertainty,
    "greedy": greedy,
}
