"""A table with a row for each point: what text files and meshes are read as."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from flowuq.datamodules import coordinates
from flowuq.datamodules.readers.fields import names
from flowuq.datamodules.readers.fields.choices import Choices
from flowuq.datamodules.readers.fields.markers import markers_among
from flowuq.datamodules.readers.fields.variables import matches
from flowuq.datamodules.readers.tables import listed, split_unit


@dataclass(frozen=True, eq=False)
class Frame:
    table: pd.DataFrame
    time: float | None = None
    """From outside the table. A `time` column overrules it, and may hold many steps."""
    siblings: int = 1
    """How many frames its file holds."""
    axes: tuple[str, ...] = ()
    """The columns that locate a point, where the format fixes them."""
    vector: tuple[str, ...] = ()
    """Columns that are all exactly 0 where a vector was rejected."""
    rough_time: bool = False
    """Whether the time may be rounded so far that steps share one, or restart in a series."""
    blocks: Sequence[Any] = ()
    """The pyvista meshes whose nodes or cells the rows are."""


def fields_among(columns: Iterable[str]) -> list[str]:
    """Leave out the columns that only mark or count the points."""
    columns = list(columns)
    markers = markers_among(columns)
    return [name for name in columns if name not in markers and not names.is_counter(name)]


def is_on_cells(at_nodes: Iterable[str], on_cells: Iterable[str], choices: Choices) -> bool:
    """Whether a mesh is read at its cells' centres: if a chosen variable is only there.

    With none chosen, it is if the nodes hold no field.
    """
    nodal, centred = ([split_unit(name)[0] for name in part] for part in (at_nodes, on_cells))
    if any(matches(name, nodal + centred) for name in choices.variables):
        return any(matches(v, centred) and not matches(v, nodal) for v in choices.variables)
    only = [name for name in fields_among(centred) if name not in nodal]
    if not any(coordinates.direction(name) not in ("x", "y", "z") for name in fields_among(nodal)):
        return bool(only)
    if only:
        choices.note(f"The mesh also holds {listed(only)} on its cells. Choose one by its name.")
    return False
