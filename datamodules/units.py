"""Whether two spellings of a unit can mean the same one.

A table of the units that flow sensors use does this. xarray would import pint at the start of
every command if it were installed, and cf-units has no build for Linux on ARM.
"""

import math
import re
import unicodedata

import numpy as np


def _unit(size: float, m: int = 0, kg: int = 0, s: int = 0, k: int = 0, amp: int = 0) -> np.ndarray:
    """The logarithm of its size in SI units, and its dimensions: a product of units is a sum."""
    return np.array([math.log(size), m, kg, s, k, amp])


_PASCAL, _SPEED = (-1, 1, -2), (1, 0, -1)
_SI = {
    "m|met(er|re)s?": _unit(1, m=1),
    "s|sec|seconds?": _unit(1, s=1),
    "g|grams?": _unit(1e-3, kg=1),
    "[Pp]a|pascals?": _unit(1, *_PASCAL),
    "bars?": _unit(1e5, *_PASCAL),
    "N|newtons?": _unit(1, 1, 1, -2),
    "J|joules?": _unit(1, 2, 1, -2),
    "W|watts?": _unit(1, 2, 1, -3),
    "V|[Vv]olts?": _unit(1, 2, 1, -3, amp=-1),
    "Hz|hertz": _unit(1, s=-1),
    "[lL]|lit(er|re)s?": _unit(1e-3, m=3),
}
_PREFIXES = {"": 1.0, "μ|u|micro": 1e-6, "m|milli": 1e-3, "c|centi": 0.01, "d|deci": 0.1}
_PREFIXES |= {"h|hecto": 100, "[kK]|kilo": 1e3, "M|mega": 1e6}
# These take no prefix, and any letter case.
_OTHERS = {
    "min|minutes?": _unit(60, s=1),
    "h|hrs?|hours?": _unit(3600, s=1),
    "days?": _unit(86400, s=1),
    "in|inch(es)?": _unit(0.0254, m=1),
    "ft|foot|feet": _unit(0.3048, m=1),
    "mi|miles?": _unit(1609.344, m=1),
    "kts?|kn|knots?": _unit(1852 / 3600, *_SPEED),
    "mph": _unit(0.44704, *_SPEED),
    "kph|kmh": _unit(1 / 3.6, *_SPEED),
    "mb": _unit(100, *_PASCAL),
    "atm": _unit(101325, *_PASCAL),
    "psi[agd]?": _unit(6894.757, *_PASCAL),
    "torr|mmhg": _unit(133.3224, *_PASCAL),
    "inhg": _unit(3386.389, *_PASCAL),
    "k|kelvins?": _unit(1, k=1),
    "rad|radians?": _unit(1),
    "°|deg(rees?)?(_?(t|true))?": _unit(math.pi / 180),
    "%|percent": _unit(0.01),
}
_TEMPERATURE = re.compile(r"(?:deg(?:rees?)?|°|o|\ufffd)?[ _]?(c|f|k)(?:elsius|ahrenheit|elvin)?")
_FACTOR = re.compile(r"\s*(/|per )?\s*([^\W\d]+|[%°])(?:\^|\*\*)?(-?\d)?[\s.*·]*")
_WITHOUT_SIZE = {"psu", "pss", "ppt", "ppm", "ntu", "a.u.", "counts", "px", "pixel", "utc", "gmt"}


def is_unit(text: str) -> bool:
    return text.casefold() in _WITHOUT_SIZE or _meaning(text) is not None


def contradicts(one: str, other: str) -> bool:
    """Whether both are known units and differ: mm/s and m/s do, m/s and m s-1 do not."""
    if one == other or (ours := _meaning(one)) is None or (theirs := _meaning(other)) is None:
        return False
    return ours[0] != theirs[0] or not np.allclose(ours[1], theirs[1], atol=1e-4)


def _meaning(unit: str) -> tuple[str, np.ndarray] | None:
    """The scale of temperature, if it is one, and the `_unit`. None for an unknown word."""
    unit = unicodedata.normalize("NFKC", unit.strip()).replace("−", "-")
    if scale := _TEMPERATURE.fullmatch(unit.lower()):
        return scale[1], _unit(1, k=1)
    # ms-1 is a speed, not a rate per millisecond.
    unit = re.sub(r"^1 ?(?=/)|(?<=m)(?=s\^?-\d)", " ", unit)
    total, position = _unit(1), 0
    while position < len(unit):
        factor = _FACTOR.match(unit, position)
        if factor is None or (named := _named(factor[2])) is None:
            return None
        total += named * int(factor[3] or 1) * (-1 if factor[1] else 1)
        position = factor.end()
    return ("", total) if position else None


def _named(word: str) -> np.ndarray | None:
    for prefix, size in _PREFIXES.items():
        for symbol, unit in _SI.items():
            if re.fullmatch(f"({prefix})({symbol})", word):
                return unit + _unit(size)
    return next((unit for name, unit in _OTHERS.items() if re.fullmatch(name, word.lower())), None)
