"""Which files a path stands for, and in what order."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from flowuq.console import note
from flowuq.datamodules import times
from flowuq.datamodules.readers.fields.formats import (
    BY_ENDING,
    TEXT,
    format_of,
    is_store,
    mesh_files,
    unread,
)
from flowuq.datamodules.readers.tables import listed
from flowuq.errors import FlowUQError
from flowuq.files.inputs import INDEXES, existing

_INTEGER = r"\d+"
_DECIMAL = r"\d+(?:\.\d+)?(?:e[+-]\d+)?"


def data_files(path: str | Path) -> list[Path]:
    """The files of a file, folder or glob, in natural order: 2 before 10."""
    path = Path(path).expanduser()
    if path.is_dir() and (path / mesh_files.OPENFOAM_MARK).is_file():
        # Exports that lie in a case's own folder are what the user means.
        exports = [group for group in _groups(_known(path)).values() if len(group) > 1]
        return _in_order(_series_in(path)) if exports else [path]
    if path.is_dir() and not is_store(path):
        return _in_order(_series_in(path))
    if path.exists():
        return [path]
    if found := existing(path):
        return _in_order(found)
    raise FlowUQError(f"There is no file or folder {path}. Check the path.")


def note_left_out(path: str | Path, files: Sequence[Path]) -> None:
    """Name the data files of a folder that are not in its series."""
    folder = Path(path).expanduser()
    is_series = folder.is_dir() and len(files) > 1
    if not is_series or any(files[0].suffix.lower() in endings for endings in INDEXES):
        return
    if others := sorted(file.name for file in set(_known(folder)) - set(files)):
        note(f"{folder}: read {len(files)} files, not {listed(others)}.")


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
    stems = [str(file.parent / _parts(file)[0]) for file in files]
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


def _parts(file: Path) -> tuple[str, str]:
    """Stem and ending. What follows the point in duct-0.25 is no ending."""
    is_number = file.suffix[1:2].isdigit()
    return (file.name, "") if is_number else (file.stem, file.suffix.lower())


def _known(folder: Path) -> list[Path]:
    return [file for file in sorted(folder.glob("[!.]*")) if file.suffix.lower() in BY_ENDING]


def _groups(files: Sequence[Path]) -> dict[str, list[Path]]:
    """Files by the pattern of their names."""
    groups = defaultdict(list)
    for file in files:
        stem, ending = _parts(file)
        groups[re.sub(_DECIMAL, "*", stem) + ending].append(file)
    return groups


def _unknown_series(folder: Path, known: list[Path]) -> list[Path]:
    """Numbered files without an ending, as Fluent's and WRF's, or with any if none is `known`."""
    rest = [file for file in sorted(folder.glob("[!.]*")) if file.is_file() and file not in known]
    groups = _groups([file for file in rest if not known or not _parts(file)[1]])
    series = [file for group in groups.values() if len(group) > 1 for file in group]
    if series or known:
        return series
    unread.refuse(folder, b"")
    for file in rest:
        format_of(file)  # names a format that is not read
    raise FlowUQError(f"{folder} holds no data files. Known endings: {listed(BY_ENDING, 60)}.")


def _series_in(folder: Path) -> list[Path]:
    """The index or the numbered series in a folder, or else its data files if they are of one kind.

    Text files beside others are notes or tables, not fields.
    """
    files = _known(folder)
    for endings in INDEXES:
        if indexes := [file for file in files if file.suffix.lower() in endings]:
            files = indexes
            break
    is_text = all(BY_ENDING[file.suffix.lower()] is TEXT for file in files)
    if is_text and len(_groups(files)) == len(files):
        files += _unknown_series(folder, files)
    groups = _groups(files)
    series = [group for group in groups.values() if len(group) > 1]
    if len(series) == 1:
        return series[0]
    arrays = [file for file in files if BY_ENDING.get(file.suffix.lower()) is not TEXT] or files
    if not series and len({file.suffix.lower() for file in arrays}) == 1:
        return arrays
    raise FlowUQError(
        f"{folder} holds {listed(groups)}. Give the path of one, with * for the part that changes."
    )
