"""Composes Hydra's config into plain settings. Nothing outside `experiment` sees Hydra."""

import difflib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf, read_write
from omegaconf.errors import OmegaConfBaseException

from flowuq.errors import FlowUQError
from flowuq.experiment import migration
from flowuq.experiment.build import build
from flowuq.experiment.overrides import escaped, key_of, literal_paths, quoted, value_of

LABELLED = ("experiment", "dataset", "task", "model")
# A file that has all of these in full is a stored config, and needs no file under it.
_WHOLE = ("dataset", "task", "model", "sensors", "noise", "split", "trainer")
# Those of Hydra's own settings that name folders, or that Hydra itself fills in.
_HYDRA_SETTINGS = re.compile(
    r"(run|sweep|runtime|overrides|searchpath)\b|job\.(name|id|num|config|override_dirname)"
)


def compose(
    overrides: Sequence[str], config_dir: Path | None = None, values: Mapping[str, Any] = {}
) -> tuple[dict[str, Any], dict[str, str]]:
    """The resolved settings, and the choice made in each group.

    `values` are Python objects by dotted key. They replace the files' settings, and yield to
    `overrides`.
    """
    values = {key: value for key, value in values.items() if key not in map(key_of, overrides)}
    with composed(overrides, config_dir) as config:
        for key, value in values.items():
            if value is None or type(value) in (bool, int, float):  # others may refer to these
                OmegaConf.update(config, key, value)
        out = str(config.out or config.hydra.run.dir)
        with read_write(config.hydra):
            config.out, config.hydra.run.dir = escaped(out) or None, escaped(out)
            config.hydra.runtime.output_dir = escaped(Path(out).expanduser().absolute())
        HydraConfig.instance().set_config(config)
        settings = migration.moved(resolved(config))
        choices = config.hydra.runtime.choices
        labels = {group: choices[group] for group in LABELLED if choices.get(group)}
    if config_dir:
        settings = upgraded(settings, labels)
    for key, value in values.items():
        if value is not None:
            group, _, name = key.rpartition(".")
            (settings[group] if group else settings)[name] = value
    return settings, labels


def component(group: str, name: str = "default", **settings: Any) -> Any:
    """One choice of a config group with some settings changed.

    For example, `component("dataset", "cylinder", reynolds=40)`.
    """
    return build(migration.filled(settings, compose([f"{group}={name}"])[0][group]), group)


def upgraded(settings: Mapping[str, Any], labels: Mapping[str, str]) -> dict[str, Any]:
    """Settings that any version of flowuq stored, as today's would."""
    settings = migration.moved(settings)
    choices = migration.default_choices(settings, labels)
    return migration.completed(settings, _defaults(*choices.items()))


@cache
def _defaults(*choices: tuple[str, str]) -> dict[str, Any]:
    return compose([f"{group}={name}" for group, name in choices])[0]


def as_yaml(settings: Mapping[str, Any]) -> str:
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)


@contextmanager
def composed(
    overrides: Sequence[str], config_dir: Path | None, primary: str = "config"
) -> Iterator[DictConfig]:
    """Hydra's config. Within the block `${hydra:…}` resolves, and Hydra's errors are explained."""
    if config_dir is not None and not config_dir.is_dir():
        raise FlowUQError(f"--config-dir {config_dir} is not a folder.")
    overrides, labels = _with_stored_config(list(map(literal_paths, overrides)), config_dir)
    if config_dir:
        overrides.insert(0, f"hydra.searchpath=[{quoted(f'file://{config_dir.resolve()}')}]")
    with _own_hydra():
        try:
            config = hydra.compose(primary, overrides, return_hydra_config=True)
            config.hydra.runtime.choices.update(labels)
            config.hydra.runtime.output_dir = "${hydra.run.dir}"  # until `out` is known
            if primary == "config" and (labels or config.hydra.overrides.hydra):
                _check_hydras_settings(config)
            HydraConfig.instance().set_config(config)
            yield config
        except (HydraException, OmegaConfBaseException) as error:
            raise FlowUQError(_explained(error, primary, overrides)) from None


