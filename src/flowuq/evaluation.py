"""Scores a trained surrogate on test data, and on its own held-out blocks."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowuq.chunks import row_chunks
from flowuq.datamodules.examples import Examples, Series
from flowuq.datamodules.layout import Layout
from flowuq.datamodules.problem import seeded
from flowuq.datamodules.snapshots import Snapshots
from flowuq.models.gappy_pod import GappyPOD
from flowuq.models.reduced import reduce
from flowuq.results import ResultsFile
from flowuq.sampling import evenly
from flowuq.training import Recipe, Training, assemble
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.metrics import LEVELS, Scores, is_disturbed

VALIDATION_VALUES = 2**21
FLOOR_MODES = 40
SLICES = 4


@dataclass(frozen=True, eq=False)
class Evaluation:
    metrics: dict[str, float]
    details: dict[str, Any]
    readings: Series
    """What the model was given."""


def validation_metrics(training: Training) -> dict[str, float]:
    """Scores on held-out training blocks: the ones to tune by."""
    rows = (training.held_out_blocks >= 0).nonzero()[:, 0]
    if not len(rows):
        return {}
    surrogate, problem = training.surrogate, training.problem
    full = problem.depth[rows] >= surrogate.predictor.lags
    rows = rows[full] if problem.in_time and full.any() else rows
    rows = rows[evenly(len(rows), max(20, VALIDATION_VALUES // surrogate.shape.width))]
    scores = Scores(_training_mean(training))
    for chunk in row_chunks(len(rows), surrogate.shape.width, 2**19):
        prediction = surrogate.physical(surrogate.calibrated(training.fit.held_out(rows[chunk])))
        scores.add(prediction, problem.examples.truth(rows[chunk].numpy()))
    summary = scores.summary()
    return {f"val_{name}": summary[name] for name in ("rmse", "rel_l2_fluct", "nll", "crps")}


def evaluate(recipe: Recipe, training: Training, test: Snapshots, path: Path) -> Evaluation:
    """Predict the test data into the NetCDF file `path`, and score it."""
    surrogate, problem = training.surrogate, training.problem
    examples = _every(recipe.task.examples(test, training.sensors), recipe.task.test_stride())
    series, noise = _noisy(examples.series, recipe, training)
    rows, outside = examples.asked, surrogate.outside_training(series, noise)[examples.asked]
    scores = Scores(_training_mean(training))
    extras = _ExtraScores(training, test)
    time = None if series.time is None else series.time[rows.numpy()]
    results = ResultsFile(path, surrogate.shape, len(rows), time, 0.95, 0)
    for name, labels in examples.labels.items():
        results.coords[name] = (examples.row_name, labels[rows.numpy()])
    with results:
        for chunk, prediction in surrogate.distributions(series, noise, rows):
            truth = examples.truth(chunk)
            scores.add(prediction, truth)
            results.add(
                chunk, prediction, outside[chunk], truth=truth, **extras.add(prediction, truth)
            )

    metrics = (
        scores.summary() | extras.metrics() | {"outside_training": float(outside.float().mean())}
    )
    layout, steps = examples.layout, surrogate.shape.step_count
    if len(layout.variables) > 1:
        for index, name in enumerate(layout.variables):
            own = scores.over(np.tile(layout.variable_index == index, steps))
            metrics |= {
                f"{key}_{name}": own[key]
                for key in ("rmse", "rel_l2_fluct", "coverage_95")
                if not math.isnan(own[key])
            }
    metrics |= recipe.task.extra_metrics(results.dataset(), test)
    details: dict[str, Any] = {
        "calibration_curve": {
            "nominal": LEVELS[:-1].tolist(),
            "observed": scores.coverage_curve()[:-1].tolist(),
        },
        "by_row": {"coverage_95": scores.row_coverage, "rmse": scores.row_rmse},
        "by_region": {
            name: scores.over(np.tile(points, steps)) for name, points in _regions(layout).items()
        },
        "by_step": [
            scores.over(slice(step * layout.size, (step + 1) * layout.size))
            for step in range(steps)
        ]
        if steps > 1
        else [],
        "baselines": {"training mean": _against_mean(scores, 1.0)},
    }
    if GappyPOD.expresses(problem):
        details["baselines"]["gappy POD"] = _gappy_baseline(
            recipe, training, examples, series, scores
        )
    return Evaluation(metrics, details, series)


def _every(examples: Examples, stride: int) -> Examples:
    return replace(
        examples, index=examples.index[::stride], rows=examples.asked.numpy()[::stride].copy()
    )


def _training_mean(training: Training) -> Tensor:
    surrogate = training.surrogate
    return surrogate.target_scaling.centre.repeat(surrogate.shape.step_count)


def _noisy(series: Series, recipe: Recipe, training: Training) -> tuple[Series, np.ndarray]:
    """The test readings under the test noise, and its standard deviation for each sensor."""
    noise, problem = recipe.noise, training.problem
    level = noise.level if noise.test_level is None else noise.test_level
    std = (
        level
        * noise.reference(problem.snapshots.sensed or problem.snapshots)[problem.sensors.columns]
    )
    draw = noise.draw(series.readings.shape, seeded(recipe.seed, "test noise")).numpy()
    return replace(series, readings=series.readings + std * draw), std


def _against_mean(scores: Scores, ratio: float) -> dict[str, float]:
    """The errors of a prediction that leaves `ratio` of the training mean's."""
    rms = float((scores.sums["square_fluctuation"].sum() / scores.sums["count"].sum()).sqrt())
    return {"rmse": ratio * rms, "rel_l2_fluct": ratio}


