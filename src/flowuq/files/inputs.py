"""Which files a user's path stands for."""

import glob
from pathlib import Path

INDEXES = (
    (".pvd", ".series", ".xdmf", ".xmf", ".case", ".encas"),
    (".vtm", ".vtmb", ".vtpd"),
    (".pvtu", ".pvtp", ".pvti", ".pvtr", ".pvts", ".pvtk"),
)
"""Endings of files that list others, which may be of the kinds after their own."""


def existing(pattern: str | Path) -> list[Path]:
    """The file or folder itself, or else what matches it as a glob."""
    path = Path(pattern).expanduser()
    if path.exists():
        return [path]
    # Brackets are more often part of a folder's name than a set of characters.
    for text in str(path).replace("[", "[[]"), str(path):
        if found := glob.glob(text, recursive=True):  # noqa: PTH207 (Path.glob is relative only)
            return [Path(name) for name in found]
    return []