def resolved(config: DictConfig) -> dict[str, Any]:
    """Every setting but Hydra's own."""
    own = {str(key): config[key] for key in config if key != "hydra"}
    return {k: OmegaConf.to_object(v) if OmegaConf.is_config(v) else v for k, v in own.items()}


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Hydra is a singleton, and the caller may be a Hydra program of its own."""
    theirs = GlobalHydra.instance().hydra, HydraConfig.instance().cfg
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_module("flowuq.conf", "flowuq", version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra, HydraConfig.instance().cfg = theirs


def _with_stored_config(
    overrides: list[str], config_dir: Path | None
) -> tuple[list[str], dict[str, Any]]:
    """Where `experiment` names a stored config: overrides that compose it, and its labels."""
    given = {key_of(override): override.partition("=")[2] for override in overrides}
    name = str(value_of(given.get("experiment", "null")))
    if name.endswith(".yaml"):
        path = Path(name).expanduser()
    elif not (config_dir and (path := config_dir / "experiment" / f"{name}.yaml").is_file()):
        return overrides, {}
    try:
        stored: Any = OmegaConf.to_container(OmegaConf.load(path))
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise FlowUQError(f"{path} cannot be read as a config: {error}") from None
    if not all(isinstance(stored.get(g), dict) and "_target_" in stored[g] for g in _WHOLE):
        if name.endswith(".yaml"):
            raise FlowUQError(
                f"{path} is not the config.yaml of a run. For config files of your own, give "
                "--config-dir FOLDER, and experiment=NAME for its experiment/NAME.yaml."
            )
        return overrides, {}

    # A run keeps its choices in details.json, and a search's best in a defaults list.
    entries = [entry for entry in stored.pop("defaults", []) if isinstance(entry, dict)]
    labels = {key.rpartition("/")[2]: name for entry in entries for key, name in entry.items()}
    with suppress(OSError, ValueError, KeyError):
        labels = json.loads(path.with_name("details.json").read_bytes())["labels"]
    labels = migration.default_choices(migration.moved(stored), {}) | labels
    stored = upgraded(migration.for_rerun(stored), labels)
    # A group that is chosen on the command line replaces the stored one whole.
    replaced = {key for key in given if isinstance(stored.get(key), dict)}
    kept = {k: v for k, v in stored.items() if k not in (*replaced, "out", "overwrite")}
    emptied = [{f"override /{group}": None} for group in kept if (migration.CONF / group).is_dir()]
    ConfigStore.instance().store("stored", {"defaults": emptied, **kept}, "experiment", "_global_")
    labels = {group: name for group, name in labels.items() if group not in replaced}
    return [*overrides, "experiment=stored"], {"experiment": None} | labels


def _check_hydras_settings(config: DictConfig) -> None:
    for key, value in _hydra_settings(config).items():
        if value != _usual_hydra_settings().get(key) and not _HYDRA_SETTINGS.match(key):
            if key.startswith("launcher."):
                raise FlowUQError(
                    "A launcher runs sweeps, and is chosen on the command line or in a named "
                    "sweep: train.py -m hydra/launcher=... This works for a single job too."
                )
            raise FlowUQError(
                f"hydra.{key} would have no effect. Of Hydra's own settings, flowuq takes "
                "hydra.run.dir, hydra.sweep.dir and subdir, hydra.job.name and the launcher's. "
                "A search starts with sweep.trials=30."
            )


@cache
def _usual_hydra_settings() -> dict[str, Any]:
    return _hydra_settings(hydra.compose("config", return_hydra_config=True))


def _hydra_settings(config: DictConfig) -> dict[str, Any]:
    return dict(_leaves(OmegaConf.to_container(config.hydra)))


def _leaves(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in node.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _explained(error: Exception, primary: str, overrides: list[str]) -> str:
    message = str(error).strip().splitlines()[0]
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return f"There is no {group}={name}. Choose from {', '.join(error.options)}."
    if unknown := re.match(r"Could not override '(.*?)'", message):
        key = unknown[1]
        groups = [o for o in overrides if re.match(r"([\w/]+|hydra\.searchpath)=", o)]
        groups = [override for override in groups if key_of(override) != key]
        try:
            whole: Any = OmegaConf.to_container(hydra.compose(primary, groups))
        except (HydraException, OmegaConfBaseException):
            whole = {}
        close = difflib.get_close_matches(key, [*whole, *dict(_leaves(whole))], n=1)
        advice = (
            f"Did you mean {close[0]}?" if close else "`flowuq train --cfg` lists the settings."
        )
        return f"There is no setting {key}. {advice}"
    if "Ambiguous value" in message:
        return f"{message}. Add -m to sweep several values; write a list as [a,b]."
    return f"{message.rstrip('.')}. Settings are written key=value."
