"""Scores that only some data or tasks have. Each is gathered a few rows at a time."""

import math

from torch import Tensor

from flowuq.datamodules.examples import Scaling
from flowuq.evaluation.scores import covering_level
from flowuq.numerics.disturbance import is_disturbed
from flowuq.numerics.pod import Decomposition
from flowuq.uncertainty.distribution import Distribution


class _Ratio:
    """Σ above / Σ below, over what is not NaN."""

    def __init__(self) -> None:
        self.above = self.below = 0.0

    def add(self, above: Tensor, below: Tensor) -> None:
        self.above += float(above.nansum())
        self.below += float(below.nansum())

    def __float__(self) -> float:
        return self.above / (self.below or math.nan)


class _OnModes:
    """`pod` is of frames standardised by `scaling`."""

    def __init__(self, pod: Decomposition, scaling: Scaling) -> None:
        self.modes, self.projectors, self.scaling = pod.modes, pod.projectors, scaling

    def coefficients(self, truth: Tensor) -> Tensor:
        """(rows, steps × points) in physical units to (rows, steps, rank), standardised."""
        frames = truth.unflatten(1, (-1, self.modes.shape[1]))
        return self.scaling(frames).float().nan_to_num() @ self.projectors.T


class CoefficientScores(_OnModes):
    """The error of the POD coefficients."""

    def __init__(self, pod: Decomposition, scaling: Scaling) -> None:
        super().__init__(pod, scaling)
        self.square_error = _Ratio()

    def add(self, prediction: Distribution, truth: Tensor) -> dict[str, Tensor]:
        """Returns what belongs in the predictions file beside the truth."""
        if not (predicted := prediction.coefficients):
            return {}
        true = self.coefficients(truth).flatten(1)
        true = predicted.scaling.restored(true) if predicted.scaling else true
        self.square_error.add((predicted.mean - true).square(), true.square())
        return {"coefficient_truth": true}

    def metrics(self) -> dict[str, float]:
        if not self.square_error.below:
            return {}
        return {"coefficient_rel_l2": math.sqrt(self.square_error)}


class DisturbanceScores(_OnModes):
    """For a field with a level of rest: Σ|error| / Σ|truth − rest|, and coverage where it moves."""

    def __init__(self, pod: Decomposition, scaling: Scaling, rest: float) -> None:
        super().__init__(pod, scaling)
        self.rest, self.error, self.floor, self.covered = rest, _Ratio(), _Ratio(), _Ratio()

    def add(self, prediction: Distribution, truth: Tensor) -> dict[str, Tensor]:
        projected = self.scaling.restored(self.coefficients(truth) @ self.modes)
        size = (truth - self.rest).abs()
        self.error.add((prediction.mean - truth).abs(), size)
        self.floor.add((projected.flatten(1) - truth).abs(), size)
        disturbed = is_disturbed(size.view_as(projected)).flatten(1)
        self.covered.add(
            disturbed & (covering_level(*prediction.cdf_step(truth)) < 0.95), disturbed
        )
        return {}

    def metrics(self) -> dict[str, float]:
        return {
            "normalised_l1": float(self.error),
            "normalised_l1_pod_floor": float(self.floor),
            "coverage_95_disturbed": float(self.covered),
        }
