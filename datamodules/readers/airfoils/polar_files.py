"""Reads polars, from tables or from programs' own files, and finds each airfoil's shape."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from flowuq.console import note
from flowuq.datamodules.airfoils.polars import COEFFICIENTS, Polars
from flowuq.datamodules.missing_codes import without_codes
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.airfoils.coordinates import read_coordinates
from flowuq.datamodules.readers.airfoils.polar_formats import AIRFOILTOOLS_SUFFIX, parser_of
from flowuq.errors import FlowUQError
from flowuq.files.inputs import existing
from flowuq.solvers.airfoil.conditions import first_fault
from flowuq.solvers.airfoil.naca import naca_coordinates, naca_digits

SPELLINGS = {
    "airfoil": ("airfoil", "aerofoil", "name", "section", "profile", "foil", "file"),
    "re": ("re", "reynolds", "reynolds number"),
    "alpha": ("alpha", "aoa", "angle", "angle of attack", "alfa", "α"),
    "cl": ("cl", "lift", "lift coefficient"),
    "cd": ("cd", "drag", "drag coefficient"),
    "cm": ("cm", "moment", "moment coefficient"),
}
# What else tells one polar of an airfoil from another. An empty cell leaves it unstated.
SETTINGS = {
    "mach": ("mach", "mach number", "ma"),
    "ncrit": ("ncrit", "ncr"),
    "ncrit_bottom": ("ncrit_bottom",),
    "trip_top": ("trip_top", "trip_upper", "xtrf_top"),
    "trip_bottom": ("trip_bottom", "trip_lower", "xtrf_bottom"),
    "tripped": ("tripped", "trip"),
    "flap": ("flap", "flap angle", "flap deflection"),
    "hinge": ("hinge",),
    "control": ("control", "userprop"),
}
_YES, _NO = ("true", "yes", "y", "tripped", "fixed"), ("false", "no", "n", "clean", "free", "none")


def read_polars(path: Path, coordinates: Path | None) -> Polars:
    """`read_polar_table` for a model that knows only shape, angle and Re."""
    table, outlines = read_polar_table(path, coordinates)
    for setting in table.columns.intersection(list(SETTINGS)):
        if len(kinds := table.dropna(subset=setting).drop_duplicates(setting)) > 1:
            one, other = (f"{row[setting]:g} ({row['origin']})" for _, row in kinds[:2].iterrows())
            raise FlowUQError(
                f"The polars differ in {setting}: {one} and {other}. A model trained on them "
                "knows only shape, angle and Re, so give it the polars of one setting."
            )
    return Polars.from_table(table, outlines)


def read_polar_table(
    path: Path, coordinates: Path | None
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """Every row, with its `origin` for messages, and each airfoil's outline.

    `path` is a table, a polar of XFOIL, XFLR5, airfoiltools or AeroDyn, or a folder or glob of
    them. Coordinate files are looked for in the folder `coordinates`, or else beside the polars.
    """
    files = _polar_files(path)
    parts = [part for part in map(_read, files) if len(part)]
    if not parts:
        raise FlowUQError(f"{path} has no rows of lift, drag or moment. Give polars that do.")
    named = {part["airfoil"].iloc[0]: part.attrs.get("coordinates") for part in parts}
    table = pd.concat(parts, ignore_index=True)
    shapes = _Shapes(coordinates or files[0].parent, set(files))
    # One shape under two names would be both trained and tested on.
    outlines, names, by_shape = {}, {}, dict[bytes, str]()
    for name in table["airfoil"].unique():
        file = named.get(name)
        outlines[name] = read_coordinates(file) if file else shapes.outline(name)
        names[name] = by_shape.setdefault(outlines[name].tobytes(), name)
    return table.assign(airfoil=table["airfoil"].map(names)), outlines


def _polar_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    matches = path.iterdir() if path.is_dir() else existing(path)
    files = sorted(file for file in matches if file.is_file())
    polars = [file for file in files if parser_of(_head(file))]
    tabular = [file for file in files if file not in polars and _is_table(file)]
    if not (polars or tabular or (files and not path.is_dir())):
        raise FlowUQError(
            f"{path} {'holds no polar' if path.is_dir() else 'matches no file'}. Give a table, or "
            "a folder or glob of the polar files of XFOIL, XFLR5, airfoiltools or AeroDyn."
        )
    if not path.is_dir():
        # A glob such as *.dat takes in the coordinate files too.
        return [f for f in files if not (polars and f not in polars and _is_shape(f))]
    if polars and tabular:
        note(f"Only programs' polar files are read from {path}, not {tables.listed(tabular, 3)}.")
    return polars or tabular


def _head(file: Path) -> str:
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        return text.read(100_000)  # AeroDyn's coordinates come before its marks


def _is_table(file: Path) -> bool:
    words = set(re.findall(r"\w+", _head(file)[:2000].lower().replace("_", "")))
    return all(words.intersection(SPELLINGS[key]) for key in ("airfoil", "re", "alpha"))


def _is_shape(file: Path) -> bool:
    try:
        read_coordinates(file)
    except FlowUQError:
        return False
    return True


def _read(file: Path) -> pd.DataFrame:
    parser = parser_of(_head(file))
    table = parser(tables.read_text(file, errors="replace"), file) if parser else _table(file)
    if table.empty:
        note(f"{file} adds no rows.")
    fault = first_fault(alpha=table["alpha"], re=table["re"])
    if (bad := np.flatnonzero(np.isinf(table.filter(COEFFICIENTS)).any(axis=1))).size:
        fault = bad[0], "a coefficient is infinite. Mend or remove the row."
    if "cd" in table and (bad := np.flatnonzero(table["cd"] <= 0)).size:
        fault = bad[0], "cd is not positive. Leave the cell empty if it is unknown."
    if fault:
        raise FlowUQError(f"{tables.row_name(table, fault[0], str(file))}: {fault[1]}")
    return table.assign(origin=[f"{file}, line {line}" for line in table.index])


def _table(file: Path) -> pd.DataFrame:
    origin = str(file)
    cells = tables.read_table(file, [name for names in SPELLINGS.values() for name in names])
    columns = {
        key: tables.require_column(cells, SPELLINGS[key], origin)
        for key in ("airfoil", "re", "alpha")
    }
    optional = {key: SPELLINGS[key] for key in COEFFICIENTS} | SETTINGS
    columns |= {key: tables.find_column(cells, names, origin) for key, names in optional.items()}
    if tables.split_unit(str(columns["alpha"]))[1].lower().startswith("rad"):
        raise FlowUQError(f"{origin} gives alpha in radians. Convert it to degrees.")
    names = cells[columns.pop("airfoil")]
    if (blank := np.flatnonzero(names == "")).size:
        raise FlowUQError(f"{tables.row_name(cells, blank[0], origin)} names no airfoil. Add it.")
    if marks := columns["tripped"]:
        words = dict.fromkeys(_YES, "1") | dict.fromkeys((*_NO, ""), "0")
        cells[marks] = [words.get(str(cell).lower(), cell) for cell in cells[marks]]
    values = {key: tables.numbers(cells, found, origin) for key, found in columns.items() if found}
    for key in values.keys() & COEFFICIENTS:
        values[key] = without_codes(values[key], f"{origin}: {key}")
    # Beside a trip or a flap angle, an empty cell means that there was none.
    absent = {"trip_top": 1.0, "trip_bottom": 1.0, "flap": 0.0}
    return pd.DataFrame({"airfoil": names, **values}).fillna(absent)


class _Shapes:
    """Finds an airfoil by its file's name, by its file's first line, or as a NACA name."""

    def __init__(self, folder: Path, polar_files: set[Path]) -> None:
        if not folder.is_dir():
            raise FlowUQError(f"dataset.coordinates is {folder}, which is not a folder.")
        self.folder = folder
        files = sorted(set(folder.iterdir()) - polar_files)
        shapes = [f for f in files if f.is_file() and f.suffix.lower() in (".dat", ".txt")]
        shapes = [file for file in shapes if not parser_of(_head(file))]
        self.by_stem = {
            tables.plain(stem): file
            for file in reversed(shapes)
            for stem in (AIRFOILTOOLS_SUFFIX.sub("", file.stem), file.stem)
        }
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
