"""Gathers tables with a row for each point, one or more steps a file, into a dataset."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from flowuq.commands.console import progress
from flowuq.datamodules import times
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.fields import formats, names, text, variables, vtk
from flowuq.datamodules.readers.fields.choices import Choices
from flowuq.datamodules.readers.fields.series import same_places
from flowuq.datamodules.snapshots import allocate, check_size
from flowuq.errors import FlowUQError

_VALIDITY = ("isValid", "CHC", "vtkValidPointMask")
"""Columns in which DaVis, TSI Insight and ParaView mark a good value with a positive number."""
_COUNTERS = {"i", "j", "id", "index", "pointid", "nodenumber", "cellnumber"}


def gather(files: Sequence[Path], choices: Choices) -> xr.Dataset:
    """The chosen variables over ("time", *space): on a grid if the points form one."""
    origin, time = tables.listed(files, 1), None
    if files[0].suffix.lower() == ".pvd":
        collections = [vtk.read_collection(file) for file in files]
        files = [file for listed, _ in collections for file in listed]
        time = np.concatenate([stamps for _, stamps in collections])
    table = _read(files[0], choices)
    columns = _Columns.of(table, choices, str(files[0]))
    opening = list(columns.steps(table, str(files[0])))
    points = _Points.of(np.concatenate([step.positions for step in opening]), len(opening))
    rows, cells = len(opening) * len(files), math.prod(points.shape)
    check_size(origin, rows, len(columns.fields) * cells)

    values = allocate((len(columns.fields), rows, cells), np.dtype(float))
    stamps: list[object] = []
    with progress(f"Reading {origin}", len(files)) as advance:
        for number, file in enumerate(files):
            steps = list(columns.steps(_read(file, choices), str(file))) if number else opening
            if len(steps) != len(opening):
                raise FlowUQError(
                    f"{file} holds {len(steps)} steps, but {files[0]} holds {len(opening)}. "
                    "Export one file for each step."
                )
            for step in steps:
                values[:, len(stamps)] = points.arranged(step, file, files[0])
                stamps.append(step.time)
            advance(number + 1)

    if time is None and None not in stamps and (rows == 1 or len(set(stamps)) > 1):
        time = np.array(stamps)
    axes = [axis for axis, kept in zip(columns.axes, points.varying, strict=True) if kept]
    space = axes[::-1] if points.ticks else ["point"]
    places = points.ticks or list(points.positions[:, points.varying].T)
    dataset = xr.Dataset(attrs={"origin": origin, "axes": axes})
    for axis, place in zip(axes, places, strict=True):
        dataset.coords[axis] = (axis if points.ticks else "point", place, _unit(columns.axes[axis]))
    for block, (name, column) in zip(values, columns.fields.items(), strict=True):
        dataset[name] = (("time", *space), block.reshape(rows, *points.shape), _unit(column))
    return dataset if time is None else dataset.assign_coords(time=time)


def _read(path: Path, choices: Choices) -> pd.DataFrame:
    reader = vtk if formats.suffix(path) in formats.VTK_SUFFIXES else text
    return reader.read_frame(path, choices)


def _unit(column: Hashable) -> dict[str, str]:
    unit = tables.split_unit(str(column))[1]
    return {"units": unit} if unit else {}


@dataclass(frozen=True, eq=False)
class _Step:
    time: object
    positions: np.ndarray
    """(points, axes)"""
    values: np.ndarray
    """(variables, points)"""


@dataclass(frozen=True)
class _Columns:
    """Which column of the files holds what."""

    axes: dict[str, str]
    fields: dict[str, str]
    time: str | None

    @classmethod
    def of(cls, table: pd.DataFrame, choices: Choices, origin: str) -> "_Columns":
        headings = {tables.split_unit(str(column))[0]: str(column) for column in table.columns}
        clocks = [name for name in headings if names.is_time_name(name)]
        clocks.sort(key=lambda name: name.casefold() != "time")
        if choices.time_dim is not None:
            clocks = variables.matches(str(choices.time_dim), list(headings)) or clocks
        numeric = {tables.split_unit(str(c))[0] for c in tables.numeric_columns(table, origin)}
        known = [name for name in headings if name in numeric and name not in clocks]

        chosen = [variables.matches(name, known) for name in choices.coordinates]
        located = [name for found in chosen for name in found]
        if not chosen:
            located = [name for name in known if names.axis_name(name)]
            located.sort(key=lambda name: str(names.axis_name(name)))
        axes = {names.axis_name(name) or name: headings[name] for name in located}
        if not all(chosen) or not 1 <= len(axes) <= 3 or len(axes) < len(located):
            finding = f"{origin} has the columns {tables.listed(headings)}. Which locate a point?"
            raise choices.ask(finding, "coords", [known[:2]])

        known = [name for name in known if name not in located]
        unlikely = _COUNTERS | {tables.plain(name) for name in _VALIDITY}
        likely = [name for name in known if tables.plain(name) not in unlikely]
        found = variables.choose(likely, known, choices, origin).values()
        fields = {name: headings[name] for name in found}
        return cls(axes, fields, headings[clocks[0]] if clocks else None)

    def steps(self, table: pd.DataFrame, origin: str) -> Iterator[_Step]:
        def read(headings: dict[str, str], finite: bool) -> np.ndarray:
            found = [tables.require_column(table, name, origin) for name in headings.values()]
            return np.stack([tables.numbers(table, column, origin, finite) for column in found])

        positions, values = read(self.axes, finite=True).T, read(self.fields, finite=False)
        if (lost := np.isnan(positions).any(axis=1)).any():
            where = tables.row_name(table, int(lost.argmax()), origin)
            raise FlowUQError(f"{where} lacks a coordinate. Fill it in, or remove the row.")
        if (validity := tables.find_column(table, _VALIDITY, origin)) is not None:
            values[:, tables.numbers(table, validity, origin) <= 0] = np.nan
        if self.time is None:
            yield _Step(None, positions, values)
            return
        cells = table[tables.require_column(table, self.time, origin)]
        firsts, stamps = ~cells.duplicated(), pd.factorize(cells, use_na_sentinel=False)[0]
        time = times.parse_times(cells[firsts], origin)[stamps]
        order = np.argsort(time, kind="stable")
        for rows in np.split(order, np.flatnonzero(time[order][1:] != time[order][:-1]) + 1):
            yield _Step(time[rows[0]], positions[rows], values[:, rows])


@dataclass(frozen=True, eq=False)
class _Points:
    """The points of the first file, which every step must keep to."""

    positions: np.ndarray
    """(points, axes)"""
    varying: np.ndarray
    """(axes,) boolean. A slice through a volume has a coordinate that does not vary."""
    ticks: list[np.ndarray]
    """The values of each varying axis, rising, if the points fill most of a grid."""

    @classmethod
    def of(cls, positions: np.ndarray, steps: int) -> "_Points":
        if steps > 1:
            positions = positions[np.sort(np.unique(positions, axis=0, return_index=True)[1])]
        varying = np.ptp(positions, axis=0) > 1e-9 * np.ptp(positions, axis=0).max()
        varying[0] |= not varying.any()
        ticks = [np.unique(axis) for axis in positions[:, varying].T]
        cells = math.prod(map(len, ticks))
        distinct = len(np.unique(positions, axis=0)) == len(positions)
        return cls(positions, varying, ticks if distinct and cells < 2 * len(positions) else [])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.ticks[::-1])) or (len(self.positions),)

    def arranged(self, step: _Step, file: Path, first: Path) -> np.ndarray:
        """A step's values in the order of `shape`, NaN at any point of a grid that it lacks."""
        if self.ticks:
            given = step.positions[:, self.varying].T
            at = [
                np.searchsorted((t[1:] + t[:-1]) / 2, g)
                for t, g in zip(self.ticks, given, strict=True)
            ]
            cells = np.ravel_multi_index(at[::-1], self.shape)
            snapped = np.stack([t[index] for t, index in zip(self.ticks, at, strict=True)])
            if same_places(snapped, given) and np.bincount(cells).max() == 1:
                values = np.full((len(step.values), math.prod(self.shape)), np.nan)
                values[:, cells] = step.values
                return values
        elif same_places(self.positions, step.positions):
            return step.values
        elif self.positions.shape == step.positions.shape:
            ours, theirs = np.lexsort(self.positions.T), np.lexsort(step.positions.T)
            if same_places(self.positions[ours], step.positions[theirs]):
                return step.values[:, theirs[ours.argsort()]]
        raise FlowUQError(
            f"{file}: its {len(step.positions)} points are not the {len(self.positions)} of "
            f"{first}. Export every step on the same points."
        )
