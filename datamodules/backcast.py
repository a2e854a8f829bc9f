"""Readings from before a record starts, where the record itself determines them."""

import torch
from torch import Tensor

ORDER_VALUES = 128
# The estimate must err far less than the sensors do to stand in for their readings.
TOLERATED_SHARE = 0.2


def lead_in(readings: Tensor, noise_std: Tensor, steps: int) -> Tensor:
    """The `steps` rows before (rows, sensors) clean readings, or none if they cannot be told.

    Long windows average noise away, but the first rows of a record cannot fill one. In a short
    record of a periodic flow that loses whole phases. A backward autoregression restores them,
    provided that it first recovers the record's own opening rows.
    """
    trial = min(steps, len(readings) // 3)
    tolerance = TOLERATED_SHARE * float(noise_std.square().mean().sqrt())
    if not (trial and tolerance > 0):
        return readings[:0]
    ridge = (tolerance / 5) ** 2
    error = _backcast(readings[trial:], trial, ridge) - readings[:trial]
    before = _backcast(readings, steps, ridge)
    in_range = before.abs() <= readings.abs().amax(0) + 3 * tolerance
    return before if error.square().mean().sqrt() < tolerance and in_range.all() else readings[:0]


def _backcast(readings: Tensor, steps: int, ridge: float) -> Tensor:
    order = max(1, min(max(2, ORDER_VALUES // readings.shape[1]), len(readings) // 4))

    def features(windows: Tensor) -> Tensor:
        return torch.nn.functional.pad(windows.flatten(-2), (0, 1), value=1.0)

    later = features(readings[1:].unfold(0, order, 1).mT)
    penalty = (ridge + 1e-12) * len(later) * torch.eye(later.shape[1], dtype=later.dtype)
    weights = torch.linalg.solve(later.T @ later + penalty, later.T @ readings[:-order])
    extended = readings[:order]
    for _ in range(steps):
        extended = torch.cat([(features(extended[:order]) @ weights)[None], extended])
    return extended[:steps]
