"""Turns Hydra configs into typed objects. Nothing below the entry points sees a config."""

import dataclasses
import difflib
import pkgutil
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra import compose as hydra_compose
from hydra import initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import TypeAdapter, ValidationError

from flowuq.errors import FlowUQError

PATH_KEY = re.compile(r"\+*(out|.*\.(path|file|mask|allowed|readings|parameters|coordinates))")


def quoted(text: str | Path) -> str:
    """`text` as one literal value in Hydra's grammar."""
    return QuotedString(str(text).replace("${", r"\${"), Quote.single).with_quotes()


def literal_paths(override: str) -> str:
    """Quote what Hydra's grammar would trip on: paths, and names with spaces or accents."""
    key, equals, value = override.partition("=")
    if not equals or value[:1] in ("'", '"', "") or value == "null":
        return override
    if not PATH_KEY.fullmatch(key):
        try:
            OverridesParser.create().parse_overrides([override])
            return override
        except HydraException:
            pass
    return f"{key}={quoted(value)}"


def compose(
    overrides: Sequence[str], config_dir: Path | None = None
) -> tuple[dict[str, Any], dict[str, str]]:
    """The resolved config, and the choice made in each group."""
    with composed("config", overrides, config_dir) as config:
        return resolved(config), labels(config.hydra.runtime.choices)


@contextmanager
def composed(name: str, overrides: Sequence[str], config_dir: Path | None) -> Iterator[DictConfig]:
    """The primary config `name`. Within the block, Hydra is set up and its errors are explained."""
    if config_dir is not None and not config_dir.is_dir():
        raise FlowUQError(f"--config-dir {config_dir} is not a folder.")
    search = (
        [f"hydra.searchpath=[{quoted(f'file://{config_dir.resolve()}')}]"] if config_dir else []
    )
    overrides = [literal_paths(override) for override in overrides]
    with _own_hydra():
        try:
            yield hydra_compose(name, [*search, *overrides], return_hydra_config=True)
        except (HydraException, OmegaConfBaseException) as error:
            raise FlowUQError(_explained(error, name, [*search, *overrides])) from None


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Hydra is a singleton, and the caller may be a Hydra program of its own."""
    instance = GlobalHydra.instance()
    theirs, instance.hydra = instance.hydra, None
    try:
        with initialize_config_module("flowuq.conf", version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = theirs


def resolved(config: DictConfig) -> dict[str, Any]:
    own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    return {str(key): value for key, value in OmegaConf.to_object(own).items()}  # type: ignore[union-attr]


def labels(choices: Mapping[str, str | None]) -> dict[str, str]:
    named = {group: choices.get(group) for group in ("experiment", "dataset", "task", "model")}
    return {group: name for group, name in named.items() if name}


def _explained(error: Exception, primary: str, overrides: list[str]) -> str:
    message = str(error).strip().splitlines()[0]
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return f"There is no {group}={name}. Choose from {', '.join(error.options)}."
    if unknown := re.match(r"Could not override '(.*?)'", message):
        key = unknown[1]
        groups = [
            o
            for o in overrides
            if re.match(r"(\w+|hydra\.searchpath)=", o) and not o.startswith(f"{key}=")
        ]
        try:
            known = list(_keys(resolved(hydra_compose(primary, groups))))
        except (HydraException, OmegaConfBaseException):
            known = []
        close = difflib.get_close_matches(key, known, n=1)
        mend = f"Did you mean {close[0]}?" if close else "`flowuq train --cfg` lists the settings."
        return f"There is no setting {key}. {mend}"
    if "Ambiguous value" in message:
        return f"{message}. Several values need sweep.py; write a list as [a,b]."
    return f"{message.rstrip('.')}. Settings are written key=value."


def _keys(node: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in node.items():
        yield prefix + name
        if isinstance(value, Mapping):
            yield from _keys(value, f"{prefix}{name}.")


def build(node: Any, key: str = "", schema: type | None = None) -> Any:
    """The object that a config node's `_target_` names, checked against its dataclass."""
    if not isinstance(node, Mapping):
        return node
    prefix = f"{key}." if key else ""
    values = {name: build(value, prefix + name) for name, value in node.items()}
    if target := values.pop("_target_", None):
        try:
            schema = pkgutil.resolve_name(target)
        except (ImportError, AttributeError, ValueError) as error:
            raise FlowUQError(
                f"{prefix}_target_ is {target}, which does not import: {error}."
            ) from None
    if schema is None:
        return values
    try:
        return TypeAdapter(schema).validate_python(values)
    except ValidationError as error:
        problem = error.errors()[0]
        if not problem["loc"]:
            raise FlowUQError(str(problem["ctx"]["error"])) from None
        name = str(problem["loc"][0])
        if name not in (known := [field.name for field in dataclasses.fields(schema)]):
            raise FlowUQError(
                f"There is no setting {prefix}{name}. There are {', '.join(known)}."
            ) from None
        reasons = dict.fromkeys(each["msg"] for each in error.errors() if each["loc"][0] == name)
        raise FlowUQError(
            f"{prefix}{name} is {values.get(name)!r}. {'. Or: '.join(reasons)}."
        ) from None


def component(group: str, name: str = "default", **settings: Any) -> Any:
    """One choice of a config group with some settings changed.

    For example, `component("dataset", "cylinder", reynolds=40)`.
    """
    return build({**compose([f"{group}={name}"])[0][group], **settings}, group)
