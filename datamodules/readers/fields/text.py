"""Fields in text files: a row for each point, as PIV software and ParaView write, or a matrix."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.fields import names, tecplot
from flowuq.datamodules.readers.fields.choices import Choices, unnamed
from flowuq.datamodules.readers.numerals import is_missing, is_number
from flowuq.errors import FlowUQError

_MOST_COLUMNS = 8
"""Without a header, a wider file is a matrix of values and not a list of points."""
_DAVIS_COLUMNS = {3: "x y value", 4: "x y u v", 5: "x y u v w", 6: "x y z u v w"}
_USUAL = ("x", "y", "z", "lat", "lon", "Points:0", "Points:1", "Points_0", "Points_1")


def read_frame(path: Path, choices: Choices) -> pd.DataFrame:
    """A row for each point, and a column for each coordinate and variable."""
    text = _text(path)
    if tecplot.is_tecplot(text):
        return tecplot.parse(text, str(path))
    if text.startswith("#DaVis"):
        text = _davis_header(text, path) + text[text.find("\n") :]
    elif width := _headless_width(text):
        return _parse_headless(text, width, str(path))
    expected = [*_USUAL, *choices.coordinates, *choices.variables]
    return tables.parse_table(text, str(path), expected, as_numbers=True)


def is_matrix(path: Path, choices: Choices) -> bool:
    by_column = any(not name.lower().endswith(".npy") for name in choices.coordinates)
    width = _headless_width(_text(path))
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
    text = tables.read_text(path, errors="replace")
    if "\0" in text[:4096]:
        raise FlowUQError(f"{path} is binary or UTF-16, not UTF-8 text. Export it as ASCII.")
    return text


def _cells(line: str) -> list[str]:
    cells = re.split(_separator(line).replace(" ", r"\s+"), line.strip())
    return [cell.strip('" ') for cell in cells]


def _separator(line: str) -> str:
    spaced = re.search(r"[^\s,]\s+[^\s,]", line)
    return ";" if ";" in line else "," if "," in line and not spaced else " "


def _first_row(text: str) -> re.Match[str] | None:
    """The first line that is not blank or a comment. #N/A and #DIV/0! start no comment."""
    return re.search(r"^[ \t]*([^#%\s]|#N/A|#[A-Z/0]+[!?]).*", text, re.MULTILINE)


def _headless_width(text: str) -> int:
    """Columns of a file that starts with numbers, below any comments that name no coordinate."""
    if not (row := _first_row(text)):
        return 0
    comments = re.split(r"[\s,;#%\[(]+", text[: row.start()])
    cells = _cells(row[0])
    numeric = 2 * sum(is_number(c) or is_missing(c) for c in cells) > len(cells)
    return len(cells) if numeric and not any(map(names.axis_name, comments)) else 0


def _parse_headless(text: str, width: int, origin: str) -> pd.DataFrame:
    if not (width and (row := _first_row(text))):
        raise FlowUQError(f"{origin} is not all numbers, as the other files are. Leave it out.")
    columns = [f"column{number + 1}" for number in range(width)]
    header = _separator(row[0]).join(columns)
    above = text.count("\n", 0, row.start())
    headed = f"{header}\n{text[row.start() :]}"
    return tables.parse_table(headed, origin, columns, first_line=above, as_numbers=True)


def _davis_header(text: str, path: Path) -> str:
    """Column names for LaVision's export, whose first line lists quantities with their units."""
    line, _, rest = text.partition("\n")
    units = re.findall(r'"([^"]*)"', line)[1::2] or [""]
    row = rest.lstrip().partition("\n")[0]
    if not (columns := _DAVIS_COLUMNS.get(width := len(_cells(row)))):
        raise FlowUQError(
            f"{path} starts as DaVis's export does, but its rows have {width} cells, not 3 to 6. "
            "Export it again, with tabs between the numbers."
        )
    headings = (f"{name} [{units[0] if name in 'xyz' else units[-1]}]" for name in columns.split())
    return _separator(row).join(headings)
