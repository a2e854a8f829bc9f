"""A distribution that keeps to a floor and a ceiling, and may lie on them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules.examples import Scaling
from flowuq.numerics.factors import ALL, Rows
from flowuq.numerics.interpolation import interpolated
from flowuq.numerics.recording import is_recording
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.tails import Tails

# A bound's curves have knots at even steps of asinh(4d), where d is the distance of the mean
# from it in standard deviations. They start 4 beyond the bound, and end 8 inside it.
KNOT_STEP, FIRST_KNOT, KNOTS = math.log(2), -5, 12
NEAREST, REACH = -4.0, 8.0
TABLE_SIZE, QUADRATURE_NODES = 12 * 256 + 1, 16
FARTHEST, STEPS_PER_STD = 24, 512
MOST_PICKED = 0.6
"""The share of the points beyond which it is quicker to work on all of them."""


@dataclass(frozen=True, eq=False)
class Bound:
    """A floor (`side` 1) or a ceiling (`side` −1), and how it bends a prediction near it."""

    side: int
    level: Tensor
    """(points,), in physical units; infinite at points that have none."""
    variable: Tensor
    """(points,): which curves each point follows."""
    curves: Tensor
    """(2, variables, KNOTS): a shift away from the bound, in standard deviations, and the log of a
    factor on the spread. Both are zero at the last knot."""

    def distance(self, mean: Tensor, std: Tensor) -> Tensor:
        """How far inside the bound `mean` lies, in units of `std`."""
        return (mean - self.level).div_(std).mul_(self.side).float()

    def bend(self, distance: Tensor) -> tuple[Tensor, Tensor]:
        """The shift and the log factor. A mean far beyond the bound is first brought back."""
        within = distance.clamp(NEAREST, REACH)
        # PyTorch's own asinh takes eight times as long.
        asinh = within.square().add_(1 / 16).sqrt_().add_(within).log_().add_(math.log(4))
        place = asinh.div_(KNOT_STEP).sub_(FIRST_KNOT).clamp_(0, KNOTS - 1)
        shift, log_factor = interpolated(self.curves.flatten(1), place.add_(self.variable * KNOTS))
        return shift + (NEAREST - distance).clamp_(min=0), log_factor

    def at(self, points: Tensor | slice) -> "Bound":
        return replace(self, level=self.level[points], variable=self.variable[points])

    def to(self, device: torch.device) -> "Bound":
        return replace(self, level=self.level.to(device), variable=self.variable.to(device))

    def clip(self, values: Tensor) -> Tensor:
        return values.maximum(self.level) if self.side > 0 else values.minimum(self.level)


@dataclass(frozen=True, eq=False)
class Censored(Distribution):  # type: ignore[misc]  # as at `Distribution.weights`
    """Y = clip(m + shift + factor·(X − m)), for X with the parent's fields and mean m.

    The clip leaves a probability on each bound, such as that of a dry day. Only the points that
    come within `REACH` of a bound are worked on.
    """

    bounds: tuple[Bound, ...] = field(kw_only=True)

    @classmethod
    def of(cls, prediction: Distribution, bounds: tuple[Bound, ...]) -> Distribution:
        """`prediction` is in physical units. This is the last thing to be done to it."""
        return cls(**_parts(prediction), bounds=bounds) if bounds else prediction

    @cached_property
    def unbounded(self) -> Distribution:
        return Distribution(**_parts(self))

    def marginals(self, rows: Rows = ALL, points: slice = ALL) -> Distribution:
        bounds = tuple(bound.at(points) for bound in self.bounds)
        return self.of(self.unbounded.marginals(rows, points), bounds)

    def to(self, device: torch.device) -> Distribution:
        return self.of(self.unbounded.to(device), tuple(bound.to(device) for bound in self.bounds))

    @property
    def is_factored(self) -> bool:
        return self.unbounded.is_factored

    @cached_property
    def _near(self) -> "_Near":
        return _Near(self.unbounded, self.bounds)

    def _clip(self, values: Tensor) -> Tensor:
        return _clipped(values, self.bounds)

    def _either(self, method: Callable[[Distribution, Tensor], Tensor], y: Tensor) -> Tensor:
        """`method` of the variable that the clip applies to."""
        near = self._near
        return near.put(method(self.unbounded, y), method(near.bent, near.take(y)))

    @cached_property
    def mean(self) -> Tensor:
        if not (near := self._near):
            return self.unbounded.mean
        return near.put(self.unbounded.mean, _clipped(near.moments[0], near.bounds))

    @cached_property
    def std(self) -> Tensor:
        near = self._near
        return near.put(self.unbounded.std, near.moments[1]) if near else self.unbounded.std

    def quantile(self, probability: float) -> Tensor:
        quantile = self.unbounded.quantile(probability)
        return self._clip(self._near.moved(quantile) if self._near else quantile)

    def realised(self, draws: Tensor) -> Tensor:
        draws = self.unbounded.realised(draws).transpose(0, 1)
        return self._clip(self._near.moved(draws)).transpose(0, 1)

    def cdf(self, y: Tensor) -> Tensor:
        return self.cdf_step(y)[1]

    def cdf_step(self, y: Tensor) -> tuple[Tensor, Tensor]:
        below = up_to = self._either(Distribution.cdf, y)
        for bound in self.bounds:
            if bound.side > 0:
                below, up_to = below.where(y > bound.level, 0), up_to.where(y >= bound.level, 0)
            else:
                below, up_to = below.where(y <= bound.level, 1), up_to.where(y < bound.level, 1)
        return below, up_to

    def log_density(self, y: Tensor) -> Tensor:
        """For a value on a bound, or beyond it, the log of that bound's probability."""
        y, near = self._clip(y), self._near
        density = self._either(Distribution.log_density, y)
        own = near.take(density)
        for bound, mirrored, gap in near.floors():
            mass = mirrored.cdf(gap).clamp_(min=1e-30).log_()
            own = mass.where((near.take(y) == bound.level) & (mass > -60), own)
        return near.put(density, own)

    def crps(self, y: Tensor) -> Tensor:
        """∫(F(x) − [x ≥ y])² dx, of which the clip removes the parts beyond the bounds."""
        inside, near = self._clip(y), self._near
        score = self._either(Distribution.crps, inside)
        removed = sum(_square_cdf_integral(mirrored, gap) for _, mirrored, gap in near.floors())
        return near.put(score, (near.take(score) - removed).clamp_(min=0)) + (y - inside).abs()


