"""Readings to fields, by finding the template and the move that explain them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from flowuq.console import progress
from flowuq.datamodules.examples import Inputs
from flowuq.datamodules.offsets import steps_left
from flowuq.models.base import ConditioningPredictor, Fit
from flowuq.models.symmetry.canvas import Canvas
from flowuq.models.symmetry.posterior import CanvasReadings, Posterior, posteriors
from flowuq.models.symmetry.templates import Clusters, Templates, clusterings
from flowuq.numerics.chunks import row_chunks
from flowuq.numerics.sampling import stratified_indices
from flowuq.uncertainty.distribution import Distribution

if TYPE_CHECKING:
    from flowuq.datamodules.problem import Problem
    from flowuq.models.symmetry.model import Symmetric

MOST_READINGS = 256
"""In a window of more than one lag."""
MOST_VALUES = 2**25
"""In the training fields that are clustered, and in the templates' modes."""
FEWEST_ROWS = 32
TRIAL_VALUES = 2**19


@dataclass(frozen=True, eq=False)
class Gauges:
    """Where the sensors lie on the canvas, and how to read them in its units."""

    variables: Tensor
    """(sensors,), like the rest."""
    cells: Tensor
    gain: Tensor
    bias: Tensor
    noise_variance: Tensor
    """Of the standardised readings."""

    @classmethod
    def of(cls, problem: "Problem", canvas: Canvas) -> "Gauges":
        columns = torch.tensor(problem.sensors.columns)
        readings, field = problem.reading_scaling, problem.targets.frames.scaling
        place, unit = canvas.columns[columns], field.unit[columns]
        return cls(
            variables=place // canvas.group.cells,
            cells=place % canvas.group.cells,
            gain=readings.unit / unit,
            bias=(readings.centre - field.centre[columns]) / unit + canvas.lift[columns],
            noise_variance=problem.noise_std.square(),
        )


@dataclass(frozen=True, eq=False)
class TemplatePredictor(ConditioningPredictor):
    """A template is a stack of frames that move as one: the targets, then any others sensed."""

    lags: int
    canvas: Canvas
    gauges: Gauges
    templates: Templates
    steps: int
    sensed_frames: Tensor
    """(lags,): which frame of the stack each lag reads."""

    def conditioned(self, inputs: Inputs, extra_variance: Tensor) -> Distribution:
        return self.distribution(self.posteriors(inputs, extra_variance))

    def posteriors(self, inputs: Inputs, extra_variance: Tensor | float = 0.0) -> list[Posterior]:
        gauges = self.gauges
        known = torch.arange(self.lags) < inputs.depth[:, None]
        windows = inputs.windows[:, : self.lags].where(known[..., None], torch.nan)
        noise_variance = (gauges.noise_variance + extra_variance) * gauges.gain.square()
        seen = CanvasReadings(
            values=(windows * gauges.gain + gauges.bias).flatten(1),
            channels=(
                self.sensed_frames[:, None] * self.canvas.variables + gauges.variables
            ).ravel(),
            cells=gauges.cells.repeat(self.lags),
            noise_variance=noise_variance.repeat(self.lags).float(),
            context=inputs.parameters[:, : self.templates.context_mean.shape[1]].float(),
        )
        return posteriors(self.canvas.group, self.templates, seen)

    def distribution(self, rows: list[Posterior]) -> Distribution:
        """The posteriors' means and variances, with samples that each follow one hypothesis."""
        channels = self.steps * self.canvas.variables
        mean, variance, residual = torch.stack([row.moments(channels) for row in rows], 1)

        def draw(row: int, count: int, generator: torch.Generator) -> Tensor:
            return rows[row].sample(channels, count, generator) - mean[row]

        return self.canvas.distribution(mean, variance, residual / variance, draw)


