"""Fields in text files: a row for each point, as PIV software and ParaView write, or a matrix."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from flowuq.datamodules import coordinates
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.fields.choices import Choices, unnamed
from flowuq.datamodules.readers.fields.formats import tecplot, vendors
from flowuq.datamodules.readers.fields.frame import Frame
from flowuq.datamodules.readers.numerals import is_missing, is_number
from flowuq.errors import FlowUQError

_MOST_COLUMNS = 8
"""Without a header, a wider file is a matrix of values and not a list of points."""
_USUAL = ("x", "y", "z", "lat", "lon", "Points:0", "Points:1", "Points_0", "Points_1")


def read_frames(path: Path, choices: Choices) -> Iterator[Frame]:
    """A row for each point, and a column for each coordinate and variable."""
    text, origin = _text(path), str(path)
    if tecplot.is_tecplot(text):
        frames = tecplot.parse(text, origin, choices)
    elif width := _headless_width(plain := vendors.plain_table(text, origin)):
        frames = [Frame(_parse_headless(plain, width, origin))]
    else:
        expected = [*_USUAL, *choices.coordinates, *choices.variables]
        frames = [Frame(tables.parse_table(plain, origin, expected, as_numbers=True))]
    if len(frames) == 1 and (time := vendors.time_stamp(text)) is not None:
        frames = [replace(frames[0], time=time, rough_time=True)]
    for frame in frames:
        table = _without_copies(frame.table)
        yield replace(frame, table=table, vector=vendors.davis_vector(text, table.columns))


def is_matrix(path: Path, choices: Choices) -> bool:
    by_column = any(not name.lower().endswith(".npy") for name in choices.coordinates)
    text = _text(path)
    width = 0 if text.startswith("#DaVis") else _headless_width(text)
    as_array = choices.time_dim is not None or choices.one_step
    return not by_column and width > (0 if as_array else _MOST_COLUMNS)


def open_matrix(path: Path) -> xr.Dataset:
    text = _text(path)
    table = _parse_headless(text, _headless_width(text), str(path))
    columns = [tables.numbers(table, column, str(path), finite=False) for column in table]
    matrix = (unnamed("data", 2), np.stack(columns, axis=1))
    return xr.Dataset({"data": matrix}, attrs={"origin": str(path), "nameless": True})


def _text(path: Path) -> str:
    # Instruments write µ and ° in old code pages. Such a unit is lost, but no number is.
    return tables.read_text(path, errors="replace")


def _without_copies(table: pd.DataFrame) -> pd.DataFrame:
    """Fluent writes the coordinates again if they are among the quantities to export."""
    headings = list(table.columns)
    kept = [
        at
        for at, heading in enumerate(headings)
        if (first := headings.index(heading)) == at
        or not table.iloc[:, at].equals(table.iloc[:, first])
    ]
    return table if len(kept) == len(headings) else table.iloc[:, kept]


def _first_row(text: str) -> re.Match[str] | None:
    """The first line that is not blank or a comment. #N/A and #DIV/0! start no comment."""
    return re.search(r"^[ \t]*([^#%\s]|#N/A|#[A-Z/0]+[!?]).*", text, re.MULTILINE)


def _headless_width(text: str) -> int:
    """Columns of a file that starts with numbers, below any comments that name no coordinate."""
    if not (row := _first_row(text)):
        return 0
    comments = re.split(r"[\s,;#%\[(]+", text[: row.start()])
    cells = vendors.cells(row[0])
    numeric = 2 * sum(is_number(c) or is_missing(c) for c in cells) > len(cells)
    return len(cells) if numeric and not any(map(coordinates.axis_name, comments)) else 0


def _parse_headless(text: str, width: int, origin: str) -> pd.DataFrame:
    if not (width and (row := _first_row(text))):
        raise FlowUQError(f"{origin} is not all numbers, as the other files are. Leave it out.")
    columns = [f"column{number + 1}" for number in range(width)]
    header = vendors.separator(row[0]).join(columns)
    above = text.count("\n", 0, row.start())
    headed = f"{header}\n{text[row.start() :]}"
    return tables.parse_table(headed, origin, columns, first_line=above, as_numbers=True)