def _clipped(values: Tensor, bounds: Iterable[Bound]) -> Tensor:
    for bound in bounds:
        values = bound.clip(values)
    return values


def _parts(prediction: Distribution) -> dict:
    return {each.name: prediction.held(each.name) for each in fields(Distribution)}


class _Near:
    """The points near a bound in any row. Tensors are (rows, those points), in physical units."""

    def __init__(self, prediction: Distribution, bounds: tuple[Bound, ...]) -> None:
        mean, std = prediction.mean, prediction.std
        self.prediction, self.points = prediction, _within_reach(mean, std, bounds)
        self.mean, self.std = self.take(mean), self.take(std)
        self.bounds = [bound.at(self.points) for bound in bounds]
        self.distances = [bound.distance(self.mean, self.std) for bound in self.bounds]

    def __bool__(self) -> bool:
        return self.mean.numel() > 0

    @cached_property
    def bend(self) -> tuple[Tensor, Tensor]:
        """The shifted mean, or centre, and the factor on the spread."""
        centre, factor = self.mean, torch.ones_like(self.distances[0])
        for bound, distance in zip(self.bounds, self.distances, strict=True):
            shift, log_factor = bound.bend(distance)
            centre = centre.addcmul(shift, self.std, value=bound.side)
            factor.mul_(log_factor.exp_())
        return centre, factor

    @cached_property
    def about_centre(self) -> Distribution:
        """The variable that the clip applies to, less its centre."""
        return _centred(self.prediction, self.points, (self.std * self.bend[1]).float())

    def take(self, values: Tensor) -> Tensor:
        if isinstance(self.points, slice):
            return values
        return values.gather(-1, self.points.expand(*values.shape[:-1], -1))

    def put(self, values: Tensor, own: Tensor) -> Tensor:
        if isinstance(self.points, slice):
            return own.to(values.dtype)
        return values.scatter(-1, self.points.expand_as(own), own.to(values.dtype))

    def moved(self, values: Tensor) -> Tensor:
        """(..., rows, all points) values of the unbounded prediction, shifted and stretched."""
        centre, factor = self.bend
        return self.put(values, centre.addcmul(self.take(values) - self.mean, factor))

    @cached_property
    def bent(self) -> Distribution:
        return replace(self.about_centre, scaling=Scaling(self.bend[0], torch.ones(())))

    def floors(self) -> Iterator[tuple[Bound, Distribution, Tensor]]:
        """Each bound as the floor of `about_centre` or of its mirror image, with its level."""
        own = self.about_centre
        for bound, distance in zip(self.bounds, self.distances, strict=True):
            level = (bound.side * (bound.level - self.bend[0])).float()
            # Out of reach a bound has no effect at all, so that no row depends on its neighbours.
            level = level.where(distance < REACH, -100 * own.std)
            yield bound, replace(own, loc=bound.side * own.loc), level

    def exact_moments(self) -> tuple[Tensor, Tensor]:
        """The mean and std after the clip, which adds L = max(level − X, 0) at each floor."""
        variance = self.about_centre.std.square()
        first, second = torch.zeros_like(variance), variance.clone()
        for bound, mirrored, level in self.floors():
            lift, square_lift = _shortfall(mirrored, level)
            first.add_(lift, alpha=bound.side)
            second.addcmul_(level, lift, value=2).sub_(square_lift)
        std = second.sub_(first.square()).maximum(1e-6 * variance).sqrt_()
        if len(self.bounds) == 2:
            std = std.minimum((self.bounds[1].level - self.bounds[0].level) / 2)
        return self.bend[0] + first, std

    @cached_property
    def moments(self) -> tuple[Tensor, Tensor]:
        """The same. With one bound and one component they depend on the distance alone."""
        if len(self.bounds) > 1 or self.prediction.is_mixture:
            return self.exact_moments()
        (bound,), (distance,) = self.bounds, self.distances
        place = distance.sub(NEAREST).mul_((TABLE_SIZE - 1) / (REACH - NEAREST))
        place.clamp_(0, TABLE_SIZE - 1).add_(bound.variable * TABLE_SIZE)
        lift, factor = interpolated(_moment_tables(bound.curves, self.prediction.tails), place)
        mean = bound.clip(self.mean).addcmul_(lift, self.std, value=bound.side)
        return mean, self.std * factor