@dataclass(frozen=True, eq=False)
class TemplateChoice:
    """One length of history and one clustering.

    The clusters are found once, from all training rows. What a template says about a field (its
    mean, modes and variances) is fitted without the block that it is asked about.
    """

    problem: "Problem"
    canvas: Canvas
    rank: int
    lags: int
    offsets: list[int]
    """Of the stack's frames, in steps from the present."""
    rows: Tensor
    clusters: Clusters

    @property
    def count(self) -> int:
        return int(self.clusters.labels.max()) + 1

    def predictor(self, without_block: int | None = None) -> TemplatePredictor:
        problem, fitted = self.problem, torch.ones_like(self.rows, dtype=torch.bool)
        if without_block is not None:
            fitted = problem.fitted[without_block, self.rows]
        # In one long record the time stamp never comes back, so it cannot pick a template.
        context = problem.inputs(1, self.rows).parameters[:, : 0 if problem.in_time else None]
        return TemplatePredictor(
            self.lags,
            self.canvas,
            Gauges.of(problem, self.canvas),
            Templates.fit(self.canvas.group, self.clusters, context, fitted, self.rank),
            problem.targets.steps,
            torch.tensor([*map(self.offsets.index, problem.offsets[: self.lags].tolist())]),
        )

    def score(self) -> float:
        """The mean CRPS of a sample of the first and the last block."""
        problem, scores = self.problem, []
        for block in (0, -1):
            rows = problem.held[block].nonzero()[:, 0]
            rows = rows[
                stratified_indices(
                    len(rows), min(100, max(16, TRIAL_VALUES // problem.targets.width))
                )
            ]
            prediction = self.predictor(block)(problem.held_out_inputs[rows])
            scores.append(prediction.crps(problem.targets[rows]).nanmean())
        return float(torch.stack(scores).nanmean())


def fit_templates(problem: "Problem", canvas: Canvas, settings: "Symmetric") -> Fit:
    """Lengthen the history while that pays, each time with the best number of templates."""
    ladder = [1, *(lags for lags in settings.windows if _can_afford(problem, canvas, lags))]
    best, chosen = math.inf, None
    with progress("Aligning snapshots", len(ladder)) as done:
        for tried, lags in enumerate(ladder, 1):
            improved = False
            for trial in _trials(problem, canvas, lags, settings.templates, settings.rank):
                # With history, start from half as many templates as did best without.
                if chosen and not improved and 2 * trial.count < chosen.count:
                    continue
                score = trial.score()
                if chosen is None or score < settings.worthwhile * best:
                    best, chosen, improved = score, trial, True
                if best < settings.good_enough:
                    return _fit(trial)
            done(tried)
            if not improved:
                break
    assert chosen is not None
    return _fit(chosen)


def _can_afford(problem: "Problem", canvas: Canvas, lags: int) -> bool:
    values = (problem.targets.steps + lags) * canvas.variables * canvas.group.cells
    return (
        lags <= min(problem.lags, MOST_READINGS // len(problem.sensors.names))
        and float((problem.depth >= lags).double().mean()) >= 0.5
        and FEWEST_ROWS * values <= MOST_VALUES
    )


def _trials(
    problem: "Problem", canvas: Canvas, lags: int, most: int, rank: int
) -> Iterator[TemplateChoice]:
    targets, asked = problem.targets, problem.examples.asked
    leads = (targets.index[0] - asked[0]).tolist()
    offsets = leads + [step for step in problem.offsets[:lags].tolist() if step not in leads]
    values = len(offsets) * canvas.variables * canvas.group.cells
    rows = stratified_indices(len(asked), max(FEWEST_ROWS, MOST_VALUES // values))
    # Past its ends, a trajectory repeats its first and last frames. No reading ever falls there.
    depth, own = problem.examples.series.depth, asked[rows, None]
    frames = own + torch.tensor(offsets).clamp(1 - depth[own], steps_left(depth)[own])
    fields = canvas.paint(targets.frames[frames.flatten().numpy(), :].view(len(rows), -1))
    for clusters in clusterings(canvas.group, fields, min(most, MOST_VALUES // (values * rank))):
        yield TemplateChoice(problem, canvas, rank, lags, offsets, rows, clusters)


def _fit(trial: TemplateChoice) -> Fit:
    problem, predictor = trial.problem, trial.predictor()
    without = cache(trial.predictor)
    known: dict[int, Posterior] = {}

    def held_out(rows: Tensor) -> Distribution:
        new = torch.tensor([row for row in rows.tolist() if row not in known], dtype=torch.long)
        for block, held in enumerate(problem.held):
            own = new[held[new]]
            for chunk in row_chunks(len(own), 1, 512):
                found = without(block).posteriors(problem.held_out_inputs[own[chunk]])
                known.update(zip(own[chunk].tolist(), found, strict=True))
        return predictor.distribution([known[row] for row in rows.tolist()])

    return Fit(predictor, held_out, choices={"templates": trial.count, "history": trial.lags - 1})
