"""How the values of a window vary together: a smooth prior, and what the record adds to it."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import lapack, solve_triangular
from scipy.spatial.distance import cdist

from flowuq.holes.record import HoledRecord
from flowuq.holes.stencils import SPARSE, Stencil, Tiling
from flowuq.numerics.chunks import row_chunks
from flowuq.numerics.sampling import stratified_indices

RANGES = np.array([1e-4, 1, 2, 4, 8, 16, 64])
"""In spacings of the points. The first is noise."""
MEMORIES = np.array([1e-4, 1, 3, 10, 1e4])
"""In steps. The last is a fixed pattern."""
JITTER = 1e-8
FITTED_WINDOWS, FITTING_STEPS, SCALING_WINDOWS = 32, 20, 64
WINDOW_VALUES = 2**19


def windows_of(values: np.ndarray, stencil: Stencil, slots: np.ndarray) -> np.ndarray:
    """(slots, 1 + entries) from (points, all slots). The first is a one, which carries the mean."""
    stretches = sliding_window_view(values, slots[-1] - slots[0] + 1, axis=1)
    windows = np.ones((len(slots), 1 + len(stencil.columns)))
    windows[:, 1:] = stretches[stencil.columns, slots[0] + stencil.lags].T[slots - slots[0]]
    return windows


def inverse(covariance: np.ndarray) -> np.ndarray:
    upper = lapack.dpotri(np.linalg.cholesky(covariance).T)[0]
    return np.ascontiguousarray(upper + np.triu(upper, 1).T)


@dataclass(frozen=True, eq=False)
class Prior:
    """Σ weight · (1 + d² / 2·range²)⁻² · (1 + lag² / 2·memory²)⁻¹; variables are independent."""

    tiling: Tiling
    weights: np.ndarray
    """(variables, ranges, memories)."""

    @classmethod
    def fit(cls, record: HoledRecord, tiling: Tiling) -> "Prior":
        """Maximises the likelihood of a few windows of each variable, holes left out."""
        generator, weights = np.random.default_rng(0), []
        for variable in range(len(tiling.levels)):
            own = [tile for tile in tiling.tiles if tiling.variable[tile[0]] == variable]
            own, samples = [tile for tile in own if np.isfinite(record.anomalies[tile]).any()], []
            for index in generator.permutation(max(len(own), FITTED_WINDOWS))[:FITTED_WINDOWS]:
                stencil = tiling.stencil(own[index % len(own)], SPARSE, record.reach)
                seen = np.isfinite(record.anomalies[stencil.tile]).any(0).nonzero()[0]
                values = record.anomalies[stencil.columns, generator.choice(seen) + stencil.lags]
                kept = np.isfinite(values) & (tiling.variable[stencil.columns] == variable)
                in_space, in_time = _in_space(tiling, stencil.columns[kept]), stencil.lags[kept]
                samples.append((values[kept], in_space, _in_time(in_time[:, None] - in_time)))
            weights.append(_most_likely_weights(samples))
        return cls(tiling, np.array(weights))

    def __call__(self, stencil: Stencil) -> np.ndarray:
        """The second moments of `windows_of`, (1 + entries, 1 + entries)."""
        columns, place = np.unique(stencil.columns, return_inverse=True)
        variable, apart = self.tiling.variable[columns], abs(stencil.lags[:, None] - stencil.lags)
        by_lag = self.weights @ _in_time(np.arange(apart.max() + 1))
        in_space = _in_space(self.tiling, columns) * (variable[:, None] == variable)
        table = in_space.transpose(1, 2, 0) @ by_lag[variable]
        moments = np.eye(1 + len(place))
        moments[1:, 1:] *= JITTER
        moments[1:, 1:] += table[place[:, None], place, apart]
        return moments


def _in_space(tiling: Tiling, columns: np.ndarray) -> np.ndarray:
    """(ranges, columns, columns)."""
    places = tiling.places[columns] / np.median(tiling.spacing[columns])
    return (1 / (1 + cdist(places, places, "sqeuclidean") / (2 * RANGES[:, None, None] ** 2))) ** 2


def _in_time(lags: np.ndarray) -> np.ndarray:
    """(memories, *lags' shape)."""
    return 1 / (1 + np.divide.outer(lags, MEMORIES).T ** 2 / 2)


def _most_likely_weights(samples: list[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> np.ndarray:
    """Multiplicative steps, which keep weights positive and stop where the gradient vanishes.

    For K = Σ w·K_w, that is where Σ xᵀ·K⁻¹·K_w·K⁻¹·x equals Σ trace(K⁻¹·K_w).
    """
    weights = np.full((len(RANGES), len(MEMORIES)), 1 / (len(RANGES) * len(MEMORIES)))
    for _ in range(FITTING_STEPS):
        found, expected = np.zeros((2, *weights.shape))
        for values, in_space, in_time in samples:
            covariance = np.einsum("rij,rij->ij", in_space, np.tensordot(weights, in_time, 1))
            precision = inverse(covariance + JITTER * np.eye(len(values)))
            pull = precision @ values
            found += np.tensordot(in_space * np.outer(pull, pull), in_time, ((1, 2), (1, 2)))
            expected += np.tensordot(in_space * precision, in_time, ((1, 2), (1, 2)))
        weights *= (found / expected).clip(min=0.01) ** 0.8
    return weights


@dataclass(frozen=True, eq=False)
class Moments:
    """A tile's windows in a record whose holes hold earlier estimates."""

    prior: np.ndarray
    """Scaled to these windows, as the flow is smoother in some places than in others."""
    scatter: np.ndarray
    """Σ x·xᵀ."""
    counted: np.ndarray
    """(rows,): whether a row's window is whole, and so is in the sum."""

    @classmethod
    def of(
        cls, record: HoledRecord, filled: np.ndarray, stencil: Stencil, prior: np.ndarray
    ) -> "Moments":
        counted, smooth = record.whole_windows(stencil.lags), prior.copy()
        slots, scatter = record.slots[counted], np.zeros_like(smooth)
        factor, sizes = np.linalg.cholesky(smooth[1:, 1:]), [np.ones(1)]
        for chunk in row_chunks(len(slots), len(smooth), WINDOW_VALUES):
            windows = windows_of(filled, stencil, slots[chunk])
            scatter += windows.T @ windows
            some = windows[stratified_indices(len(windows), SCALING_WINDOWS).numpy(), 1:]
            sizes.append(np.square(solve_triangular(factor, some.T, lower=True)).mean(0))
        smooth[1:, 1:] *= np.concatenate(sizes).mean()
        return cls(smooth, scatter, counted)

    def precision(self, prior_windows: float) -> tuple[np.ndarray, float]:
        """With the prior counted as so many more windows; and how many that makes in all."""
        count = self.counted.sum() + prior_windows
        return inverse((self.scatter + prior_windows * self.prior) / count), count
