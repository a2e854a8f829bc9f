"""Simple predictors, fitted to the same training data, that a model has to beat."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from flowuq.datamodules.clock import days
from flowuq.datamodules.examples import Examples, Inputs, Scaling, Series
from flowuq.datamodules.problem import Problem
from flowuq.datamodules.sensors import NO_SENSORS
from flowuq.datamodules.times import is_dated
from flowuq.models.climatology import Climatology, ClimatologyPredictor
from flowuq.models.linear.gappy_pod import GappyPOD
from flowuq.models.reduced import reduce
from flowuq.numerics.sampling import stratified_indices
from flowuq.trainer import Trainer

MEAN, CLIMATOLOGY = "training mean", "climatology"
RIDGES = torch.logspace(-8, 1, 10, dtype=torch.float64)
LINEAR_RANK, LINEAR_ROWS = 128, 8192

Baseline = Callable[[Series], Tensor]
"""Gives the standardised targets of each row from that row alone."""


class Baselines:
    """Scores each baseline that suits the problem on `examples`, a few rows at a time."""

    def __init__(self, problem: Problem, trainer: Trainer, examples: Examples) -> None:
        self.examples = examples
        self.scaling = problem.targets.scaling
        self.each: dict[str, Baseline] = {MEAN: lambda series: torch.zeros(len(series), 1)}
        if climatology := _climatology(problem, trainer):
            self.each[CLIMATOLOGY] = climatology
        if not Climatology.is_needed(problem):
            self.each["one-step linear estimate"] = _linear_estimate(problem, trainer)
        if GappyPOD.expresses(problem):
            self.each["gappy POD"] = _gappy_pod(problem, trainer)
        self.squares: dict[str, float] = defaultdict(float)
        self.count = 0

    def add(self, rows: slice, truth: Tensor) -> None:
        series, standardised = self._inputs(rows), self.scaling(truth).float()
        self.count += int(truth.isfinite().sum())
        for name, baseline in self.each.items():
            square = (standardised - baseline(series)).square_().nansum(0)
            self.squares[name] += float(square.double() @ self.scaling.unit.double().square())

    def scores(self) -> dict[str, dict[str, float]]:
        return {
            name: {
                "rmse": math.sqrt(square / (self.count or math.nan)),
                "rel_l2_fluct": math.sqrt(square / (self.squares[MEAN] or math.nan)),
            }
            for name, square in self.squares.items()
        }

    def reference(self, row: int) -> tuple[str, Tensor]:
        """What one row's anomalies are taken from, and its (steps × points,) values."""
        name = CLIMATOLOGY if CLIMATOLOGY in self.each else MEAN
        return name, self.scaling.restored(self.each[name](self._inputs(slice(row, row + 1))))[0]

    def _inputs(self, rows: slice) -> Series:
        return self.examples.series[self.examples.asked[rows].numpy()]


def _present(problem: Problem, series: Series) -> Inputs:
    """A missing reading counts as its training mean."""
    readings = problem.reading_scaling(series.readings).nan_to_num()
    depth = torch.ones(len(series), dtype=torch.long)
    return Inputs(readings[:, None], depth, problem.parameter_scaling(series.parameters))


def _linear_estimate(problem: Problem, trainer: Trainer) -> Baseline:
    """Linear stochastic estimation: ridge regression of POD coefficients on the present inputs."""
    some = stratified_indices(len(problem.blocks), LINEAR_ROWS)
    asked, reduction = problem.examples.asked[some], reduce(problem, LINEAR_RANK, trainer.device)
    clean, values = problem.readings[asked], reduction[some]
    noise = problem.noise_std * problem.noise.draw(clean.shape, problem.generator("baseline"))
    parameters = problem.parameter_scaling(problem.examples.series.parameters)[asked]
    inputs = torch.cat([clean + noise, parameters], 1)
    inputs -= (centre := inputs.mean(0))

    def ridge_path(rows: Tensor) -> Tensor:
        """(ridges, inputs, coefficients)."""
        variances, axes = torch.linalg.eigh(inputs[rows].T @ inputs[rows])
        along = axes.T @ (inputs[rows].T @ values[rows])
        return axes @ (along / (variances + RIDGES[:, None] * rows.sum())[..., None])

    errors = [
        (inputs[held] @ ridge_path(fitted)).sub_(values[held]).square_().sum((1, 2))
        for fitted, held in zip(problem.fitted[:, some], problem.held[:, some], strict=True)
    ]
    weights = ridge_path(some >= 0)[torch.stack(errors).sum(0).argmin()]

    def estimate(series: Series) -> Tensor:
        coefficients = ((_present(problem, series).flat(1) - centre) @ weights).float()
        return (coefficients.unflatten(1, (-1, reduction.rank)) @ reduction.pod.modes).flatten(1)

    return estimate


def _gappy_pod(problem: Problem, trainer: Trainer) -> Baseline:
    expert, rank = GappyPOD(rank=None).least_squares(problem, trainer)
    modes = reduce(problem, rank, trainer.device).pod.modes
    return lambda series: expert(_present(problem, series)).float() @ modes


def _climatology(problem: Problem, trainer: Trainer) -> Baseline | None:
    """The model of the date alone, if held-out blocks show a yearly or a daily cycle."""
    series = problem.examples.series
    if series.time is None or not is_dated(series.time):
        return None

    def dated(series: Series) -> Series:
        assert series.time is not None
        return replace(
            series, readings=series.readings[:, :0], parameters=days(series.time)[:, None]
        )

    unread = Scaling.of_columns(series.readings[:, :0])
    alone = replace(
        problem,
        sensors=NO_SENSORS,
        examples=replace(problem.examples, series=dated(series)),
        reading_scaling=unread,
        parameter_scaling=Scaling.of_columns(dated(series).parameters),
        readings=problem.readings[:, :0],
        noise_unit=problem.noise_unit[:0],
        offsets=problem.offsets[:1],
    )
    predictor = Climatology().fit(alone, trainer).predictor
    if not (isinstance(predictor, ClimatologyPredictor) and predictor.calendar.rates):
        return None
    return lambda series: predictor(_present(alone, dated(series))).mean