def _gappy_baseline(
    recipe: Recipe, training: Training, examples: Examples, series: Series, scores: Scores
) -> dict[str, float]:
    baseline = assemble(training.problem, GappyPOD(rank=None).fit(training.problem, recipe.trainer))
    square = sum(
        float((prediction.mean - examples.truth(chunk)).square().nansum())
        for chunk, prediction in baseline.distributions(series, rows=examples.asked)
    )
    return _against_mean(
        scores, math.sqrt(square / (float(scores.sums["square_fluctuation"].sum()) or math.nan))
    )


def _regions(layout: Layout) -> dict[str, np.ndarray]:
    """Slices along each axis that hold equally many points."""
    regions = {}
    for axis, values in zip(layout.axes, layout.positions.T, strict=True):
        edges = np.unique(np.quantile(values, np.linspace(0, 1, SLICES + 1), method="nearest"))
        part = np.digitize(values, edges[1:-1])
        for index in range(len(edges) - 1):
            regions[f"{axis} {edges[index]:.4g} to {edges[index + 1]:.4g}"] = part == index
    return regions


class _ExtraScores:
    """Errors of the POD coefficients, and the normalised L1 error Σ|error| / Σ|truth − rest|."""

    def __init__(self, training: Training, test: Snapshots) -> None:
        problem, surrogate = training.problem, training.surrogate
        self.scaling = surrogate.target_scaling
        self.rest = test.rest_level if problem.examples.layout.size > 1 else None
        self.has_coefficients = surrogate.shape.has_coefficients
        needs_basis = self.has_coefficients or self.rest is not None
        self.modes = reduce(problem, FLOOR_MODES).pod.modes if needs_basis else None
        self.unit = self.scaling.unit[0] if len(problem.examples.layout.variables) == 1 else 1.0
        self.ratios: dict[str, Tensor] = {}

    def _add(self, name: str, above: Tensor, below: Tensor) -> None:
        sums = torch.stack([above.nansum().double(), below.nansum().double()])
        self.ratios[name] = self.ratios.get(name, 0) + sums

    def add(self, prediction: Distribution, truth: Tensor) -> dict[str, Tensor]:
        """Returns what belongs in the predictions file beside the truth."""
        if self.modes is None:
            return {}
        frames = truth.unflatten(1, (-1, self.modes.shape[1]))
        coefficients = (
            (frames - self.scaling.centre) / self.scaling.unit
        ).float().nan_to_num() @ self.modes.T
        if self.rest is not None:
            size = (frames - self.rest).abs()
            floor = coefficients @ self.modes * self.scaling.unit + self.scaling.centre - frames
            self._add("normalised_l1", (prediction.mean - truth).abs(), size)
            self._add("normalised_l1_pod_floor", floor.abs(), size)
            disturbed = is_disturbed(size).flatten(1)
            self._add(
                "coverage_95_disturbed",
                disturbed & ((prediction.cdf(truth) - 0.5).abs() < 0.475),
                disturbed,
            )
        if not (self.has_coefficients and prediction.coefficients):
            return {}
        true = coefficients.flatten(1) * self.unit
        self._add(
            "coefficient_rel_l2", (prediction.coefficients.mean - true).square(), true.square()
        )
        return {"coefficient_truth": true}

    def metrics(self) -> dict[str, float]:
        ratios = {name: float(sums[0] / sums[1]) for name, sums in self.ratios.items()}
        return {
            name: math.sqrt(ratio) if name.endswith("l2") else ratio
            for name, ratio in ratios.items()
        }
