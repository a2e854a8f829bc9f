"""Sensors: their names, the points they read, and the file that lists them."""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from flowuq.console import note
from flowuq.datamodules import coordinates, geometry
from flowuq.datamodules.layout import Layout
from flowuq.datamodules.readers import tables
from flowuq.datamodules.snapshots import Snapshots
from flowuq.errors import FlowUQError

_NAME = ("name", "sensor", "sensor name", "id", "sensor id", "station", "label")
_LENGTHS = {"µm", "um", "mm", "cm", "m", "km", "in", "ft", "px"}
NOWHERE = -1
"""The column of a sensor that has recorded readings and no place in the field."""


@dataclass(frozen=True, eq=False)
class Sensors:
    names: tuple[str, ...]
    columns: np.ndarray
    """(sensors,) indices into a layout's columns."""

    @classmethod
    def recorded(cls, measured: pd.DataFrame) -> "Sensors":
        """One for each column of recorded readings."""
        names = tuple(tables.name_and_unit(str(column))[0] for column in measured)
        note(f"Taking {tables.listed(names)} as the sensors. To use only some, list those.")
        return cls(names, np.full(len(names), NOWHERE))

    def table(self, layout: Layout) -> pd.DataFrame:
        """The name, a column for each axis, and the variable where there are several."""
        table = pd.DataFrame(layout.positions[self.columns], columns=list(layout.axes))
        table[self.columns == NOWHERE] = np.nan
        table.insert(0, "name", list(self.names))
        if len(layout.variables) > 1:
            table["variable"] = np.array(layout.variables)[layout.variable_index[self.columns]]
        return table

    def units(self, snapshots: Snapshots) -> tuple[str, ...]:
        """Each sensor's, from the recorded readings or else the field; empty where unknown."""
        if snapshots.measured is None:
            layout = snapshots.readable.layout
            return tuple(layout.units[index] for index in layout.variable_index[self.columns])
        headings = (tables.find_column(snapshots.measured, n, "The readings") for n in self.names)
        return tuple("" if h in self.names else tables.split_unit(str(h))[1] for h in headings)


NO_SENSORS = Sensors((), np.zeros(0, dtype=int))


def read_places(path: Path, layout: Layout) -> pd.DataFrame:
    """A table with a column for each of the layout's axes."""
    expected = [*_NAME, *(name for axis in layout.axes for name in spellings(layout, axis))]
    return tables.read_table(Path(path), expected)


def read_sensors(path: Path, layout: Layout) -> Sensors:
    return locate(read_places(path, layout), layout, str(path))


def write_sensors(path: Path, sensors: Sensors, layout: Layout) -> None:
    tables.write_table(Path(path), sensors.table(layout))


def locate(table: pd.DataFrame, layout: Layout, origin: str) -> Sensors:
    """Snap each row of `table` to the nearest valid point. `origin` names the table in messages.

    A sensor reads the first variable unless a `variable` column names another.
    """
    table = tables.without_totals(table, origin)
    if table.empty:
        raise FlowUQError(f"{origin} lists no sensors. Give it at least one.")
    positions, names, variables = listed_places(table, layout, origin)
    placed: dict[int, str] = {}
    for row, position in enumerate(positions):
        where, name = tables.row_name(table, row, origin), names[row] or f"s{row}"
        if name in placed.values() or tables.plain(name) == "time":
            raise FlowUQError(f"{where}: the name {name} is taken. Give this sensor another.")
        readable = layout.variable_index == variable_named(layout, variables[row], where)
        column = int(np.where(readable, geometry.distances(layout, position), np.inf).argmin())
        nearest = spelled(layout, layout.positions[column])
        if not geometry.is_near(layout, position, column):
            raise FlowUQError(
                f"{where}: sensor {name} at {spelled(layout, position)} is outside the domain or "
                f"deep in a masked region; the nearest valid point is {nearest}. "
                "Check its coordinates and their units."
            )
        if column in placed:
            raise FlowUQError(
                f"{where}: sensors {placed[column]} and {name} both fall on the point {nearest}. "
                "Move or remove one."
            )
        placed[column] = name
    return Sensors(tuple(placed.values()), np.array(list(placed)))


def listed_places(
    table: pd.DataFrame, layout: Layout, origin: str
) -> tuple[np.ndarray, list[str], list[str]]:
    """The (rows, axes) positions in a table, and each row's name and variable, or ""."""
    positions = np.stack([_checked_coordinate(table, layout, a, origin) for a in layout.axes], 1)
    names, variables = (tables.find_column(table, each, origin) for each in (_NAME, "variable"))
    return positions, texts(table, names), texts(table, variables)


def spellings(layout: Layout, axis: str) -> tuple[str, ...]:
    kind = coordinates.compass(layout.valid[axis])
    return (axis, *{"lat": coordinates.LATITUDE, "lon": coordinates.LONGITUDE, None: ()}[kind])


def coordinate(table: pd.DataFrame, layout: Layout, axis: str, origin: str) -> np.ndarray:
    """The table's column for one of the layout's axes, (rows,), NaN where a cell is empty."""
    column = tables.require_column(table, spellings(layout, axis), origin)
    given, own = tables.split_unit(str(column))[1], str(layout.valid[axis].attrs.get("units"))
    if given != own and {given, own} <= _LENGTHS:
        raise FlowUQError(f"{origin} gives {axis} in {given}, but the data has {own}. Convert it.")
    return tables.numbers(table, column, origin)


def _checked_coordinate(table: pd.DataFrame, layout: Layout, axis: str, origin: str) -> np.ndarray:
    column = tables.require_column(table, spellings(layout, axis), origin)
    values = coordinate(table, layout, axis, origin)
    if (missing := np.isnan(values)).any():
        where = tables.row_name(table, int(missing.argmax()), origin)
        raise FlowUQError(f"{where} has no {column}. Fill it in, or remove the row.")
    limit = {"lat": 90, "lon": 720, None: 1e100}[coordinates.compass(layout.valid[axis])]
    if (beyond := np.abs(values) > limit).any():
        where = tables.row_name(table, int(beyond.argmax()), origin)
        raise FlowUQError(
            f"{where}: {column} is {values[beyond][0]:g}, outside ±{limit:g}. "
            "Check that the columns are not swapped."
        )
    return values


def texts(table: pd.DataFrame, column: Hashable | None) -> list[str]:
    cells = [None] * len(table) if column is None else table[column]
    return ["" if pd.isna(cell) else " ".join(str(cell).split()) for cell in cells]


def variable_named(layout: Layout, name: str, where: str) -> int:
    for spelling in str, tables.plain:
        known = [spelling(variable) for variable in layout.variables]
        if spelling(name) in known:
            return known.index(spelling(name))
    if name:
        raise FlowUQError(
            f"{where}: the variable is {name}, but the data has "
            f"{tables.listed(layout.variables)}. Name one of those."
        )
    return 0


def spelled(layout: Layout, position: np.ndarray) -> str:
    return ", ".join(f"{axis}={at:g}" for axis, at in zip(layout.axes, position, strict=True))
