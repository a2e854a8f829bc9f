"""Predictions from readings with gaps, or with more noise than in training."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from flowuq.datamodules.examples import Inputs
from flowuq.models.base import ConditioningPredictor, Parts, Predictor
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.gaussian import runs
from flowuq.uncertainty.windows import WindowModel


@dataclass(frozen=True, eq=False)
class Doubt:
    """What is not known of a window, as it shows in the prediction."""

    spread: Tensor
    """(draws, points): a factor of the covariance that it adds."""
    variance: Tensor
    """(points,)."""
    coefficients: "Doubt | None"

    @classmethod
    def between(cls, central: Distribution, moved: Distribution, factor: float) -> "Doubt":
        """`moved` predicts from several errors added to each of the windows behind `central`."""
        shifts = moved.mean.unflatten(0, (-1, len(central.mean))) - central.mean
        spread = shifts.flatten(0, 1).mul_(factor / math.sqrt(len(moved.mean)))
        own, other = central.coefficients, moved.coefficients
        coefficients = cls.between(own, other, factor) if own and other else None
        return cls(spread, torch.linalg.vecdot(spread, spread, dim=0), coefficients)

    def added_to(self, prediction: Distribution) -> Distribution:
        """By the law of total variance. Both are standardised."""
        coefficients, share = prediction.coefficients, prediction.epistemic_share
        if coefficients and self.coefficients:
            coefficients = self.coefficients.added_to(coefficients)
        scale = self.variance.addcmul(prediction.scale, prediction.scale).sqrt_()
        return replace(
            prediction,
            scale=scale,
            epistemic_share=(prediction.scale[:, 0] / scale[:, 0]).square_().mul_(share),
            spread=self.spread.expand(len(scale), -1, -1),
            coefficients=coefficients,
        )


@dataclass(eq=False)
class Conditioner:
    """Predicts each row once, from the window that its readings most likely stand for.

    The doubt that is left depends only on which readings are missing and on the noise. It is
    worked out on a few typical windows, once for each stretch of rows that are alike in both.
    """

    predictor: Predictor
    windows: WindowModel | None
    _last: tuple[object, Doubt] | None = field(default=None, init=False)

    def stretches(
        self, inputs: Inputs, noise: Tensor, margin: Tensor
    ) -> Iterator[tuple[slice, Parts, Doubt | None]]:
        """Consecutive rows, their uncalibrated prediction, and the doubt to add to it.

        `inputs` may hold NaN. `noise` is (rows, sensors): the variance beyond that of training.
        The bands allow for (rows,) `margin` times that.
        """
        predictor, windows = self.predictor, self.windows
        if isinstance(predictor, ConditioningPredictor):
            allowed = noise * margin[:, None]
            for rows in runs(allowed):
                yield rows, _conditioned(predictor, inputs[rows], allowed[rows.start]), None
            return
        is_poor = noise.any(1) | inputs.windows[:, : predictor.lags].sum((1, 2)).isnan()
        if windows is None or not is_poor.any():
            yield slice(0, len(inputs)), predictor.in_parts(inputs), None
            return
        unread = (
            inputs.windows.isnan()
            | (torch.arange(windows.lags) >= inputs.depth[:, None])[..., None]
        )
        stretches = list(
            runs(is_poor[:, None], margin[:, None], noise, unread & is_poor[:, None, None])
        )
        filled = inputs.windows.clone()
        for rows in stretches:
            if is_poor[first := rows.start]:
                filled[rows] = windows.conditioned(filled[rows], unread[first], noise[first])
        parts = predictor.in_parts(replace(inputs, windows=filled).cut(inputs.depth))
        for rows in stretches:
            first, doubt = rows.start, None
            if is_poor[first]:
                doubt = self._doubt(
                    windows,
                    inputs[first : first + 1],
                    unread[first],
                    noise[first],
                    float(margin[first]),
                )
            yield rows, _from(first, parts), doubt

    def _doubt(
        self, windows: WindowModel, row: Inputs, unread: Tensor, noise: Tensor, margin: float
    ) -> Doubt:
        key = unread.numpy().tobytes(), noise.tolist(), margin
        if self._last and self._last[0] == key:
            return self._last[1]
        examples, errors = windows.examples, windows.errors(unread, noise, margin)
        central = replace(examples, windows=windows.conditioned(examples.windows, unread, noise))
        repeated = central[torch.arange(len(errors)) % len(central)]
        moved = replace(repeated, windows=repeated.windows + errors)
        own, other = (
            self.predictor(each.cut(row.depth.expand(len(each)))) for each in (central, moved)
        )
        doubt = Doubt.between(own, other, windows.gap_factor if row.windows.isnan().any() else 1.0)
        self._last = key, doubt
        return doubt


def _conditioned(predictor: ConditioningPredictor, inputs: Inputs, noise: Tensor) -> Parts:
    return lambda rows: predictor.conditioned(inputs[rows], noise)


def _from(first: int, parts: Parts) -> Parts:
    return lambda rows: parts(slice(first + rows.start, first + rows.stop))
