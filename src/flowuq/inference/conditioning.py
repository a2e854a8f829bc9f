"""Predictions from readings with gaps, or with more noise than in training."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from flowuq.datamodules.examples import Inputs
from flowuq.inference.doubt import Doubt
from flowuq.models.base import ConditioningPredictor, Parts, Predictor
from flowuq.numerics.repeats import alike, runs
from flowuq.uncertainty.windows import DRAWS, WindowModel

KEPT_VALUES = 2**25
DEPTHS = np.unique(np.round(2 ** (np.arange(21) / 2)).astype(int))
"""The first rows of a record take the doubt of the next shorter of these histories."""

Stretch = tuple[slice, Parts, Callable[[slice], Doubt | None] | None]
"""Consecutive rows; for some of them, their uncalibrated prediction and the doubt to add to it."""


class _Cause(NamedTuple):
    """All that a row's doubt depends on."""

    gaps: bytes
    """Of (lags, sensors) booleans."""
    depth: int
    noise: tuple[float, ...]
    margin: float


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
    _doubts: dict[_Cause, Doubt] = field(default_factory=dict, init=False)

    def stretches(
        self, inputs: Inputs, noise: Tensor, margin: Tensor, is_joint: bool = True
    ) -> Iterator[Stretch]:
        """`inputs` may hold NaN. `noise` is (rows, sensors): the variance beyond that of training.

        The bands allow for (rows,) `margin` times that. Where the joint distribution matters, all
        the rows of a stretch have the same doubt.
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
        filled, causes = self._filled(windows, inputs, noise, margin, is_poor.numpy())
        parts, first = predictor.in_parts(replace(inputs, windows=filled).cut(inputs.depth)), 0
        for own in [[*run] for _, run in itertools.groupby(causes)] if is_joint else [causes]:
            yield slice(first, first + len(own)), _from(first, parts), self._doubting(windows, own)
            first += len(own)

    def _filled(
        self, model: WindowModel, inputs: Inputs, noise: Tensor, margin: Tensor, is_poor: np.ndarray
    ) -> tuple[Tensor, list[_Cause | None]]:
        """The likeliest true windows, and what each row's doubt comes from."""
        filled, poor, depth = inputs.windows.clone(), np.flatnonzero(is_poor), inputs.depth.numpy()
        causes: list[_Cause | None] = [None] * len(inputs)
        gaps = np.isnan(filled.numpy())
        # A dead sensor counts as dead before the record too, so that its first rows are alike.
        is_short = depth < model.lags
        beyond = (np.arange(model.lags) >= depth[is_short, None])[..., None]
        gaps[is_short] |= beyond & (gaps[is_short] | beyond).all(1, keepdims=True)
        keys = gaps, is_short, noise.numpy(), margin.numpy()
        for group in alike(np.hstack([k[poor].reshape(len(poor), -1).view("u1") for k in keys])):
            rows, first = torch.from_numpy(poor[group]), poor[group[0]]
            missing, own = torch.from_numpy(gaps[first]), noise[first]
            filled[rows] = model.conditioned(filled[rows], missing, own, inputs.depth[rows])
            telling = self._telling(missing).numpy()
            depths = depth[poor[group]].clip(max=model.lags)
            if is_short[first]:
                depths = DEPTHS[DEPTHS.searchsorted(depths, "right") - 1]
            for each in np.unique(depths).tolist():
                if own.any() or telling[:each].any():
                    cause = _Cause(
                        telling.tobytes(), each, tuple(own.tolist()), float(margin[first])
                    )
                    for row in poor[group][depths == each].tolist():
                        causes[row] = cause
        return filled, causes

    def _telling(self, gaps: Tensor) -> Tensor:
        """Those of the (lags, sensors) gaps that matter to the doubt.

        A gap of a step or two, some way from the present, is filled in well and counts for little.
        """
        order = self.offsets.argsort()
        in_time = functional.pad(gaps[order].T, (2, 2))
        long = in_time.unfold(1, 3, 1).all(2).unfold(1, 3, 1).any(2).T[order.argsort()]
        return gaps & (long | (self.offsets.abs() <= 2)[:, None])

    def _doubting(
        self, model: WindowModel, causes: list[_Cause | None]
    ) -> Callable[[slice], Doubt | None]:
        def doubt(rows: slice) -> Doubt | None:
            first, *others = distinct = dict.fromkeys(causes[rows])
            if not others:
                return first and self._doubt(model, first)
            known = [cause for cause in distinct if cause]
            places = {cause: place for place, cause in enumerate([None, *known])}
            which = torch.tensor([places[cause] for cause in causes[rows]])
            return Doubt.picked([self._doubt(model, cause).marginal for cause in known], which)

        return doubt

    def _doubt(self, model: WindowModel, cause: _Cause) -> Doubt:
        doubt = self._doubts.pop(cause, None) or self._tried(model, cause)
        assert doubt.spread is not None
        if len(self._doubts) * doubt.spread.numel() > KEPT_VALUES:
            self._doubts.pop(next(iter(self._doubts)), None)
        self._doubts[cause] = doubt
        return doubt

    def _tried(self, model: WindowModel, cause: _Cause) -> Doubt:
        examples, depth = model.examples, cause.depth
        gaps = torch.tensor(np.frombuffer(cause.gaps, bool)).view(model.lags, -1)
        noise, count = examples.windows.new_tensor(cause.noise), len(examples)
        central = model.conditioned(examples.windows, gaps, noise, torch.full((count,), depth))
        errors = model.errors(gaps, noise, cause.margin, depth)
        moved = central + errors.unflatten(0, (-1, count))
        trial = examples[torch.arange(count + DRAWS) % count]
        trial = replace(trial, windows=torch.cat([central, *moved]))
        prediction = self.predictor(trial.cut(torch.full((len(trial),), depth)))
        return Doubt.shown_by(prediction, count, model.gap_factor if gaps[:depth].any() else 1.0)


def _conditioned(predictor: ConditioningPredictor, inputs: Inputs, noise: Tensor) -> Parts:
    return lambda rows: predictor.conditioned(inputs[rows], noise)


def _from(first: int, parts: Parts) -> Parts:
    return lambda rows: parts(slice(first + rows.start, first + rows.stop))
