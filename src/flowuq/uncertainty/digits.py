"""How coarsely readings were rounded, as their digits show."""

import math

import torch
from torch import Tensor

from flowuq.datamodules.examples import Scaling

MOST_DIGITS = 6


def last_digit(readings: Tensor, scaling: Scaling) -> Tensor:
    """The worth of each reading's last digit; both are (…, rows, sensors) and standardised.

    A sensor may round to some decimals or to some digits, and its finest readings show how many.
    One that reads only zero is taken to round like the finest of the others. The result is zero
    for long numbers, and for a sensor that rests at so round a number that it must be stuck.
    """
    size = scaling.restored(readings).abs().nan_to_num()
    is_known = size > 1e-12 * scaling.centre.abs()
    first = 10 ** size.log10().floor()
    worth = first[..., None] * 10.0 ** -torch.arange(MOST_DIGITS, dtype=size.dtype)
    apart = (size[..., None] - (size[..., None] / worth).round() * worth).abs()
    last = worth.where(apart < 1e-7 * size[..., None], 0).amax(-1).where(is_known, math.inf)
    decimals = last.amin(-2, keepdim=True)
    decimals = decimals.where(decimals < math.inf, decimals.amin(-1, keepdim=True))
    digits = ((last / first).amin(-2, keepdim=True) * first).where(is_known, 0)
    found = decimals.maximum(digits) / scaling.unit
    return found.where(found < 0.5, 0)


def rounding_variance(readings: Tensor, scaling: Scaling) -> Tensor:
    """(sensors,): what rounding adds to (rows, sensors) readings."""
    return last_digit(readings, scaling).square().mean(0) / 12
