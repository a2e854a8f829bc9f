"""The classes from outside flowuq that a saved model may hold."""

import sys
from typing import Any

from flowuq.errors import FlowUQError


class Stored:
    """Marks a dataclass from outside flowuq that may be part of a saved model."""


def loaded_class(path: str, base: type) -> Any:
    """The subclass of `base` that a file names as `module:Class`, if its module is imported."""
    module_name, class_name = path.split(":")
    if (module := sys.modules.get(module_name)) is None:
        raise FlowUQError(
            f"This model needs the module {module_name}, which flowuq does not import on a file's "
            f"word. If you trust it, import it first, or pass --import {module_name}."
        )
    found = vars(module).get(class_name)
    if not (
        isinstance(found, type) and issubclass(found, base) and found.__module__ == module_name
    ):
        raise ValueError(f"{path} is not a class that can be stored")
    return found
