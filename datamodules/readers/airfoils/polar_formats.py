"""The polar files of XFOIL, XFLR5, airfoiltools.com and AeroDyn.

Each parser gives a table indexed by line number, with the columns airfoil, re and alpha, the
coefficients, and those `SETTINGS` that the file states.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from flowuq.console import note
from flowuq.datamodules.airfoils.polars import COEFFICIENTS
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.airfoils.coordinates import row_of_numbers
from flowuq.errors import FlowUQError
from flowuq.solvers.airfoil.conditions import STEEPEST

Parser = Callable[[str, Path], pd.DataFrame]
AIRFOILTOOLS_SUFFIX = re.compile(r"-(il|nr|jf|sa|ns)$")  # the collection that a shape came from

_NUMBER = r"(\d+(?:\.\d*)?)"
_TITLE = re.compile(r"Calculated polar for:(.*)")
_FLOW = re.compile(
    rf"Mach =\s*{_NUMBER}\s+Re =\s*{_NUMBER} e\s*(\d\d?)\s+Ncrit =\s*{_NUMBER}(?: +{_NUMBER})?"
)
_TRIPS = re.compile(rf"xtrf =\s*{_NUMBER} \(top\)\s+{_NUMBER} \(bot")
_HEADER = re.compile(r"(?im)^\W*alpha\b.*\bcl\b.*\bcd\b.*$")


def parser_of(head: str) -> Parser | None:
    """The parser for a file that starts like this, or None if no program's marks are there."""
    marks = {
        _TITLE.pattern: xfoil_polar,
        r"(?im)^\W*polar key\b": airfoiltools_polar,
        r"(?i)\bNumTabs\b|\bNumAlf\b|number of airfoil tables": aerodyn_polars,
    }
    return next((parser for mark, parser in marks.items() if re.search(mark, head)), None)


def xfoil_polar(text: str, file: Path) -> pd.DataFrame:
    """XFOIL's, or XFLR5's as text or CSV."""
    title, flow, header = _TITLE.search(text), _FLOW.search(text), _HEADER.search(text)
    if not (title and flow and header):
        raise FlowUQError(
            f"{file} starts as XFOIL's polars do, but its line 'Mach = … Re = … Ncrit = …' or "
            "its column names are missing. Save the polar again."
        )
    if "number ~" in text[: header.start()]:
        raise FlowUQError(f"{file} is not a polar at one fixed Reynolds number. Leave it out.")
    separator = ";" if ";" in header[0] else r"[,\s]+"
    names = [name.strip('" ').lower() for name in re.split(separator, header[0].strip())]
    # XFLR5's polars at a fixed angle have a column for Re.
    places = {name: names.index(name) for name in ("alpha", "re", *COEFFICIENTS) if name in names}
    rows, lines = {}, _lines_after(header, text)
    for number, line in lines.items():
        cells = re.split(separator, line.replace('"', ""))
        with suppress(ValueError, IndexError):  # a number that overflowed is a row of stars
            rows[number] = [float(cells[place].replace(",", ".")) for place in places.values()]
    if len(rows) < len(lines):
        note(f"{file}: {len(lines) - len(rows)} rows cannot be read, and are left out.")
    trips = _TRIPS.search(text)
    stated = {
        "airfoil": title[1].strip(' \t\r,;"') or file.stem,
        "re": float(f"{flow[2]}e{flow[3]}"),
        "mach": float(flow[1]),
        "ncrit": float(flow[4]),
        "ncrit_bottom": float(flow[5] or flow[4]),
        "trip_top": float(trips[1]) if trips else 1.0,
        "trip_bottom": float(trips[2]) if trips else 1.0,
    }
    table = _by_line(rows, list(places))
    return table.assign(**{key: value for key, value in stated.items() if key not in table})


