"""Predictions from gappy or noisier readings: an average over those that the model expects."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from flowuq.datamodules.examples import Inputs
from flowuq.models.base import Parts, Predictor
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.sensing import DRAWS, Gaussian


def averaged(
    predictor: Predictor,
    calibrated: Callable[[Distribution], Distribution],
    usual: Gaussian,
    inputs: Inputs,
    extra_variance: Tensor,
) -> Parts:
    """`usual` describes windows like those of `inputs`, which may hold NaN.

    `extra_variance` is (sensors,): the readings' noise beyond that of training, standardised.
    """
    has_gap = _has_gap(predictor, inputs)
    poor = (has_gap | extra_variance.any()).nonzero()[:, 0]
    draws = _plausible_windows(usual, inputs[poor], extra_variance)
    repeated = inputs[poor.repeat_interleave(DRAWS)]
    each = predictor.in_parts(replace(repeated, windows=draws.flatten(0, 1)))
    filled = inputs.windows.index_copy(0, poor, draws.mean(1))
    central = predictor.in_parts(replace(inputs, windows=filled))
    factor = torch.where(has_gap[poor], usual.gap_factor, 1.0)

    def part(rows: slice) -> Distribution:
        prediction = calibrated(central(rows))
        first, last = torch.searchsorted(poor, torch.tensor([rows.start, rows.stop])).tolist()
        if first == last:
            return prediction
        own = each(slice(first * DRAWS, last * DRAWS))
        return prediction.widened(poor[first:last] - rows.start, own, factor[first:last])

    return part


def is_poor(predictor: Predictor, inputs: Inputs, extra_variance: Tensor) -> bool:
    """Whether any row has extra noise or a gap."""
    return bool(extra_variance.any() or _has_gap(predictor, inputs).any())


def _has_gap(predictor: Predictor, inputs: Inputs) -> Tensor:
    """(rows,): whether a reading that the predictor uses is missing."""
    return inputs.windows[:, : predictor.lags].sum((1, 2)).isnan()


def _plausible_windows(usual: Gaussian, inputs: Inputs, extra_variance: Tensor) -> Tensor:
    """(rows, DRAWS, lags, sensors), zero beyond each row's depth."""
    lags = inputs.windows.shape[1]
    known = (torch.arange(lags) < inputs.depth[:, None])[..., None]
    seen = inputs.windows.where(known, math.nan).flatten(1)
    draws = usual.plausible(seen, extra_variance.repeat(lags))
    return draws.unflatten(2, (lags, -1)).mul_(known[:, None])
