"""Each sensor is the one whose recent readings explain most of the field still unexplained.

The field's POD coefficients A are regressed on the lagged readings X of the sensors so far. With
the residual maker M = (I + XXᵀ/λ)⁻¹, adding readings x lowers tr(AᵀMA) by
tr(AᵀMx (λ + xᵀMx)⁻¹ xᵀMA), where λ holds the sensor's noise.
"""

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules.examples import Frames, history_depth
from flowuq.datamodules.layout import Layout
from flowuq.numerics.pod import leading_modes
from flowuq.numerics.sampling import stratified_indices, weighted_indices
from flowuq.placement.methods import Survey
from flowuq.placement.sites import Sites

MOST_ROWS = 1024
FIELD_POINTS = 4096
CANDIDATES = 8192
RANK = 96
SHORTLIST = 24
LAGS = (0, 1, 2, 3, 5, 8)
# Even a perfect sensor is trusted only to this share of its variance, or a few would seem to
# explain a short record entirely.
RIDGE = 0.02


def greedy(survey: Survey, sites: Sites, count: int) -> None:
    training = survey.training
    depth = history_depth(len(training.values), training.trajectory, training.time)
    rows = stratified_indices(len(depth), MOST_ROWS)
    lags = torch.tensor([lag for lag in LAGS if lag <= min(survey.history, int(depth.max()) // 4)])
    # Row −1 of the readings is zero, and stands for those before a trajectory began.
    windows = (rows - lags[:, None]).where(lags[:, None] < depth[rows], -1)

    points, weights = _spread(training.layout, np.arange(training.layout.size), FIELD_POINTS)
    field = Frames.of(training.values, training.layout, points)[rows.numpy(), :].nan_to_num_()
    field *= weights.sqrt()
    field = field @ leading_modes(field, RANK, precise=False).T

    goal = len(sites.taken) + count
    while len(sites.taken) < goal:
        # A minimum distance can use up the sampled candidates while other points are still free.
        sites.require_room()
        candidates, _ = _spread(sites.layout, np.flatnonzero(sites.free), CANDIDATES)
        columns = np.r_[sites.taken, candidates].astype(int)
        regression = _Regression(survey, columns, windows, field)
        for pick in range(len(sites.taken)):
            regression.add(pick)
        while len(sites.taken) < goal and sites.free[columns].any():
            pick = regression.best(torch.from_numpy(sites.free[columns]))
            sites.take(int(columns[pick]))
            regression.add(pick)


def _spread(layout: Layout, columns: np.ndarray, most: int) -> tuple[np.ndarray, Tensor]:
    """At most `most` of the columns, spread over the area, and what each stands for."""
    if layout.weights is None:
        return columns[stratified_indices(len(columns), most).numpy()], torch.ones(())
    some, weights = weighted_indices(torch.from_numpy(layout.weights[columns]), most)
    return columns[some.numpy()], weights


class _Regression:
    """M = I − explainedᵀ·explained and, for each candidate's present reading x, xᵀMx and AᵀMx."""

    def __init__(self, survey: Survey, columns: np.ndarray, windows: Tensor, field: Tensor) -> None:
        sensed = survey.training.readable
        frames = Frames.of(sensed.values, sensed.layout, columns)
        self.readings = torch.nn.functional.pad(frames[:, :].nan_to_num_(), (0, 0, 0, 1))
        self.windows, self.field, self.present = windows, field, self.readings[windows[0]]
        self.explained = field.new_zeros(0, len(field))
        self.remaining, self.overlap = self.present.square().sum(0), field.T @ self.present
        noise = torch.from_numpy(survey.noise_std[columns]).float() / frames.scaling.unit
        self.ridge = len(field) * (noise.square() + 1e-6) + RIDGE * self.remaining

    def _normal_equations(self, picks: Tensor) -> tuple[Tensor, Tensor]:
        """xᵀM, (picks, lags, rows), and λ + xᵀMx for each pick's lagged readings."""
        x = self.readings[:, picks].T[:, self.windows]
        unexplained = x - x @ self.explained.T @ self.explained
        return unexplained, unexplained @ x.mT + self.ridge[picks, None, None] * torch.eye(
            x.shape[1]
        )

    def add(self, pick: int) -> None:
        unexplained, gram = self._normal_equations(torch.tensor([pick]))
        update = torch.linalg.solve_triangular(
            torch.linalg.cholesky(gram[0]), unexplained[0], upper=False
        )
        seen, gained = update @ self.present, update @ self.field
        self.explained = torch.cat([self.explained, update])
        if len(self.explained) > 2 * len(self.field):
            self.explained = torch.linalg.qr(self.explained, mode="r").R
        self.remaining.sub_(seen.square().sum(0)).clamp_(min=0)
        self.overlap.addmm_(gained.T, seen, alpha=-1)

    def best(self, free: Tensor) -> int:
        """Screens all by their present reading, then scores a shortlist with its history."""
        screen = self.overlap.square().sum(0) / (self.remaining + self.ridge)
        picks = _shortlist(screen.where(free, -1), self.overlap, int(free.sum()))
        unexplained, gram = self._normal_equations(picks)
        cross = unexplained @ self.field
        return int(picks[(cross * torch.linalg.solve(gram, cross)).sum((1, 2)).argmax()])


def _shortlist(screen: Tensor, overlap: Tensor, free: int) -> Tensor:
    """High scorers that explain different things, since neighbours would all say the same."""
    best = screen.topk(min(free, 40 * SHORTLIST))
    directions = torch.nn.functional.normalize(overlap[:, best.indices], dim=0).numpy()
    scores, picks = best.values.numpy() + 1e-30, []
    for _ in range(min(SHORTLIST, len(scores))):
        picks.append(pick := int(scores.argmax()))
        alike = np.square(directions[:, pick] @ directions).clip(max=1)
        scores = scores * (1 - np.square(np.square(alike)))
        scores[picks] = -1
    return best.indices[picks]
