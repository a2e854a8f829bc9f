"""Hydra's `key=value` grammar, as far as flowuq reads and writes it."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from flowuq.errors import FlowUQError

PATH_KEY = re.compile(
    r"\+*(out|hydra\.\w+\.dir|.*\.(path|file|mask|allowed|readings|parameters|coordinates))"
)


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def value_of(text: str) -> Any:
    """What the right side of an override stands for: a number, a list, or text."""
    override = OverridesParser.create().parse_overrides([literal_paths(f"key={text}")])[0]
    return text if override.is_sweep_override() else override.value()


def escaped(text: str | Path) -> str:
    """`text` as a config value in which nothing is interpolated."""
    return str(text).replace("${", r"\${")


def quoted(text: str | Path) -> str:
    """`text` as one literal value of an override."""
    return QuotedString(escaped(text), Quote.single).with_quotes()


def literal_paths(override: str) -> str:
    """Quote what the grammar would trip on: paths, and names with spaces or accents."""
    key, equals, value = override.partition("=")
    if not equals or value[:1] in ("'", '"', "") or value == "null":
        return override
    if not PATH_KEY.fullmatch(key):
        try:
            OverridesParser.create().parse_overrides([override])
            return override
        except HydraException:
            pass
    if "${" in value and not Path(value).exists():
        return f"{key}={QuotedString(value, Quote.single).with_quotes()}"
    return f"{key}={quoted(value)}"


def matching(pattern: str, overrides: Iterable[str]) -> list[str]:
    """Those that start like `pattern`, after any + or ~."""
    return [override for override in overrides if re.match(pattern, override.lstrip("+~"))]


def refuse(overrides: Iterable[str], pattern: str, reason: str) -> None:
    """Refuse an override that starts like `pattern`, since it would be ignored."""
    if ignored := matching(pattern, overrides):
        raise FlowUQError(f"{ignored[0]} would have no effect. {reason}")
