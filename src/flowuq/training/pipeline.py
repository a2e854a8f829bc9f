"""From training snapshots to a calibrated surrogate. No test data comes this way."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from flowuq.console import note
from flowuq.datamodules.examples import OutsideTraining, Series
from flowuq.datamodules.moving import MovingSensors
from flowuq.datamodules.noise import Noise
from flowuq.datamodules.problem import Problem, pose
from flowuq.datamodules.sensors import NO_SENSORS, Sensors
from flowuq.datamodules.snapshots import Snapshots
from flowuq.datamodules.split import Split
from flowuq.datamodules.tasks import Task
from flowuq.datamodules.times import time_step
from flowuq.inference.results import OutputLayout
from flowuq.inference.surrogate import Surrogate
from flowuq.models.base import Fit, Model, SequentialPredictor
from flowuq.models.climatology import AnyTime, Climatology
from flowuq.numerics.chunks import row_chunks
from flowuq.placement.plan import SensorPlan
from flowuq.schema.settings import Settings
from flowuq.trainer import Callbacks, Trainer
from flowuq.training.bands import bounds_of, calibrated
from flowuq.training.cross_validation import cross_validated
from flowuq.training.moving import moving_points
from flowuq.training.observing import with_process
from flowuq.training.readings import monitor, window_lags, window_model
from flowuq.uncertainty.censored import Bound
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.novelty import Novelty
from flowuq.uncertainty.process.fitting import ProcessPlan
from flowuq.uncertainty.settings import CalibrationSettings


@dataclass(frozen=True, eq=False)
class TrainingResult:
    """A surrogate, with what went into it."""

    surrogate: Surrogate
    sensors: Sensors
    problem: Problem
    fit: Fit
    seconds: float
    rehearsal: Surrogate | None = None
    """Where the error process takes moving points: the same, with one blind to the last block."""

    @property
    def held_out_blocks(self) -> torch.Tensor:
        """(rows,): each row's block, or −1 where the model has no held-out prediction."""
        known = self.fit.has_held_out
        return self.problem.blocks if known is None else self.problem.blocks.where(known, -1)

    def held_out(self, rows: torch.Tensor) -> Iterator[tuple[slice, Distribution]]:
        """Calibrated and standardised. A `rehearsal` needs consecutive rows of the last block."""
        surrogate, problem = self.surrogate, self.problem
        chunks = (
            (chunk, surrogate.calibrated(self.fit.held_out(rows[chunk])))
            for chunk in row_chunks(len(rows), surrogate.shape.width, 2**19)
        )
        if self.rehearsal is None:
            return chunks
        return moving_points(problem, self.rehearsal, problem.examples, rows)(chunks)

    def held_out_error(self, rows: torch.Tensor) -> float:
        """The rms error of the standardised targets."""
        squares = self.problem.targets.square_errors
        found = [squares(rows[chunk], each.mean) for chunk, each in self.held_out(rows)]
        return float(torch.cat(found).nanmean().sqrt())


