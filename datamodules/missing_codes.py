"""Numbers that stand for a missing value, though no file says so.

A code is one exact value, commoner than the values near it, and apart from its neighbours in
space and time. The suspects are the usual codes, and the least and the greatest value.
"""

import re
import reprlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from flowuq.console import note
from flowuq.datamodules.record import Record
from flowuq.datamodules.wild import blank_wild
from flowuq.errors import FlowUQError
from flowuq.numerics.chunks import column_ranges

Missing: TypeAlias = float | Sequence[float] | Literal["none"] | None
"""The codes of a data set. None leaves them to be found; "none" takes every number as real."""

FILL_ABOVE = 1e30
"""Larger magnitudes are infinities or fill values, such as NetCDF's 9.97e36."""
_EITHER_SIGN = (99, 99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 32767, 1e20)
CODES = np.array([*_EITHER_SIGN, *(-each for each in _EITHER_SIGN), -32768], np.float32)
NEAR = 0.1
"""Values within this share of a suspect keep it company."""
COMMONER = 3
"""A code is more than this many times as common as any value of its company."""
APART_ALONE, APART_UNSURE, APART = 2.5, 3.5, 6.0
"""The jump to a code, in ordinary steps between neighbours. The first is enough for a usual code
without company. With company, a jump between the other two is a question to the user."""
_DENSITY = re.compile(r"(?i)(?<![a-z])(rho|dens)|kg\W*m")
_SAMPLED = 1000


class UnclearCode(FlowUQError):
    """The data cannot tell whether `code` is a real value."""

    def __init__(self, finding: str, code: float = 0.0) -> None:
        self.finding, self.code = finding, int(code) if code == int(code) else code
        super().__init__(f"{finding} Set dataset.missing={self.code} or dataset.missing=none.")


def is_known(values: np.ndarray) -> np.ndarray:
    return np.abs(values) < FILL_ABOVE


