"""Reads polars: tables of airfoil, Re, angle and coefficients, or the files that XFOIL writes."""

import glob
import re
from pathlib import Path

import numpy as np
import pandas as pd

from flowuq.commands.console import note
from flowuq.datamodules.airfoils.polars import COEFFICIENTS, Polars, first_fault
from flowuq.datamodules.fills import without_codes
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.airfoils.coordinates import read_coordinates
from flowuq.errors import FlowUQError
from flowuq.solvers.airfoil.naca import naca_coordinates, naca_digits
from flowuq.solvers.airfoil.xfoil import COLUMNS, polar_rows

SPELLINGS = {
    "airfoil": ("airfoil", "aerofoil", "name", "section", "profile", "foil", "file"),
    "re": ("re", "reynolds", "reynolds number"),
    "alpha": ("alpha", "aoa", "angle", "angle of attack", "alfa", "α"),
    "cl": ("cl", "lift", "lift coefficient"),
    "cd": ("cd", "drag", "drag coefficient"),
    "cm": ("cm", "moment", "moment coefficient"),
}
_XFOIL_TITLE = re.compile(r"Calculated polar for:(.*)")
_XFOIL_FLOW = re.compile(r"Mach =\s*([\d.]+)\s+Re =\s*(\d+\.?\d*) e\s*(\d+)\s+Ncrit =\s*([\d.]+)")


def read_polars(path: Path, coordinates: Path | None) -> Polars:
    """`path` is a table, an XFOIL polar, or a folder or glob of them.

    Coordinate files are looked for in the folder `coordinates`, or else beside the polars.
    """
    files = _polar_files(path)
    parts = [_read(file) for file in files]
    if len(settings := {part.attrs.get("xfoil") for part in parts} - {None}) > 1:
        raise FlowUQError(
            f"{path} mixes XFOIL runs at {' and at '.join(sorted(map(str, settings))[:2])}. "
            "The model knows only shape, angle and Re: give polars of one setting."
        )
    table = pd.concat(parts, ignore_index=True)
    shapes = _Shapes(coordinates or files[0].parent, set(files))
    # One shape under two names would be both trained and tested on.
    outlines, names, by_shape = {}, {}, dict[bytes, str]()
    for name in table["airfoil"].unique():
        outlines[name] = shapes.outline(name)
        names[name] = by_shape.setdefault(outlines[name].tobytes(), name)
    return Polars.from_table(table.assign(airfoil=table["airfoil"].map(names)), outlines)


def _polar_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    matches = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(path)))  # noqa: PTH207
    files = sorted(file for file in matches if file.is_file())
    if path.is_dir():
        files = [file for file in files if _XFOIL_TITLE.search(_head(file))]
    if not files:
        raise FlowUQError(
            f"{path} {'holds no XFOIL polar' if path.is_dir() else 'matches no file'}. "
            "Set dataset.path to a table, or to a folder or glob of XFOIL's polar files."
        )
    return files


def _head(file: Path) -> str:
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        return text.read(1000)


def _read(file: Path) -> pd.DataFrame:
    title = _XFOIL_TITLE.search(_head(file))
    table = _xfoil_polar(file, title[1].strip()) if title else _table(file)
    fault = first_fault(table["alpha"].to_numpy(), table["re"].to_numpy())
    if "cd" in table and (bad := np.flatnonzero(table["cd"] <= 0)).size:
        fault = bad[0], "cd is not positive. Leave the cell empty if it is unknown."
    if fault:
        raise FlowUQError(f"{tables.row_name(table, fault[0], str(file))}: {fault[1]}")
    return table


def _table(file: Path) -> pd.DataFrame:
    origin = str(file)
    cells = tables.read_table(file, [name for names in SPELLINGS.values() for name in names])
    columns = {
        key: tables.require_column(cells, SPELLINGS[key], origin)
        for key in ("airfoil", "re", "alpha")
    }
    columns |= {key: tables.find_column(cells, SPELLINGS[key], origin) for key in COEFFICIENTS}
    if tables.split_unit(str(columns["alpha"]))[1].lower().startswith("rad"):
        raise FlowUQError(f"{origin} gives alpha in radians. Convert it to degrees.")
    names = cells[columns.pop("airfoil")]
    if (blank := np.flatnonzero(names == "")).size:
        raise FlowUQError(f"{tables.row_name(cells, blank[0], origin)} names no airfoil. Add it.")
    values = {key: tables.numbers(cells, found, origin) for key, found in columns.items() if found}
    for key in values.keys() & COEFFICIENTS:
        values[key] = without_codes(values[key], f"{origin}: {key}")
    return pd.DataFrame({"airfoil": names, **values})


def _xfoil_polar(file: Path, title: str) -> pd.DataFrame:
    text = tables.read_text(file, errors="replace")
    if not (flow := _XFOIL_FLOW.search(text)) or "Reynolds number fixed" not in text:
        raise FlowUQError(f"{file} is not a polar at one fixed Reynolds number. Leave it out.")
    rows = pd.DataFrame(polar_rows(text), columns=COLUMNS)
    rows.index += 1
    if len(table := rows.dropna()) < len(rows):
        note(f"{file}: {len(rows) - len(table)} rows cannot be read, and are left out.")
    table = table.assign(airfoil=title or file.stem, re=float(f"{flow[2]}e{flow[3]}"))
    table.attrs["xfoil"] = f"Mach {flow[1]}, Ncrit {flow[4]}"
    return table


class _Shapes:
    """Finds an airfoil by its file's name, by its file's first line, or as a NACA name."""

    def __init__(self, folder: Path, polar_files: set[Path]) -> None:
        if not folder.is_dir():
            raise FlowUQError(f"dataset.coordinates is {folder}, which is not a folder.")
        self.folder = folder
        files = sorted(set(folder.iterdir()) - polar_files)
        shapes = [f for f in files if f.is_file() and f.suffix.lower() in (".dat", ".txt")]
        self.by_stem = {tables.plain(file.stem): file for file in reversed(shapes)}
        self.by_name = {file.name: file for file in files}
        self.by_title: dict[str, list[Path]] = {}
        for file in shapes:
            # XFOIL keeps 48 characters of a name.
            title = _head(file).partition("\n")[0].strip()[:48]
            self.by_title.setdefault(tables.plain(title), []).append(file)

    def outline(self, name: str) -> np.ndarray:
        if file := self.by_name.get(name) or self.by_stem.get(tables.plain(name)):
            return read_coordinates(file)
        if len(titled := self.by_title.get(tables.plain(name), [])) == 1:
            return read_coordinates(titled[0])
        if naca_digits(name):
            return naca_coordinates(name, upright=True)
        found = f"several files have that title ({tables.listed(titled, 2)})" if titled else None
        raise FlowUQError(
            f"The airfoil {name!r} is not a NACA name, and "
            f"{found or f'{self.folder} has no coordinate file for it'}. "
            f"Name its file {name}.dat, or set dataset.coordinates to the folder that has it."
        )
