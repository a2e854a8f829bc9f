"""The steps of `quantiles.py` in a Numba kernel, on a few values at a time."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numba import njit
from numba.extending import overload, register_jitable
from torch import Tensor

from flowuq.uncertainty.quantiles import HALF, LAST_STEP, MOST_STEPS, ONE, stepped
from flowuq.uncertainty.tails import Tails

BLOCK = 128
"""Values that are stepped together, in vector registers, until the last of them is done."""
# erfc x = (1 + a₁x + … + a₆x⁶)⁻¹⁶ to within 3e-7 (Abramowitz and Stegun, 7.1.28).
POLYNOMIAL = np.array(
    [0.0000430638, 0.0002765672, 0.0001520143, 0.0092705272, 0.0422820123, 0.0705230784, 1], "f4"
)
ZERO, EIGHT, FARTHEST = np.float32(0), np.float32(8), np.float32(6)
# NaN and infinity keep their meaning, since they send a step to bisection.
OPTIONS: Any = {"fastmath": {"contract", "arcp", "nsz"}, "error_model": "numpy"}


@overload(torch.where)
def _where(condition, this, other) -> Callable:  # type: ignore[no-untyped-def]
    return lambda condition, this, other: this if condition else other


@overload(torch.sqrt)
def _sqrt(value) -> Callable:  # type: ignore[no-untyped-def]
    return lambda value: np.sqrt(value)


register_jitable(**OPTIONS)(stepped)


def compiled_quantile(
    loc: Tensor, scale: Tensor, weights: Tensor, tails: Tails, tail: float, sign: int
) -> Tensor:
    """(rows, points): `sign` times the `tail` quantile of `sign` times the mixture."""
    found = torch.empty(len(loc), loc.shape[2])
    locs, scales, shares = (each.float().contiguous().numpy() for each in (loc, scale, weights))
    parts = np.array([(share, 1 / (std * math.sqrt(2))) for share, std in tails.parts], "f4")
    probability, own, side = np.array([tail, tails.quantile(tail), sign], "f4")
    _solve(locs, scales, shares, parts, probability, own, side, found.numpy())
    return found


@njit(inline="always", **OPTIONS)
def _least(a: Any, b: Any) -> Any:
    """One instruction, where `min` also minds NaN."""
    return a if a < b else b


@njit(inline="always", **OPTIONS)
def _half_erfc(x: Any) -> tuple[Any, Any]:
    """erfc(−x) / 2 and its slope, without the library call that would not be vectorised."""
    size, value, slope = _least(abs(x), FARTHEST), POLYNOMIAL[0], ZERO
    for index in range(1, len(POLYNOMIAL)):
        slope, value = slope * size + value, value * size + POLYNOMIAL[index]
    power = inverse = ONE / value
    for _ in range(4):
        power *= power
    return (HALF * power if x < 0 else ONE - HALF * power), EIGHT * power * inverse * slope


@njit(cache=True, nogil=True, **OPTIONS)
def _solve(
    loc: np.ndarray,
    scale: np.ndarray,
    weights: np.ndarray,
    parts: np.ndarray,
    tail: Any,
    own_quantile: Any,
    sign: Any,
    found: np.ndarray,
) -> None:
    rows, components, points = loc.shape
    centre, inverse = np.empty((components, BLOCK), "f4"), np.empty((components, BLOCK), "f4")
    low, high, enough = np.empty(BLOCK, "f4"), np.empty(BLOCK, "f4"), np.empty(BLOCK, "f4")
    x, cdf, density = np.empty(BLOCK, "f4"), np.empty(BLOCK, "f4"), np.empty(BLOCK, "f4")
    # Each loop writes to few arrays, or else it would not be vectorised.
    for row in range(rows):
        for start in range(0, points, BLOCK):
            count = min(BLOCK, points - start)
            x[:], low[:], high[:], enough[:] = 0, np.inf, -np.inf, np.inf
            for k in range(components):
                locs, scales, weight = loc[row, k, start:], scale[row, k, start:], weights[row, k]
                for i in range(count):
                    centre[k, i], inverse[k, i] = sign * locs[i], ONE / scales[i]
                for i in range(count):
                    enough[i] = _least(enough[i], scales[i] * LAST_STEP)
                for i in range(count):
                    own = centre[k, i] + scales[i] * own_quantile
                    x[i] += weight * own
                    low[i], high[i] = _least(low[i], own), -_least(-high[i], -own)
            for _ in range(MOST_STEPS):
                cdf[:], density[:] = 0, 0
                for k in range(components):
                    for part in range(len(parts)):
                        share, narrowness = weights[row, k] * parts[part, 0], parts[part, 1]
                        for i in range(count):
                            rate = inverse[k, i] * narrowness
                            below, slope = _half_erfc((x[i] - centre[k, i]) * rate)
                            cdf[i] += share * below
                            density[i] += share * slope * rate
                is_any_open = False
                for i in range(count):
                    x[i], low[i], high[i], is_open = stepped(
                        x[i], low[i], high[i], cdf[i], density[i], tail, enough[i]
                    )
                    is_any_open |= is_open
                if not is_any_open:
                    break
            kept = found[row, start:]
            for i in range(count):
                kept[i] = sign * x[i]
