"""Predictions from readings with gaps, or with more noise than in training."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn import functional

from flowuq.datamodules.examples import Inputs
from flowuq.models.base import ConditioningPredictor, Parts, Predictor
from flowuq.numerics.factors import Pointwise
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.gaussian import runs
from flowuq.uncertainty.windows import WindowModel

KEPT_VALUES = 2**25
DEPTHS = sorted({round(2 ** (half / 2)) for half in range(21)})
"""The first rows of a record take the doubt of the next shorter of these histories."""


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
        coefficients, own = prediction.coefficients, prediction.held("scale")
        if coefficients and self.coefficients:
            coefficients = self.coefficients.added_to(coefficients)
        share = prediction.held("epistemic_share")
        return prediction.changed(
            scale=Pointwise(_with_doubt, own, self.variance),
            epistemic_share=Pointwise(_share_with_doubt, own, self.variance, share),
            spread=self.spread.expand(len(prediction), -1, -1),
            coefficients=coefficients,
        )


def _with_doubt(scale: Tensor, doubt: Tensor) -> Tensor:
    return torch.addcmul(doubt, scale, scale, out=scale).sqrt_()


def _share_with_doubt(scale: Tensor, doubt: Tensor, share: Tensor) -> Tensor:
    variance = scale[:, 0].square_()
    return variance.div_(variance + doubt).mul_(share)


@dataclass(eq=False)
class Conditioner:
    """Predicts each row once, from the window that its readings most likely stand for.

    The doubt that is left depends only on which readings are missing and on the noise. It is
    worked out on a few typical windows, and shared by the rows that are alike in both.
    """

    predictor: Predictor
    windows: WindowModel | None
    offsets: Tensor
    """(lags,): the step that each entry of a window holds, counted from the present."""
    _doubts: dict[object, Doubt] = field(default_factory=dict, init=False)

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
                depth = min(windows.lags, int(inputs.depth[first]))
                gaps, depth = self._simplified(inputs.windows[first].isnan(), depth)
                doubt = self._doubt(windows, gaps, depth, noise[first], float(margin[first]))
            yield rows, _from(first, parts), doubt

    def _simplified(self, gaps: Tensor, depth: int) -> tuple[Tensor, int]:
        """A row's (lags, sensors) gaps and its depth, as far as they matter to the doubt.

        A gap of a step or two, some way from the present, is filled in well and counts for little.
        """
        if depth < len(gaps):
            depth = max(each for each in DEPTHS if each <= depth)
        order = self.offsets.argsort()
        in_time = functional.pad(gaps[order].T, (2, 2))
        long = in_time.unfold(1, 3, 1).all(2).unfold(1, 3, 1).any(2).T[order.argsort()]
        matters = long | (self.offsets.abs() <= 2)[:, None]
        return gaps & matters & (torch.arange(len(gaps)) < depth)[:, None], depth

    def _doubt(
        self, windows: WindowModel, gaps: Tensor, depth: int, noise: Tensor, margin: float
    ) -> Doubt | None:
        if not (gaps.any() or noise.any()):
            return None
        key = gaps.numpy().tobytes(), depth, *noise.tolist(), margin
        if not (doubt := self._doubts.pop(key, None)):
            unread = gaps | (torch.arange(len(gaps)) >= depth)[:, None]
            examples, errors = windows.examples, windows.errors(unread, noise, margin)
            central = replace(
                examples, windows=windows.conditioned(examples.windows, unread, noise)
            )
            repeated = central[torch.arange(len(errors)) % len(central)]
            moved = replace(repeated, windows=repeated.windows + errors)
            own, other = (
                self.predictor(each.cut(torch.full((len(each),), depth)))
                for each in (central, moved)
            )
            doubt = Doubt.between(own, other, windows.gap_factor if gaps.any() else 1.0)
        if len(self._doubts) * doubt.spread.numel() > KEPT_VALUES:
            del self._doubts[next(iter(self._doubts))]
        self._doubts[key] = doubt
        return doubt


def _conditioned(predictor: ConditioningPredictor, inputs: Inputs, noise: Tensor) -> Parts:
    return lambda rows: predictor.conditioned(inputs[rows], noise)


def _from(first: int, parts: Parts) -> Parts:
    return lambda rows: parts(slice(first + rows.start, first + rows.stop))
