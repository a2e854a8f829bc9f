"""Makes a model's error bars match the errors that it made on held-out blocks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor
from torch.nn.functional import pad

from flowuq.datamodules.examples import Targets
from flowuq.numerics.chunks import row_chunks
from flowuq.numerics.factors import LowRank, Pointwise, Values
from flowuq.numerics.pod import leading_modes
from flowuq.numerics.products import Change, Matrix
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.held_out import fit_tails, sampled, size_quantile
from flowuq.uncertainty.settings import CalibrationSettings
from flowuq.uncertainty.tails import Tails

LARGEST_STATE, LEAST_MODULATION = 2.5, 0.3


@dataclass(frozen=True, eq=False)
class Calibration:
    """scale ← scale · factor(point, horizon) · (1 + state(row) · response(point)).

    The tails are fitted too. The state is a few principal components of the predicted mean, such
    as the season.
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
    growth: Tensor | None = None
    """(points,): what `factor` gains over one length of the record, if the errors wander."""
    usual_horizon: float = 0.0
    """The horizon that `factor` is for."""

    def __call__(self, raw: Distribution, horizon: Tensor | None = None) -> Distribution:
        """`horizon` is (rows,): the time since the record, in its lengths; NaN where unknown."""
        state = _state(raw.image_of_mean(self._along_axes), self._centre_along_axes)
        modulation = LowRank(pad(state, (1, 0), value=1)[:, None], self._modulating)
        scale = Pointwise(_rescaled, raw.held("scale"), modulation, self.factor_at(horizon))
        return raw.changed(scale=scale, tails=self.tails)

    def factor_at(self, horizon: Tensor | None) -> Values:
        """(rows, 1, points), or (points,) where it is the same in every row."""
        if self.growth is None or horizon is None:
            return self.factor
        beyond = (horizon - self.usual_horizon).nan_to_num()
        return LowRank(pad(beyond[:, None, None], (1, 0), value=1), self._growing)

    @cached_property
    def _along_axes(self) -> Change:
        return partial(_along, self.probed, self.state_axes)

    @cached_property
    def _centre_along_axes(self) -> Tensor:
        return self.state_centre @ self.state_axes

    @cached_property
    def _modulating(self) -> Matrix:
        return Matrix(pad(self.response, (0, 0, 1, 0), value=1))

    @cached_property
    def _growing(self) -> Matrix:
        assert self.growth is not None
        return Matrix(torch.stack([self.factor, self.growth]))


def calibrate(
    held_out: Callable[[Tensor], Distribution],
    targets: Targets,
    blocks: Tensor,
    in_time: bool,
    settings: CalibrationSettings,
) -> Calibration:
    """Fit to `held_out(rows)`, the predictions of models that never saw those rows.

    `blocks` is (rows,): each row's held-out block, or −1 where it has no prediction. With
    `in_time`, blocks follow each other in time and the bands allow for drift.
    """
    rows, blocks, probed = sampled(targets, blocks)
    scores = torch.empty(len(rows), targets.width, dtype=torch.bfloat16)
    means = torch.empty(len(rows), len(probed))
    variance, square_error = torch.zeros(targets.width), 0.0
    for chunk in row_chunks(len(rows), targets.width, 2**21):
        prediction, truth = held_out(rows[chunk]), targets[rows[chunk]]
        scores[chunk] = prediction.normal_scores(truth)
        means[chunk] = prediction.mean[:, probed]
        variance += prediction.std.square().sum(0) / len(rows)
        square_error += float((prediction.mean - truth).square().nansum()) / scores.numel()
    # A point that was quiet in training need not stay so.
    floor = (settings.variance_floor * square_error + 1e-14) / variance

    centre = means.mean(0)
    axes = leading_modes(means - centre, settings.state_patterns).T
    axes = axes / ((means - centre) @ axes).std(0).clamp(min=1e-12)
    state = _state(means @ axes, centre @ axes)
    strength, checked = _cross_validate(
        scores[:, probed].float(), state, blocks, floor[probed], settings.state_strengths
    )
    least, wanders = 0.0, in_time and _slowness(checked) > settings.drift_evidence
    trend = _trend_weights(len(rows), settings.drift_horizon) * in_time
    if in_time:
        # Drift throws a few points far out, so its allowance goes to the outer band alone. That
        # band must also hold in the last block, the only one predicted from the past alone.
        least = size_quantile(checked, 0.95)
        checked = checked / (1 + _drift(checked, trend) / _variance(checked)).sqrt()
        least = max(least, size_quantile(checked[blocks == blocks.max()], 0.95))
    tails, overall = fit_tails(checked, least)

    factor, growth, response = [], [], []
    for chunk in row_chunks(targets.width, len(rows)):
        z = scores[:, chunk].float()
        response.append(strength * _fit_response(z, state))
        z = z / _modulation(state, response[-1])
        steady, drift = _variance(z) + floor[chunk], _drift(z, trend)
        factor.append(overall * (steady + drift).sqrt())
        at_once = overall * (steady + (1 - settings.drift_growth) * drift).sqrt()
        growth.append((factor[-1] - at_once) / settings.drift_horizon)
    return Calibration(
        torch.cat(factor),
        probed,
        centre,
        axes,
        torch.cat(response, 1),
        tails,
        torch.cat(growth) if wanders else None,
        settings.drift_horizon,
    )


