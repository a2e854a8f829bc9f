"""A Kalman filter on the POD coefficients' own linear dynamics.

Whole training fields show how structures travel far more clearly than a few sensors do. This
expert learns that from the fields and uses the sensors only to correct its state.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from flowuq.datamodules.problem import Problem
from flowuq.models.linear.experts import LinearExpert
from flowuq.models.linear.weighting import Candidate
from flowuq.models.reduced import Reduction

RICCATI_ITERATIONS = 15


def kalman_candidates(
    problem: Problem, reduction: Reduction, ladder: list[int], modes: int, ridges: tuple[float, ...]
) -> Iterator[Candidate]:
    """The steady filter, written as weights on the last readings, for each length in `ladder`."""
    coefficients, depth = reduction.coefficients[:, 0], problem.depth
    modes = min(modes, reduction.rank)
    readings = problem.inputs(1).windows[:, 0]
    unit = coefficients.var(0).sum().sqrt()
    # The sensors are part of the state, so that each may carry structure that the modes lack.
    sensor_unit = 3 * readings.shape[1] ** 0.5
    state = torch.cat([coefficients[:, :modes] / unit, readings / sensor_unit], 1)
    noise = (problem.noise_std.square() + 1e-3) / sensor_unit**2
    inputs = problem.held_out_inputs

    def experts(rows: Tensor, ridge: float) -> list[LinearExpert]:
        pairs = (rows[1:] & rows[:-1] & (depth[1:] > 1)).nonzero()[:, 0] + 1
        centre = state[rows].mean(0)
        taps = _filter_taps(
            state[pairs - 1] - centre, state[pairs] - centre, noise, ridge, ladder[-1]
        )
        weights = state.new_zeros(*taps.shape[:2], reduction.rank)
        weights[..., :modes] = taps[..., :modes] * unit / sensor_unit
        unread = weights.new_zeros(inputs.parameters.shape[1], reduction.rank)
        return [
            LinearExpert(
                lags,
                torch.cat([weights[:lags].flatten(0, 1), unread]),
                coefficients[rows].mean(0) - readings[rows].mean(0) @ weights[:lags].sum(0),
            )
            for lags in ladder
        ]

    for ridge in ridges:
        held_out = coefficients.new_empty(len(ladder), *coefficients.shape)
        for fitted, held in zip(problem.fitted, problem.held, strict=True):
            some = inputs[held]
            held_out[:, held] = torch.stack([expert(some) for expert in experts(fitted, ridge)])
        for expert, predictions in zip(experts(depth > 0, ridge), held_out, strict=True):
            yield Candidate(f"Kalman filter with ridge {ridge:g}", expert, predictions)


def _filter_taps(before: Tensor, after: Tensor, noise: Tensor, ridge: float, lags: int) -> Tensor:
    """(lags, sensors, state): the estimate is Σ_lag readings[t − lag] @ taps[lag].

    The model is after = before @ step + w, and the readings are the state's last entries plus
    noise of variance `noise`.
    """
    count, seen = max(1, len(before)), slice(-len(noise), None)
    identity = torch.eye(before.shape[1], dtype=before.dtype)
    step = torch.linalg.solve(before.T @ before + ridge * count * identity, before.T @ after)
    residual = after - before @ step
    process = residual.T @ residual / count
    covariance = 3 * process
    for _ in range(RICCATI_ITERATIONS):
        covariance = step.T @ covariance @ step + process
        gain = torch.linalg.solve(covariance[seen, seen] + noise.diag(), covariance[seen])
        covariance = covariance - covariance[:, seen] @ gain
    closed_loop, taps = step - step[:, seen] @ gain, [gain]
    for _ in range(lags - 1):
        taps.append(taps[-1] @ closed_loop)
    return torch.stack(taps)