@dataclass(frozen=True)
class Pipeline(Settings):
    """Everything that decides what is learnt from given data."""

    task: Task
    model: Model
    sensors: SensorPlan
    noise: Noise
    split: Split
    trainer: Trainer
    calibrate: bool
    calibration: CalibrationSettings
    process: ProcessPlan | None
    seed: int
    callbacks: Callbacks = field(default_factory=dict, kw_only=True)

    def place(self, training: Snapshots, kept: Sensors | None = None) -> Sensors:
        if not self.task.uses_sensors:
            return NO_SENSORS
        return self.sensors.choose(training, self.noise, self.split, self.seed, kept)

    def pose(self, training: Snapshots, sensors: Sensors) -> Problem:
        problem = pose(
            training,
            self.task.inputs(sensors),
            self.task.examples(training, sensors),
            noise=self.noise,
            split=self.split,
            history=self.sensors.history,
            future=self.sensors.future,
            modes=self.task.modes,
            seed=self.seed,
        )
        if not (count := self.sensors.moving):
            return problem
        places = torch.from_numpy(np.flatnonzero(self.sensors.allowed_points(training)))
        return replace(problem, moving=MovingSensors(count, places))

    def train(self, training: Snapshots, sensors: Sensors | None = None) -> TrainingResult:
        start = time.perf_counter()
        sensors = sensors or self.place(training)
        problem = self.pose(training, sensors)
        trainer = self.trainer.with_callbacks(self.callbacks)
        bounds = bounds_of(problem, self.calibration)
        has_only_time = Climatology.is_needed(problem) and not self.model.takes_observations
        fit = cross_validated(Climatology() if has_only_time else self.model, problem, trainer)
        result = self._completed(sensors, problem, fit, bounds)
        if better := self.model.challenge(problem, trainer, result.held_out_error):
            result = self._completed(sensors, problem, better, bounds)
        if (trainer.callbacks or trainer.arguments) and not result.fit.curves:
            note("No network was validated, so callbacks and Lightning's settings did nothing.")
        return replace(result, seconds=time.perf_counter() - start)

    def _completed(
        self, sensors: Sensors, problem: Problem, fit: Fit, bounds: tuple[Bound, ...]
    ) -> TrainingResult:
        """With its checks, its calibration and its error process."""
        if is_sequential := isinstance(fit.predictor, SequentialPredictor):
            problem = problem.without_future()
        history, future = problem.reach(fit.predictor.lags)
        if future:
            fit = replace(fit, choices=fit.choices | {"history": history, "future": future})
        novelty = (
            AnyTime()
            if Climatology.is_needed(problem)
            else self.task.novelty(problem, fit.predictor.knows_mirror_images)
        )
        surrogate = replace(
            assemble(problem, fit, novelty), future=self.sensors.future, bounds=bounds
        )
        result = TrainingResult(surrogate, sensors, problem, fit, 0.0)
        blocks = result.held_out_blocks
        if self.calibrate:
            surrogate, fit = calibrated(surrogate, problem, fit, blocks, self.calibration)
        rehearsal = surrogate if problem.moving.count and not is_sequential else None
        if self.process and (self.task.uses_sensors or problem.examples.row_name == "trajectory"):
            if rehearsal:
                earlier = blocks.masked_fill(blocks == blocks.max(), -1)
                rehearsal = with_process(surrogate, self.process, problem, fit, earlier)
            surrogate = with_process(surrogate, self.process, problem, fit, blocks)
        return replace(result, surrogate=surrogate, fit=fit, rehearsal=rehearsal)


def assemble(problem: Problem, fit: Fit, novelty: OutsideTraining | None = None) -> Surrogate:
    """The fitted predictor with all that it needs to stand alone, but uncalibrated."""
    examples, series = problem.examples, problem.examples.series
    lags = window_lags(problem, fit.predictor)
    generator = problem.generator("readings")
    noise = problem.noise_std * problem.noise.draw(problem.readings.shape, generator)
    tail = None
    if problem.in_time and lags > 1:
        noisy = series.readings + (noise * problem.reading_scaling.unit).numpy()
        tail = Series(noisy, series.parameters, series.time)[1 - lags :]
    return Surrogate(
        sensor_names=problem.sensors.names,
        sensor_units=problem.sensors.units(problem.snapshots),
        parameter_names=examples.parameter_names,
        shape=OutputLayout(
            examples.layout, examples.steps, examples.row_name, problem.modes is not None
        ),
        reading_scaling=problem.reading_scaling,
        parameter_scaling=problem.parameter_scaling,
        target_scaling=problem.targets.frames.scaling,
        noise_std=problem.noise_std * problem.reading_scaling.unit,
        predictor=fit.predictor,
        calibration=None,
        windows=window_model(problem, fit.predictor),
        monitor=monitor(problem, fit.predictor),
        novelty=novelty
        or Novelty.fit(problem.readings, problem.parameter_scaling(series.parameters), noise),
        time_step=None if series.time is None else time_step(series.time),
        tail=tail,
        offsets=tuple(problem.offsets[:lags].tolist()) if problem.reach(lags)[1] else (),
        studied=_studied(problem),
    )


def _studied(problem: Problem) -> torch.Tensor | None:
    table, runs = problem.snapshots.parameters, problem.snapshots.trajectory
    if table is None or runs is None:
        return None
    if tuple(map(str, table.columns)) != problem.examples.parameter_names[: table.shape[1]]:
        return None
    return torch.tensor(table.to_numpy(dtype=float)[np.unique(runs)])
