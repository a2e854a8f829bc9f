"""The flow that an airfoil is in, and what compressibility does to its pressures."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

STEEPEST = 45  # degrees
_TRIP = (0, 1, "Give x/c from 0 to 1, where 1 leaves transition free.")
# Beyond these a value cannot be meant.
LIMITS = {
    "alpha": (-STEEPEST, STEEPEST, f"Give degrees within ±{STEEPEST}."),
    "re": (1e3, 1e9, "Give the whole Reynolds number, such as 3e6, between 1e3 and 1e9."),
    "ncrit": (0, 30, "Give 0 to 30. An average wind tunnel has 9."),
    "trip_top": _TRIP,
    "trip_bottom": _TRIP,
    "mach": (0, 0.95, "Give 0 to 0.95."),
    "flap": (-60, 60, "Give degrees within ±60, positive down."),
    "hinge": (0.3, 0.98, "Give x/c from 0.3 to 0.98."),
}


@dataclass(frozen=True, eq=False)
class Conditions:
    """Arrays over cases, (cases,)."""

    alpha: np.ndarray
    """Degrees from the x axis."""
    re: np.ndarray
    ncrit: np.ndarray
    """The amplification, e^ncrit, at which a laminar layer turns turbulent."""
    trip_top: np.ndarray
    """x / c at which transition is forced, if it has not come sooner. 1 leaves it free."""
    trip_bottom: np.ndarray
    mach: np.ndarray

    @classmethod
    def of(
        cls,
        alpha: ArrayLike,
        re: ArrayLike,
        ncrit: ArrayLike = 9.0,
        trip_top: ArrayLike = 1.0,
        trip_bottom: ArrayLike = 1.0,
        mach: ArrayLike = 0.0,
    ) -> Self:
        """Broadcast together. The defaults are XFOIL's."""
        given = alpha, re, ncrit, trip_top, trip_bottom, mach
        shape = np.broadcast(*given).shape
        return cls(*(np.full(shape, each, float).ravel() for each in given))

    def columns(self) -> dict[str, np.ndarray]:
        return vars(self)

    def __len__(self) -> int:
        return len(self.alpha)

    def __getitem__(self, cases: slice | np.ndarray) -> Self:
        return type(self)(*(column[cases] for column in self.columns().values()))


def first_fault(**conditions: ArrayLike) -> tuple[int, str] | None:
    """A case that is beyond `LIMITS`, and what is wrong with it."""
    for name, given in conditions.items():
        values, (low, high, advice) = np.asarray(given).ravel(), LIMITS[name]
        if values.size and not low <= values.min() <= values.max() <= high:
            case = int(((values >= low) & (values <= high)).argmin())
            return case, f"{'Re' if name == 're' else name} is {values[case]:g}. {advice}"
    return None


def compressible_pressure(speed: np.ndarray, mach: np.ndarray) -> np.ndarray:
    """Cp from the incompressible surface speed, by Kármán and Tsien's rule, as XFOIL has it.

    The rule has a pole far into supersonic flow, which is rounded off.
    """
    beta, plain = np.sqrt(1 - mach**2), 1 - speed**2
    bend = mach**2 / (2 * beta * (1 + beta)) * plain
    return plain / (beta * (1 + bend / (1 + (bend / 0.7) ** 8) ** 0.125))


def critical_mach(peak_speed: np.ndarray) -> np.ndarray:
    """The Mach number at which this incompressible speed becomes sonic, by the same rule."""
    return np.interp(peak_speed, *_SONIC)


def _sonic_speeds(mach: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sonic = (((1 + 0.2 * mach**2) / 1.2) ** 3.5 - 1) / (0.7 * mach**2)  # Cp, for γ = 1.4
    beta = np.sqrt(1 - mach**2)
    return np.sqrt(1 - sonic * beta / (1 - sonic * mach**2 / (2 + 2 * beta))), mach


_SONIC = _sonic_speeds(np.linspace(0.999, 0.01, 2000))
