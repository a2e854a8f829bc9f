"""From a resolved config to a finished run: what `train` does once, and a sweep many times."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowuq.console import reported
from flowuq.errors import FlowUQError
from flowuq.experiment import config
from flowuq.experiment.overrides import PATH_KEY
from flowuq.experiment.tracking import LightningLogger, Logger, SweepInfo, Tracker
from flowuq.files.run_folder import adding_to, check_free, unfinished

if TYPE_CHECKING:
    from flowuq.datamodules.tasks import Task
    from flowuq.experiment.protocol import Experiment


def logger_of(settings: dict[str, Any]) -> Logger:
    built = config.build(settings["logger"], "logger")
    return built if isinstance(built, Logger) else LightningLogger(built)


def experiment_of(settings: dict[str, Any]) -> "Experiment":
    """Checks every setting, and does no work."""
    logger_of(settings)
    from flowuq.experiment.protocol import Experiment

    own = {key: value for key, value in settings.items() if key not in ("out", "logger")}
    return config.build(own, schema=Experiment)


def unused(key: str, settings: dict[str, Any]) -> str | None:
    """Why the other settings leave `key` without effect, if they do."""
    sensors, task = settings["sensors"], settings["task"]
    if key in ("sensors.count", "sensors.placement", "sensors.points") and sensors["file"]:
        return "sensors.file gives the sensors; sensors.add places more"
    if key == "sensors.points" and sensors["placement"] != "listed":
        return "it is for sensors.placement=listed"
    if key == "sensors.add_by" and not sensors["add"]:
        return "sensors.add is 0"
    if key == "sensors.probe" and "point" not in task:
        return "it is for task=probe"
    if key == "noise.test_level" and not settings["split"]["test"]:
        return "split.test is 0"
    return None


def train(
    settings: dict[str, Any],
    labels: dict[str, str],
    sweep: SweepInfo | None = None,
    callbacks: tuple[Any, ...] = (),
) -> tuple[Path, dict[str, float]]:
    """`callbacks` are Lightning's, for any networks that the model trains."""
    folder, experiment = Path(settings["out"]).expanduser(), experiment_of(settings)
    from flowuq.experiment.protocol import train_and_score

    trainer = experiment.trainer.with_callbacks({f"own {i}": c for i, c in enumerate(callbacks)})
    experiment = replace(experiment, trainer=replace(trainer, folder=unfinished(folder)))
    if not trainer.is_first_process:
        # It takes its share of the networks' batches, and writes nothing.
        experiment.train(experiment.split(experiment.dataset.load_with_settings())[0])
        return folder, {}
    check_free(folder, settings["overwrite"])
    _check_inputs_survive(settings, folder)
    with logger_of(settings).tracking(folder, settings, labels, sweep) as tracker:
        metrics = train_and_score(experiment, config.as_yaml(settings), folder, labels, tracker)
        with adding_to(folder):
            present(folder, experiment.task, tracker)
    return folder, metrics


def show(folder: Path, metrics: dict[str, float]) -> None:
    from flowuq.report.page import headline

    if not metrics:
        return
    shown = headline(metrics)
    for name, value in shown.items():
        print(f"  {name:<{max(map(len, shown))}}  {value:.4g}")
    report = folder / "report.html"
    print(f"Report: {report}" if report.exists() else f"Results: {folder}")


def present(folder: Path, task: "Task", tracker: Tracker) -> None:
    """The report and the W&B run. The results are saved by now, and no failure here undoes that."""
    from flowuq import report

    pictures = []
    with reported("Drawing the figures"):
        pictures = report.draw_run(folder, task)
    with reported("Writing the report"):
        report.write_run(folder, pictures)
    with reported("Logging the run"):
        tracker.finish(folder, pictures)


def _check_inputs_survive(settings: dict[str, Any], out: Path) -> None:
    for group in ("dataset", "sensors"):
        for key, value in settings[group].items():
            is_path = isinstance(value, str) and PATH_KEY.fullmatch(f"{group}.{key}")
            if is_path and Path(value).expanduser().resolve().is_relative_to(out.resolve()):
                raise FlowUQError(
                    f"{group}.{key} is inside {out}, which the run replaces. Choose another out."
                )