def _within_reach(mean: Tensor, std: Tensor, bounds: tuple[Bound, ...]) -> Tensor | slice:
    """The points near a bound in any row, or all points where picking them would not pay."""
    if is_recording() or not mean.is_cpu:
        return ALL
    reached = [
        (mean.add(std, alpha=-REACH).amin(0) < bound.level)
        if bound.side > 0
        else (mean.add(std, alpha=REACH).amax(0) > bound.level)
        for bound in bounds
    ]
    points = torch.stack(reached).any(0).nonzero()[:, 0]
    return points if len(points) < MOST_PICKED * mean.shape[1] else ALL


@lru_cache(maxsize=4)
def _moment_tables(curves: Tensor, tails: Tails) -> Tensor:
    """(2, variables × TABLE_SIZE): what a floor adds to a mean clipped to it, and the std."""
    variables = curves.shape[1]
    distance = torch.linspace(NEAREST, REACH, TABLE_SIZE).repeat(variables)
    variable = torch.arange(variables).repeat_interleave(TABLE_SIZE)
    floor = Bound(1, torch.zeros_like(distance), variable, curves)
    standard = replace(Distribution.gaussian(distance[None], torch.ones(1)), tails=tails)
    near = _Near(standard, (floor,))
    mean, std = (
        near.put(*pair)
        for pair in zip((standard.mean, standard.std), near.exact_moments(), strict=True)
    )
    return torch.cat([mean - distance.clamp(min=0), std])


