"""Tables of text as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from flowuq.console import note
from flowuq.datamodules import units
from flowuq.datamodules.readers import spreadsheets
from flowuq.datamodules.readers.numerals import (
    decimal_marks,
    is_missing,
    is_number,
    number,
    plain_numbers,
)
from flowuq.errors import FlowUQError
from flowuq.files.atomic import replacing

MAX_TABLE_BYTES = 2**28

# In order of preference. A space stands for any run of spaces and tabs.
_SEPARATORS = "\t;,| "
_HEADER_LINES = 100
_UNIT = re.compile(r"(.+?)\s*[\[(]([^\[\]]*)[\])]")
_BRACKETED = re.compile(r"\[.*\]|\(\D.*\)")
_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum(me)?|gesamt|mean|average|avg)\W*", re.IGNORECASE)
_STATISTIC = re.compile(
    r"(min(imum)?|max(imum)?|median|st\.? ?d\.? ?(d?ev)?|count)\W*", re.IGNORECASE
)
_FORMULA = re.compile(r"['=+\-@\t\r]|[#%](\s|$)")


def read_table(
    path: Path, expected: Sequence[str] = (), keep_empty_rows: bool = False
) -> pd.DataFrame:
    """The cells of a delimited file or a workbook as text, indexed by line number.

    `expected` names columns that the header may have, which tells it from any titles above it.
    `keep_empty_rows` keeps rows of bare separators, and blank lines if there is only one column.
    """
    return parse_table(table_text(path, expected), str(path), expected, keep_empty_rows)


def table_text(path: Path, expected: Sequence[str] = (), errors: str = "strict") -> str:
    """A text file's content, or that of the sheet of a workbook with the `expected` columns."""
    path, wanted = path.expanduser(), {plain(name) for name in expected}
    if path.suffix.lower() not in spreadsheets.SUFFIXES or not path.is_file():
        return read_text(path, errors)
    _check_size(path, spreadsheets.unpacked_size(path))
    return spreadsheets.sheet_text(path, lambda cell: bool({plain(cell), _bare(cell)} & wanted))


def read_text(path: Path, errors: str = "strict") -> str:
    path = path.expanduser()
    try:
        _check_size(path, path.stat().st_size)
        return path.read_text(encoding="utf-8-sig", errors=errors)
    except OSError as error:
        raise FlowUQError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise FlowUQError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from None


def parse_table(
    text: str,
    origin: str,
    expected: Sequence[str] = (),
    keep_empty_rows: bool = False,
    first_line: int = 1,
    as_numbers: bool = False,
) -> pd.DataFrame:
    """What `read_table` returns, from text that starts on `first_line` of `origin`.

    With `as_numbers`, a table of nothing but plain numbers comes as floats, which is far quicker.
    """
    separator, header_line, header = _find_header(text, origin, expected)
    return parse_rows(
        text, origin, separator, header, header_line, keep_empty_rows, first_line, as_numbers
    )


def parse_rows(
    text: str,
    origin: str,
    separator: str,
    header: list[str],
    header_line: int,
    keep_empty_rows: bool = False,
    first_line: int = 1,
    as_numbers: bool = False,
    optional: int = 0,
) -> pd.DataFrame:
    """`parse_table` below a header that is known. Rows may lack the last `optional` columns."""
    header, width = list(map(_unguarded, header)), len(header)
    if as_numbers and (values := _plain_rows(text, separator, header_line, width)) is not None:
        index = pd.RangeIndex(len(values), name="line") + header_line + first_line
        return pd.DataFrame(values, index, header)
    lines: list[int] = []
    rows: list[list[str]] = []
    for line, cells in _rows(text, separator, origin, skip=header_line):
        if not any(cells):
            if not keep_empty_rows or (len(cells) < 2 and width > 1):
                continue
            cells = [""] * width
        elif cells[0] == "#" or (cells[0].startswith("# ") and len(cells) != width):
            continue
        elif not rows and len(cells) <= width + 1 and _are_units(cells):
            header = with_units(header, cells)
            continue
        elif len(cells) < width and (len(cells) >= width - optional or _TOTAL.fullmatch(cells[0])):
            cells += [""] * (width - len(cells))
        elif len(cells) < width or any(cells[width:]):
            raise FlowUQError(
                f"{origin}, line {line + first_line - 1} does not have a cell for each of the "
                f"{width} columns ({listed(header, 5)}), but {len(cells)}. Mend or remove it."
            )
        lines.append(line + first_line - 1)
        rows.append(cells[:width])
    table = pd.DataFrame(rows, pd.Index(lines, name="line"), header, dtype=object)
    table = without_totals(table, origin)
    if not any(map(any, rows[: len(table)])):
        raise FlowUQError(f"{origin} has no rows below a header. Give it both.")
    if "'" in text:
        table = table.map(_unguarded)
    if "," in text and (separator != "," or '"' in text):
        table.attrs["decimal_marks"] = decimal_marks(rows) or ("," if separator == ";" else "")
    return table


