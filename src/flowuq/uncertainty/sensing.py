"""What sensors usually read: fills gaps, undoes extra noise, and spots strange readings."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from flowuq.numerics.pod import leading_modes
from flowuq.numerics.sampling import stratified_indices

DRAWS = 32
MOST_ROWS = 2048
BLOCKS = 5


@dataclass(frozen=True, eq=False)
class Gaussian:
    """N(mean, axesᵀ·diag(variances)·axes), with the variance `rest` in every other direction."""

    mean: Tensor
    axes: Tensor
    variances: Tensor
    rest: float
    gap_factor: float = 1.0
    """How much more the filled-in values err than this Gaussian expects."""

    @classmethod
    def fit(cls, values: Tensor) -> "Gaussian":
        """Fit (rows, width) values of about unit size.

        The variance along the k-th axis is that of held-out blocks along the k-th axis of the
        other blocks. The sample's own eigenvalues would promise far too much when width ≈ rows.
        """
        values = values[stratified_indices(len(values), MOST_ROWS)]
        rows, width = values.shape
        mean = values.mean(0)
        axes = leading_modes(values - mean, min(width, max(1, rows * 3 // 5)))
        blocks = torch.arange(rows) * BLOCKS // rows
        variances, rest = values.new_zeros(len(axes)), 0.0
        for block in blocks.unique():
            others = values[blocks != block]
            held = values[blocks == block] - others.mean(0)
            own = leading_modes(others - others.mean(0), len(axes))
            along = held @ own.T
            variances[: len(own)] += along.square().sum(0) / rows
            rest += float((held - along @ own).square().sum()) / rows / max(1, width - len(own))
        return cls(mean, axes, variances.clamp(min=rest + 1e-9), rest + 1e-9)

    @classmethod
    def of_windows(cls, windows: Tensor) -> "Gaussian":
        """Fit (rows, lags, sensors) windows, and try filling in dead sensors on the last third."""
        values, (rows, lags, sensors) = windows.flatten(1), windows.shape
        whole, start = cls.fit(values), rows * 2 // 3
        if start < 2 * BLOCKS or sensors < 2 or values.shape[1] > MOST_ROWS:
            return whole
        earlier, later = (
            cls.fit(values[:start]),
            windows[start:][stratified_indices(rows - start, 32)],
        )
        ratios = []
        for dead in torch.arange(sensors).split(math.ceil(sensors / 4)):
            gappy = later.index_fill(2, dead, math.nan).flatten(1)
            draws = earlier.plausible(gappy, torch.zeros_like(whole.mean))
            # Models lean on a sensor's level over the window far more than on single readings.
            levels = draws.unflatten(2, (lags, sensors))[..., dead].mean(2)
            errors = levels.mean(1) - later[..., dead].mean(1)
            ratios.append(errors.square().mean(0) / levels.var(1).mean(0))
        return replace(whole, gap_factor=float(torch.cat(ratios).median().sqrt().clamp(1, 3)))

    def _power(self, exponent: int) -> Tensor:
        extra = self.variances**exponent
        if len(self.axes) == len(self.mean):
            return self.axes.T * extra @ self.axes
        rest = self.rest**exponent
        return self.axes.T * (extra - rest) @ self.axes + rest * torch.eye(len(self.mean)).double()

    @cached_property
    def covariance(self) -> Tensor:
        return self._power(1)

    @cached_property
    def precision(self) -> Tensor:
        return self._power(-1)

    def plausible(self, values: Tensor, noise_variance: Tensor) -> Tensor:
        """(rows, DRAWS, width) draws of the true values, whose average is the conditional mean.

        `values` is (rows, width), NaN where missing, with added noise of variance (width,). All
        rows share the same random numbers, so no row's result depends on its neighbours.
        """
        generator = torch.Generator().manual_seed(0)
        normal = torch.randn(len(self.mean), DRAWS, generator=generator, dtype=values.dtype)
        normal -= normal.mean(1, keepdim=True)
        draws = (values - self.mean).nan_to_num()[:, None].repeat(1, DRAWS, 1)
        for rows, missing in _gap_patterns(values):
            unknown = missing | (noise_variance > 0)
            trust = (1 / noise_variance).where(~missing, 0)[unknown]
            coupling = self.precision[unknown]
            root = torch.linalg.cholesky(coupling[:, unknown] + trust.diag())
            seen = draws[rows, 0]
            pull = seen[:, unknown] * trust - seen[:, ~unknown] @ coupling[:, ~unknown].T
            centre = torch.cholesky_solve(pull.T, root).T
            scatter = torch.linalg.solve_triangular(root.T, normal[unknown], upper=True).T
            block = draws[rows]
            block[..., unknown] = centre[:, None] + scatter
            draws[rows] = block
        return draws + self.mean

    def distance(self, values: Tensor, noise_variance: Tensor) -> Tensor:
        """(rows,) squared Mahalanobis distance of the entries that are not NaN."""
        distances = values.new_zeros(len(values))
        for rows, missing in _gap_patterns(values):
            covariance = (self.covariance + noise_variance.diag())[~missing][:, ~missing]
            apart = (values[rows] - self.mean)[:, ~missing]
            root = torch.linalg.cholesky(covariance)
            distances[rows] = (
                torch.linalg.solve_triangular(root, apart.T, upper=False).square().sum(0)
            )
        return distances


def _gap_patterns(values: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Each distinct pattern of NaN, (width,), after the rows that have it."""
    missing = values.isnan()
    groups: dict[bytes, list[int]] = {}
    for row, pattern in enumerate(np.packbits(missing.numpy(), axis=1)):
        groups.setdefault(pattern.tobytes(), []).append(row)
    for rows in groups.values():
        yield torch.tensor(rows), missing[rows[0]]


@dataclass(frozen=True, eq=False)
class Novelty:
    """Flags rows whose inputs lie far from those of training, or whose sensor has stuck."""

    usual: Gaussian
    threshold: float
    stuck_after: Tensor
    """(sensors,): this many equal readings in a row were never nearly reached in training."""

    # Readings rounded to two digits of their range are not strange.
    TOLERANCE = 1e-4

    @classmethod
    def fit(cls, readings: Tensor, parameters: Tensor, noise: Tensor) -> "Novelty":
        """`noise` is one draw of the training noise, shaped like `readings`."""
        inputs = torch.cat([readings + noise, parameters], 1)
        usual, width = Gaussian.fit(inputs), inputs.shape[1]
        distances = usual.distance(inputs, inputs.new_full((width,), cls.TOLERANCE))
        chi_square_bound = width + 5 * math.sqrt(2 * width) + 5
        threshold = max(2 * float(distances.quantile(0.99)), chi_square_bound)
        return cls(usual, threshold, 2 * _run_lengths(readings).amax(0) + 4)

    def __call__(self, readings: Tensor, parameters: Tensor, noise_variance: Tensor) -> Tensor:
        """(rows,) booleans for consecutive (rows, sensors) readings with extra noise (sensors,)."""
        noise = torch.cat([noise_variance, parameters.new_zeros(parameters.shape[1])])
        distances = self.usual.distance(
            torch.cat([readings, parameters], 1), noise + self.TOLERANCE
        )
        return (distances > self.threshold) | (_run_lengths(readings) >= self.stuck_after).any(1)


def _run_lengths(readings: Tensor) -> Tensor:
    """How many equal readings end at each row, (rows, sensors)."""
    row = torch.arange(len(readings))[:, None]
    changed = readings != readings.roll(1, 0)
    return row + 1 - (row * changed).cummax(0).values
