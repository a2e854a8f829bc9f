"""Config nodes that name a class from outside flowuq: a network, a callback, a logger."""

import pkgutil
from collections.abc import Mapping
from typing import Any

from flowuq.errors import FlowUQError


def imported(target: Any, key: str) -> Any:
    """What `module.Name` stands for. From Python, the thing itself may be given."""
    try:
        return pkgutil.resolve_name(target) if isinstance(target, str) else target
    except (ImportError, AttributeError, ValueError) as error:
        raise FlowUQError(
            f"{key} is {target}, which does not import: {error}. "
            "Give module.Class, with the module on PYTHONPATH."
        ) from None


def subclass(target: Any, key: str, base: type) -> Any:
    found = imported(target, key)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise FlowUQError(
            f"{key} is {target}. Make it a subclass of {base.__module__}.{base.__name__}."
        )
    return found


def instantiate(node: Any, key: str) -> Any:
    """`node`, with each mapping that has a `_target_` replaced by a call of it."""
    if isinstance(node, list | tuple):
        return [instantiate(item, key) for item in node]
    if not isinstance(node, Mapping):
        return node
    arguments = {name: instantiate(value, f"{key}.{name}") for name, value in node.items()}
    if (target := arguments.pop("_target_", None)) is None:
        return arguments
    make = imported(target, f"{key}._target_")
    try:
        return make(**arguments)
    except Exception as error:
        raise FlowUQError(f"{key} could not be made: {error}. Check its settings.") from error
