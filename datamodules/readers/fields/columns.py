"""Which column of a table of points holds what."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from flowuq.datamodules import coordinates
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.dates import parse_times
from flowuq.datamodules.readers.fields import markers, names, variables
from flowuq.datamodules.readers.fields.choices import Choices
from flowuq.datamodules.readers.fields.frame import Frame, fields_among
from flowuq.datamodules.readers.numerals import is_missing, is_number
from flowuq.errors import FlowUQError


@dataclass(frozen=True, eq=False)
class Step:
    time: object
    positions: np.ndarray
    """(points, axes)"""
    values: np.ndarray
    """(variables, points)"""


@dataclass(frozen=True)
class Columns:
    """Each mapping is from flowuq's name to the heading in the files."""

    axes: dict[str, str]
    fields: dict[str, str]
    marks: dict[str, str]
    kinds: dict[str, markers.Marker]
    time: str | None
    choices: Choices

    @classmethod
    def of(cls, frame: Frame, choices: Choices, origin: str) -> "Columns":
        headings = _headings(frame.table)
        clocks = [name for name in headings if _is_clock(frame, name, headings[name])]
        clocks.sort(key=lambda name: name.casefold() != "time")
        if choices.time_dim is not None:
            clocks = variables.matches(str(choices.time_dim), list(headings)) or clocks
        numeric = set(map(str, tables.numeric_columns(frame.table, origin)))
        known = [name for name in headings if headings[name] in numeric and name not in clocks]

        located, spare = _located(frame, headings, known, choices, origin)
        axes = {coordinates.axis_name(name) or name: headings[name] for name in located}
        known = [name for name in known if name not in located]
        likely = [name for name in fields_among([*located, *known]) if name not in located + spare]
        likely = likely or [name for name in known if "mask" in name.casefold()]
        found = variables.choose(likely, known, choices, origin).values()
        if lacking := [name for name in found if name in axes]:
            raise FlowUQError(f"{origin}: {lacking[0]} names a coordinate too. Choose another.")
        fields = {name: headings[name] for name in found}
        kinds = markers.markers_among(headings)
        kinds = {name: kind for name, kind in kinds.items() if name not in [*fields, *located]}
        marks = {name: headings[name] for name in kinds}
        return cls(axes, fields, marks, kinds, headings[clocks[0]] if clocks else None, choices)

    def steps(self, frame: Frame, origin: str) -> Iterator[Step]:
        table = frame.table

        def read(headings: list[str], finite: bool = False) -> np.ndarray:
            found = [tables.require_column(table, name, origin) for name in headings]
            return np.stack([tables.numbers(table, column, origin, finite) for column in found])

        positions = read([*self.axes.values()], finite=True).T
        values = read([*self.fields.values()])
        if (lost := np.isnan(positions).any(axis=1)).any():
            where = tables.row_name(table, int(lost.argmax()), origin)
            raise FlowUQError(f"{where} lacks a coordinate. Fill it in, or remove the row.")
        marks = {name: self._marks(table, name, origin) for name in self.marks}
        rules = markers.rules_for(self.kinds, lambda name: (marks[name], values))
        bad = {f"{name} marks them": rule(marks[name]) for name, rule in rules}
        if frame.vector:
            bad["the vector is exactly 0"] = markers.is_zero_vector(read([*frame.vector]))
        for reason, rows in bad.items():
            if rows.any():
                self.choices.note(f"Values count as missing where {reason}.")
                values[:, rows] = np.nan
        if self.time is None:
            yield Step(frame.time, positions, values)
            return
        cells = table[tables.require_column(table, self.time, origin)]
        firsts, stamps = ~cells.duplicated(), pd.factorize(cells, use_na_sentinel=False)[0]
        time = parse_times(cells[firsts], origin)[stamps]
        order = np.argsort(time, kind="stable")
        for rows in np.split(order, np.flatnonzero(time[order][1:] != time[order][:-1]) + 1):
            yield Step(time[rows[0]], positions[rows], values[:, rows])

    def _marks(self, table: pd.DataFrame, name: str, origin: str) -> np.ndarray:
        """A marker's column. Words become the numbers that mean the same to its rule."""
        column = tables.require_column(table, self.marks[name], origin)
        first = table[column].iloc[0]
        if not isinstance(first, str) or is_number(first) or is_missing(first):
            return tables.numbers(table, column, origin, finite=False)
        words, rule = table[column].str.casefold(), self.kinds[name].rule
        if words.isin(["true", "false"]).all():
            return (words == "true").to_numpy(float)
        good = words.isin(markers.GOOD_WORDS).to_numpy()
        if rule is None or not good.any():
            return np.full(len(table), np.nan)
        return (good if rule(np.zeros(1))[0] else ~good).astype(float)


def _is_clock(frame: Frame, name: str, heading: str) -> bool:
    """Whether a column holds times. A `t` that differs from point to point is a temperature."""
    if frame.axes or not names.is_time_name(name):
        return False
    distinct = len(pd.unique(frame.table[heading].to_numpy().ravel()))
    return name.casefold() == "time" or (frame.time is None and 2 * distinct <= len(frame.table))


def _headings(table: pd.DataFrame) -> dict[str, str]:
    """Each heading by its name. Of two with one name, the lesser is known with its unit."""
    split = {str(column): _split(str(column)) for column in table.columns}
    best: dict[str, str] = {}
    for heading in sorted(split, key=lambda each: -coordinates.rank(split[each][1])):
        best.setdefault(split[heading][0], heading)
    return {
        name if best[name] == heading else f"{name} [{unit}]": heading
        for heading, (name, unit) in split.items()
    }


def _split(heading: str) -> tuple[str, str]:
    """Dantec writes the unit twice: `x (mm)[mm]`."""
    name, unit = tables.split_unit(heading)
    return name.removesuffix(f"({unit})").strip() or name, unit


def _located(
    frame: Frame, headings: dict[str, str], known: list[str], choices: Choices, origin: str
) -> tuple[list[str], list[str]]:
    """The names that locate a point, and those of other coordinates, such as indices."""
    wanted = {name for each in choices.variables for name in variables.matches(each, known)}
    kinds = {name: coordinates.direction(_split(headings[name])[0]) for name in known}
    named = list(frame.axes) or [name for name in known if kinds[name] and name not in wanted]
    by_heading = {heading: [name] for name, heading in headings.items() if name in known}
    chosen = [variables.matches(c, known) or by_heading.get(c, []) for c in choices.coordinates]
    located = [name for found in chosen for name in found]
    if not chosen:
        ranks = {name: coordinates.rank(_split(headings[name])[1]) for name in named}
        located = [
            name
            for name in named
            if ranks[name] == max(ranks[other] for other in named if kinds[other] == kinds[name])
            and name == _split(headings[name])[0]
        ]
        located.sort(key=lambda name: str(coordinates.axis_name(name)))
    distinct = {coordinates.axis_name(name) or name for name in located}
    if not chosen:
        distinct = {str(kinds[name]) for name in located}
    if not all(chosen) or not 1 <= len(located) <= 3 or len(distinct) < len(located):
        finding = f"{origin} has the columns {tables.listed(headings)}. Which locate a point?"
        raise choices.ask(finding, "coords", [(named if len(named) > 1 else known)[:2]])
    return located, [name for name in named if kinds[name] in {kinds[each] for each in located}]
