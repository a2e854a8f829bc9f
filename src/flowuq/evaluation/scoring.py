"""Scores a trained surrogate on test data, and on its own held-out blocks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr

from flowuq.datamodules.examples import Examples, Series
from flowuq.datamodules.layout import Layout
from flowuq.datamodules.noise import with_test_noise
from flowuq.datamodules.observations import Observations
from flowuq.datamodules.problem import Problem
from flowuq.datamodules.snapshots import Snapshots
from flowuq.evaluation.baselines import CLIMATOLOGY, Baselines
from flowuq.evaluation.extra_scores import CoefficientScores, DisturbanceScores
from flowuq.evaluation.scores import LEVELS, Scores
from flowuq.evaluation.spectra import Spectra
from flowuq.inference.results import OutputLayout, ResultsFile
from flowuq.models.reduced import reduce
from flowuq.numerics.sampling import stratified_indices
from flowuq.training.moving import moving_points
from flowuq.training.pipeline import Pipeline, TrainingResult

VALIDATION_VALUES, REHEARSED_STEPS = 2**21, 100
FLOOR_MODES = 40
SLICES = 4
VALIDATED = ("rmse", "rel_l2_fluct", "nll", "crps", "area_rel_l2_fluct")


@dataclass(frozen=True, eq=False)
class Evaluation:
    metrics: dict[str, float]
    details: dict[str, Any]
    readings: Series
    """What the model was given."""
    observations: pd.DataFrame | None


def validation_metrics(training: TrainingResult) -> dict[str, float]:
    """Scores on held-out training blocks: the ones to tune by."""
    surrogate, rows = training.surrogate, _validation_rows(training)
    if not len(rows):
        return {}
    scores = Scores(surrogate.row_scaling.centre)
    for chunk, prediction in training.held_out(rows):
        truth = training.problem.examples.truth(rows[chunk].numpy())
        scores.add(surrogate.physical(prediction), truth)
    summary = scores.summary() | _by_area(scores, surrogate.shape)
    return {f"val_{name}": summary[name] for name in VALIDATED if name in summary}


def _validation_rows(training: TrainingResult) -> torch.Tensor:
    surrogate, problem, blocks = training.surrogate, training.problem, training.held_out_blocks
    if training.rehearsal:
        return (blocks == blocks.max()).nonzero()[-REHEARSED_STEPS:, 0]
    rows = (blocks >= 0).nonzero()[:, 0]
    full = problem.depth[rows] >= surrogate.predictor.lags
    rows = rows[full] if problem.in_time and full.any() else rows
    return rows[stratified_indices(len(rows), max(20, VALIDATION_VALUES // surrogate.shape.width))]


def evaluate(
    pipeline: Pipeline, training: TrainingResult, test: Snapshots, path: Path
) -> Evaluation:
    """Predict the test data into the NetCDF file `path`, and score it."""
    surrogate, problem = training.surrogate, training.problem
    examples = _every(pipeline.task.examples(test, training.sensors), pipeline.task.test_stride())
    series, noise = with_test_noise(examples.series, problem)
    checked, rows = surrogate.checked(series, noise), examples.asked
    outside, correction, observed = checked.outside[rows], None, None
    if pipeline.sensors.moving:
        correction = moving_points(problem, surrogate, examples, torch.arange(len(rows)))
        observed = _as_table(correction.observations, examples)
    scores = Scores(surrogate.row_scaling.centre)
    extras = list(_extra_scores(problem, test))
    baselines = Baselines(problem, pipeline.trainer, examples)
    spectra = Spectra(examples, surrogate.row_scaling)
    time = None if series.time is None else series.time[rows.numpy()]
    results = ResultsFile(path, surrogate.shape, len(rows), time, 0.95, 0)
    for name, labels in examples.labels.items():
        results.coords[name] = (examples.row_name, labels[rows.numpy()])
    results.add_parameters(surrogate.parameter_names, series.parameters[rows.numpy()])
    with results:
        for chunk, prediction in surrogate.predictions(checked, rows, correction=correction):
            truth = examples.truth(chunk)
            scores.add(prediction, truth)
            baselines.add(chunk, truth)
            spectra.add(chunk, prediction, truth)
            stored = {"truth": truth}
            for extra in extras:
                stored |= extra.add(prediction, truth)
            results.add(chunk, prediction, outside[chunk], True, **stored)

    metrics = scores.summary()
    for extra in extras:
        metrics |= extra.metrics()
    metrics["outside_training"] = float(outside.float().mean())
    metrics |= _by_area(scores, surrogate.shape) | _by_variable(scores, surrogate.shape)
    metrics |= pipeline.task.extra_metrics(results.dataset(), test)
    others = baselines.scores()
    if CLIMATOLOGY in others:
        metrics["rel_l2_anomaly"] = metrics["rmse"] / others[CLIMATOLOGY]["rmse"]
    _write_reference(path.with_name("anomaly_reference.nc"), baselines, scores, surrogate.shape)
    details = _details(scores, surrogate.shape) | {"baselines": others, "spectra": spectra.result()}
    return Evaluation(metrics, details, series, observed)


def _by_area(scores: Scores, shape: OutputLayout) -> dict[str, float]:
    layout = shape.layout
    if layout.size == len(layout.variables):
        return {}
    own = scores.over(slice(None), torch.from_numpy(layout.areas).repeat(shape.step_count))
    return {f"area_{key}": own[key] for key in ("rmse", "rel_l2_fluct", "crps", "coverage_95")}


def _by_variable(scores: Scores, shape: OutputLayout) -> dict[str, float]:
    layout, metrics = shape.layout, {}
    for index, name in enumerate(layout.variables if len(layout.variables) > 1 else ()):
        own = scores.over(np.tile(layout.variable_index == index, shape.step_count))
        for key in ("rmse", "rel_l2_fluct", "coverage_95"):
            if not math.isnan(own[key]):
                metrics[f"{key}_{name}"] = own[key]
    return metrics


def _details(scores: Scores, shape: OutputLayout) -> dict[str, Any]:
    """What the report draws."""
    size, steps = shape.layout.size, shape.step_count
    return {
        "calibration_curve": {
            "nominal": LEVELS[:-1].tolist(),
            "observed": scores.coverage_curve()[:-1].tolist(),
        },
        "by_row": {"coverage_95": scores.row_coverage, "rmse": scores.row_rmse},
        "by_region": {
            name: scores.over(np.tile(points, steps))
            for name, points in _regions(shape.layout).items()
        },
        "by_step": [
            scores.over(slice(step * size, (step + 1) * size))
            for step in range(steps if steps > 1 else 0)
        ],
    }


def _every(examples: Examples, stride: int) -> Examples:
    return replace(
        examples, index=examples.index[::stride], rows=examples.asked.numpy()[::stride].copy()
    )


def _extra_scores(
    problem: Problem, test: Snapshots
) -> Iterator[CoefficientScores | DisturbanceScores]:
    scaling = problem.targets.frames.scaling
    if test.rest_level is not None and problem.examples.layout.size > 1:
        yield DisturbanceScores(reduce(problem, FLOOR_MODES).pod, scaling, test.rest_level)
    if problem.modes:
        yield CoefficientScores(reduce(problem, problem.modes).pod, scaling)


def _write_reference(path: Path, baselines: Baselines, scores: Scores, shape: OutputLayout) -> None:
    """What the report takes anomalies from, in the row of median error, which it draws."""
    errors = np.array(scores.row_rmse)
    row = int(errors.argsort()[np.isfinite(errors).sum() // 2])
    name, values = baselines.reference(row)
    frames = values.numpy().reshape(shape.step_count, -1)
    field = shape.layout.unflatten(*((frames, shape.steps[:1]) if shape.steps else (frames[0], ())))
    variable = xr.Variable(field.dims, field.values, {"long_name": name, "row": row})
    xr.Dataset({"reference": variable}).to_netcdf(path, engine="netcdf4")


def _regions(layout: Layout) -> dict[str, np.ndarray]:
    """Slices along each axis that hold equally many points."""
    regions = {}
    for axis, values in zip(layout.axes, layout.positions.T, strict=True):
        edges = np.unique(np.quantile(values, np.linspace(0, 1, SLICES + 1), method="nearest"))
        part = np.digitize(values, edges[1:-1])
        for index in range(len(edges) - 1):
            regions[f"{axis} {edges[index]:.4g} to {edges[index + 1]:.4g}"] = part == index
    return regions


def _as_table(observations: Observations, examples: Examples) -> pd.DataFrame:
    """Observations of single points as `flowuq predict` takes them, with the row of each."""
    layout, series = examples.layout, examples.series
    assert series.time is not None
    rows = examples.asked[observations.step].numpy()
    table = pd.DataFrame({"row": observations.step.numpy(), "time": series.time[rows]})
    if series.trajectory is not None:
        table["trajectory"] = series.trajectory[rows]
    table[list(layout.axes)] = layout.positions[observations.columns[:, 0].numpy()]
    if len(layout.variables) > 1:
        table["variable"] = layout.variables[0]
    return table.assign(
        value=observations.value.numpy(), noise=observations.variance.sqrt().numpy()
    )
