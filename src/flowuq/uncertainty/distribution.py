"""The predictive distribution that every model returns."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from flowuq.datamodules.examples import Scaling
from flowuq.numerics.factors import (
    ALL,
    Deferred,
    Factors,
    Rows,
    Values,
    linear_image,
    part,
)
from flowuq.numerics.products import Change
from flowuq.uncertainty.process.simulation import Coherence
from flowuq.uncertainty.quantiles import mixture_quantile
from flowuq.uncertainty.sampler import Sampler
from flowuq.uncertainty.tails import Tails, mean_absolute


@dataclass(frozen=True, eq=False)
class Distribution:
    """For each row, a mixture over whole fields: loc_k + scale_k·Z with weight w_k.

    Methods take and return (rows, points), in the units of `scaling`, unless they say otherwise.

    `loc`, `scale` and `epistemic_share` may be given as `Factors`, such as coefficients and modes.
    They stay so until they are read, so that what nobody asks for is never worked out.
    """

    loc: Deferred = Deferred()  # noqa: RUF009
    """(rows, components, points)."""
    scale: Deferred = Deferred()  # noqa: RUF009
    """(rows, components, points): each component's standard deviation."""
    weights: Tensor  # type: ignore[misc]  # mypy takes the descriptors above for defaults
    """(rows, components), summing to one."""
    epistemic_share: Deferred = Deferred()  # noqa: RUF009
    """The part of the variance that is doubt about the model; (rows, points) or (rows, 1)."""
    tails: Tails = field(default_factory=Tails)
    correlation: Tensor | None = None
    """(rank, points) with unit columns: a factor of Z's correlation, if the model knows it."""
    spread: Tensor | None = None
    """(rows, rank, points): a factor of the part of scale² that poor readings added."""
    scaling: Scaling | None = None
    """Takes the above to physical units. Kept apart, so that float32 resolves a small signal on a
    large mean, and so that only what is asked for is converted."""
    coefficients: "Distribution | None" = None
    """The POD coefficients that this was expanded from, if any."""
    draw_scores: Callable[[int, torch.Generator], Tensor] | None = None
    """Gives (rows, count, points) draws of Z, from a model that knows their joint distribution."""
    generate: Callable[[Callable[[int], Tensor]], Tensor] | None = None
    """Gives the same from a network, which asks for (rows, count, width) normal values by width."""
    coherence: Coherence | None = None
    """How Z hangs together otherwise. Without it, points and rows are independent."""

    @classmethod
    def gaussian(
        cls, mean: Tensor, variance: Tensor, epistemic_share: Tensor | None = None
    ) -> "Distribution":
        ones = mean.new_ones(len(mean), 1)
        share = 0 * ones if epistemic_share is None else epistemic_share
        return cls(mean[:, None], variance.sqrt().expand_as(mean)[:, None], ones, share)

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: Rows) -> "Distribution":
        return self.marginals(rows)

    def marginals(self, rows: Rows = ALL, points: slice = ALL) -> "Distribution":
        """Those of some rows and points, without their correlation or coefficients."""
        loc, scale, share = (part(each, rows, points) for each in self._factors)
        scaling = self.scaling and self.scaling.at(points)
        return Distribution(loc, scale, self.weights[rows], share, self.tails, scaling=scaling)

    def to(self, device: torch.device) -> "Distribution":
        """The marginals, to be worked out on that device."""
        loc, scale, share = (each.to(device) for each in self._factors)
        weights, scaling = self.weights.to(device), self.scaling and self.scaling.to(device)
        return Distribution(loc, scale, weights, share, self.tails, scaling=scaling)

    @property
    def _factors(self) -> tuple[Values, ...]:
        return tuple(map(self.held, ("loc", "scale", "epistemic_share")))

    def held(self, name: str) -> Any:
        """A field as it is, which leaves factors apart."""
        return vars(self)[name]

    def changed(self, **changes: Any) -> Self:
        """As `dataclasses.replace`, which would read every field and so make it dense."""
        return type(self)(**{each.name: self.held(each.name) for each in fields(self)} | changes)

    def image_of_mean(self, linear: Change) -> Tensor:
        """A linear map of the standardised mean, which never needs the field of a low-rank one."""
        return self.mixed(linear_image(self.held("loc"), linear))

    @property
    def is_factored(self) -> bool:
        return isinstance(self.held("loc"), Factors)

    @property
    def is_mixture(self) -> bool:
        return self.weights.shape[1] > 1

    def mixed(self, values: Tensor) -> Tensor:
        """The average of (rows, components, points) values over the components."""
        return (self.weights[:, None].to(values) @ values if self.is_mixture else values)[:, 0]

    def _error(self, y: Tensor) -> Tensor:
        if self.scaling:
            y = (y - self.scaling.centre).div_(self.scaling.unit)
        return y.to(self.loc.dtype)[:, None] - self.loc

    def _position(self, standardised: Tensor) -> Tensor:
        return self.scaling.restored(standardised) if self.scaling else standardised

    def _size(self, standardised: Tensor) -> Tensor:
        return standardised * self.scaling.unit if self.scaling else standardised

    @cached_property
    def _centre(self) -> Tensor:
        return self.mixed(self.loc)

    @cached_property
    def mean(self) -> Tensor:
        return self._position(self._centre)

    @cached_property
    def std(self) -> Tensor:
        if not self.is_mixture:
            return self._size(self.scale[:, 0])
        squares = (self.loc - self._centre[:, None]).square_().addcmul_(self.scale, self.scale)
        return self._size(self.mixed(squares).sqrt_())

    @property
    def epistemic_std(self) -> Tensor:
        return self.std * self.epistemic_share.sqrt()

    @property
    def aleatoric_std(self) -> Tensor:
        return self.std * (1 - self.epistemic_share).sqrt()

    def cdf(self, y: Tensor) -> Tensor:
        return self.mixed(self.tails.cdf(self._error(y) / self.scale))

    def cdf_step(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """P(Y < y) and P(Y ≤ y), which differ only on a bound."""
        cdf = self.cdf(y)
        return cdf, cdf

    def normal_scores(self, y: Tensor) -> Tensor:
        """Standardised errors; for a mixture, the standard normal values at the same cdf."""
        if self.is_mixture:
            return torch.special.ndtri(self.cdf(y).clamp(1e-7, 1 - 1e-7))
        return (self._error(y) / self.scale)[:, 0]

    def log_density(self, y: Tensor) -> Tensor:
        """The marginal log-density at each point."""
        each = self.tails.log_density(self._error(y) / self.scale) - self._size(self.scale).log()
        if not self.is_mixture:
            return each[:, 0]
        return (each + self.weights.log()[..., None]).logsumexp(1)

    def quantile(self, probability: float) -> Tensor:
        if self.is_mixture:
            parts = self.loc, self.scale, self.weights, self.tails
            return self._position(mixture_quantile(*parts, probability))
        z = self.tails.quantile(probability)
        return self.mean.add(self.std, alpha=z)

    def interval(self, level: float) -> tuple[Tensor, Tensor]:
        """The central interval that holds the probability `level`."""
        if level not in self._intervals:
            lower, upper = (self.quantile((1 + side * level) / 2) for side in (-1, 1))
            self._intervals[level] = lower, upper
        return self._intervals[level]

    @cached_property
    def _intervals(self) -> dict[float, tuple[Tensor, Tensor]]:
        """A mixture's are dear, and scores and results both ask for them."""
        return {}

    def crps(self, y: Tensor) -> Tensor:
        """E|X − y| − E|X − X'| / 2, in closed form."""
        parts, z = self.tails.parts, self._error(y) / self.scale
        miss = torch.zeros_like(z)
        for weight, scale in parts:
            miss.add_(mean_absolute(z, scale), alpha=weight)
        pairs = [(w * v, s, t) for (w, s), (v, t) in itertools.product(parts, parts)]
        within = sum(w * math.hypot(s, t) for w, s, t in pairs) / math.sqrt(2 * math.pi)
        score = self.mixed(miss.sub_(within * self.weights[..., None]).mul_(self.scale))
        for i, j in itertools.combinations(range(self.loc.shape[1]), 2):
            apart = self.loc[:, i] - self.loc[:, j]
            both = (self.weights[:, i] * self.weights[:, j])[:, None]
            for w, s, t in pairs:
                width = torch.hypot(s * self.scale[:, i], t * self.scale[:, j])
                score = score - w * both * mean_absolute(apart, width)
        return self._size(score)

    @property
    def known_factor(self) -> Tensor | None:
        """(rows, rank, points): a factor of the covariance that is known without the process."""
        if self.correlation is None:
            return self.spread
        return self.correlation * self.scale.amin(1, keepdim=True)

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        """(rows, count, points) coherent fields. One `Sampler` carries on over several chunks."""
        return Sampler(count, generator)(self)

    def realised(self, draws: Tensor) -> Tensor:
        """The fields that (rows, count, points) draws of loc + scale·Z stand for."""
        return self._position(draws)
