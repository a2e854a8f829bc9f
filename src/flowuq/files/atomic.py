"""Writes that leave the old state or the new one, never a part."""

import glob
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock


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
            with FileLock(staging / ".lock"):
                target.rename(old)
                draft.replace(target)
        else:
            draft.replace(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(staging, ignore_errors=True)


def restore(folder: Path) -> None:
    """Put back a folder that had stepped aside for a new one when its writer was killed."""
    if folder.exists():
        return
    folder = folder.resolve()
    for old in folder.parent.glob(f".partial-*/{glob.escape(folder.name)}.old"):
        # A writer that is alive holds the lock, and one that finished has moved its draft.
        with FileLock(old.parent / ".lock"):
            if (old.parent / folder.name).exists() and not folder.exists():
                old.rename(folder)
        shutil.rmtree(old.parent, ignore_errors=True)
