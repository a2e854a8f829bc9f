"""The user's own snapshots."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import StrictInt

from flowuq.datamodules import times
from flowuq.datamodules.layout import Layout
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.numerals import is_number
from flowuq.datamodules.readers.readings import read_measured
from flowuq.datamodules.snapshots import Snapshots, Source, Symmetries
from flowuq.errors import FlowUQError

_LABELS = ("file", "name", "case", "run", "trajectory", "id", "index")


@dataclass(frozen=True)
class File(Source):
    path: str | None
    variable: str | list[str] | None
    time_dim: StrictInt | str | None
    coords: str | list[str] | None
    mask: str | None
    missing: float | list[float] | Literal["none"] | None
    sensor_variable: str | list[str] | None
    readings: str | None
    trajectories: StrictInt | str | None
    parameters: str | None
    symmetries: Symmetries

    def __post_init__(self) -> None:
        if not self.path:
            raise FlowUQError(
                "dataset=file needs data. Set dataset.path to a file, folder or glob."
            )

    def load(self, asked_as: Literal["key", "option", "argument"] = "key") -> Snapshots:
        """`asked_as` is how questions spell the keys."""
        from flowuq.datamodules.readers import fields as readers

        path = str(self.path)
        parameters = None
        if self.parameters:
            parameters = _read_parameters(Path(self.parameters), readers.data_files(path))
        steady = parameters is not None and self.trajectories is None
        cases = len(parameters) if parameters is not None and steady else None
        choices = readers.Choices(
            self.variable,
            self.time_dim,
            self.coords,
            self.trajectories,
            cases,
            asked_as=asked_as,
            missing=self.missing,
        )
        mask = partial(readers.read_mask, self.mask) if self.mask else None
        snapshots = readers.read_fields(path, choices, mask)
        rows = len(snapshots.time)
        check_symmetries(self.symmetries, snapshots.layout)

        runs = 1 if snapshots.trajectory is None else int(snapshots.trajectory[-1]) + 1
        if parameters is not None and len(parameters) != runs:
            raise FlowUQError(
                f"{self.parameters} has {len(parameters)} rows, but {path} has {runs} "
                + (
                    "snapshots. Give a row for each, or say what makes a run with "
                    "dataset.trajectories=files or a dimension's name."
                    if steady
                    else "trajectories. Give a row for each."
                )
            )
        sensed = None
        if self.sensor_variable and self.sensor_variable != self.variable:
            sensed = readers.read_fields(
                path, replace(choices, variable=self.sensor_variable), mask
            )
            if not np.array_equal(sensed.time, snapshots.time):
                raise FlowUQError(
                    f"{path}: {tables.listed(sensed.layout.variables)} is not at the same times as "
                    f"{tables.listed(snapshots.layout.variables)}. Choose another sensor_variable."
                )
        measured = None
        if self.readings:
            counted = np.array_equal(snapshots.time, np.arange(rows))
            time = None if counted or runs > 1 else snapshots.time
            measured = read_measured(Path(self.readings), time, rows, self.missing)
        return replace(
            snapshots,
            parameters=parameters,
            symmetries=self.symmetries,
            sensed=sensed,
            measured=measured,
        )


def _read_parameters(path: Path, files: list[Path]) -> pd.DataFrame:
    """The numeric columns, a row for each case. A `file` column ties rows to `files`."""
    origin, table = str(path), tables.read_table(path)
    if (column := tables.find_column(table, ("file", "filename"), origin)) is not None:
        named = [Path(cell).name for cell in table[column]]
        rows = [[row for row, name in enumerate(named) if name in (f.name, f.stem)] for f in files]
        for file, found in zip(files, rows, strict=True):
            if len(found) != 1:
                raise FlowUQError(f"{origin} has {len(found)} rows for {file.name}. Give it one.")
        table = table.iloc[[found[0] for found in rows]]
    columns = [c for c in tables.numeric_columns(table, origin) if tables.plain(c) not in _LABELS]
    parameters = pd.DataFrame({column: tables.numbers(table, column, origin) for column in columns})
    parameters = parameters.dropna(axis="columns", how="all")
    if parameters.empty or all(map(is_number, parameters.columns)):
        raise FlowUQError(f"{origin} has no named column of numbers. Give one for each parameter.")
    if (missing := parameters.isna()).any(axis=None):
        row, position = np.argwhere(missing)[0]
        where = tables.row_name(table, row, origin)
        raise FlowUQError(f"{where} has no {parameters.columns[position]}. Fill it in.")
    return parameters


def check_symmetries(symmetries: Symmetries, layout: Layout) -> None:
    grid = [dim for dim in layout.space if dim in layout.axes]
    for key, dims in vars(symmetries).items():
        for dim in dims:
            if dim not in grid or not times.is_even(np.sort(layout.valid[dim].values)):
                raise FlowUQError(
                    f"dataset.symmetries.{key} names {dim}, which is not an evenly spaced "
                    f"dimension of a grid. The data is over {tables.listed(layout.space)}."
                )
    sizes = [layout.valid.sizes[dim] for dim in set(symmetries.rotations)]
    if sizes and (len(sizes) != 2 or sizes[0] != sizes[1]):
        raise FlowUQError("dataset.symmetries.rotations needs two dimensions of the same length.")
    if len(layout.variables) > 1 and (symmetries.reflections or symmetries.rotations):
        raise FlowUQError(
            f"Reflections and rotations move values without turning them, which is wrong if "
            f"{tables.listed(layout.variables)} form a vector. Use them with one scalar variable."
        )
