"""Fits how predictions behave near a floor or a ceiling, to held-out errors."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from flowuq.uncertainty.censored import KNOTS, REACH, Bound
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.tails import Tails

FITTED_VALUES = 2**15
# The normal scores of the quantiles that are fitted: as much weight in the tails as in the middle.
FITTED_SCORES = torch.linspace(-2.4, 2.4, 9)


def plain_bounds(limits: np.ndarray, variable: np.ndarray) -> tuple[Bound, ...]:
    """Bounds that only clip. `limits` is (variables, 2), and `variable` (points,) indexes it."""
    return tuple(
        Bound(
            side,
            torch.from_numpy(level[variable]),
            torch.from_numpy(variable).int(),
            torch.zeros(2, len(limits), KNOTS),
        )
        for side, level in zip((1, -1), limits.T, strict=True)
        if np.isfinite(level).any()
    )


def fit_curves(
    bounds: tuple[Bound, ...], held_out: Iterable[tuple[Distribution, Tensor]], smoothing: float
) -> tuple[Bound, ...]:
    """`held_out` gives unbounded, calibrated predictions and their truth, in physical units.

    A clip alone would bias the mean, and leave a dry day's band as wide as a storm's. The curves
    minimise the pinball loss of the clipped quantiles, plus `smoothing` times their squared steps.
    """
    parts, tails = [], Tails()
    for prediction, truth in held_out:
        parts.append((prediction.mean, prediction.std, truth))
        tails = prediction.tails
    mean, std, truth = map(torch.cat, zip(*parts, strict=True))
    is_near = torch.stack([bound.distance(mean, std) for bound in bounds]).amin(0) < REACH
    curves = torch.stack([bound.curves for bound in bounds])
    for variable in range(curves.shape[2]):
        rows, points = (is_near & truth.isfinite() & (bounds[0].variable == variable)).nonzero().T
        if len(rows):
            some = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))
            at = rows[some[:FITTED_VALUES]], points[some[:FITTED_VALUES]]
            own = [bound.at(at[1]) for bound in bounds]
            curves += _fitted(own, mean[at], std[at], truth[at], tails, smoothing)
    return tuple(replace(bound, curves=own) for bound, own in zip(bounds, curves, strict=True))


@torch.enable_grad()
def _fitted(
    bounds: list[Bound], mean: Tensor, std: Tensor, truth: Tensor, tails: Tails, smoothing: float
) -> Tensor:
    """(bounds, 2, variables, KNOTS), from (values,) of one variable."""
    from scipy.optimize import minimize

    distances = [bound.distance(mean, std) for bound in bounds]
    is_inside = torch.stack([bound.side * (truth - bound.level) > 0 for bound in bounds]).all(0)

    def clipped(values: Tensor) -> Tensor:
        for bound, distance in zip(bounds, distances, strict=True):
            values = bound.side * (bound.side * values).maximum(-distance)
        return values

    observed, weight = clipped(((truth - mean) / std).float()), (std / std.sum()).float()
    levels, z = torch.special.ndtr(FITTED_SCORES)[:, None], tails.from_normal(FITTED_SCORES)
    shape = (len(bounds), *bounds[0].curves.shape[:2], KNOTS - 1)

    def padded(free: Tensor) -> Tensor:
        return torch.nn.functional.pad(free.view(shape), (0, 1))

    def quantiles(every: Tensor, z: Tensor) -> Tensor:
        """(len(z), values), in standard deviations from the unbounded mean."""
        centre, log_spread = torch.zeros(2, len(mean))
        for bound, curves, distance in zip(bounds, every, distances, strict=True):
            shift, log_factor = replace(bound, curves=curves).bend(distance)
            centre, log_spread = centre + bound.side * shift, log_spread + log_factor
        return clipped(centre + log_spread.exp() * z[:, None])

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        free = torch.tensor(values, dtype=torch.float32, requires_grad=True)
        miss = observed - quantiles(padded(free), z)
        pinball = (levels * miss - miss.clamp(max=0)).mean(0) @ weight
        total = 100 * (pinball + smoothing / len(mean) * padded(free).diff().square().sum())
        return float(total.detach()), torch.autograd.grad(total, free)[0].double().numpy()

    def coverage(every: Tensor) -> float:
        lower, upper = quantiles(every, torch.tensor([-1, 1]) * tails.quantile(0.975))
        # Rounding must not put a value that is only near a bound on it.
        is_point = (lower == upper) & is_inside
        return float(((lower <= observed) & (observed <= upper) & ~is_point).float().mean())

    start = np.zeros(np.prod(shape))
    best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 30}).x
    curves = padded(torch.from_numpy(best).float())
    # The loss hardly minds a band that closes on the bound and misses the tiny values beside it.
    needed = min(0.95, coverage(0 * curves)) - 0.005
    return next(s * curves for s in (1, 0.75, 0.5, 0.25, 0) if coverage(s * curves) >= needed)