def _centred(prediction: Distribution, points: Tensor | slice, std: Tensor) -> Distribution:
    """The marginals at `points`, moved to a mean of zero and stretched to `std`."""
    weights, tails = prediction.weights, prediction.tails
    loc, scale = torch.zeros_like(std)[:, None], std[:, None]
    if prediction.is_mixture:
        own = Distribution(
            prediction.loc[..., points], prediction.scale[..., points], weights, weights[:, :1]
        )
        stretch = (std / own.std)[:, None]
        loc, scale = (own.loc - own.mean[:, None]) * stretch, own.scale * stretch
    return Distribution(loc, scale, weights, 0 * weights[:, :1], tails)


def _shortfall(prediction: Distribution, level: Tensor) -> tuple[Tensor, Tensor]:
    """E[L] and E[L²] for L = max(level − X, 0). Those above a mean follow from those below it."""
    z = (level[:, None] - prediction.loc).div_(prediction.scale)
    place = z.abs().mul_(STEPS_PER_STD).clamp_(max=FARTHEST * STEPS_PER_STD)
    first, second = interpolated(_standard_shortfalls(prediction.tails), place)
    second = torch.where(z > 0, z.square().add_(1).sub_(second), second)
    first.add_(z.clamp_(min=0)).mul_(prediction.scale)
    return prediction.mixed(first), prediction.mixed(second.mul_(prediction.scale.square()))


@lru_cache(maxsize=4)
def _standard_shortfalls(tails: Tails) -> Tensor:
    """The same for Z, at levels g from zero downwards.

    For N(0, σ²) they are gΦ + σφ and g·E[L] + σ²Φ, at g/σ.
    """
    level = torch.arange(FARTHEST * STEPS_PER_STD + 1, dtype=torch.float64) / -STEPS_PER_STD
    found = level.new_zeros(2, len(level))
    for weight, width in tails.parts:
        below = Tails().cdf(level / width)
        first = level * below + width * Tails().density(level / width)
        found += weight * torch.stack([first, level * first + width**2 * below])
    # Far smaller values would be subnormal, which processors handle slowly.
    return found.where(found > 1e-15, 0).float()


def _square_cdf_integral(prediction: Distribution, level: Tensor) -> Tensor:
    """∫F(x)² dx up to `level`."""
    if prediction.is_mixture:
        return _by_quadrature(prediction, level)
    z, table = _standard_integrals(prediction.tails)
    own = (level - prediction.mean) / prediction.std
    place = ((own - z[0]) / (z[1] - z[0])).clamp_(0, len(z) - 1)
    return (interpolated(table, place)[0] + (own - z[-1]).clamp_(min=0)) * prediction.std


@lru_cache(maxsize=4)
def _standard_integrals(tails: Tails) -> tuple[Tensor, Tensor]:
    z = torch.linspace(-16, 16, 8193, dtype=torch.float64)
    integral = torch.cumulative_trapezoid(tails.cdf(z).square(), z)
    return z.float(), torch.cat([z.new_zeros(1), integral]).float()[None]


def _by_quadrature(prediction: Distribution, level: Tensor) -> Tensor:
    """The same integral is E[2F(X)·max(level − X, 0)], over each component's normal scores."""
    loc, scale, tails = prediction.loc, prediction.scale, prediction.tails
    start = -4.5
    end = torch.special.ndtri(tails.cdf((level[:, None] - loc) / scale)).clamp_(start, -start)
    total = torch.zeros_like(loc)
    for node, weight in zip(*np.polynomial.legendre.leggauss(QUADRATURE_NODES), strict=True):
        normal = start + (end - start) * (node + 1) / 2
        x = loc + scale * tails.from_normal(normal)
        cdf = torch.stack([prediction.cdf(each) for each in x.unbind(1)], 1)
        total += weight * cdf * (level[:, None] - x).clamp_(min=0) * Tails().density(normal)
    return prediction.mixed(total * (end - start))
