"""What the user has said about a data set, and how to ask for the rest."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from flowuq.console import note
from flowuq.datamodules.missing_codes import Missing
from flowuq.errors import FlowUQError


class Undecided(FlowUQError):
    """The data leaves `key` open: it could be any of `options`."""

    def __init__(self, message: str, key: str = "", options: Sequence[object] = ()) -> None:
        super().__init__(message)
        self.key, self.options = key, tuple(options)


@dataclass(frozen=True)
class Choices:
    """The keys of `dataset=file` that say how to read a field. Empty means: as the data says."""

    variable: str | Sequence[str] | None = None
    time_dim: int | str | None = None
    coords: str | Sequence[str | int] | None = None
    trajectories: int | str | None = None
    cases: int | None = None
    """Rows of the parameter table, if the snapshots are steady cases and not steps in time."""
    one_step: bool = False
    """Whether an array may do without a time axis, as a mask or one file of many may."""
    asked_as: Literal["key", "option", "argument"] = "key"
    """How messages spell a choice: `dataset.time_dim=0`, `--time-dim 0` or `time_dim=0`."""
    missing: Missing = None
    noted: set[str] = field(default_factory=set, compare=False)

    @property
    def variables(self) -> list[str]:
        return _several(self.variable)

    @property
    def coordinates(self) -> list[str]:
        return [name for name in _several(self.coords) if not name.isdigit()]

    @property
    def bare_axes(self) -> list[int]:
        """Numbers among `coords`: axes that are space, though they have no coordinates."""
        return [int(name) for name in _several(self.coords) if name.isdigit()]

    def note(self, message: str) -> None:
        """Say it once, however many files it holds for."""
        if message not in self.noted:
            self.noted.add(message)
            note(message)

    def spelled(self, key: str, value: object) -> str:
        if self.asked_as == "argument":
            return f"{key}={value!r}"
        words = [str(word) for word in value] if isinstance(value, list) else [str(value)]
        if self.asked_as == "option":
            return f"--{key.replace('_', '-')} {','.join(words)}"
        return f"dataset.{key}=" + (f"[{','.join(words)}]" if isinstance(value, list) else words[0])

    def ask(self, finding: str, key: str, options: Iterable[object]) -> Undecided:
        options = list(options)
        settings = " or ".join(self.spelled(key, option) for option in options[:4])
        more = ", or another" if len(options) > 4 else ""
        return Undecided(f"{finding} Set {settings}{more}.", key, options)

    def dimension(self, key: str, dims: Sequence[str], subject: str) -> str:
        """The one of `dims` that the choice `key` gives, by name or by number."""
        choice = str(getattr(self, key))
        if choice in dims:
            return choice
        if re.fullmatch(r"-?\d+", choice) and -len(dims) <= int(choice) < len(dims):
            return dims[int(choice)]
        options = [number if is_unnamed(dim) else dim for number, dim in enumerate(dims)]
        raise self.ask(f"{subject} has no dimension {choice}.", key, options)


def unnamed(variable: str, count: int) -> list[str]:
    """Stand-in names for the axes of a plain array."""
    return [f"axis {number} of {variable}" for number in range(count)]


def is_unnamed(dim: object) -> bool:
    return bool(re.match(r"axis \d+ of ", str(dim)))


def _several(names: str | Sequence[str | int] | None) -> list[str]:
    return (
        [str(names)] if isinstance(names, str | int) else list(dict.fromkeys(map(str, names or ())))
    )
