"""From a resolved config to a finished run: what `train` does once, and a sweep many times."""

import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from flowuq import config
from flowuq.errors import FlowUQError
from flowuq.run_folder import check_free

if TYPE_CHECKING:
    from flowuq.run import Experiment

HEADLINE = (
    "rel_l2",
    "rel_l2_fluct",
    "normalised_l1",
    "rmse",
    "crps",
    "coverage_50",
    "coverage_95",
    "train_seconds",
)


def as_yaml(settings: dict[str, Any]) -> str:
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)


def experiment_of(settings: dict[str, Any]) -> "Experiment":
    """Checks every setting, and does no work."""
    from flowuq.run import Experiment

    own = {key: value for key, value in settings.items() if key not in ("out", "logger")}
    return config.build(own, schema=Experiment)


def train(settings: dict[str, Any], labels: dict[str, str]) -> tuple[Path, dict[str, float]]:
    if out := settings["out"] and Path(str(settings["out"])).expanduser():
        check_free(out, settings["overwrite"])
        _check_inputs_survive(settings, out)
    experiment = experiment_of(settings)
    from flowuq.run import run

    folder = out or _new_folder(labels)
    try:
        metrics = run(experiment, as_yaml(settings), folder, labels)
    except BaseException:
        if not out:
            folder.rmdir()
        raise
    return folder, metrics


def show(folder: Path, metrics: dict[str, float]) -> None:
    names = [name for name in HEADLINE if name in metrics]
    if "rmse" not in metrics:
        names = list(metrics)
    for name in names:
        print(f"  {name:<18}{metrics[name]:.4g}")
    print(f"Report: {folder / 'report.html'}")


def _new_folder(labels: dict[str, str]) -> Path:
    name = labels.get("experiment") or f"{labels['dataset']}-{labels['model']}"
    stem = Path("runs") / f"{time.strftime('%Y%m%d-%H%M%S')}-{name}"
    try:
        stem.mkdir(parents=True)
        return stem
    except FileExistsError:
        return Path(tempfile.mkdtemp(prefix=f"{stem.name}-", dir=stem.parent))


def _check_inputs_survive(settings: dict[str, Any], out: Path) -> None:
    for group in ("dataset", "sensors"):
        for key, value in settings[group].items():
            is_path = isinstance(value, str) and config.PATH_KEY.fullmatch(f"{group}.{key}")
            if is_path and Path(value).expanduser().resolve().is_relative_to(out.resolve()):
                raise FlowUQError(
                    f"{group}.{key} is inside {out}, which the run replaces. Choose another out."
                )