def with_units(names: Sequence[str], row: Sequence[str]) -> list[str]:
    """Headings such as `x [mm]`, from a row of names and a row of units."""
    bare = [unit[1:-1] if _BRACKETED.fullmatch(unit) else unit for unit in row]
    return [
        f"{name} [{unit}]" if name and not is_missing(unit) and not name_and_unit(name)[1] else name
        for name, unit in zip(names, [*bare, *[""] * len(names)], strict=False)
    ]


def without_totals(table: pd.DataFrame, origin: str) -> pd.DataFrame:
    """Leave out the closing rows in which a spreadsheet sums up the others."""
    end = len(table)
    labels: list[str] = []
    for row in reversed(range(len(table))):
        cells = [str(cell).strip() for cell in table.iloc[row] if not is_missing(cell)]
        if cells and not (_TOTAL.fullmatch(cells[0]) or _STATISTIC.fullmatch(cells[0])):
            break
        if cells:
            end, labels = row, [cells[0], *labels]
    if not any(map(_TOTAL.fullmatch, labels)):
        return table
    note(f"{row_name(table, end, origin)}: {listed(labels)} sums up the table, and is left out.")
    return table.iloc[:end]


def write_table(path: Path, table: pd.DataFrame, float_format: str | None = None) -> None:
    """Write `as_csv` atomically."""
    with replacing(path) as draft:
        _guarded(table).to_csv(draft, index=False, encoding="utf-8", float_format=float_format)


def as_csv(table: pd.DataFrame, float_format: str | None = None) -> str:
    """Text that a spreadsheet would run, or `read_table` skip as a comment, gets a leading '."""
    return _guarded(table).to_csv(index=False, lineterminator="\n", float_format=float_format)