def _along(probed: Tensor, axes: Tensor, values: Tensor) -> Tensor:
    return values[..., probed] @ axes


def _state(along_axes: Tensor, centre: Tensor) -> Tensor:
    return (along_axes - centre).clamp_(-LARGEST_STATE, LARGEST_STATE)


def _modulation(state: Tensor, response: Tensor) -> Tensor:
    return response.new_ones(()).addmm(state, response).clamp_(min=LEAST_MODULATION)


def _rescaled(scale: Tensor, modulation: Tensor, factor: Tensor) -> Tensor:
    return scale.mul_(modulation.clamp_(min=LEAST_MODULATION).mul_(factor))


def _variance(z: Tensor) -> Tensor:
    """Each point's variance if it were Gaussian, from E|z|, which an outlier sways far less."""
    return (z.abs().nanmean(0).square() * (math.pi / 2)).nan_to_num(nan=1.0)


def _fit_response(z: Tensor, state: Tensor) -> Tensor:
    """Regress each point's relative error size on the state; (features, points)."""
    relative = (z.abs() / z.abs().nanmean(0) - 1).nan_to_num()
    state = state - state.mean(0)
    ridge = 10 * torch.eye(state.shape[1])
    return torch.linalg.solve(state.T @ state + ridge, state.T) @ relative


def _trend_weights(rows: int, horizon: float) -> Tensor:
    """(rows,) weights that fit a line in time to the errors and carry it on past the record."""
    time = torch.linspace(-0.5, 0.5, rows)
    return (0.5 + horizon) * time / time.square().sum()


def _drift(z: Tensor, trend: Tensor) -> Tensor:
    """(points,): the variance to add because held-out errors have a trend, which may go on."""
    return (trend @ z.nan_to_num()).square()


def _slowness(z: Tensor) -> float:
    """The power at 1 to 3 cycles a record over that at 4 to 11: about 1 for steady errors."""
    if len(z) < 24:
        return math.inf
    power = torch.fft.rfft(z.nan_to_num().clamp_(-3, 3), dim=0).abs().square().mean(1)
    return float(power[1:4].mean() / power[4:12].mean())


def _cross_validate(
    z: Tensor, state: Tensor, blocks: Tensor, floor: Tensor, strengths: tuple[float, ...]
) -> tuple[float, Tensor]:
    """Rescale each block by a fit to the others, so that the fit's own error counts too.

    Returns the most likely strength of the response, and the rescaled errors.
    """
    loss = torch.zeros(len(strengths))
    rescaled = z.new_empty(len(strengths), *z.shape)
    for block in blocks.unique():
        held = blocks == block
        response = _fit_response(z[~held], state[~held])
        for index, strength in enumerate(strengths):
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
    return strengths[best], rescaled[best][:, active]
