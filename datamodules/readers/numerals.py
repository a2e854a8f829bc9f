"""Numbers as people and spreadsheets write them in a cell."""

import re

import numpy as np
import pandas as pd

MISSING = frozenset(
    {"", "-", "--", "---", "–", "—", ".", "?", "na", "n/a", "n.a.", "#n/a", "#na", "#nv", "<na>"}
    | {"nan", "nat", "null", "none", "nil", "missing", "1.#qnan", "-1.#ind", "-nan(ind)"}
)
_EXPONENT = r"([eE][+-]?\d+)?"
_DECIMAL_COMMA = re.compile(rf"[+-]?(\d*|\d{{1,3}}([. ]\d{{3}})+),\d+{_EXPONENT}")
_DECIMAL_POINT = re.compile(rf"[+-]?(\d*|\d{{1,3}}([,' ]\d{{3}})+)\.\d+{_EXPONENT}")
_GROUPED_INTEGER = re.compile(r"[+-]?[1-9]\d{0,2}(([,.' ])\d{3})(\2\d{3})*")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[,.]\d{3}")
_TYPOGRAPHY = str.maketrans("−\u00a0\u202f’", "-  '")


def is_missing(cell: object) -> bool:
    return cell.strip().casefold() in MISSING if isinstance(cell, str) else bool(pd.isna(cell))


def is_number(cell: object) -> bool:
    """Whether a cell is a number with either decimal mark."""
    return bool(re.fullmatch(rf"[+\-−]?[.,]?\d[\d.,'\s]*{_EXPONENT}", str(cell)))


def plain_numbers(cells: np.ndarray) -> np.ndarray | None:
    """The quick way, for a column in which every cell is empty or as Python would write it."""
    try:
        if cells.dtype.kind == "O":
            return np.where(cells == "", np.nan, cells).astype(float)
        return cells.astype(float) if cells.dtype.kind in "biuf" else None
    except (TypeError, ValueError):
        return None


def number(cell: object, marks: str) -> float:
    """`marks` are the table's `decimal_marks`. A ValueError says what is wrong with it."""
    if is_missing(cell):
        return np.nan
    text = str(cell).strip().translate(_TYPOGRAPHY)
    if _EITHER_WAY.fullmatch(text):
        if marks != "," if "," in text else "," in marks:
            raise ValueError(
                "whose mark could be for decimals or thousands. Write numbers with a decimal "
                "point and without thousands marks."
            )
        text = text.replace(",", ".")
    elif _DECIMAL_COMMA.fullmatch(text):
        text = re.sub("[. ]", "", text).replace(",", ".")
    elif _DECIMAL_POINT.fullmatch(text):
        text = re.sub("[,' ]", "", text)
    elif _GROUPED_INTEGER.fullmatch(text):
        text = re.sub("[,.' ]", "", text)
    try:
        return float(text)
    except ValueError:
        raise ValueError("not a number. Write one, or leave the cell empty.") from None


def decimal_marks(rows: list[list[str]]) -> str:
    """Which of "," and "." some cell uses in a way that can only be a decimal mark."""
    cells = [cell for row in rows[:1000] for cell in row if not _EITHER_WAY.fullmatch(cell)]
    patterns = {",": _DECIMAL_COMMA, ".": _DECIMAL_POINT}
    return "".join(mark for mark, form in patterns.items() if any(map(form.fullmatch, cells)))
