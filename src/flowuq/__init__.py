"""Fluid-flow surrogates with error bars that hold."""

import importlib
from typing import TYPE_CHECKING, Any

from flowuq.errors import FlowUQError

if TYPE_CHECKING:
    from flowuq.api import datamodule, fit, make_model, place_sensors
    from flowuq.datamodules.sources.read import read, read_readings
    from flowuq.holes.filling import fill
    from flowuq.inference.suggestions import suggest
    from flowuq.inference.surrogate import Surrogate, load
    from flowuq.polars.own_tunnel import adapt
    from flowuq.polars.prediction import polar

__all__ = [
    "FlowUQError",
    "Surrogate",
    "adapt",
    "datamodule",
    "fill",
    "fit",
    "load",
    "make_model",
    "place_sensors",
    "polar",
    "read",
    "read_readings",
    "suggest",
]

# Imported on first use, so that `import flowuq` does not wait for PyTorch.
_HOMES = {
    "datamodule": "flowuq.api",
    "fill": "flowuq.holes.filling",
    "fit": "flowuq.api",
    "make_model": "flowuq.api",
    "place_sensors": "flowuq.api",
    "polar": "flowuq.polars.prediction",
    "adapt": "flowuq.polars.own_tunnel",
    "read": "flowuq.datamodules.sources.read",
    "read_readings": "flowuq.datamodules.sources.read",
    "suggest": "flowuq.inference.suggestions",
    "Surrogate": "flowuq.inference.surrogate",
    "load": "flowuq.inference.surrogate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'flowuq' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
