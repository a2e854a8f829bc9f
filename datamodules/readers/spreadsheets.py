"""A workbook's sheet as the text that saving it would give."""

import csv
import io
import zipfile
from collections.abc import Callable
from pathlib import Path

from flowuq.console import note
from flowuq.errors import FlowUQError

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_TOP_ROWS = 100


def unpacked_size(path: Path) -> int:
    try:
        with zipfile.ZipFile(path) as archive:
            return sum(part.file_size for part in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return path.stat().st_size


def sheet_text(path: Path, is_expected: Callable[[str], bool]) -> str:
    """The first of the sheets with the most expected headings, with tabs between its cells."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
            ]
    except CalamineError:
        raise FlowUQError(
            f"{path} is not a workbook that can be opened. Save it again, without a password."
        ) from None
    if not (sheets := [sheet for sheet in sheets if sheet.height]):
        return ""
    tops = [{_text(c) for row in s.to_python(nrows=_TOP_ROWS) for c in row} for s in sheets]
    found = [sum(map(is_expected, cells)) for cells in tops]
    sheet = sheets[found.index(max(found))]
    if len(sheets) > 1:
        note(f"{path} has {len(sheets)} sheets. Reading {sheet.name}.")
    rows = (map(_text, row) for row in sheet.to_python(skip_empty_area=False))
    csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n").writerows(rows)
    return text.getvalue()


def _text(cell: object) -> str:
    """Workbooks hold every number as a float, the name of buoy 41002 too."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else " ".join(str(cell).split())
