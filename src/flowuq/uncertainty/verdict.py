"""What the sensors' errors are taken to be, and whether the bands can be trusted with them."""

import math
from dataclasses import dataclass

import numpy as np

MARGIN, ROUNDING_MARGIN, LASTING_MARGIN = 1.5, 2.0, 8.0
"""On an estimated variance. Predictions feel noise more in some states than in others, and history
averages away less of an error that recurs with the value, or that lasts."""
FAINT = 1e-6
"""A smaller variance is allowed for, but flags nothing: simulations have such blemishes."""


@dataclass(frozen=True, eq=False)
class Verdict:
    """Variances are (sensors,), standardised, and beyond the noise of training."""

    noise: np.ndarray
    """The likeliest variance."""
    margin: float
    """How many times that variance the bands allow for."""
    is_rounded: np.ndarray
    """(sensors,): whether the noise is no more than the rounding of the digits."""
    is_fault: bool = False
    is_unsettled: bool = False

    @classmethod
    def clean(cls, declared: np.ndarray) -> "Verdict":
        return cls(declared, 1.0, np.zeros(len(declared), dtype=bool))

    @classmethod
    def of(
        cls,
        declared: np.ndarray,
        white: np.ndarray,
        lasting: np.ndarray | None,
        digit: np.ndarray,
        steps: int,
    ) -> "Verdict":
        """From estimates over some `steps`. `lasting` is None while they are too few to show it."""
        extra, rounding = white - declared, digit**2
        is_rounded, harmless = (rounding > 0) & (extra <= rounding), rounding.clip(min=FAINT)
        is_fault = is_unsettled = False
        if lasting is None:
            may_last, is_unsettled = (extra > rounding).any(), bool((extra > 10 * harmless).any())
        else:
            may_last, white = lasting.any(), np.maximum(white, declared + lasting)
            is_fault = bool((lasting > harmless.clip(min=lasting.max() / 100)).any())
        margin = LASTING_MARGIN if may_last else ROUNDING_MARGIN if is_rounded.any() else 1
        margin *= MARGIN + 2 / math.sqrt(steps)
        return cls(white, margin, is_rounded, is_fault, is_unsettled)
