"""Which files a path stands for, and in what order."""

import glob
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from flowuq.commands.console import note
from flowuq.datamodules import times
from flowuq.datamodules.readers.fields.formats import SUFFIXES, TEXT_SUFFIXES, is_zarr
from flowuq.datamodules.readers.tables import listed
from flowuq.errors import FlowUQError

_INTEGER = r"\d+"
_DECIMAL = r"\d+(?:\.\d+)?(?:e[+-]\d+)?"


def data_files(path: str | Path) -> list[Path]:
    """The files of a file, folder or glob, in natural order: 2 before 10."""
    path = Path(path).expanduser()
    if path.is_dir() and not is_zarr(path):
        return _in_order(_series_in(path))
    if path.exists():
        return [path]
    # Brackets are more often part of a folder's name than a set of characters.
    for pattern in str(path).replace("[", "[[]"), str(path):
        if found := glob.glob(pattern, recursive=True):  # noqa: PTH207 (Path.glob is relative only)
            return _in_order([Path(name) for name in found])
    raise FlowUQError(f"There is no file or folder {path}. Check the path.")


def step_times(files: Sequence[Path]) -> np.ndarray | None:
    """Times from the names of files that hold a step each, so that a missing file is a gap."""
    numbers = _file_numbers(files)
    # Past 1e7 the numbers are dates, such as 20240131.
    counts = numbers is not None and numbers.max() < 1e7 and times.time_step(numbers)
    return numbers if counts else None


def _file_numbers(files: Sequence[Path]) -> np.ndarray | None:
    """The one number that changes from name to name, if there is one, (files,).

    In a0.9, a0.10 it counts steps, and in a0.15, a0.2 it is a decimal: even spacing decides.
    """
    readings = [_changing_number(files, form) for form in (_DECIMAL, _INTEGER)]
    found = [numbers for numbers in readings if numbers is not None]
    even = [numbers for numbers in found if len(files) > 2 and times.is_even(np.sort(numbers))]
    if not even and len({tuple(numbers.argsort()) for numbers in found}) > 1:
        raise FlowUQError(
            f"The order of {listed((file.name for file in files), 5)} depends on whether their "
            "numbers are decimals. Give the numbers equally many digits."
        )
    return next(iter(even or found), None)


def _changing_number(files: Sequence[Path], form: str) -> np.ndarray | None:
    stems = [str(file.with_suffix("")) for file in files]
    if len({re.sub(form, "#", stem) for stem in stems}) > 1:
        return None
    numbers = np.array([re.findall(form, stem) for stem in stems], dtype=float)
    changing = numbers[:, (numbers != numbers[0]).any(axis=0)]
    distinct = changing.shape[1] == 1 and len(np.unique(changing)) == len(files)
    return changing[:, 0] if distinct else None


def _natural_key(name: object) -> list[str | int]:
    parts = re.split(r"(\d+)", str(name).casefold())
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]


def _in_order(files: list[Path]) -> list[Path]:
    files = sorted(files, key=_natural_key)
    numbers = _file_numbers(files)
    return files if numbers is None else [files[position] for position in numbers.argsort()]


def _series_in(folder: Path) -> list[Path]:
    """The numbered series in a folder, or else its data files if they are of one kind.

    Text files beside others are notes or tables, not fields.
    """
    files = [
        file
        for file in sorted(folder.iterdir())
        if file.suffix.lower() in SUFFIXES and not file.name.startswith(".")
    ]
    if not files:
        raise FlowUQError(f"{folder} holds no data files. Known endings: {listed(SUFFIXES, 30)}.")
    if len(indexes := [file for file in files if file.suffix.lower() == ".pvd"]) == 1:
        return indexes
    groups = defaultdict(list)
    for file in files:
        groups[re.sub(_DECIMAL, "*", file.stem) + file.suffix.lower()].append(file)
    series = [group for group in groups.values() if len(group) > 1]
    if len(series) == 1:
        if others := sorted(file.name for file in set(files) - set(series[0])):
            note(f"{folder}: reading its {len(series[0])} numbered files, not {listed(others)}.")
        return series[0]
    arrays = [file for file in files if file.suffix.lower() not in TEXT_SUFFIXES] or files
    if not series and len({file.suffix.lower() for file in arrays}) == 1:
        return arrays
    raise FlowUQError(
        f"{folder} holds {listed(groups)}. Give the path of one, with * for the part that changes."
    )
