"""Makes a model's error bars match the errors that it made on held-out blocks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules.examples import Targets
from flowuq.numerics.chunks import row_chunks
from flowuq.numerics.pod import leading_modes
from flowuq.numerics.sampling import stratified_indices
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.tails import Tails

MOST_ERRORS = 2**27
MOST_ROWS = 4096
PROBED_POINTS = 2048
FEW_OUTPUTS = 8
STATE_FEATURES = 6
STATE_STRENGTHS = (0.0, 0.4, 0.7, 1.0)
CORRELATION_RANK = 64
# How far past the training record the bands allow for drift, as a share of its length.
DRIFT_HORIZON = 0.25
# No point's variance falls below this share of the average: a point that was quiet in training
# need not stay so.
VARIANCE_FLOOR = 1e-3


@dataclass(frozen=True, eq=False)
class Calibration:
    """scale ← scale · factor(point) · (1 + state(row) · response(point)), with fitted tails.

    The state is a few principal components of the predicted mean, such as the season.
    """

    factor: Tensor
    """(points,)."""
    probed: Tensor
    """(probed,): the points that the state is read from."""
    state_centre: Tensor
    state_axes: Tensor
    """(probed, features)."""
    response: Tensor
    """(features, points)."""
    tails: Tails
    correlation: Tensor
    """(rank, points)."""

    def __call__(self, raw: Distribution) -> Distribution:
        means = raw.mean.gather(1, self.probed.expand(len(raw.loc), -1))
        state = _state(means, self.state_centre, self.state_axes)
        factor = _modulation(state, self.response).mul_(self.factor)[:, None]
        scale = raw.scale * factor if raw.is_mixture else factor.mul_(raw.scale)
        return replace(raw, scale=scale, tails=self.tails, correlation=self.correlation)


def calibrate(
    held_out: Callable[[Tensor], Distribution], targets: Targets, blocks: Tensor, in_time: bool
) -> Calibration:
    """Fit to `held_out(rows)`, the predictions of models that never saw those rows.

    `blocks` is (rows,): each row's held-out block, or −1 where it has no prediction. With
    `in_time`, blocks follow each other in time and the bands allow for drift.
    """
    rows, blocks, probed = _checked(targets, blocks)
    scores = torch.empty(len(rows), targets.width, dtype=torch.bfloat16)
    means = torch.empty(len(rows), len(probed))
    variance, square_error = torch.zeros(targets.width), 0.0
    for chunk in row_chunks(len(rows), targets.width, 2**21):
        prediction, truth = held_out(rows[chunk]), targets[rows[chunk]]
        scores[chunk] = prediction.normal_scores(truth)
        means[chunk] = prediction.mean[:, probed]
        variance += prediction.std.square().sum(0) / len(rows)
        square_error += float((prediction.mean - truth).square().nansum()) / scores.numel()
    floor = (VARIANCE_FLOOR * square_error + 1e-14) / variance

    centre = means.mean(0)
    axes = leading_modes(means - centre, STATE_FEATURES).T
    axes = axes / ((means - centre) @ axes).std(0).clamp(min=1e-12)
    state = _state(means, centre, axes)
    strength, checked = _cross_validate(scores[:, probed].float(), state, blocks, floor[probed])
    least = 0.0
    if in_time:
        # Drift throws a few points far out, so its allowance goes to the outer band alone. That
        # band must also hold in the last block, the only one predicted from the past alone.
        least = _quantile(checked, 0.95)
        checked = checked / (1 + _drift(checked) / _variance(checked)).sqrt()
        least = max(least, _quantile(checked[blocks == blocks.max()], 0.95))
    tails, overall = _fit_tails(checked, least)

    rank = min(CORRELATION_RANK, max(8, MOST_ERRORS // 2 // targets.width))
    mixing = _row_mixing(scores[:, probed].float().nan_to_num(), rank)
    if in_time:
        mixing = torch.cat([mixing, len(rows) ** 0.5 * _drift_weights(len(rows))[None]])
    factor, response, correlation = [], [], []
    for chunk in row_chunks(targets.width, len(rows)):
        z = scores[:, chunk].float()
        response.append(strength * _fit_response(z, state))
        z = z / _modulation(state, response[-1])
        square = _variance(z) + floor[chunk]
        if in_time:
            square += _drift(z)
        factor.append(overall * square.sqrt())
        # The small constant gives a point that never erred some direction, so a unit column.
        mixed = mixing @ z.nan_to_num() + 1e-12
        correlation.append(mixed / mixed.norm(dim=0))
    return Calibration(
        torch.cat(factor),
        probed,
        centre,
        axes,
        torch.cat(response, 1),
        tails,
        torch.cat(correlation, 1),
    )


def calibrate_moving(
    held_out: Callable[[Tensor], Distribution],
    targets: Targets,
    blocks: Tensor,
    in_time: bool,
    disturbed: Callable[[Tensor], Tensor],
) -> "UniformCalibration":
    """As `calibrate`, for errors that move with the flow and so belong to no point.

    Still fluid is easy to predict and may be most of the field, so the bands are made to hold
    over the `disturbed` values alone as well as over all.
    """
    rows, blocks, probed = _checked(targets, blocks)
    scores, doubt = torch.empty(len(rows), len(probed)), torch.empty(len(rows))
    moving = torch.empty_like(scores, dtype=torch.bool)
    for chunk in row_chunks(len(rows), targets.width, 2**21):
        prediction = held_out(rows[chunk])
        scores[chunk] = prediction.normal_scores(targets[rows[chunk]])[:, probed]
        doubt[chunk] = prediction.std.mean(1)
        moving[chunk] = disturbed(rows[chunk])[:, probed]
    focused = scores.where(moving, torch.nan)
    tails, factor = _fit_tails(focused)
    others = [scores, focused[blocks == blocks.max()]] if in_time else [scores]
    widest = max(_quantile(z, 0.95) for z in others)
    factor *= max(1.0, widest / _quantile(focused, 0.95))
    return UniformCalibration(factor, tails, float(doubt.quantile(0.9)) if factor < 1 else None)


def calibrate_each(
    held_out: Callable[[Tensor], Distribution], targets: Targets, blocks: Tensor, in_time: bool
) -> "Calibration | UniformCalibration":
    """A factor for each of a few outputs, the same in every row, so symmetries survive it.

    Many outputs, or a record that may drift, need the whole of `calibrate`.
    """
    if in_time or targets.width > FEW_OUTPUTS:
        return calibrate(held_out, targets, blocks, in_time)
    rows, _, _ = _checked(targets, blocks)
    scores = held_out(rows).normal_scores(targets[rows])
    sizes = torch.tensor([_quantile(z, 0.95 * (1 + 1 / len(z))) for z in scores.T])
    tails, factor = _fit_tails(scores / sizes)
    return UniformCalibration(factor * sizes, tails)


@dataclass(frozen=True)
class UniformCalibration:
    factor: float | Tensor
    tails: Tails
    usual_doubt: float | None = None
    """Rows whose mean std exceeds this were seldom checked, so their factor rises towards one."""

    def __call__(self, raw: Distribution) -> Distribution:
        factor = self.factor
        if self.usual_doubt is not None:
            excess = (raw.std.mean(1) / self.usual_doubt).clamp(min=1)
            factor = (factor * excess).clamp(max=1)[:, None, None]
        return replace(raw, scale=raw.scale * factor, tails=self.tails)


Calibrator = Callable[
    [Callable[[Tensor], Distribution], Targets, Tensor, bool], Calibration | UniformCalibration
]


def _checked(targets: Targets, blocks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The rows to calibrate on, their blocks, and a sample of the points."""
    rows = (blocks >= 0).nonzero()[:, 0]
    rows = rows[
        stratified_indices(len(rows), min(MOST_ROWS, max(50, MOST_ERRORS // targets.width)))
    ]
    blocks = blocks[rows]
    if len(blocks.unique()) == 1:
        blocks = torch.arange(len(rows)) * 2 // len(rows)
    probed = torch.randperm(targets.width, generator=_generator())[:PROBED_POINTS]
    return rows, blocks, probed.sort().values


def _generator() -> torch.Generator:
    return torch.Generator().manual_seed(0)


def _state(means: Tensor, centre: Tensor, axes: Tensor) -> Tensor:
    return ((means - centre) @ axes).clamp_(-2.5, 2.5)


def _modulation(state: Tensor, response: Tensor) -> Tensor:
    return response.new_ones(()).addmm(state, response).clamp_(min=0.3)


def _variance(z: Tensor) -> Tensor:
    """Each point's variance if it were Gaussian, from E|z|, which an outlier sways far less."""
    return (z.abs().nanmean(0).square() * (math.pi / 2)).nan_to_num(nan=1.0)


def _fit_response(z: Tensor, state: Tensor) -> Tensor:
    """Regress each point's relative error size on the state; (features, points)."""
    relative = (z.abs() / z.abs().nanmean(0) - 1).nan_to_num()
    state = state - state.mean(0)
    ridge = 10 * torch.eye(state.shape[1])
    return torch.linalg.solve(state.T @ state + ridge, state.T) @ relative


def _drift_weights(rows: int) -> Tensor:
    """(rows,) weights that fit a line in time to the errors and carry it on past the record."""
    time = torch.linspace(-0.5, 0.5, rows)
    return (0.5 + DRIFT_HORIZON) * time / time.square().sum()


def _drift(z: Tensor) -> Tensor:
    """(points,): the variance to add because held-out errors have a trend, which may go on."""
    return (_drift_weights(len(z)) @ z.nan_to_num()).square()


def _cross_validate(
    z: Tensor, state: Tensor, blocks: Tensor, floor: Tensor
) -> tuple[float, Tensor]:
    """Rescale each block by a fit to the others, so that the fit's own error counts too.

    Returns the most likely strength of the response, and the rescaled errors.
    """
    loss = torch.zeros(len(STATE_STRENGTHS))
    rescaled = z.new_empty(len(STATE_STRENGTHS), *z.shape)
    for block in blocks.unique():
        held = blocks == block
        response = _fit_response(z[~held], state[~held])
        for index, strength in enumerate(STATE_STRENGTHS):
            modulation = _modulation(state, strength * response)
            scale = (_variance((z / modulation)[~held]) + floor).sqrt() * modulation[held]
            rescaled[index, held] = z[held] / scale
            # Student's t with four degrees of freedom, so that no outlier decides alone.
            misfit = 2.5 * (rescaled[index, held].square() / 2).log1p()
            loss[index] += (scale.log() + misfit).nansum()
    best = int(loss.argmin())
    # Points that the floor holds up would make every band look too wide.
    active = _variance(z) >= floor
    active |= not active.any()
    return STATE_STRENGTHS[best], rescaled[best][:, active]


def _quantile(z: Tensor, level: float) -> float:
    sizes = z[z.isfinite()].abs().numpy()
    return max(float(np.quantile(sizes, min(level, 1.0))), 1e-3) if sizes.size else 1e-3


def _fit_tails(z: Tensor, least_outer: float = 0.0) -> tuple[Tails, float]:
    """The tails and the scale whose 50% and 95% intervals hold that share of `z`, or more."""
    # With n values, a new one falls below the k-th largest with probability k / (n + 1).
    outer = max(_quantile(z, 0.95 * (1 + 1 / z.numel())), least_outer)
    middle = _quantile(z, 0.5)
    shapes = [Tails(heaviness / 40) for heaviness in range(41)]
    widths = np.array([[shape.quantile(p) for p in (0.75, 0.975)] for shape in shapes])
    best = int(np.abs(widths[:, 1] / widths[:, 0] - outer / middle).argmin())
    return shapes[best], outer / float(widths[best, 1])


def _row_mixing(z: Tensor, rank: int) -> Tensor:
    """(rank, rows) weights W for which (Wz)ᵀ(Wz) is an unbiased estimate of zᵀz.

    Half are the leading patterns exactly; half are random sums of what those leave out.
    """
    if len(z) <= rank:
        return torch.eye(len(z))
    leading = leading_modes(z.T, rank // 2)
    rest = torch.randn(rank // 2, len(z), generator=_generator()) / (rank // 2) ** 0.5
    return torch.cat([leading, rest - rest @ leading.T @ leading])