def airfoiltools_polar(text: str, file: Path) -> pd.DataFrame:
    """Lines of 'key,value', and then a table."""
    origin, header = str(file), _HEADER.search(text)
    top = text[: header.start() if header else 0]
    pairs = re.findall(r'(?m)^"?([A-Za-z ]+)"?[,;\t] *(?:"([^"]*)"|([^;\t\r\n]*))', top)
    stated = {tables.plain(key): (quoted or bare).strip(", ") for key, quoted, bare in pairs}
    flow = [row_of_numbers(stated.get(key, "")) for key in ("reynoldsnumber", "ncrit", "mach")]
    if not stated.get("airfoil") or any(len(each) != 1 for each in flow):
        raise FlowUQError(
            f"{file} starts as airfoiltools' polars do, but does not give its Airfoil, Reynolds "
            "number, Ncrit and Mach above the columns Alpha, Cl and Cd. Download it again."
        )
    names = ("alpha", *COEFFICIENTS)
    cells = tables.parse_table(text[len(top) :], origin, names, first_line=top.count("\n") + 1)
    columns = {name: tables.require_column(cells, name, origin) for name in names}
    values = {name: tables.numbers(cells, column, origin) for name, column in columns.items()}
    (reynolds,), (ncrit,), (mach,) = flow
    name = AIRFOILTOOLS_SUFFIX.sub("", stated["airfoil"])
    return pd.DataFrame(values, cells.index).assign(
        airfoil=name, re=reynolds, ncrit=ncrit, mach=mach, trip_top=1.0, trip_bottom=1.0
    )


def aerodyn_polars(text: str, file: Path) -> pd.DataFrame:
    """AeroDyn's airfoil file, of version 13 or 15: lines of 'value key', and a table for each Re.

    If it holds or names coordinates, `attrs["coordinates"]` is the file that has them.
    """
    rows: dict[int, list[float]] = {}
    reynolds, control, counts, coordinates = np.nan, 0.0, [], None
    for number, whole in enumerate(text.splitlines(), 1):
        line = whole.partition("!")[0].strip()
        if row := row_of_numbers(line):
            if np.isfinite(reynolds) and len(row) < 3:
                raise FlowUQError(f"{file}, line {number} needs alpha, Cl and Cd. Mend it.")
            if np.isfinite(reynolds):
                rows[number] = [reynolds, control, *[*row, np.nan][:4]]
        elif entry := re.match(r"""(@?\s*"[^"]*"|@?\s*'[^']*'|\S+)\s+(\w+)""", line):
            value, key = (row_of_numbers(entry[1]) or [np.nan])[0], entry[2].lower()
            if key == "re" or (np.isfinite(value) and re.search("(?i)reynolds.*million", line)):
                if not np.isfinite(reynolds := value * 1e6):
                    raise FlowUQError(f"{file}, line {number}: Re is not a number. Mend it.")
            elif key in ("userprop", "ctrl", "control"):
                control = value
            elif key == "numalf":
                counts.append(value)
            elif key == "numcoords" and entry[1].startswith("@"):
                coordinates = file.parent / entry[1].strip("@ \"'").replace("\\", "/")
            elif key == "numcoords" and value > 0:
                coordinates = file
    if not rows:
        raise FlowUQError(
            f"{file} is an AeroDyn file with no table below a Reynolds number. Above each "
            "table, put a line such as '1.5 Re', in millions."
        )
    if counts and sum(counts) != len(rows):
        raise FlowUQError(
            f"{file}: NumAlf promises {sum(counts):g} rows, and {len(rows)} can be read. "
            "Mend the rows or NumAlf."
        )
    table = _by_line(rows, ["re", "control", "alpha", *COEFFICIENTS]).assign(airfoil=file.stem)
    if not table["cl"].any():
        note(f"{file} has no lift at any angle, as a blade's round root does, and is left out.")
        return table[:0]
    if not table["cm"].any():  # AeroDyn's users write zeros for a moment that they do not know
        table["cm"] = np.nan
    if (steep := table["alpha"].abs() > STEEPEST).any():
        note(f"{file}: {steep.sum()} rows beyond ±{STEEPEST}° are left out.")
    table = table[~steep]
    table.attrs["coordinates"] = coordinates
    return table


def _lines_after(header: re.Match, text: str) -> dict[int, str]:
    """By line number, without those that are blank or a rule of dashes."""
    lines = enumerate(text[header.end() :].split("\n"), text.count("\n", 0, header.end()) + 1)
    return {number: line.strip() for number, line in lines if line.strip('-,;" \t\r')}


def _by_line(rows: dict[int, list[float]], columns: list[str]) -> pd.DataFrame:
    values = np.reshape(list(rows.values()), (-1, len(columns)))
    return pd.DataFrame(values, pd.Index(list(rows), name="line"), columns)
