"""Which columns and arrays mark other values as bad. A new program's is a line of `MARKERS`."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from flowuq.datamodules.coordinates import leaf
from flowuq.datamodules.readers.tables import plain

Rule = Callable[[np.ndarray], np.ndarray]
"""From a marker's numbers to where the values are bad."""


def _not_positive(marks: np.ndarray) -> np.ndarray:
    return marks <= 0


def _positive(marks: np.ndarray) -> np.ndarray:
    return marks > 0


def _nonzero(marks: np.ndarray) -> np.ndarray:
    return np.abs(marks) > 0


def _masked_or_filtered(types: np.ndarray) -> np.ndarray:
    return (types == 0) | (types == 2)


def _not_measured(status: np.ndarray) -> np.ndarray:
    """A derived field has the status 16, substituted, throughout."""
    return _nonzero(status) & ((status != 16) | (status == 0).any())


@dataclass(frozen=True)
class Marker:
    name: str
    """A pattern for the name, in lower case without spaces and underscores."""
    rule: Rule | None
    """None if only the data can tell: the bad side is the one on which the field is all zero."""
    beside: tuple[str, ...] | None = None
    """For a name that means other things elsewhere: names that must be there too, in a table or
    among plain arrays, as PIV programs write them."""
    doubtful: bool = False
    """Whether it may be meant for other points than the field's, or the other way round. Zeros in
    the field then overrule it."""


MARKERS = (
    Marker("isvalid", _not_positive),  # DaVis
    Marker("chc", _not_positive, beside=()),  # TSI Insight
    Marker(r"isnan\??", _nonzero),  # PIVlab, Tecplot export
    Marker(r"vectortype|typevector\w*", _masked_or_filtered),  # PIVlab
    Marker("flags", _nonzero, beside=("u", "v")),  # OpenPIV
    Marker("mask", _nonzero, beside=("u", "v", "flags")),
    Marker("mask", _nonzero, beside=("x", "y", "u", "v"), doubtful=True),  # before 0.24
    Marker("status", _not_measured, beside=("u", "v"), doubtful=True),  # Dantec
    Marker("vtkvalidpointmask", _not_positive),  # ParaView
    Marker("vtkghosttype", _nonzero),
    Marker("iblank", lambda marks: marks == 0),  # overset grids
    Marker("(wetdry)?mask(rho|u|v|psi)|wet(nodes|cells)", _not_positive),  # ROMS, CROCO, FVCOM
    # NEMO, MITgcm, MOM, POP, POM, Delft3D
    Marker("[tuv]mask|(mask|hfac)[cws]|wet[uv]?|km[tu]|fsm|kcs", _not_positive, doubtful=True),
    Marker(r"\w*mask\w*|lsm", None),
)
GOOD_WORDS = ("valid", "ok", "true")
"""What a marker says of a good value, if it is written in words."""


def markers_among(names: Iterable[str], is_plain: bool = True) -> dict[str, Marker]:
    """The names that are markers. `is_plain` is false for arrays whose dimensions have names."""
    words = {name: plain(leaf(name)) for name in names}
    there = set(words.values())
    possible = [m for m in MARKERS if m.beside is None or (is_plain and there >= {*m.beside})]
    return {
        name: found[0]
        for name, word in words.items()
        if (found := [marker for marker in possible if re.fullmatch(marker.name, word)])
    }


def rules_for(
    markers: Mapping[str, Marker], sample: Callable[[str], tuple[np.ndarray, np.ndarray]]
) -> Iterator[tuple[str, Rule]]:
    """The rule of each marker that holds for a field.

    `sample` gives some of a marker's numbers and the field's values there, in shapes that
    broadcast. It is called only for markers that leave a doubt.
    """
    for name, marker in markers.items():
        if marker.rule and not marker.doubtful:
            yield name, marker.rule
            continue
        marks, values = np.broadcast_arrays(*sample(name))
        alive = np.abs(values) > 0
        for rule in _not_positive, _positive:
            if alive.any() and (bad := rule(marks)).any() and not alive[bad].any():
                # A side that is missing already needs no rule.
                yield from [(name, rule)] if (values[bad] == 0).any() else []
                break
        else:
            alone = list(markers.values()).count(marker) == 1
            if marker.rule and alone and not (alive.any() and marker.rule(marks).all()):
                yield name, marker.rule


def is_zero_vector(components: np.ndarray) -> np.ndarray:
    """DaVis has no marker in most exports, and writes 0 for every component, (components, n)."""
    return (components == 0).all(axis=0) & (len(components) > 1)
