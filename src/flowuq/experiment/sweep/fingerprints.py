"""Digests of the files that a job reads, so that a sweep knows its runs by their data too."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from flowuq.experiment.overrides import PATH_KEY
from flowuq.files.inputs import INDEXES, existing
from flowuq.files.run_folder import is_run

# What people keep beside their data, and change as they work.
NOT_DATA = re.compile(
    r"\..*|__pycache__|nohup\.out|slurm-.*|.*\.(log|html|png|md|py|sh|ipynb|yaml)"
)


def data_paths(settings: Mapping[str, Any]) -> list[str]:
    """The files, folders and globs that the settings name."""
    dataset, shapes = settings["dataset"], []
    path = dataset.get("path")
    if path and "coordinates" in dataset and not (dataset["coordinates"] or Path(path).is_dir()):
        # Polars then find their airfoils' coordinate files beside them.
        shapes = [str(Path(path).parent / pattern) for pattern in ("*.dat", "*.txt")]
    return shapes + [
        path
        for group in ("dataset", "sensors")
        for key, value in settings[group].items()
        for path in (value if isinstance(value, list) else [value])
        if isinstance(path, str) and (PATH_KEY.fullmatch(f"{group}.{key}") or path.endswith(".npy"))
    ]


def fingerprint(pattern: str) -> str:
    """A digest of names and contents. Copying or touching the files leaves it as it is."""
    digest = hashlib.sha256()
    for path in sorted(set(_files(Path(pattern).expanduser()))):
        with path.open("rb") as file:
            digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _files(path: Path) -> Iterator[Path]:
    parts: Iterable[Path] = []
    if path.is_dir():
        parts = [part for part in path.iterdir() if not _is_beside_the_data(part)]
    elif not path.is_file():
        parts = existing(path)
    else:
        yield path
        if path.suffix.lower() in (".foam", ".openfoam"):
            parts = path.parent.glob("[0-9cp]*/")  # its times, constant and processor folders
        elif any(path.suffix.lower() in endings for endings in INDEXES):
            names = re.findall(r"[\w./*-]+\.[a-zA-Z*][\w*]*", path.read_text(errors="replace"))
            parts = {path.parent / name for name in names}
    for part in parts:
        if part != path:
            yield from _files(part)


def _is_beside_the_data(path: Path) -> bool:
    is_result = path.is_dir() and (is_run(path) or (path / ".sweep").is_dir())
    return is_result or bool(NOT_DATA.fullmatch(path.name))
