"""A Kalman filter on the POD coefficients' own linear dynamics.

Whole training fields show how structures travel far more clearly than a few sensors do. This
expert learns that from the fields and uses the sensors only to correct its state.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad

from flowuq.datamodules.problem import Problem
from flowuq.models.linear.experts import LinearExpert
from flowuq.models.linear.weighting import Candidate, from_other_blocks
from flowuq.models.reduced import Reduction
from flowuq.numerics.rows import ByRow
from flowuq.numerics.sampling import stratified_indices, stratified_rows

RICCATI_ITERATIONS = 15
# It is short records that need the filter. In long ones, regression learns the same taps.
MOST_ROWS = 8192


def kalman_candidates(
    problem: Problem, reduction: Reduction, ladder: list[int], modes: int, ridges: tuple[float, ...]
) -> Iterator[Candidate]:
    """The steady filter, written as weights on the readings, for each length in `ladder`.

    With later readings it is the smoother. There is none unless snapshots come at every step.
    """
    asked = problem.examples.asked
    follows = (asked.diff() == 1) & (problem.examples.series.depth[asked[1:]] > 1)
    if not follows.any():
        return
    modes, present = min(modes, reduction.rank), problem.inputs(1)
    readings, unread = present.windows[:, 0], (0, 0, 0, present.parameters.shape[1])
    unit = reduction[stratified_indices(len(asked), MOST_ROWS)].var(0).sum().sqrt()
    sensor_unit = 3 * readings.shape[1] ** 0.5
    noise = (problem.noise_std.square() + 1e-3) / sensor_unit**2

    def state(rows: Tensor) -> Tensor:
        """The sensors are part of it, so that each may carry structure that the modes lack."""
        return torch.cat([reduction[rows][:, :modes] / unit, readings[rows] / sensor_unit], 1)

    def experts(fitted: Tensor) -> Iterator[tuple[float, LinearExpert]]:
        rows = stratified_rows(fitted, MOST_ROWS)
        centre, mean, level = (
            each.mean(0) for each in (state(rows), reduction[rows], readings[rows])
        )
        pairs = stratified_rows(fitted[1:] & fitted[:-1] & follows, MOST_ROWS)
        before, after = state(pairs) - centre, state(pairs + 1) - centre
        for ridge in ridges:
            steady = SteadyFilter.fit(before, after, noise, ridge)
            by_future = steady.taps(*problem.reach(ladder[-1]))
            for lags in ladder:
                future = problem.reach(lags)[1]
                taps = by_future[future][future - problem.offsets[:lags], :, :modes]
                weights = pad(taps * unit / sensor_unit, (0, reduction.rank - modes))
                bias = mean - level @ weights.sum(0)
                yield ridge, LinearExpert(lags, pad(weights.flatten(0, 1), unread), bias)

    def held_out(folds: list[LinearExpert]) -> ByRow[Tensor]:
        windows = partial(problem.held_out_windows, folds[0].lags)
        return from_other_blocks(problem, lambda block, rows: folds[block](windows(rows)))

    fits = [list(experts(fitted)) for fitted in (asked >= 0, *problem.fitted)]
    for (ridge, expert), *folds in zip(*fits, strict=True):
        predictions = held_out([each for _, each in folds])
        yield Candidate(f"Kalman filter with ridge {ridge:g}", expert, predictions)


@dataclass(frozen=True, eq=False)
class SteadyFilter:
    """For after = before @ step + w, whose readings are the state's last entries plus noise."""

    step: Tensor
    gain: Tensor
    """(sensors, state)."""
    covariance: Tensor
    """Of the filtered state's error."""
    surprise: Tensor
    """(sensors, sensors): the covariance of the readings about their forecast."""

    @classmethod
    def fit(cls, before: Tensor, after: Tensor, noise: Tensor, ridge: float) -> "SteadyFilter":
        """From (pairs, state) consecutive states, and the (sensors,) variance of the noise."""
        count, seen = max(1, len(before)), slice(-len(noise), None)
        identity = torch.eye(before.shape[1], dtype=before.dtype)
        step = torch.linalg.solve(before.T @ before + ridge * count * identity, before.T @ after)
        residual = after - before @ step
        process = residual.T @ residual / count
        covariance = 3 * process
        for _ in range(RICCATI_ITERATIONS):
            covariance = step.T @ covariance @ step + process
            surprise = covariance[seen, seen] + noise.diag()
            gain = torch.linalg.solve(surprise, covariance[seen])
            covariance = covariance - covariance[:, seen] @ gain
        return cls(step, gain, covariance, surprise)

    def taps(self, history: int, future: int) -> list[Tensor]:
        """For each n up to `future`, the (n + 1 + history, sensors, state) fixed-lag smoother.

        Its estimate at step t is Σ_k readings[t + n − k] @ taps[n][k].
        """
        step, gain, seen = self.step, self.gain, slice(-len(self.gain), None)
        closed_loop, filtered = step - step[:, seen] @ gain, [gain]
        for _ in range(history + future):
            filtered.append(filtered[-1] @ closed_loop)
        # The newest readings less their forecast, as taps.
        forecast = torch.stack(filtered) @ step[:, seen]
        innovation = torch.cat([torch.eye(len(gain), dtype=gain.dtype)[None], -forecast])
        found, shared = [torch.stack(filtered[: history + 1])], self.covariance
        for later in range(1, future + 1):
            # `shared` is the covariance of the filter's error with that of the estimate at t.
            shared = step.T @ shared
            update = innovation[: history + later + 1] @ torch.linalg.solve(
                self.surprise, shared[seen]
            )
            found.append(update + pad(found[-1], (0, 0, 0, 0, 1, 0)))
            shared = shared - gain.T @ shared[seen]
        return found
