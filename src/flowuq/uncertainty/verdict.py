"""What the sensors' errors are taken to be, and whether the bands can be trusted with them."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

MARGIN, ROUNDING_MARGIN, LASTING_MARGIN = 1.5, 2.0, 8.0
"""On an estimated variance. Predictions feel noise more in some states than in others, and history
averages away less of an error that recurs with the value, or that lasts."""
FAINT = 1e-6
"""A smaller variance is allowed for, but flags nothing: simulations have such blemishes."""


@dataclass(frozen=True, eq=False)
class Verdict:
    """Variances are (sensors,), standardised, and beyond the noise of training."""

    noise: Tensor
    """The likeliest variance."""
    margin: float
    """How many times that variance the bands allow for."""
    is_rounded: Tensor
    """(sensors,): whether the noise is no more than the rounding of the digits."""
    is_fault: bool = False
    is_unsettled: bool = False

    @classmethod
    def clean(cls, declared: Tensor) -> "Verdict":
        return cls(declared, 1.0, torch.zeros_like(declared, dtype=torch.bool))

    @classmethod
    def of(
        cls, declared: Tensor, white: Tensor, lasting: Tensor | None, digit: Tensor, steps: int
    ) -> "Verdict":
        """From estimates over some `steps`. `lasting` is None while they are too few to show it."""
        extra, rounding = white - declared, digit.square()
        is_rounded, harmless = (rounding > 0) & (extra <= rounding), rounding.clamp(min=FAINT)
        is_fault = is_unsettled = False
        if lasting is None:
            may_last, is_unsettled = (extra > rounding).any(), bool((extra > 10 * harmless).any())
        else:
            may_last, white = lasting.any(), white.maximum(declared + lasting)
            is_fault = bool((lasting > harmless.clamp(min=lasting.max() / 100)).any())
        margin = LASTING_MARGIN if may_last else ROUNDING_MARGIN if is_rounded.any() else 1
        margin *= MARGIN + 2 / math.sqrt(steps)
        return cls(white, margin, is_rounded, is_fault, is_unsettled)
