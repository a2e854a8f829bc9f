"""The field at new parameters, and how far off it may be."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from flowuq.datamodules.examples import Inputs
from flowuq.models.base import Predictor
from flowuq.models.reduced import LEAST_VARIANCE
from flowuq.models.study import motion
from flowuq.models.study.interpolant import Interpolant
from flowuq.models.study.morphing import NEAR_RUNS, Morphing, nearness
from flowuq.uncertainty.distribution import Distribution


@dataclass(frozen=True, eq=False)
class StudyPredictor(Predictor):
    """A weighted sum of the runs, plus `share` of what aligning them first would change."""

    interpolant: Interpolant
    fields: Tensor
    """(runs, steps × points): the standardised targets plus `offset`."""
    offset: Tensor
    """(steps × points,): the mean field, without which a front would not look like itself."""
    morphing: Morphing | None
    share: float
    errors: Tensor
    """(runs, steps × points): the square error of each run when it is left out."""
    power: float
    """Square errors grow as this power of the interpolant's variance."""
    mixture: tuple[float, ...]
    """The variance is the sum of the first `variance_terms` with these weights."""
    lags: int = 1

    def __call__(self, inputs: Inputs) -> Distribution:
        weights, doubt = self.interpolant.weights(inputs.parameters)
        mean = weights.float() @ self.fields
        change = torch.zeros_like(mean)
        if self.morphing:
            for row, parameters in enumerate(inputs.parameters):
                change[row] = self.morphing.change(self.fields, parameters[None], mean[row])
        mean.add_(change, alpha=self.share)
        distances = self.interpolant.distances(inputs.parameters, self.interpolant.runs)
        return self.distribution(mean, self.variance_terms(mean, change, doubt, distances))

    def distribution(self, mean: Tensor, terms: list[Tensor]) -> Distribution:
        variance = torch.full_like(mean, LEAST_VARIANCE)
        for weight, term in zip(self.mixture, terms, strict=False):
            variance.add_(term, alpha=weight)
        return Distribution.gaussian(mean - self.offset, variance, mean.new_ones(len(mean), 1))

    @cached_property
    def _relative_errors(self) -> Tensor:
        return self.errors / self.interpolant.left_out[1].pow(self.power).float()[:, None]

    @property
    def surprise(self) -> Tensor:
        """(runs,): each run's leave-one-out error, for how far it lies from the others."""
        return self._relative_errors.mean(1).sqrt().double()

    def variance_terms(
        self, mean: Tensor, change: Tensor, doubt: Tensor, distances: Tensor
    ) -> list[Tensor]:
        """Signs of where the error is large, each (rows, steps × points).

        They are the errors of near runs, of all runs, and of all points, and where fronts are
        aligned, the steepness and the `change` that aligning made. `doubt` is the interpolant's
        (rows,) variance, and the (rows, runs) `distances` are infinite for a run that is left out.
        """
        doubt, known = doubt.pow(self.power).float()[:, None], distances.isfinite().float()
        near = nearness(distances, NEAR_RUNS).float()
        near = doubt * near @ self._relative_errors
        usual = doubt * (known / known.sum(1, keepdim=True)) @ self._relative_errors
        terms = [near, usual, usual.mean(1, keepdim=True).expand_as(usual)]
        if self.morphing:
            raster = self.morphing.raster
            slopes = motion.smoothed(motion.gradients(raster.images(mean)).square().sum(1), 1.0)
            # Moving a front by part of a cell errs however near the runs are.
            steepness = raster.frames(slopes).reshape(mean.shape)
            terms += [doubt * steepness, steepness, change.square()]
        return terms
