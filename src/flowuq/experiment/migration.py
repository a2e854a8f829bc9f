"""Brings the settings of an earlier version up to date: a `config.yaml`, or a search's best.

A setting that has been added since needs nothing here, because it takes today's default. A class
that moves needs a line in `MOVED`.
"""

import copy
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

import flowuq.conf

MOVED = {
    "flowuq.models.gappy_pod.GappyPOD": "flowuq.models.linear.gappy_pod.GappyPOD",
    "flowuq.models.gp.GaussianProcess": "flowuq.models.linear.gp.GaussianProcess",
    "flowuq.models.network.Network": "flowuq.models.neural.network.Network",
    "flowuq.tracking.Logger": "flowuq.experiment.tracking.WeightsAndBiases",
}
BEFORE_IT_WAS_A_SETTING = {
    ("sensors", "noise_aware"): True,
    ("dataset", "bounds"): [None, None],
    ("dataset", "weights"): "points",
}
"""What a rerun takes for an added setting, where today's default would change its result."""

CONF = Path(flowuq.conf.__file__).parent


def moved(node: Any) -> Any:
    """`node` with today's path for each class."""
    if isinstance(node, Mapping):
        return {key: moved(value) for key, value in node.items()}
    return MOVED.get(node, node) if isinstance(node, str) else node


def default_choices(settings: Mapping[str, Any], labels: Mapping[str, str]) -> dict[str, str]:
    """The config files that hold the defaults of `settings`, by group.

    They are those in `labels`. In place of a user's own file, any with the same class serves.
    """
    targets = [node.get("_target_") for node in settings.values() if isinstance(node, Mapping)]
    by_class = dict(_files_by_class()[each] for each in targets if each in _files_by_class())
    return by_class | {
        g: name for g, name in labels.items() if (CONF / g / f"{name}.yaml").exists()
    }


def completed(settings: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """`filled`, and with what config.yaml gives every choice in a group, a user's own included."""
    result = filled(settings, defaults)
    for group, shared in yaml.safe_load((CONF / "config.yaml").read_bytes()).items():
        if isinstance(shared, dict) and isinstance(result.get(group), dict):
            result[group] = shared | result[group]
    return copy.deepcopy(result)


def for_rerun(stored: dict[str, Any]) -> dict[str, Any]:
    """`stored`, such that it gives what it gave, and an override reaches all that it should."""
    stored = copy.deepcopy(stored)
    for (group, key), value in BEFORE_IT_WAS_A_SETTING.items():
        stored[group].setdefault(key, value)
    if stored["model"]["_target_"] == "flowuq.models.auto.Auto":
        stored["model"].setdefault("trial", None)
    if stored["dataset"].get("readings") and stored["dataset"]["_target_"].startswith("flowuq."):
        stored["dataset"].setdefault("between_snapshots", False)
    # A stored config holds values where the task's file refers to the sensors' settings.
    tasks = "".join(path.read_text(encoding="utf-8") for path in (CONF / "task").glob("*.yaml"))
    for key, link, source in re.findall(r"(\w+): (\$\{sensors\.(\w+)})", tasks):
        if key in stored["task"] and stored["task"][key] == stored["sensors"].get(source):
            stored["task"][key] = link
    return stored


def filled(node: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """`node` with the defaults that it lacks, down through the parts that are of the same class."""
    result = {**defaults, **node}
    for key, default in defaults.items():
        own = node.get(key)
        if isinstance(default, Mapping) and isinstance(own, Mapping):
            target = default.get("_target_")
            if own.get("_target_", target) == target:
                result[key] = filled(own, default)
    return result


@cache
def _files_by_class() -> dict[str, tuple[str, str]]:
    return {
        found[1]: (group, path.stem)
        for group in ("dataset", "task", "model")
        for path in sorted((CONF / group).glob("*.yaml"), reverse=True)
        if (found := re.search(r"_target_: (\S+)", path.read_text(encoding="utf-8")))
    }
