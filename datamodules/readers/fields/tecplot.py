"""Tecplot's ASCII format, which several PIV programs write too."""

import itertools
import math
import re

import numpy as np
import pandas as pd

from flowuq.errors import FlowUQError

_QUOTED = r'"[^"\n]*"'
_RECORD = r"\b(?:ZONE|TITLE|FILETYPE|DATASETAUXDATA|VARAUXDATA|TEXT|GEOMETRY)\b"
_DATA_LINE = re.compile(r"^[ \t]*([-+]?\.?\d|nan)[^=\n]*$", re.MULTILINE | re.IGNORECASE)


def is_tecplot(text: str) -> bool:
    return bool(re.search(r"\bVARIABLES\s*=", text[:8192], re.IGNORECASE))


def parse(text: str, origin: str) -> pd.DataFrame:
    """The points of all zones, with a `time` column where zones are steps in time."""
    text = re.sub(r"(?m)^\s*#.*$", "", text)
    columns = _variables(text, origin)
    # Quoted text is matched too, so that the word inside a title starts no zone.
    starts = [m.start() for m in re.finditer(rf"(?i){_QUOTED}|\bZONE\b", text) if m[0][0] != '"']
    zones: list[np.ndarray] = []
    stamps = []
    for start, stop in itertools.pairwise([*(starts or [0]), len(text)]):
        where = f"{origin}, zone {len(zones) + 1}"
        if not (data := _DATA_LINE.search(text, start, stop)):
            raise FlowUQError(f"{where} holds no numbers. Export the file again.")
        header = re.sub(_QUOTED, '""', text[start : data.start()]).upper()
        zones.append(_zone(header, text[data.start() : stop], len(columns), zones, where))
        stamp = re.search(r"SOLUTIONTIME\s*=\s*([-+]?(\d+\.?\d*|\.\d+)(E[-+]?\d+)?)", header)
        stamps.append(float(stamp[1]) if stamp else math.nan)

    table = pd.DataFrame(np.concatenate(zones), columns=columns)
    table.index += 1
    repeats = len(zones) > 1 and all(np.array_equal(zone[:, 0], zones[0][:, 0]) for zone in zones)
    if repeats and np.isnan(stamps).any():
        same_second = all(np.array_equal(zone[:, 1], zones[0][:, 1]) for zone in zones)
        stamps = list(range(len(zones))) if same_second or len(columns) == 2 else stamps
    if not np.isnan(stamps).any() and "time" not in map(str.casefold, columns):
        table["time"] = np.repeat(stamps, [len(zone) for zone in zones])
    return table


def _variables(text: str, origin: str) -> list[str]:
    after = re.split(r"(?i)\bVARIABLES\s*=", text, maxsplit=1)[-1]
    end = _DATA_LINE.search(after)
    columns = []
    for word in re.findall(rf"{_QUOTED}|'[^'\n]*'|[^\s,]+", after[: end.start() if end else None]):
        if re.match(_RECORD, word, re.IGNORECASE):
            break
        # TSI Insight writes "U m/s" for "U [m/s]".
        columns.append(re.sub(r"^([XYZUVW]) ([^\s\[(]+)$", r"\1 [\2]", word.strip("\"'").strip()))
    if len(columns) < 2:
        raise FlowUQError(f"{origin} names fewer than two VARIABLES. List coordinates and values.")
    return columns


def _zone(header: str, body: str, width: int, earlier: list[np.ndarray], where: str) -> np.ndarray:
    """A zone's values, (points, variables). Any list of elements after them is passed over."""
    if "CELLCENTERED" in header:
        raise FlowUQError(f"{where} has cell-centred values. Export them at the nodes.")
    sizes = {key: int(size) for key, size in re.findall(r"\b(I|J|K|N|NODES)\s*=\s*(\d+)", header)}
    shared = _shared(header, width, earlier, where)
    own = [column for column in range(width) if column not in shared]
    words = body.replace(",", " ").split()
    points = math.prod(sizes.values()) if sizes else -(-len(words) // max(len(own), 1))
    if (
        not points
        or len(words) < points * len(own)
        or any(len(column) != points for column in shared.values())
    ):
        raise FlowUQError(
            f"{where} should hold {points} points of {len(own)} variables, but has {len(words)} "
            "numbers. Export the file again."
        )
    try:
        values = np.array([word.replace("D", "E") for word in words[: points * len(own)]], float)
    except ValueError as error:
        raise FlowUQError(f"{where}: {error}. Write a number there, or NaN.") from None
    packing = re.search(r"\b(?:F|DATAPACKING)\s*=\s*(?:FE)?(POINT|BLOCK)", header)
    first_line = body.split("\n", 1)[0].replace(",", " ").split()
    by_point = packing[1] == "POINT" if packing else len(first_line) == len(own)
    zone = np.empty((points, width))
    zone[:, own] = values.reshape((points, len(own)), order="C" if by_point else "F")
    for column, copied in shared.items():
        zone[:, column] = copied
    return zone


def _shared(
    header: str, width: int, earlier: list[np.ndarray], where: str
) -> dict[int, np.ndarray]:
    """Columns that VARSHARELIST=([1-2]=1) takes from an earlier zone."""
    shared = {}
    listing = re.search(r"VARSHARELIST\s*=\s*\(([^)]*)\)", header)
    for ranges, zone in re.findall(r"\[([^\]]*)\](?:\s*=\s*(\d+))?", listing[1] if listing else ""):
        source = int(zone or len(earlier))
        for first, last in re.findall(r"(\d+)(?:\s*-\s*(\d+))?", ranges):
            if not (1 <= source <= len(earlier) and int(first) > 0 and int(last or first) <= width):
                raise FlowUQError(f"{where} shares a variable that is not there. Export it again.")
            for column in range(int(first) - 1, int(last or first)):
                shared[column] = earlier[source - 1][:, column]
    return shared
