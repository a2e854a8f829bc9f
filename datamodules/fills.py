"""Numbers that stand for a missing value, though no file says so."""

from collections.abc import Sequence

import numpy as np

from flowuq.commands.console import note
from flowuq.numerics.chunks import row_chunks

FILL_ABOVE = 1e30
"""Larger magnitudes are infinities or fill values, such as NetCDF's 9.97e36."""
_EITHER_SIGN = (999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 32767, 1e20)
CODES = np.array(
    [*_EITHER_SIGN, *(-each for each in _EITHER_SIGN), -99.9, -99.99, -32768], np.float32
)
APART = 5
"""A code counts as one only if it lies this many times the other values' range away from them."""


def is_known(values: np.ndarray, codes: Sequence[float] = ()) -> np.ndarray:
    known = np.abs(values) < FILL_ABOVE
    for code in codes:
        known &= values != code
    return known


def is_code(values: np.ndarray, low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
    """Which values are codes, given that real ones run from `low` to `high`."""
    reach = APART * (high - low)
    is_far = (values < low - reach) | (values > high + reach)
    return is_far & _looks_like_code(values) & (high > low)


def codes_in(values: np.ndarray, name: object) -> list[float]:
    """The codes among (rows, columns) values of one quantity. A note names them."""
    suspects: list[float] = []
    while True:
        low, high = _ends(values, suspects)
        new = [end for end in (low, high) if _looks_like_code(np.array(end))]
        if not new:
            break
        suspects += new
    codes = [code for code in dict.fromkeys(suspects) if is_code(np.array(code), low, high)]
    for code in codes:
        note(
            f"{name} is {code:g} in places, far from all its other values. That counts as missing."
        )
    return codes


def without_codes(column: np.ndarray, name: object) -> np.ndarray:
    return np.where(is_known(column, codes_in(column[:, None], name)), column, np.nan)


def _looks_like_code(values: np.ndarray) -> np.ndarray:
    """In single precision, since many files store them so."""
    return np.isin(values.clip(-FILL_ABOVE, FILL_ABOVE).astype(np.float32), CODES)


def _ends(values: np.ndarray, without: list[float]) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for chunk in row_chunks(*values.shape):
        some = values[chunk][is_known(values[chunk], without)] if without else values[chunk]
        low = float(np.fmin.reduce(some, axis=None, initial=low))
        high = float(np.fmax.reduce(some, axis=None, initial=high))
    return low, high
