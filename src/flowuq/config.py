"""Turns Hydra configs into typed objects. Nothing below the entry points sees a config."""

import dataclasses
import pkgutil
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from omegaconf import OmegaConf
from pydantic import TypeAdapter, ValidationError

from flowuq.errors import FlowUQError


def build(node: Any, key: str) -> Any:
    """The object that a config node's `_target_` names, checked against its dataclass."""
    if not isinstance(node, Mapping):
        return node
    values = {name: build(value, f"{key}.{name}") for name, value in node.items()}
    if "_target_" not in values:
        return values
    schema = pkgutil.resolve_name(values.pop("_target_"))
    try:
        return TypeAdapter(schema).validate_python(values)
    except ValidationError as error:
        problem = error.errors()[0]
        if not problem["loc"]:
            raise FlowUQError(str(problem["ctx"]["error"])) from None
        name = problem["loc"][0]
        if name not in (known := [field.name for field in dataclasses.fields(schema)]):
            raise FlowUQError(f"{key} has no key {name}. It has {', '.join(known)}.") from None
        raise FlowUQError(f"{key}.{name} is {values.get(name)!r}. {problem['msg']}.") from None


def component(group: str, name: str, **settings: Any) -> Any:
    """One choice of a config group with some settings changed.

    For example, `component("dataset", "cylinder", reynolds=40)`.
    """
    node = OmegaConf.create((files("flowuq.conf") / group / f"{name}.yaml").read_text())
    node = node.get(group, node)
    return build({**OmegaConf.to_container(node), **settings}, group)
