"""`model=interpolation`: every choice is made by predicting each run from the others."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from flowuq.console import progress
from flowuq.datamodules.problem import Problem
from flowuq.errors import FlowUQError
from flowuq.models.base import Fit, Model
from flowuq.models.reduced import LEAST_VARIANCE, reduce
from flowuq.models.study.interpolant import Interpolant, Kernel
from flowuq.models.study.morphing import Morphing
from flowuq.models.study.predictor import StudyPredictor
from flowuq.models.study.raster import Raster
from flowuq.models.study.tuning import Tuning, least_gain
from flowuq.numerics.chunks import row_chunks
from flowuq.numerics.sampling import stratified_indices
from flowuq.trainer import Trainer
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.held_out import fit_tails
from flowuq.uncertainty.uniform_calibration import Calibrator, UniformCalibration, calibrate_moving

MOST_RUNS, MOST_VALUES = 2000, 2**27
MIXTURE_VALUES = 2**16
DOUBT_POWERS = 0.75, 1.0, 1.25
LEANING = 0.5
FITTED_FREEDOM = 8
"""With fewer runs beyond those that fix the linear trend, nothing is fitted to their errors."""
POOLED = 0.0, 0.75, 0.25
"""The `mixture` of a cautious variance: the errors of all runs at that point, and at all points."""


@dataclass(frozen=True)
class Interpolation(Model):
    kernels: Annotated[tuple[Kernel, ...], Field(min_length=1)]
    evidence: NonNegativeFloat
    align: bool
    window: PositiveFloat
    most_pixels: PositiveInt

    @staticmethod
    def obstacle(problem: Problem) -> str | None:
        """Why this model cannot express the problem, if it cannot."""
        runs = len(problem.blocks)
        if problem.examples.row_name != "trajectory":
            return "predicts runs from their parameters. Use task=trajectory"
        if problem.modes:
            return "predicts fields, not POD coefficients. Set task.modes=null"
        if runs > MOST_RUNS or runs * problem.targets.width > MOST_VALUES:
            return (
                f"keeps up to {MOST_RUNS:,} runs and {MOST_VALUES:,} values, not {runs:,} and "
                f"{runs * problem.targets.width:,}. Lower split.train or thin the data out"
            )
        return None

    def fit(self, problem: Problem, trainer: Trainer) -> Fit:
        if obstacle := self.obstacle(problem):
            raise FlowUQError(f"model=interpolation {obstacle}, or choose model=auto.")
        fields, offset = _fields(problem)
        runs = problem.inputs(1).parameters
        gram = _gram(fields, problem.targets.weights)
        tuning = Tuning(runs, problem.parameter_scaling, gram, self.kernels, self.evidence)
        interpolant, weights = tuning.checked()
        interpolant = replace(interpolant, is_cautious=interpolant.freedom < FITTED_FREEDOM)
        means = weights.float() @ fields
        morphing, share, changes = self._aligned(problem, interpolant, fields, means)
        means.add_(changes, alpha=share)
        errors = (means - fields).square_()
        distances = _independent_distances(interpolant)
        varies = fields.amax(0) - fields.amin(0) > 1e-3

        def terms(predictor: StudyPredictor, rows: Tensor) -> list[Tensor]:
            doubt = interpolant.left_out[1][rows]
            return predictor.variance_terms(means[rows], changes[rows], doubt, distances[rows])

        def with_variance(bare: StudyPredictor) -> tuple[float, StudyPredictor]:
            rows = stratified_indices(len(runs), max(4, 2**23 // fields.shape[1]))
            loss, mixture = _mixture(terms(bare, rows), errors[rows], varies)
            return loss, replace(bare, mixture=mixture)

        predictor = StudyPredictor(interpolant, fields, offset, morphing, share, errors, 1, POOLED)
        calibrate: Calibrator
        if interpolant.is_cautious:
            # Runs that only just fix the trend are each left out from one that is not fixed. Their
            # errors hold the trend itself, of which every run tells something.
            calibrate = partial(_students_t, interpolant.freedom or len(runs) - 1)
        else:
            options = (with_variance(replace(predictor, power=power)) for power in DOUBT_POWERS)
            _, predictor = min(options, key=lambda option: option[0])
            calibrate = partial(
                calibrate_moving, disturbed=lambda rows: varies.expand(len(rows), -1)
            )

        def held_out(rows: Tensor) -> Distribution:
            return predictor.distribution(means[rows], terms(predictor, rows))

        scales = interpolant.rough().scales.tolist()
        choices = {
            "model": "interpolation",
            "kernel": interpolant.kernel,
            "scales": {
                name: round(scale, 3)
                for name, scale in zip(problem.examples.parameter_names, scales, strict=True)
            },
            "aligned_share": round(share, 3),
        }
        return Fit(predictor, held_out, choices=choices, calibrate=calibrate)

    def _aligned(
        self, problem: Problem, interpolant: Interpolant, fields: Tensor, plain: Tensor
    ) -> tuple[Morphing | None, float, Tensor]:
        """The morphing if it pays, the share of its changes to take, and those to each `plain`."""
        nothing = None, 0.0, plain.new_zeros(()).expand_as(plain)
        if not self.align or not (raster := Raster.of(problem.examples.layout)):
            return nothing
        changes = torch.empty_like(plain)
        with progress(f"Aligning {len(fields)} runs", len(fields)) as done:
            morphing = Morphing.fit(interpolant, raster, fields, self.window, self.most_pixels)
            for run, parameters in enumerate(interpolant.runs):
                changes[run] = morphing.change(fields, parameters[None], plain[run], without=run)
                done(run + 1)
        misses, shares = fields - plain, torch.linspace(0, 1, 21)[:, None]
        pairs = (misses, misses), (misses, changes), (changes, changes)
        before, gain, size = (torch.einsum("rp,rp->r", *pair) for pair in pairs)
        errors = (before - 2 * shares * gain + shares**2 * size).clamp(min=0).sqrt().mean(1)
        unaligned = (interpolant.left_out[0].float() @ fields - fields).norm(dim=1).mean()
        needed = max(self.evidence / len(fields), least_gain(interpolant.runs))
        if errors.min() >= min(errors[0], unaligned) * math.exp(-needed):
            return nothing
        return morphing, float(shares[errors.argmin()]), changes


def _students_t(freedom: int, *_: object) -> UniformCalibration:
    """For a variance that is the mean of so few independent squares, whatever the errors were."""
    from scipy.special import stdtrit

    tails, factor = fit_tails(torch.from_numpy(stdtrit(freedom, (np.arange(4000) + 0.5) / 4000)))
    return UniformCalibration(factor, tails)


def _independent_distances(interpolant: Interpolant) -> Tensor:
    """(runs, runs), infinite from each run to itself and to those whose errors give its own away.

    Such a run is predicted mostly from it, and a new run will have no such informant.
    """
    distances = interpolant.distances(interpolant.runs, interpolant.runs).fill_diagonal_(math.inf)
    leaning, informants = (
        interpolant.rough().left_out[0].T.abs().topk(1 if len(distances) < 20 else 2)
    )
    hidden = distances.gather(1, informants).where(leaning < LEANING, math.inf)
    return distances.scatter(1, informants, hidden)


def _fields(problem: Problem) -> tuple[Tensor, Tensor]:
    """Every run's targets with their gaps filled and the mean field added, and that mean."""
    targets, layout = problem.targets, problem.examples.layout
    fields = targets[:]
    if targets.frames.has_gaps:
        reduction = reduce(problem, max(1, len(targets.frames.values) // 4))
        estimate = (reduction.pod.coefficients[reduction.index] @ reduction.pod.modes).flatten(1)
        fields = estimate.where(fields.isnan(), fields)
    mean = targets.frames.scaling.centre / targets.frames.scaling.unit
    for variable in range(len(layout.variables)):
        mean[layout.columns(variable)] -= mean[layout.columns(variable)].mean()
    offset = mean.float().repeat(targets.steps)
    return fields.add_(offset), offset


def _gram(fields: Tensor, weights: Tensor) -> Tensor:
    """(runs, runs): the inner products of the fluctuations, by area."""
    gram = torch.zeros(len(fields), len(fields), dtype=torch.float64)
    for chunk in row_chunks(fields.shape[1], len(fields)):
        part = (fields[:, chunk] - fields[:, chunk].mean(0)).double()
        gram += part * weights[chunk] @ part.T
    return gram


def _mixture(
    terms: list[Tensor], square_errors: Tensor, varies: Tensor
) -> tuple[float, tuple[float, ...]]:
    """The negative log likelihood under Student's t with 4 degrees, and the weights of `terms`."""
    from scipy.optimize import minimize

    points = varies.nonzero()[:, 0]
    points = points[stratified_indices(len(points), max(16, MIXTURE_VALUES // len(square_errors)))]
    squares = square_errors[:, points].double().flatten().numpy()
    sizes = torch.stack([term[:, points].double().flatten() for term in terms]).numpy()
    start = (squares.mean() + LEAST_VARIANCE) / (sizes.mean(1) + LEAST_VARIANCE) / len(terms)

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        weights = start * np.exp(logs)
        variance = weights @ sizes + LEAST_VARIANCE
        ratio = squares / (2 * variance)
        slope = (0.5 - 2.5 * ratio / (1 + ratio)) / variance
        value = (0.5 * np.log(variance) + 2.5 * np.log1p(ratio)).mean()
        return value, weights * (sizes @ slope) / len(squares)

    found = minimize(loss, np.zeros(len(terms)), jac=True, bounds=[(-9, 4)] * len(terms))
    return found.fun, tuple((start * np.exp(found.x)).tolist())