def _guarded(table: pd.DataFrame) -> pd.DataFrame:
    def guarded(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    guarded_table = table.rename(columns=guarded)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            guarded_table.isetitem(position, table.iloc[:, position].map(guarded))
    return guarded_table


def split_unit(heading: str) -> tuple[str, str]:
    """Name and unit of a heading such as `x [mm]`. The unit is empty if there is none."""
    match = _UNIT.fullmatch(heading)
    return (match[1], match[2].strip()) if match else (heading, "")


def name_and_unit(heading: str) -> tuple[str, str]:
    """As `split_unit`, but round brackets stay in the name unless they hold a unit: `T(2)`."""
    name, unit = split_unit(heading)
    return (name, unit) if heading.endswith("]") or units.is_unit(unit) else (heading, "")


def plain(name: object) -> str:
    """A name without its letter case, spaces and underscores."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFC", str(name))).casefold()


def find_column(table: pd.DataFrame, names: str | Sequence[str], origin: str) -> Hashable | None:
    """The column with the first of `names` that is there, whatever its case, spaces and unit."""
    for name in [names] if isinstance(names, str) else names:
        for spelling, wanted in (str, name), (plain, plain(name)), (_bare, plain(name)):
            found = [column for column in table.columns if spelling(column) == wanted]
            if len(found) > 1:
                raise FlowUQError(f"{origin} has {len(found)} columns named {name}. Keep one.")
            if found:
                return found[0]
    return None


def require_column(table: pd.DataFrame, names: str | Sequence[str], origin: str) -> Hashable:
    if (column := find_column(table, names, origin)) is None:
        name = names if isinstance(names, str) else names[0]
        raise FlowUQError(
            f"{origin} has no column {name}. Its columns are {listed(table.columns)}. "
            "Add or rename one."
        )
    return column


def listed(names: Iterable[object], most: int = 12) -> str:
    words = [str(name) for name in names]
    more = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more


def row_name(table: pd.DataFrame, position: int, origin: str) -> str:
    """Where a row is, to begin a message: "buoys.csv, line 4"."""
    return f"{origin}, {'line' if table.index.name == 'line' else 'row'} {table.index[position]}"


def numbers(table: pd.DataFrame, column: Hashable, origin: str, finite: bool = True) -> np.ndarray:
    """A column as float64, (rows,), NaN where a value is missing. `finite` refuses infinities."""
    cells = table[column].to_numpy()
    marks = table.attrs.get("decimal_marks", "")
    values = None if "," in marks else plain_numbers(cells)
    if values is None:
        values = np.empty(len(cells))
        for position, cell in enumerate(cells):
            try:
                values[position] = number(cell, marks)
            except ValueError as problem:
                where = row_name(table, position, origin)
                raise FlowUQError(f"{where}: {column} is {str(cell)[:40]!r}, {problem}") from None
    if finite and (infinite := np.isinf(values)).any():
        where = row_name(table, int(infinite.argmax()), origin)
        raise FlowUQError(f"{where}: {column} is infinite. Leave the cell empty if it is missing.")
    return values


def numeric_columns(table: pd.DataFrame, origin: str) -> list[Hashable]:
    """The named columns that are meant to hold numbers, though a cell may be mistyped."""
    found = []
    for position, column in enumerate(table.columns):
        cells = (cell for cell in table.iloc[:, position] if not is_missing(cell))
        sample = [is_number(cell) for cell in islice(cells, 20)]
        if column != "" and 2 * sum(sample) >= len(sample):
            found.append(require_column(table, str(column), origin))
    return found


def _check_size(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise FlowUQError(
            f"{path} is {size / 2**20:,.0f} MiB, and a text file may be at most "
            f"{MAX_TABLE_BYTES // 2**20} MiB. Split it."
        )


def _plain_rows(text: str, separator: str, skip: int, width: int) -> np.ndarray | None:
    """The lines after the first `skip`, if each is `width` numbers as Python would write them."""
    lines = text.rstrip().split("\n")[skip:]
    # Between semicolons, a point may group thousands.
    if not any(lines) or (separator == ";" and "," in text):
        return None
    try:
        values = np.loadtxt(lines, comments=None, delimiter=separator.strip(" ") or None, ndmin=2)
    except ValueError:
        return None
    return values if values.shape == (len(lines), width) else None


def _are_units(cells: list[str]) -> bool:
    """Whether a row holds no value or time, and some unit. CF's unit for a pure number is 1."""
    words = [cell for cell in cells if cell != "1" and not is_missing(cell)]
    if any(re.match(r"[+\-−.,]?\d(?!/\D)", word) for word in words):
        return False
    if words and all(map(_BRACKETED.fullmatch, words)):
        return True
    # In "m,1,1" the m is a sensor's name.
    return len(words) > cells.count("1") and any(map(units.is_unit, words))


def _bare(heading: object) -> str:
    return plain(split_unit(str(heading))[0])


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


def _rows(text: str, separator: str, origin: str, skip: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Line number and stripped cells of each row after the first `skip` lines."""
    lines: Iterable[str] = islice(io.StringIO(text, newline=None), skip, None)
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield skip + reader.line_num, list(map(str.strip, cells))
    except csv.Error:
        raise FlowUQError(
            f"{origin}, line {skip + reader.line_num} is not a row of a table. "
            "Look for an unclosed quotation mark above it."
        ) from None


def _headings(cells: list[str], separator: str) -> list[str]:
    """A row read as a header: no comment mark, no empty end, units beside their names."""
    headings = [re.sub(r"^[#%](\s+|$)", "", cells[0]), *cells[1:]]
    if separator == " ":
        words, headings = filter(None, headings), []
        for word in words:
            headings.append(f"{headings.pop()} {word}" if headings and word[0] in "[(" else word)
    while headings and not headings[-1]:
        headings.pop()
    return headings


def _find_header(text: str, origin: str, expected: Sequence[str]) -> tuple[str, int, list[str]]:
    """Separator, line number and names of the header that explains the top of the file best."""
    top = "\n".join(text.split("\n", _HEADER_LINES)[:_HEADER_LINES])
    wanted = {plain(name) for name in expected}
    candidates: list[tuple[tuple[int, bool, int], str, int, list[str]]] = []
    for separator in _SEPARATORS:
        if separator not in top and candidates:
            continue
        try:
            rows = [row for row in _rows(top, separator, origin) if any(row[1])]
        except FlowUQError:  # a wide table is one overlong cell under the wrong separator
            continue
        usual = Counter(len(cells) for _, cells in reversed(rows)).most_common(1)
        headers = [(line, _headings(cells, separator)) for line, cells in rows]
        filled = max((len(names) for _, names in headers if len(names) <= usual[0][0]), default=0)
        for position, (line, names) in enumerate(headers):
            spellings = {spell(_unguarded(name)) for name in names for spell in (plain, _bare)}
            fitting = sum(len(cells) == usual[0][0] > 1 for _, cells in rows[position:])
            full = filled <= len(names) <= usual[0][0]
            score = (len(wanted & spellings), full, fitting)
            candidates.append((score, separator, line, names))
            if full and position and all(map(is_number, names)):
                break
    if not candidates:
        raise FlowUQError(f"{origin} holds no table. Give it a header and at least one row.")
    return max(candidates, key=lambda candidate: candidate[0])[1:]
