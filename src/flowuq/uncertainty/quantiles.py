"""Quantiles of mixtures, which have no closed form."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowuq.numerics.bulk import is_bulk
from flowuq.numerics.chunks import row_chunks
from flowuq.numerics.recording import is_recording
from flowuq.uncertainty.tails import Tails

MOST_STEPS, RECORDED_STEPS = 40, 20
LAST_STEP: Any = np.float32(1e-2)
"""As a share of the narrowest component's scale. Newton's method then errs by about its square."""
CACHED_VALUES = 2**17
COMPILED_VALUES, LEAST_COMPILED_TAIL = 2**21, 1e-3
# Python's own numbers would make Numba work in float64.
ONE: Any = np.float32(1)
HALF = ONE / (ONE + ONE)


def mixture_quantile(
    loc: Tensor, scale: Tensor, weights: Tensor, tails: Tails, probability: float
) -> Tensor:
    """(rows, points), from the parts of a `Distribution`."""
    # An upper quantile is a lower one of the mirror image, where the cdf loses no digits.
    sign, tail = (1, probability) if probability <= 0.5 else (-1, 1 - probability)
    is_served = loc.is_cpu and scale.dtype == torch.float32 and tail >= LEAST_COMPILED_TAIL
    if is_served and is_bulk(COMPILED_VALUES):
        from flowuq.uncertainty.compiled_quantiles import compiled_quantile

        return compiled_quantile(loc, scale, weights, tails, tail, sign)
    found = []
    for rows in row_chunks(len(loc), loc.shape[2], CACHED_VALUES if loc.is_cpu else loc.numel()):
        parts = sign * loc[rows], scale[rows], weights[rows, :, None].expand_as(loc[rows])
        locs, scales, shares = (part.transpose(0, 1).flatten(1) for part in parts)
        found.append(sign * _solve(locs, scales, shares, tails, tail).view(-1, loc.shape[2]))
    return torch.cat(found)


def stepped(x: Any, low: Any, high: Any, cdf: Any, density: Any, tail: Any, enough: Any) -> Any:
    """A step of Newton's method on log cdf, or of bisection where that would leave the bracket.

    Returns the next x, its bracket, and whether it needs more. It takes tensors or, compiled,
    single numbers. Numba sees a change here only once `compiled_quantiles.py` is saved too.
    """
    # 2(∜r − 1/∜r) is log r to third order, and much quicker.
    root = torch.sqrt(torch.sqrt(cdf / tail))
    step = (root * root - ONE) * cdf / (root * density * HALF)
    low, high = torch.where(cdf < tail, x, low), torch.where(cdf < tail, high, x)
    newton, width = x - step, high - low
    is_close = abs(step) <= enough
    is_inside = (newton > low) & (newton < high) & (abs(step) < width * HALF)
    following = torch.where(is_close | is_inside, newton, low + width * HALF)
    return following, low, high, ~is_close & (width > enough * LAST_STEP)


def _solve(loc: Tensor, scale: Tensor, weights: Tensor, tails: Tails, tail: float) -> Tensor:
    """Arguments are (components, values). Each value stops for itself."""
    each = torch.add(loc, scale, alpha=tails.quantile(tail))
    # The mixture's quantile lies between its components' own.
    low, high, x = each.amin(0), each.amax(0), (weights * each).sum(0)
    enough = scale.amin(0) * LAST_STEP
    found, places = torch.empty_like(x), torch.arange(len(x), device=x.device)
    for _ in range(RECORDED_STEPS if is_recording() else MOST_STEPS):
        z = (x - loc).div_(scale)
        cdf = tails.cdf(z).mul_(weights).sum(0)
        density = tails.density(z).div_(scale).mul_(weights).sum(0)
        x, low, high, is_open = stepped(x, low, high, cdf, density, tail, enough)
        if is_recording():
            found = x
            continue
        found[places] = x
        if not len(left := is_open.nonzero()[:, 0]):
            break
        loc, scale, weights = (part.index_select(1, left) for part in (loc, scale, weights))
        x, low, high, enough, places = (
            part.index_select(0, left) for part in (x, low, high, enough, places)
        )
    return found
