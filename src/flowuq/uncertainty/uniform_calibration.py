"""Calibration by one factor, for errors that belong to no point or must keep a symmetry."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from flowuq.datamodules.examples import Targets
from flowuq.numerics.chunks import row_chunks
from flowuq.uncertainty.calibration import Calibration, calibrate
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.held_out import fit_tails, sampled, size_quantile
from flowuq.uncertainty.settings import CalibrationSettings
from flowuq.uncertainty.tails import Tails

FEW_OUTPUTS = 8


@dataclass(frozen=True)
class UniformCalibration:
    factor: float | Tensor
    tails: Tails
    usual_doubt: float | None = None
    """Rows whose mean std exceeds this were seldom checked, so their factor rises towards one."""

    def __call__(self, raw: Distribution, horizon: Tensor | None = None) -> Distribution:
        """The same at every `horizon`."""
        factor = self.factor
        if self.usual_doubt is not None:
            excess = (raw.std.mean(1) / self.usual_doubt).clamp(min=1)
            factor = (factor * excess).clamp(max=1)[:, None, None]
        return raw.changed(scale=raw.scale * factor, tails=self.tails)


def calibrate_moving(
    held_out: Callable[[Tensor], Distribution],
    targets: Targets,
    blocks: Tensor,
    in_time: bool,
    settings: CalibrationSettings,
    disturbed: Callable[[Tensor], Tensor],
) -> UniformCalibration:
    """As `calibrate`, for errors that move with the flow and so belong to no point.

    Still fluid is easy to predict and may be most of the field, so the bands are made to hold
    over the `disturbed` values alone as well as over all.
    """
    rows, blocks, probed = sampled(targets, blocks)
    scores, doubt = torch.empty(len(rows), len(probed)), torch.empty(len(rows))
    moving = torch.empty_like(scores, dtype=torch.bool)
    for chunk in row_chunks(len(rows), targets.width, 2**21):
        prediction = held_out(rows[chunk])
        scores[chunk] = prediction.normal_scores(targets[rows[chunk]])[:, probed]
        doubt[chunk] = prediction.std.mean(1)
        moving[chunk] = disturbed(rows[chunk])[:, probed]
    focused = scores.where(moving, torch.nan)
    tails, factor = fit_tails(focused)
    others = [scores, focused[blocks == blocks.max()]] if in_time else [scores]
    widest = max(size_quantile(z, 0.95) for z in others)
    factor *= max(1.0, widest / size_quantile(focused, 0.95))
    return UniformCalibration(factor, tails, float(doubt.quantile(0.9)) if factor < 1 else None)


def calibrate_each(
    held_out: Callable[[Tensor], Distribution],
    targets: Targets,
    blocks: Tensor,
    in_time: bool,
    settings: CalibrationSettings,
) -> Calibration | UniformCalibration:
    """A factor for each of a few outputs, the same in every row, so symmetries survive it.

    Many outputs, or a record that may drift, need the whole of `calibrate`.
    """
    if in_time or targets.width > FEW_OUTPUTS:
        return calibrate(held_out, targets, blocks, in_time, settings)
    rows, _, _ = sampled(targets, blocks)
    scores = held_out(rows).normal_scores(targets[rows])
    sizes = torch.tensor([size_quantile(z, 0.95 * (1 + 1 / len(z))) for z in scores.T])
    tails, factor = fit_tails(scores / sizes)
    return UniformCalibration(factor * sizes, tails)


Calibrator = Callable[
    [Callable[[Tensor], Distribution], Targets, Tensor, bool, CalibrationSettings],
    Calibration | UniformCalibration,
]
