"""Tables of parameters, and which run each row of a table is about."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.numerals import is_number
from flowuq.errors import FlowUQError

ParametersLike: TypeAlias = pd.DataFrame | pd.Series | Mapping[str, Any] | str | Path

_FILE = ("file", "filename")
_RUN = ("name", "case", "run", "trajectory", "id")


def given_parameters(table: ParametersLike) -> pd.DataFrame:
    """`read_parameters` of a file's name, or of anything that makes a table."""
    return read_parameters(Path(table) if isinstance(table, str | Path) else pd.DataFrame(table))


def read_parameters(source: Path | pd.DataFrame, files: Sequence[Path] = ()) -> pd.DataFrame:
    """The numeric columns, with a row for each run in the order of the data in `files`."""
    if isinstance(source, pd.DataFrame):
        origin, table = "The parameters", tables.without_totals(source, "The parameters")
    else:
        origin, table = str(source), tables.read_table(source)
    table = _in_order(table, files, origin)
    labels = (*_FILE, *_RUN, "index")
    columns = [c for c in tables.numeric_columns(table, origin) if tables.plain(c) not in labels]
    parameters = pd.DataFrame({column: tables.numbers(table, column, origin) for column in columns})
    parameters = parameters.dropna(axis="columns", how="all")
    if parameters.empty or all(map(is_number, parameters.columns)):
        raise FlowUQError(f"{origin} has no named column of numbers. Give one for each parameter.")
    if (missing := parameters.isna()).any(axis=None):
        row, position = np.argwhere(missing)[0]
        where = tables.row_name(table, row, origin)
        raise FlowUQError(f"{where} has no {parameters.columns[position]}. Fill it in.")
    return parameters


def rows_naming(cells: Sequence[object], files: Sequence[Path]) -> list[list[int]]:
    """For each file, the cells that name it.

    A cell may hold its path, its name with or without the ending, or what sets its path apart from
    the others': `slow` for run_slow/u.nc beside run_fast/u.nc, and 7 for case007.nc.
    """
    words = [re.findall(r"\d+(?:\.\d+)?|[^\W\d_]+|.", f.absolute().as_posix()) for f in files]
    start, end = _shared(words), _shared([own[::-1] for own in words])
    spellings = [
        {"".join(own[start : len(own) - end]), file.name, file.stem, file.parent.name}
        | {f"{file.parent.name}/{name}" for name in (file.name, file.stem)}
        for own, file in zip(words, files, strict=True)
    ]
    owners: dict[str, set[int]] = {}
    for index, names in enumerate(spellings):
        for name in names - {""}:
            owners.setdefault(_key(name), set()).add(index)
    found: list[list[int]] = [[] for _ in files]
    for row, cell in enumerate(cells):
        parts = PureWindowsPath(str(cell)).parts
        for name in "/".join(parts[-2:]), "".join(parts[-1:]):
            if len(owner := owners.get(_key(name), set())) == 1:
                found[min(owner)].append(row)
                break
    return found


def counted_order(cells: Sequence[object]) -> np.ndarray | None:
    """The rows in the order of their numbers, if those count from 0 or 1."""
    numbers = pd.to_numeric(pd.Series(cells, dtype=object), errors="coerce").to_numpy(float)
    offsets = set(np.sort(numbers) - np.arange(len(numbers)))
    return numbers.argsort() if offsets in ({0}, {1}) else None


def _in_order(table: pd.DataFrame, files: Sequence[Path], origin: str) -> pd.DataFrame:
    """By the column that names the files, or else one that numbers the runs, or else as given."""
    stated = tables.find_column(table, _FILE, origin)
    numeric = tables.numeric_columns(table, origin)
    texts = [c for c in table.columns if c != "" and c not in numeric] if len(files) > 1 else []
    for column in [stated] if stated is not None and files else texts:
        rows = rows_naming(table[tables.require_column(table, str(column), origin)], files)
        if column == stated or any(rows):
            for file, found in zip(files, rows, strict=True):
                if len(found) != 1:
                    raise FlowUQError(
                        f"{origin} has {len(found)} rows for {file.name} in its column {column}. "
                        "Give it one."
                    )
            return table.iloc[[found[0] for found in rows]]
    counters = [column for column in numeric if tables.plain(column) in _RUN]
    # Re100.nc and Re200.nc are named by the column Re. Other numbers could match by chance.
    in_names = [c for c in numeric if files and _is_in_name(str(c), files[0])]
    for column in counters + in_names if len(files) > 1 else []:
        rows = rows_naming(table[column], files)
        if all(len(found) == 1 for found in rows):
            return table.iloc[[found[0] for found in rows]]
    for column in counters:
        if (order := counted_order(table[column].tolist())) is not None:
            return table.iloc[order]
    return table


def _shared(words: list[list[str]]) -> int:
    """How many words all the lists begin with."""
    return len(list(takewhile(lambda same: len(set(same)) == 1, zip(*words, strict=False))))


def _is_in_name(heading: str, file: Path) -> bool:
    words = re.findall(r"[^\W\d_]+", f"{file.parent.name}/{file.stem}".casefold())
    return tables.split_unit(heading)[0].casefold() in words


def _key(name: str) -> str:
    try:
        return repr(float(name))
    except ValueError:
        return tables.plain(name)
