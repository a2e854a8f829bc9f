"""Writes that leave the old state or the new one, never a part."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from flowuq.errors import FlowUQError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at; it becomes `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".partial-", dir=target.parent))
    draft, old = staging / target.name, staging / f"{target.name}.old"
    try:
        yield draft
        if draft.is_dir() and target.is_dir():
            # A rename cannot replace a folder that has files, so the old one steps aside first.
            target.rename(old)
        draft.replace(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(staging, ignore_errors=True)


def check_output(output: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse to write a file over a folder, or over one of the files being read."""
    if output.is_dir():
        raise FlowUQError(f"{output} is a folder. Give the name of a file to write.")
    if output.exists() and any(path and path.exists() and path.samefile(output) for path in inputs):
        raise FlowUQError(f"{output} is one of the inputs, and would be lost. Choose another name.")
