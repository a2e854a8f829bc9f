"""Gathers tables with a row for each point, one or more steps a file, into a dataset."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from flowuq.console import progress
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.fields import formats
from flowuq.datamodules.readers.fields.choices import Choices
from flowuq.datamodules.readers.fields.columns import Columns, Step
from flowuq.datamodules.readers.fields.points import Points
from flowuq.datamodules.snapshots import allocate, check_size


def gather(files: Sequence[Path], choices: Choices) -> xr.Dataset:
    """The chosen variables over ("time", *space): on a grid if the points form one."""
    origin = tables.listed(files, 1)
    frames = ((str(file), frame) for file in files for frame in formats.read_frames(file, choices))
    where, first = next(frames)
    columns = Columns.of(first, choices, where)
    opening = list(columns.steps(first, where))
    points = Points.of(opening, where)
    cells = math.prod(points.shape)

    def room(rows: int) -> np.ndarray:
        check_size(origin, rows, len(columns.fields) * cells)
        return allocate((len(columns.fields), rows, cells), np.dtype(float))

    later: Iterator[tuple[str, Step]] = (
        (file, step) for file, frame in frames for step in columns.steps(frame, file)
    )
    expected = len(opening) * first.siblings * len(files)
    values, stamps = room(expected), list[object]()
    with progress(f"Reading {origin}", expected) as done:
        for file, step in itertools.chain(((where, step) for step in opening), later):
            if (row := len(stamps)) == values.shape[1]:
                values, filled = room(2 * row), values
                values[:, :row] = filled
            values[:, row] = points.arranged(step, file, choices)
            stamps.append(step.time)
            done(row + 1)

    axes = [axis for axis, kept in zip(columns.axes, points.varying, strict=True) if kept]
    space = axes[::-1] if points.ticks else ["point"]
    places = points.ticks or list(points.positions[:, points.varying].T)
    dataset = xr.Dataset(attrs={"origin": origin, "axes": axes})
    for axis, place in zip(axes, places, strict=True):
        dataset.coords[axis] = (axis if points.ticks else "point", place, _unit(columns.axes[axis]))
    for block, (name, column) in zip(values, columns.fields.items(), strict=True):
        block = block[: len(stamps)].reshape(-1, *points.shape)
        dataset[name] = (("time", *space), block, _unit(column))
    if None in stamps or len(set(stamps)) == 1 < len(stamps):
        return dataset
    time = np.array(stamps)
    if first.rough_time and (time[1:] <= time[:-1]).any():
        choices.note(f"The time stamps of {origin} do not rise, so the files' order is used.")
        return dataset
    return dataset.assign_coords(time=time)


def _unit(heading: str) -> dict[str, str]:
    unit = tables.split_unit(heading)[1]
    return {"units": unit} if unit else {}
