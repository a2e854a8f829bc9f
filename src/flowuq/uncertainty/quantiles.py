"""Quantiles of mixtures, which have no closed form."""

import torch
from torch import Tensor

from flowuq.numerics.chunks import row_chunks
from flowuq.uncertainty.tails import Tails

MOST_STEPS = 40
LAST_STEP = 2e-3
"""As a share of the narrowest component's scale. Newton's method then errs by about its square."""
CACHED_VALUES = 2**17


def mixture_quantile(
    loc: Tensor, scale: Tensor, weights: Tensor, tails: Tails, probability: float
) -> Tensor:
    """(rows, points), from the parts of a `Distribution`."""
    quantile = torch.empty_like(loc[:, 0])
    # An upper quantile is a lower one of the mirror image, where the cdf loses no digits.
    sign, tail = (1, probability) if probability <= 0.5 else (-1, 1 - probability)
    for rows in row_chunks(len(loc), loc.shape[2], CACHED_VALUES):
        parts = sign * loc[rows], scale[rows], weights[rows, :, None].expand_as(loc[rows])
        locs, scales, shares = (part.transpose(0, 1).flatten(1) for part in parts)
        found = _solve(locs, scales, shares, tails, tail)
        quantile[rows] = sign * found.view(-1, loc.shape[2])
    return quantile


def _solve(loc: Tensor, scale: Tensor, weights: Tensor, tails: Tails, tail: float) -> Tensor:
    """Newton's method on log cdf, with bisection where it would leave the bracket.

    Arguments are (components, values). Each value stops for itself, so none depends on another.
    """
    each = torch.add(loc, scale, alpha=tails.quantile(tail))
    # The mixture's quantile lies between its components' own.
    low, high, x = each.amin(0), each.amax(0), (weights * each).sum(0)
    enough = LAST_STEP * scale.amin(0)
    found, places = torch.empty_like(x), torch.arange(len(x))
    for _ in range(MOST_STEPS):
        z = (x - loc).div_(scale)
        cdf = tails.cdf(z).mul_(weights).sum(0)
        density = tails.density(z).div_(scale).mul_(weights).sum(0)
        step = (cdf / tail).log_().mul_(cdf).div_(density)
        found[places] = (x - step.nan_to_num()).clamp_(low, high)
        is_open = ~(step.abs() <= enough) & (high - low > LAST_STEP * enough)
        if not len(left := is_open.nonzero()[:, 0]):
            break
        loc, scale, weights = (part.index_select(1, left) for part in (loc, scale, weights))
        x, step, cdf, low, high, enough, places = (
            part.index_select(0, left) for part in (x, step, cdf, low, high, enough, places)
        )
        low, high = x.where(cdf < tail, low), high.where(cdf < tail, x)
        is_inside = (x - step > low) & (x - step < high) & (2 * step.abs() < high - low)
        x = (x - step).where(is_inside, (low + high) / 2)
    return found
