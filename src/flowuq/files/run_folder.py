"""A run folder appears whole or not at all, and never replaces another unasked."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from flowuq.errors import FlowUQError
from flowuq.files.atomic import replacing

CONTENTS = {
    "config.yaml",
    "details.json",
    "metrics.json",
    "model",
    "predictions.nc",
    "readings.csv",
    "report.html",
    "sensors.csv",
    "wandb",
}
CLERICAL = ("out", "overwrite", "logger")
"""The settings that change no result."""
SUMMARY = "summary.csv"
"""A sweep's table, beside its runs."""


def is_run(folder: Path) -> bool:
    return (folder / "metrics.json").is_file() and (folder / "config.yaml").is_file()


def check_free(out: Path, overwrite: bool) -> None:
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    if not is_run(out):
        raise FlowUQError(f"{out} exists and is not a run folder. Choose another out.")
    if not overwrite:
        raise FlowUQError(f"{out} already holds a run. Choose another out, or add overwrite=true.")
    if foreign := sorted(path.name for path in out.iterdir() if path.name not in CONTENTS):
        raise FlowUQError(f"{out} also holds {foreign[0]}, which overwriting would lose. Move it.")


@contextmanager
def building(out: Path, config_text: str, overwrite: bool) -> Iterator[Path]:
    """Yield a hidden folder beside `out` that becomes `out` if the block succeeds.

    An interrupted run leaves its checkpoints there, and the same config picks them up.
    """
    out = out.resolve()
    check_free(out, overwrite)
    workshop = out.with_name(f".{out.name}.unfinished")
    folder = workshop / "run"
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
        for cut_short in folder.glob(".partial-*"):
            shutil.rmtree(cut_short)
        try:
            yield folder
            check_free(out, overwrite)
            with replacing(out) as draft:
                folder.rename(draft)
        finally:
            if not any(folder.glob("checkpoints/*")):
                shutil.rmtree(workshop, ignore_errors=True)


def stored_files(folder: Path) -> list[Path]:
    """The files of a run or a saved model, which no output may replace."""
    own = [folder / name for name in CONTENTS]
    return [
        *own,
        *folder.glob("model/*"),
        *folder.glob("model.json"),
        *folder.glob("*.safetensors"),
    ]
