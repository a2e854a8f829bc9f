"""Turns plain settings into typed objects, and says what is wrong with those that do not fit."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from flowuq.errors import FlowUQError
from flowuq.schema.settings import Settings
from flowuq.schema.targets import imported


def build(node: Any, key: str = "", schema: Any = None) -> Any:
    """The `Settings` that a node's `_target_` names, checked against its dataclass.

    A node of any other class, such as a network or a callback, stays a mapping for its user.
    """
    if not isinstance(node, Mapping):
        return node
    prefix = f"{key}." if key else ""
    if target := node.get("_target_"):
        schema = imported(target, f"{prefix}_target_")
        if not (isinstance(schema, type) and issubclass(schema, Settings)):
            return dict(node)
    values = {name: build(value, f"{prefix}{name}") for name, value in node.items()}
    if schema is None:
        return values
    values.pop("_target_", None)
    try:
        return TypeAdapter(schema).validate_python(values)
    except ValidationError as error:
        raise FlowUQError(_explained(error, prefix, values, schema)) from None


def _explained(error: ValidationError, prefix: str, values: dict[str, Any], schema: Any) -> str:
    problem = error.errors()[0]
    if not problem["loc"]:
        return str(problem["ctx"]["error"])
    name = str(problem["loc"][0])
    if name not in (known := [field.name for field in dataclasses.fields(schema)]):
        return f"There is no setting {prefix}{name}. There are {', '.join(known)}."
    value = values.get(name)
    if name == "model" and isinstance(value, Mapping):
        return (
            f"model._target_ is {value.get('_target_')}, which is not a flowuq.models.base.Model. "
            "For a network of your own, write model=pnn model.net._target_=..."
        )
    reasons = dict.fromkeys(each["msg"] for each in error.errors() if each["loc"][0] == name)
    return f"{prefix}{name} is {value!r}. {'. Or: '.join(reasons)}."
