"""Reads airfoil coordinate files: Selig, Lednicer, AeroDyn, and what people have made of them."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from flowuq.datamodules.readers.airfoils.repair import standard_outline
from flowuq.errors import FlowUQError
from flowuq.solvers.airfoil.naca import naca_coordinates, naca_digits

MOST_BYTES = 2**21

_DECIMAL_COMMAS = re.compile(r"[-+]?\d+(,[\deE+-]+)?([\s;]+[-+]?\d+(,[\deE+-]+)?)+")
_AERODYN_COUNT = re.compile(r"(?im)^[ \t]*(\d{1,9})[ \t]+NumCoords\b")
_PLACEHOLDER = re.compile(r"\S+\s+(\.{2,}|-{2,})")


def load_airfoil(airfoil: str | Path | np.ndarray, label: str = "The airfoil") -> np.ndarray:
    """The outline of a coordinate file, of (x, y) rows, or of a NACA name as XFOIL draws it."""
    if not isinstance(airfoil, str | Path):
        try:
            points = np.asarray(airfoil, dtype=float)
        except (TypeError, ValueError):
            raise FlowUQError(f"{label} is not numbers. Give a row for each x and y.") from None
        return standard_outline(points, label)
    if isinstance(airfoil, str) and naca_digits(airfoil) and not Path(airfoil).is_file():
        return naca_coordinates(airfoil, upright=True)
    return read_coordinates(Path(airfoil))


def read_coordinates(path: Path) -> np.ndarray:
    """The outline, (points, 2), in Selig order and in chords."""
    if not path.is_file():
        raise FlowUQError(
            f"{path} is not a file. Give a coordinate file, or a 4- or 5-digit name like NACA2412."
        )
    if (size := path.stat().st_size) > MOST_BYTES:
        raise FlowUQError(f"{path} has {size:,} bytes; an airfoil may have {MOST_BYTES:,}.")
    return parse_coordinates(path.read_text(encoding="utf-8-sig", errors="replace"), str(path))


def parse_coordinates(text: str, source: str) -> np.ndarray:
    """`read_coordinates` for a file's text. `source` names it in messages."""
    lines = _without_aerodyn_keys(text, source)
    lines = [line.partition("#")[0].partition("!")[0].strip() for line in lines]
    rows = {number: row for number, line in enumerate(lines, 1) if (row := row_of_numbers(line))}
    widths = [len(row) for row in rows.values() if len(row) > 1]
    if not widths:
        raise FlowUQError(f"{source} has no coordinates. It needs one 'x y' pair on each line.")
    width = int(np.bincount(widths).argmax())
    table = {number: row for number, row in rows.items() if len(row) == width}

    # Words may stand anywhere. Other numbers end the table, as a date in a footnote does.
    for number in range(min(table), max(table)):
        line = lines[number - 1]
        if number not in table and re.search(r"\d", line) and not _PLACEHOLDER.fullmatch(line):
            before = {key: row for key, row in table.items() if key < number}
            after = {key: row for key, row in table.items() if key > number}
            if min(len(before), len(after)) > 2:
                raise FlowUQError(
                    f"{source}, line {number}: {line[:40]!r} is not a row of {width} numbers. "
                    "Mend or delete that line."
                )
            table = max(before, after, key=len)

    points = np.array(list(table.values()))
    if width == 3 and (constant := np.flatnonzero((points == points[0]).all(axis=0))).size:
        points = np.delete(points, constant[-1], axis=1)  # a CAD curve that lies in a plane
    if points.shape[1] != 2:
        raise FlowUQError(
            f"{source} has {width} columns, and which hold the surfaces is not known. "
            "Write two, x and y, from the trailing edge round the nose and back."
        )
    if (points == 999).all(axis=1).any():
        raise FlowUQError(f"{source} holds several elements, parted by 999. Give one of them.")
    return standard_outline(points[1:] if _starts_with_counts(points) else points, source)


def _without_aerodyn_keys(text: str, source: str) -> list[str]:
    """The lines. Of an AeroDyn file, all but the outline's are blank."""
    lines = text.splitlines()
    if "numcoords" not in text.lower() or not (count := _AERODYN_COUNT.search(text)):
        return lines
    start = text.count("\n", 0, count.end()) + 1
    rows = [at for at in range(start, len(lines)) if row_of_numbers(lines[at].partition("!")[0])]
    if not 0 < int(count[1]) <= len(rows):
        raise FlowUQError(
            f"{source} is an AeroDyn file whose NumCoords is {count[1]}, and it has "
            f"{len(rows) if int(count[1]) else 'no'} coordinates. Give a file that has them all."
        )
    outline = set(rows[1 : int(count[1])])  # the first is the point that moments are taken about
    return [line if at in outline else "" for at, line in enumerate(lines)]


def row_of_numbers(line: str) -> list[float]:
    """The line's numbers, or none if it holds anything else."""
    with suppress(ValueError):  # the usual line, quickly
        return list(map(float, line.split()))
    if _DECIMAL_COMMAS.fullmatch(line):
        line = line.replace(",", ".")
    # NACA's tables put some ordinates in brackets, and Fortran writes exponents with a D.
    words = re.sub(r'[,;()"]', " ", line).lower().replace("d", "e").replace("−", "-").split()
    try:
        return [float(word) for word in words]
    except ValueError:
        return []


def _starts_with_counts(points: np.ndarray) -> bool:
    """Whether the first row is Lednicer's: how many points each surface has."""
    counts, rest = points[0], points[1:]
    if not (len(rest) and (counts >= 2).all() and (counts == counts.round()).all()):
        return False
    return bool(counts.sum() == len(rest) or counts.min() > np.abs(rest[:, 1]).max())
