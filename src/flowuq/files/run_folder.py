"""A run folder appears whole or not at all, and never replaces another unasked."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from flowuq.errors import FlowUQError
from flowuq.files.atomic import replacing, restore
from flowuq.files.inputs import existing

RECORD = ".files.json"
"""Lists what the run wrote. Any other file in its folder is the user's."""
# What a run writes where it has no whole record: version 0.1 kept none.
_USUAL = re.compile(
    r"config\.yaml|(details|metrics)\.json|predictions\.nc|(readings|sensors)\.csv|report\.html"
    r"|model/(model\.json|tensors\.safetensors)|\.partial-.*"
    r"|wandb/(debug.*\.log|latest-run|((offline-)?run-[^/]*|cache|artifacts|logs)/.*)"
)
# What `wandb sync` and file managers leave behind.
_LITTER = re.compile(r"wandb/.*(\.synced|debug[^/]*\.log)|(.*/)?(\.DS_Store|Thumbs\.db)")
CLERICAL = ("out", "overwrite", "logger")
"""The settings that change no result."""
SUMMARY = "summary.csv"
"""A sweep's table, beside its runs."""


def is_run(folder: Path) -> bool:
    """Whether a folder holds a finished run, once any overwrite that was killed is undone."""
    restore(folder)
    return (folder / "metrics.json").is_file() and (folder / "config.yaml").is_file()


def check_free(out: Path, overwrite: bool) -> None:
    restore(out)
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    if not (is_run(out) and (out / "details.json").is_file()):
        raise FlowUQError(f"{out} exists and is not a run folder. Choose another out.")
    if not overwrite:
        raise FlowUQError(f"{out} already holds a run. Choose another out, or add overwrite=true.")
    if foreign := sorted(_files(out) - _own_files(out)):
        raise FlowUQError(f"{out} also holds {foreign[0]}, which overwriting would lose. Move it.")


def unfinished(out: Path) -> Path:
    """Where a run is written until it is whole."""
    out = out.resolve()
    return out.with_name(f".{out.name}.unfinished") / "run"


@contextmanager
def building(out: Path, config_text: str, overwrite: bool) -> Iterator[Path]:
    """Yield a hidden folder beside `out` that becomes `out` if the block succeeds.

    An interrupted run leaves its checkpoints there, and the same config picks them up.
    """
    out = out.resolve()
    check_free(out, overwrite)
    folder = unfinished(out)
    workshop = folder.parent
    workshop.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(workshop / "lock").acquire(blocking=False)
    except Timeout:
        raise FlowUQError(f"Another process is writing {out}. Choose another out.") from None
    with lock:
        config = folder / "config.yaml"
        if not (config.is_file() and config.read_bytes() == config_text.encode()):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            config.write_bytes(config_text.encode())
        for earlier in folder.iterdir():
            if earlier.name not in (config.name, "checkpoints", "logs"):
                shutil.rmtree(earlier) if earlier.is_dir() else earlier.unlink()
        try:
            yield folder
            _record(folder, _files(folder), is_whole=False)
            check_free(out, overwrite)
            with replacing(out) as draft:
                folder.rename(draft)
        finally:
            if not any(folder.glob("checkpoints/*/*")):
                shutil.rmtree(workshop, ignore_errors=True)


@contextmanager
def adding_to(run: Path) -> Iterator[None]:
    """Record the files that appear in a finished run during the block as its own."""
    foreign = _files(run) - _own_files(run)
    try:
        yield
    finally:
        _record(run, _files(run) - foreign, is_whole=True)


def check_not_stored(output: Path) -> None:
    """Refuse to write over something that a run wrote."""
    path = output.resolve()
    for run in filter(is_run, path.parents):
        name = path.relative_to(run).as_posix()
        if any(own == name or own.startswith(f"{name}/") for own in _own_files(run)):
            raise FlowUQError(f"{output} is part of a run, and would be lost. Choose another name.")


def training_files(run: Path) -> list[Path]:
    """The files that a run's settings name as its data. A saved model alone names none."""
    import yaml

    try:
        named = yaml.safe_load((run / "config.yaml").read_bytes())["dataset"].values()
    except (OSError, yaml.YAMLError, LookupError, TypeError, AttributeError):
        return []
    return [path for value in named if isinstance(value, str) for path in existing(value)]


def _files(folder: Path) -> set[str]:
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {path.relative_to(folder).as_posix() for path in paths}


def _own_files(run: Path) -> set[str]:
    try:
        record = json.loads((run / RECORD).read_bytes())
        recorded, is_whole = set(record["files"]), record["is_whole"]
    except (OSError, ValueError, LookupError, TypeError):
        recorded, is_whole = set(), False
    return {
        name
        for name in _files(run)
        if name in recorded
        or name == RECORD
        or _LITTER.fullmatch(name)
        or (not is_whole and _USUAL.fullmatch(name))
    }


def _record(run: Path, files: set[str], is_whole: bool) -> None:
    with replacing(run / RECORD) as draft:
        draft.write_text(json.dumps({"files": sorted(files), "is_whole": is_whole}), "utf-8")
