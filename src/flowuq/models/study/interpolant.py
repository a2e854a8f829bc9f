"""Radial-basis interpolation between runs, as a weight for each run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

Kernel = Literal["thin_plate", "linear", "cubic", "gaussian"]
KERNELS: dict[Kernel, Callable[[Tensor], Tensor]] = {
    "thin_plate": lambda r: torch.xlogy(r.square(), r),
    "linear": lambda r: -r,
    "cubic": lambda r: r**3,
    "gaussian": lambda r: (-r.square() / 8).exp(),
}
# The variogram of a cautious variance is distance^ROUGHNESS, and nearer runs count as one.
ROUGHNESS, LEAST_CAUTIOUS = 1.5, 1e-2
# These keep the system solvable when runs coincide, or do not span every parameter.
LEAST_NUGGET, TREND_RIDGE = 1e-10, 1e-6


@dataclass(frozen=True, eq=False)
class Interpolant:
    """A kernel with a linear trend, over standardised parameters that each have a scale."""

    runs: Tensor
    """(runs, parameters)."""
    kernel: Kernel
    scales: Tensor
    """(parameters,): the larger, the faster the field changes with that parameter."""
    growth: Tensor
    """(parameters,): g in log(1 + g·p) / g, which is a logarithmic axis; 0 for a plain one."""
    nugget: float = LEAST_NUGGET
    """The variance of a run's own scatter, in the kernel's units."""
    is_cautious: bool = False
    """Whether variances are those of a rough field that varies alike with every parameter.

    The kriging variance takes the kernel, the scales and the linear trend for true, which a few
    runs cannot confirm.
    """

    @property
    def freedom(self) -> int:
        """How many more runs there are than it takes to fix the linear trend."""
        spanned = torch.linalg.matrix_rank(self.runs - self.runs.mean(0), atol=1e-6)
        return len(self.runs) - 1 - int(spanned)

    def rough(self, kernel: Kernel = "thin_plate") -> "Interpolant":
        """The same axes, with a kernel that assumes no length and little smoothness."""
        return replace(self, kernel=kernel, scales=self.scales / self.scales.max(), nugget=1e-6)

    def placed(self, parameters: Tensor) -> Tensor:
        """(rows, parameters): where distances are Euclidean."""
        # Below the least run a logarithm goes on as a straight line, so zero is not far away.
        ratio, least = 1 + self.growth * parameters, 1 + self.growth * self.runs.amin(0)
        logarithmic = (ratio.maximum(least).log() + (ratio / least - 1).clamp(max=0)) / self.growth
        return self.scales * logarithmic.where(self.growth > 0, parameters)

    def distances(self, first: Tensor, second: Tensor) -> Tensor:
        exactly = "donot_use_mm_for_euclid_dist"
        return torch.cdist(self.placed(first), self.placed(second), compute_mode=exactly)

    def _features(self, parameters: Tensor) -> Tensor:
        radial = KERNELS[self.kernel](self.distances(parameters, self.runs))
        return torch.cat([radial, torch.ones_like(radial[:, :1]), self.placed(parameters)], 1)

    @cached_property
    def _factors(self) -> tuple[Tensor, Tensor]:
        upper, count = self._features(self.runs), len(self.runs)
        system = torch.block_diag(
            self.nugget * torch.eye(count), 0 * torch.eye(1), -TREND_RIDGE * self.scales.diag() ** 2
        )
        system[:count] += upper
        system[count:, :count] = upper[:, count:].T
        return torch.linalg.lu_factor_ex(system)[:2]

    def _solved(self, rows: Tensor) -> Tensor:
        return torch.linalg.lu_solve(*self._factors, rows.T).T

    def weights(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        """(rows, runs) weights, and the (rows,) variance of their result."""
        features = self._features(parameters)
        solved = self._solved(features)
        weights = solved[:, : len(self.runs)]
        if self.is_cautious:
            return weights, self._cautious_variance(weights, parameters)
        variance = KERNELS[self.kernel](torch.zeros(())) - (solved * features).sum(1)
        return weights, variance.clamp(min=0) + self.nugget

    def _cautious_variance(self, weights: Tensor, parameters: Tensor) -> Tensor:
        """2 Σ w_i γ(p, p_i) − Σ w_i w_j γ(p_i, p_j), for the variogram γ."""
        to_runs, among = (torch.cdist(at, self.runs) ** ROUGHNESS for at in (parameters, self.runs))
        variance = (weights * (2 * to_runs - weights @ among)).sum(1)
        return variance.clamp(min=LEAST_CAUTIOUS)

    def covariance(self, parameters: Tensor) -> Tensor:
        """(rows, rows): of the errors at those parameters."""
        features = self._features(parameters)
        prior = KERNELS[self.kernel](self.distances(parameters, parameters))
        return prior - self._solved(features) @ features.T

    @cached_property
    def left_out(self) -> tuple[Tensor, Tensor]:
        """`weights` of each run from the others, by Rippa's formula."""
        count = len(self.runs)
        inverse = self._solved(torch.eye(count, len(self._factors[0])).double())[:, :count]
        weights = torch.eye(count) - inverse / inverse.diag()[:, None]
        if self.is_cautious:
            return weights, self._cautious_variance(weights, self.runs)
        return weights, 1 / inverse.diag().abs()


def thin_plate(runs: Tensor, scales: Tensor | None = None) -> Interpolant:
    plain = torch.zeros_like(runs[0])
    return Interpolant(runs, "thin_plate", plain + 1 if scales is None else scales, plain)
