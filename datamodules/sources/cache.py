"""Simulations kept on disk, so that each one is paid for once."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from flowuq.console import note
from flowuq.datamodules.snapshots import FieldSettings, Source
from flowuq.errors import FlowUQError
from flowuq.files.atomic import replacing

Arrays = dict[str, np.ndarray]

# HDF5 leaves this much of a file's head to its user. The checksum of the rest goes there, so
# that damage is found before the HDF5 library, which can crash on it, reads a byte.
_HEAD_BYTES = 512


def cache_folder() -> Path:
    """$FLOWUQ_CACHE, or the platform's cache folder."""
    return Path(os.environ.get("FLOWUQ_CACHE") or user_cache_path("flowuq")).expanduser()


def solver_settings(source: Source, version: int, without: Sequence[str] = ()) -> dict[str, Any]:
    """What a simulation depends on: its source's own keys, and the version of its solver."""
    unused = {*without, *FieldSettings.__dataclass_fields__}
    own = {name: value for name, value in asdict(source).items() if name not in unused}
    return own | {"version": version}


def cached(name: str, settings: Mapping[str, Any], simulate: Callable[[], Arrays]) -> Arrays:
    """What `simulate` returns, computed once for each `settings`, by one process at a time.

    `settings` is JSON-like. It must hold all that changes the result, with a solver version.
    """
    entry = _Entry(name, settings, ".h5")
    if (arrays := entry.read()) is not None:
        return arrays
    with _sole_writer(entry.path):
        if (arrays := entry.read()) is not None:
            return arrays
        if entry.path.exists():
            note(f"{entry.path} is damaged and will be rebuilt.")
        arrays = simulate()
        entry.write(arrays)
        Checkpoint(name, settings).path.unlink(missing_ok=True)
        return arrays


class _Entry:
    """One checksummed HDF5 file of arrays, named after its settings."""

    def __init__(self, name: str, settings: Mapping[str, Any], suffix: str) -> None:
        self._settings = json.dumps(dict(settings), sort_keys=True)
        key = hashlib.sha256(self._settings.encode()).hexdigest()[:16]
        self.path = cache_folder() / f"{name}-{key}{suffix}"

    def read(self) -> Arrays | None:
        """The arrays, or None if the file is missing or damaged."""
        import h5py

        if not self.path.is_file():
            return None
        with self.path.open("rb") as file:
            if file.read(_HEAD_BYTES) != _head(self.path):
                return None
            with h5py.File(file, "r") as stored:
                return {name: array[...] for name, array in stored.items()}

    def write(self, arrays: Arrays) -> None:
        import h5py

        with _writing_in(self.path.parent), replacing(self.path) as draft:
            with h5py.File(draft, "w", userblock_size=_HEAD_BYTES) as stored:
                stored.attrs["settings"] = self._settings
                stored.update(arrays)
            with draft.open("r+b") as file:
                file.write(_head(draft))


class Checkpoint(_Entry):
    """Where the `simulate` given to `cached` may keep its progress. Success deletes it."""

    def __init__(self, name: str, settings: Mapping[str, Any]) -> None:
        super().__init__(name, settings, ".unfinished.h5")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(_HEAD_BYTES)
        return hashlib.file_digest(file, "sha256").hexdigest().encode().ljust(_HEAD_BYTES)


@contextmanager
def _writing_in(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FlowUQError(
            f"Cannot write to the cache in {folder}: {error}. "
            "Make room there, or set FLOWUQ_CACHE to another folder."
        ) from None


@contextmanager
def _sole_writer(path: Path) -> Iterator[None]:
    """The system drops this lock when its process dies, so a kill leaves nothing to clear."""
    lock = FileLock(path.with_suffix(".lock"))
    with _writing_in(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            note(f"Waiting for another process that is simulating {path.name} ...")
            lock.acquire()
    try:
        yield
    finally:
        lock.release()
