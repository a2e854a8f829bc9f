"""Whether two spellings of a unit can mean the same one."""

import math
import re
from functools import cache, lru_cache
from typing import Any

# What instruments write, where pint would read another unit (coulomb, farad, kilotonne) or none.
_SPELLINGS = {
    r"(deg(rees?)?|°|º)?[ _]?c(elsius)?": "degC",
    r"(deg(rees?)?|°|º)?[ _]?f(ahrenheit)?": "degF",
    r"(deg(rees?)?|°|º)?[ _]?k(elvin)?": "K",
    r"deg(rees?)?[ _]?(t|true|n|north|e|east)": "degree",
    r"kts?": "knot",
    r"mb": "mbar",
    r"psi[agd]?": "psi",
    r"ms\^?-1": "m/s",
    r"(c|m)ms\^?-1": r"\1m/s",
}
_FACTOR = r"[^\W\d]{1,24}((\^|\*\*)?-?[1-9])?"
_PRODUCT = re.compile(rf"(%|(1 ?/ ?)?{_FACTOR}( ?[ /*.·] ?{_FACTOR}){{0,5}})")
_WITHOUT_DEFINITION = {"psu", "pss", "ppt", "ntu", "a.u.", "utc", "gmt"}


def is_unit(text: str) -> bool:
    return text.casefold() in _WITHOUT_DEFINITION or _scale(text) is not None


def contradicts(one: str, other: str) -> bool:
    """Whether both are known units and differ: mm/s and m/s do, m/s and m s-1 do not."""
    if not one or not other or one == other:
        return False
    ours, theirs = _scale(one), _scale(other)
    if ours is None or theirs is None:
        return False
    close = (math.isclose(a, b, rel_tol=1e-6) for a, b in zip(ours[1:], theirs[1:], strict=True))
    return ours[0] != theirs[0] or not all(close)


@lru_cache(maxsize=1024)
def _scale(unit: str) -> tuple[Any, float, float] | None:
    """The dimensions, and 0 and 1 of the unit in SI units; None for an unknown word."""
    unit = unit.strip()
    for spelling, meaning in _SPELLINGS.items():
        if match := re.fullmatch(spelling, unit.lower()):
            unit = match.expand(meaning)
            break
    if not _PRODUCT.fullmatch(unit):
        return None
    # CF writes powers without a sign for them, and products with a dot: kg.m-3.
    unit = re.sub(r"(?<=[^\W\d])(-?\d)", r"^\1", unit).replace(".", " ")
    try:
        zero, one = (_registry().Quantity(value, unit).to_base_units() for value in (0.0, 1.0))
    except Exception:  # pint's parser fails in many ways on words that are not units
        return None
    return zero.dimensionality, zero.magnitude, one.magnitude


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()