def is_code(values: np.ndarray, low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
    """Which new values are usual codes, given that real ones have run from `low` to `high`."""
    reach = (high - low) / 2
    is_far = (values < low - reach) | (values > high + reach)
    single = values.clip(-FILL_ABOVE, FILL_ABOVE).astype(np.float32)
    return is_far & np.isin(single, CODES) & (high > low)


def clean(record: Record, missing: Missing = None) -> np.ndarray:
    """Turn codes and wild values into gaps, with a note. Returns which columns keep a value."""
    declared = _declared(missing)
    for code in declared or ():
        _blank(record, code)
    low, high = _without_codes(record) if declared is None else column_ranges(record.values)
    if declared != []:
        blank_wild(record, high - low)
    return np.isfinite(low)


def cleaned(column: np.ndarray, name: str, missing: Missing = None, unit: str = "") -> np.ndarray:
    """One sensor's record in order of time, (rows,), with codes and wild values as NaN."""
    record = _column(column, name, unit)
    clean(record, missing)
    return record.values[:, 0]


def without_codes(column: np.ndarray, name: object) -> np.ndarray:
    """A column of dimensionless coefficients, (rows,), with codes as NaN."""
    record = _column(column, str(name), "1")
    _without_codes(record)
    return record.values[:, 0]


def _column(column: np.ndarray, name: str, unit: str) -> Record:
    return Record(name, np.where(is_known(column), column, np.nan)[:, None], unit)


def _declared(missing: Missing) -> list[float] | None:
    if missing is None:
        return None
    if isinstance(missing, str) and missing.casefold() == "none":
        return []
    with suppress(TypeError, ValueError):
        if (codes := np.asarray(missing)).dtype != bool and codes.ndim <= 1:
            return codes.astype(float).ravel().tolist()
    raise FlowUQError(
        f"missing is {reprlib.repr(missing)}. Give the number that stands for a missing value, a "
        "list of such numbers, or none. To mark places as missing, set the data to NaN there."
    )


def _equal(values: np.ndarray, code: float) -> np.ndarray:
    """In either precision, since files of doubles often hold what was once single."""
    single = float(np.float32(code))
    same = values == code
    return same if single == code or values.dtype == np.float32 else same | (values == single)


def _blank(record: Record, code: float) -> int:
    count = 0
    for _, block in record.blocks():
        count += int(np.count_nonzero(coded := _equal(block, code)))
        block[coded] = np.nan
    return count


def _without_codes(record: Record) -> tuple[np.ndarray, np.ndarray]:
    """Blank the codes, each of which may hide another. Returns the `column_ranges` of the rest."""
    while True:
        low, high = column_ranges(record.values)
        if np.isnan(low).all():
            return low, high
        least, greatest = np.nanmin(low), np.nanmax(high)
        usual = [float(str(code)) for code in CODES[(least < CODES) & (greatest > CODES)]]
        ends = [float(str(end)) for end in (least, greatest)]
        suspects = _Suspect.among(record, list(dict.fromkeys(ends + usual)))
        others = [suspect.value for suspect in suspects if _looks_like_code(suspect.value)]
        codes = [suspect.value for suspect in suspects if suspect.is_code(others)]
        if not codes:
            return low, high
        for code in codes:
            note(
                f"{record.name} has the code {code:g} for {_blank(record, code):,} of its values. "
                "They count as missing."
            )


def _looks_like_code(value: float) -> bool:
    """Whether people would choose it: −9.99e8, −888, 1e10, or the end of an integer type."""
    digits = f"{abs(value):.6e}".split("e")[0].replace(".", "").rstrip("0")
    return bool(
        (re.fullmatch(r"99+|7777*|8888*", digits) and (value < -9 or value >= 99))
        or (digits in ("1", "9") and abs(value) >= 1e9 and (value < 0 or value >= 1e15))
        or abs(value) in (32767, 32768, 65535, 2**31 - 1, 2**31)
    )


@dataclass(frozen=True, eq=False)
class _Suspect:
    record: Record
    value: float
    by_row: np.ndarray
    """How often each row holds the value."""

    @classmethod
    def among(cls, record: Record, values: list[float]) -> list["_Suspect"]:
        """Those of `values` that occur: more than a few times, unless they look like codes."""
        counts = np.zeros((len(values), len(record.values)), int)
        for start, block in record.blocks():
            for count, value in zip(counts, values, strict=True):
                if (equal := _equal(block, value)).any():
                    count[start : start + len(block)] = np.count_nonzero(equal, axis=1)
        return [
            cls(record, value, count)
            for count, value in zip(counts, values, strict=True)
            if count.sum() > (0 if _looks_like_code(value) else COMMONER)
        ]

    def is_code(self, others: list[float]) -> bool:
        """`others` are suspects too, and so are no measure of real values."""
        value, record = self.value, self.record
        rows, columns = self._sample()
        jump, step, real = self._border(rows, columns, [value, *others])
        count, scattered = self.by_row.sum(), self._is_scattered(rows, columns)
        apart = jump > 0.01 * abs(value) and jump > APART_ALONE * step
        if not _looks_like_code(value):
            # Levels such as the 0 and 1 of a phase are real. Only a scatter of strays is not.
            if not (scattered and jump > APART * step and len(np.unique(real)) > 10):
                return False
            _, nearest, low, high = self._company(others)
            return nearest > (high - low) / 4
        if not real.size or not (apart or (scattered and count >= 2 * COMMONER)):
            return False
        company, _, low, high = self._company(others)
        if scattered and low < value < high and count > 2 * COMMONER * company > 0:
            return True  # no sensor saturates in the middle of its range
        if not apart or count <= COMMONER * company or (company and jump < APART_UNSURE * step):
            return False
        finding = f"{record.name} is exactly {value:g} in {count:,} places"
        question = "That could be a code for missing values, or real."
        if company and jump < APART * step:
            raise UnclearCode(f"{finding}, not far from its other values. {question}", value)
        if not (0 < value < 1000 and low >= 0):
            return True
        # Water beside air is also one value, apart from the rest. It fills whole regions.
        if _DENSITY.search(f"{record.name} {record.unit}"):
            return scattered
        if record.unit or self._is_scattered(*self._passing(rows, columns)):
            return True
        raise UnclearCode(f"{finding}, in patches that come and go. {question}", value)

    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows and columns of some of the value's places, drawn evenly."""
        ends, total = self.by_row.cumsum(), int(self.by_row.sum())
        picks = np.sort(np.random.default_rng(0).choice(total, min(total, _SAMPLED), replace=False))
        rows = np.searchsorted(ends, picks, side="right")
        within = picks - (ends - self.by_row)[rows]
        places = (
            np.flatnonzero(_equal(self.record.values[row], self.value))[within[rows == row]]
            for row in np.unique(rows)
        )
        return rows, np.concatenate(list(places))

    def _border(
        self, rows: np.ndarray, columns: np.ndarray, codes: list[float]
    ) -> tuple[float, float, np.ndarray]:
        """The usual jump to real neighbours, the usual step among those, and their values."""

        def is_real(values: np.ndarray) -> np.ndarray:
            return np.isfinite(values) & ~np.any([_equal(values, code) for code in codes], axis=0)

        rows, columns, near = self.record.around(rows, columns)
        if not (real := is_real(near)).any():  # gaps or a wide patch part it from real values
            stride = max(1, self.record.values.size // (100 * _SAMPLED))
            rows, columns = np.divmod(
                np.arange(0, self.record.values.size, stride), self.record.values.shape[1]
            )
            real = is_real(near := self.record.values[rows, columns])
            if not real.any():
                return 0.0, 0.0, near[real]
        some = np.flatnonzero(real)[:: 1 + real.sum() // (4 * _SAMPLED)]
        rows, columns, near = rows.flat[some], columns.flat[some], near.flat[some]
        further = self.record.around(rows, columns)[2]
        steps = np.abs(further - near[:, None])[is_real(further)]
        steps = steps[steps > 0] if steps.any() else np.diff(np.unique(near))
        step = float(np.median(steps)) if steps.size else 0.0
        return float(np.median(np.abs(near - self.value))), step, near

    def _company(self, others: list[float]) -> tuple[int, float, float, float]:
        """Of the other values: the commonest near one's count, the least distance, the ends."""
        near, nearest, low, high = [], np.inf, np.inf, -np.inf
        for _, block in self.record.blocks():
            rest = block[np.isfinite(block) & ~_equal(block, self.value)]
            for other in others:
                rest = rest[~_equal(rest, other)]
            distances = np.abs(rest - self.value)
            near.append(rest[distances <= NEAR * abs(self.value)])
            nearest = distances.min(initial=nearest)
            low, high = rest.min(initial=low), rest.max(initial=high)
        counts = np.unique(np.concatenate(near), return_counts=True)[1]
        return int(counts.max(initial=0)), nearest, low, high

    def _passing(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those places that are neither in a lost snapshot nor at a point that is always lost."""
        width = self.record.values.shape[1]
        lost = (self.by_row == width) & (width > 1)
        always = [_equal(self.record.values[~lost, column], self.value).all() for column in columns]
        passing = ~lost[rows] & ~np.array(always)
        return rows[passing], columns[passing]

    def _is_scattered(self, rows: np.ndarray, columns: np.ndarray) -> bool:
        """Whether these places' neighbours have the value little more often than by chance."""
        near = self.record.around(rows, columns)[2]
        alike = _equal(near, self.value).sum() / max(1, np.isfinite(near).sum())
        chance = min(0.6, self.by_row.sum() / self.record.values.size)
        return bool(alike - chance < 0.15 * (1 - chance))
