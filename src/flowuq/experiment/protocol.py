"""What every run does with its data: load, split, train, score, and write the run folder."""

import json
import math
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from flowuq.console import reported
from flowuq.datamodules.readers import tables
from flowuq.datamodules.sensors import write_sensors
from flowuq.datamodules.snapshots import Snapshots, Source
from flowuq.errors import FlowUQError
from flowuq.evaluation.scoring import Evaluation, evaluate, validation_metrics
from flowuq.experiment.tracking import Tracker
from flowuq.files.run_folder import building
from flowuq.training.pipeline import Pipeline, TrainingResult


@dataclass(frozen=True)
class Experiment(Pipeline):
    dataset: Source
    overwrite: bool

    def __post_init__(self) -> None:
        if self.task.uses_sensors and (task := self.dataset.only_task):
            raise FlowUQError(f"This dataset has no field for sensors to read. Use task={task}.")


def train_and_score(
    experiment: Experiment,
    config_text: str,
    out: Path,
    labels: dict[str, str],
    tracker: Tracker | None = None,
) -> dict[str, float]:
    """Write the run folder `out` and return its metrics. `labels` names the chosen configs."""
    tracker = tracker or Tracker()
    with building(out, config_text, experiment.overwrite) as folder:
        snapshots, test = experiment.split(experiment.dataset.load_with_settings())
        trainer = replace(experiment.trainer, folder=folder, make_logger=tracker.lightning_logger)
        sensors = experiment.place(snapshots)
        if test is not None:
            # Test data that the task cannot use is refused now, not after training.
            experiment.task.examples(test, sensors)
        training = replace(experiment, trainer=trainer).train(snapshots, sensors)
        training.surrogate.save(folder / "model")
        write_sensors(folder / "sensors.csv", training.problem.sensors, snapshots.readable.layout)

        metrics = {"train_seconds": training.seconds, **validation_metrics(training)}
        details = _details(training, snapshots, test, labels)
        details["observations_per_step"] = experiment.sensors.moving
        if test is not None:
            evaluation = evaluate(experiment, training, test, folder / "predictions.nc")
            metrics, details = evaluation.metrics | metrics, details | evaluation.details
            if training.surrogate.takes_readings:
                _write_readings(folder / "readings.csv", training, evaluation)
            if evaluation.observations is not None:
                tables.write_table(folder / "observations.csv", evaluation.observations)
        if broken := [name for name, value in metrics.items() if not math.isfinite(value)]:
            raise FlowUQError(
                f"{', '.join(broken)} came out as NaN or infinite. Check that the test data has "
                "valid values that vary, and change split.test if not."
            )
        (folder / "metrics.json").write_text(json.dumps(metrics, indent=2), encoding="utf-8")
        (folder / "details.json").write_text(json.dumps(details), encoding="utf-8")
        with reported("Logging the scores"):
            tracker.scored(folder / "logs", metrics)
        shutil.rmtree(folder / "checkpoints", ignore_errors=True)
    return metrics


def _details(
    training: TrainingResult, snapshots: Snapshots, test: Snapshots | None, labels: dict[str, str]
) -> dict[str, Any]:
    layout, steps = training.surrogate.shape.layout, training.surrogate.shape.steps
    return {
        "labels": labels,
        "variables": layout.variables,
        "units": layout.units,
        "axes": layout.axes,
        "steps": steps and steps[0],
        "body": None if layout.body is None else layout.body.tolist(),
        "snapshots": {"train": len(snapshots.values), "test": len(test.values) if test else 0},
        "choices": training.fit.choices,
        "curves": training.fit.curves,
    }


def _write_readings(path: Path, training: TrainingResult, evaluation: Evaluation) -> None:
    """The test inputs, as `flowuq predict` takes them."""
    surrogate, series = training.surrogate, evaluation.readings
    columns: dict[str, Any] = {} if series.time is None else {"time": series.time}
    if series.time is not None and series.trajectory is not None:
        columns["trajectory"] = series.trajectory
    columns |= zip(surrogate.sensor_names, series.readings.T, strict=True)
    columns |= zip(surrogate.parameter_names, series.parameters.T, strict=True)
    tables.write_table(path, pd.DataFrame(columns))
