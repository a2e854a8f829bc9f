"""The logs that solvers, data loggers and buoys write, as tables of readings.

A format is a pattern for the first line of its header, and a function that gives the table: a
column for each channel, headed `name [unit]`, and times in columns that `log.py` knows by name.
"""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from flowuq.console import note
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.labview import labview_table
from flowuq.errors import FlowUQError

_TOP_CHARACTERS = 4096


def read_log(path: Path, expected: Sequence[str]) -> pd.DataFrame:
    """What `tables.read_table` returns, for any of the formats here or a plain table."""
    # Instruments write the degree sign in the code page of their Windows machine.
    text, origin = tables.table_text(path, expected, errors="replace"), str(path)
    for start, advice in _UNREAD.items():
        if re.match(start, text):
            raise FlowUQError(f"{path} is {advice}.")
    for start, read in _FORMATS.items():
        if found := re.search(rf"^[ \t]*{start}", text[:_TOP_CHARACTERS], re.MULTILINE):
            return read(_blank(text[: found.start()]) + text[found.start() :], origin)
    if "\ufffd" in text:
        text = tables.table_text(path, expected)
    return tables.parse_table(text, origin, expected, keep_empty_rows=True, as_numbers=True)


def _openfoam_probes(text: str, origin: str) -> pd.DataFrame:
    """Probes are named by their numbers, and the components of probe 2 are 2:0, 2:1, …"""
    rows = re.sub(r"#.*", "", text)
    # A probe outside the mesh reads as a huge negative number.
    rows = re.sub(r"-[13][.\d]*e\+(30\d|37)\b", "nan", rows)
    first = rows.strip().partition("\n")[0]
    groups = re.findall(r"\(([^()]*)\)", first)
    count = len(groups) or len(first.split()) - 1
    # Newer versions can leave such probes out, and list the others.
    listed = re.search(r"^#[ \t]*(?:Probe|Time)((?:[ \t]+\d+)+)[ \t]*$", text, re.MULTILINE)
    names = listed[1].split() if listed else [str(probe) for probe in range(count)]
    if groups:
        names = [f"{name}:{part}" for name in names for part in range(len(groups[0].split()))]
    rows = rows.translate(str.maketrans("()", "  "))
    skip = rows[: len(rows) - len(rows.lstrip())].count("\n")
    return tables.parse_rows(rows, origin, " ", ["time", *names], skip, as_numbers=True)


def _fluent_report(text: str, origin: str) -> pd.DataFrame:
    """After a restart, Fluent writes the header again, and the steps since the saved one."""
    above, _, rest = text.partition('("')
    names = re.findall(r'"([^"]*)"', '"' + rest.partition("\n")[0])
    rows = re.sub(r'^[ \t]*[("].*', "", text, flags=re.MULTILINE)
    table = tables.parse_rows(rows, origin, " ", names, above.count("\n") + 1, as_numbers=True)
    clock = tables.find_column(table, ("flow-time", "Time Step"), origin)
    if clock is None or not table[clock].duplicated().any():
        return table
    time = tables.numbers(table, clock, origin)
    redone = time >= np.r_[np.fmin.accumulate(time[::-1])[-2::-1], np.inf]
    note(
        f"{origin}: {redone.sum():,} rows were solved again after a restart. The later ones count."
    )
    return table[~redone]


def _toa5(text: str, origin: str) -> pd.DataFrame:
    """Four lines of header: the logger, names, units, and how each value was averaged."""
    separator = _separator(text, "TOA5")
    _, names, units = (next(csv.reader([line], delimiter=separator), []) for line in _top(text, 3))
    header = tables.with_units(names, units)
    # A sensor out of range reads as infinite, or as the largest number of the two-byte format.
    rows = re.sub(rf'(?<={separator})"?[-+]?(INF|7999)"?(?={separator}|$)', "NAN", text, flags=re.M)
    rows = re.sub(r'"?TOA5\b.*(\n(?! *"?\d).*)*', lambda header: _blank(header[0]), rows)
    return tables.parse_rows(rows, origin, separator, header, 0)


def _ndbc(text: str, origin: str) -> pd.DataFrame:
    """A missing value is MM, or as many nines as the column's real values cannot reach."""
    separator = _separator(text, "Y(?!Y)")
    separator = separator.replace("\t", " ") if separator.isspace() else separator
    names, units = (line.lstrip("# \t").split(separator.strip() or None) for line in _top(text, 2))
    header = tables.with_units(names, units if units[:1] == ["yr"] else [])
    rows = re.sub(
        r"^[ \t]*(#|YY|yr\b).*|\bMM\b", lambda m: "NaN" * (m[0] == "MM"), text, flags=re.M
    )
    # A column that was added during a year is absent from its earlier rows.
    table = tables.parse_rows(rows, origin, separator, header, 0, optional=1)
    for position, name in enumerate(names):
        fewest = 4 if _THOUSANDS.fullmatch(name) else 3 if _HUNDREDS.fullmatch(name) else 2
        cells = table.iloc[:, position]
        table.iloc[:, position] = cells.mask(cells.str.fullmatch(rf"9{{{fewest},}}([.,]0*)?"), "")
    return table


def _top(text: str, count: int) -> list[str]:
    """The first lines that are not empty."""
    lines = text[: csv.field_size_limit()].split("\n")
    return [*(line for line in lines if line.strip('\t ,;"')), *[""] * count][:count]


def _blank(text: str) -> str:
    """As many empty lines, so that messages still name the right line."""
    return "\n" * text.count("\n")


def _separator(text: str, word: str) -> str:
    """What follows the first `word` of a file. A spreadsheet may have changed it."""
    found = re.search(rf'{word}"?([,;\t ])', text)
    return found[1] if found else ","


_THOUSANDS = re.compile(r"PRES|BAR|HEIGHT|\w*RAD\d?")
_HUNDREDS = re.compile(r"YY|W?DIR\d*|M?WD|GDR|RH|DEPTH|DEP\d+|SPD\d+|O2%|TURB|EH")
_FORMATS = {
    r"#\s*(Probe\s+\d+\s*\(|x\s.*\n#\s*y\s.*\n#\s*z\s.*\n#\s*Time)": _openfoam_probes,
    r'\("': _fluent_report,
    r"LabVIEW Measurement[\s,]*$": labview_table,
    r'"?TOA5"?[,;\t]': _toa5,
    r"(#(YY)?YY[\s,;]+|(YY)?YY\s+)MM[\s,;]+DD[\s,;]+hh\b": _ndbc,
}
_UNREAD = {
    r'"TOB[123]"': "a binary Campbell Scientific table. Convert it to TOA5 with CardConvert",
    r"TDS[mh]": "a binary TDMS file. Save it as .lvm from LabVIEW, or export it as CSV",
    "\x1f\ufffd": "compressed with gzip. Unpack it",
    "\ufffdHDF|CDF[\x01\x02\x05]": "a NetCDF or HDF5 file. Give the readings as a CSV table",
}
