"""Weighted sums of a predicted field: their means, their error bars, and their means over time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules.examples import Scaling
from flowuq.numerics.chunks import row_chunks
from flowuq.uncertainty.censored import Censored
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.process.model import ErrorProcess

# From this share of non-zero weights up, a dense product is the quicker one.
DENSE_SHARE = 0.04
# Rows further apart are taken to be this many steps apart, which can only widen a band.
LONGEST_MOVE = 64
# The maps give each row's std to this share of its rms. With more of them, they start afresh.
MAP_TOLERANCE, MOST_MAPS = 0.005, 128
DRAWS, DRAWN_VALUES = 256, 2**23


class WeightedSums:
    """Takes (..., points) values to (..., sums)."""

    def __init__(self, weights: Any) -> None:
        """`weights` is a sparse (sums, points) array."""
        self.weights = weights.tocsr().astype(np.float32)
        is_dense = weights.nnz > DENSE_SHARE * np.prod(weights.shape)
        self.dense = torch.from_numpy(self.weights.toarray()) if is_dense else None

    def __call__(self, values: Tensor) -> Tensor:
        if self.dense is not None:
            return values.float() @ self.dense.T
        flat = values.float().flatten(0, -2).numpy()
        return torch.from_numpy(self.weights @ flat.T).T.unflatten(0, values.shape[:-1])


@dataclass(frozen=True, eq=False)
class Projected:
    """The sums in some rows. Each is (rows, sums)."""

    mean: Tensor
    process_std: Tensor
    """The part that the error process accounts for."""
    other_std: Tensor
    """The part from poor readings, and from the choice between components."""
    coherent_std: Tensor
    """What the std would be if all the points erred together."""


class Projection:
    """A sum's error is Σ w·std·z, so it takes w·std times the patterns, and times the local root.

    The first would be dear for every row. But rows' std lie close to a span of few maps, which are
    found as they come and projected once each. The local part is projected for the usual std, and
    follows Σ |w|·std. With observations, both are worked out in full for every row.
    """

    def __init__(
        self, weights: Any, process: ErrorProcess, scaling: Scaling, usual: Tensor
    ) -> None:
        """`weights` is sparse, (sums, points). `usual` is a (points,) std in physical units."""
        from scipy.sparse import csr_array

        self.process, self.centre, self.usual = process, scaling.centre, usual.float()
        self.offset = torch.from_numpy(weights @ scaling.centre.double().numpy())
        # In units of Σ |w|·usual, weights of any size stay within the range of float32.
        unit = abs(weights) @ usual.double().numpy()
        self.unit, self.weights = torch.from_numpy(unit), csr_array(weights / unit[:, None])
        self.sums = WeightedSums(self.weights)
        self.of_standardised = WeightedSums(self.weights * scaling.unit.numpy())
        self.sizes = WeightedSums(abs(self.weights)) if weights.min() < 0 else self.sums
        self.usual_loadings, self.local_variance = self._parts(usual / process.variance.sqrt())
        self.patterns = process.patterns.T * (self.usual / process.variance.sqrt())
        self.maps, self.map_loadings = self.patterns[:0], self.usual_loadings[None][:0]
        self.generator = torch.Generator().manual_seed(0)

    def __call__(self, prediction: Distribution) -> Projected:
        """`prediction` is in physical units."""
        plain = prediction.unbounded if isinstance(prediction, Censored) else prediction
        if plain is prediction:
            of_mean = plain.image_of_mean(self.of_standardised)
        else:
            of_mean = self.sums(prediction.mean - self.centre)
        mean = self.offset.addcmul(of_mean, self.unit)
        whole = self.sizes(plain.std)
        rest, other = self._known_part(plain) or (plain.std, torch.zeros_like(whole))
        if plain.coherence and plain.coherence.roots is not None:
            own = self._given_observations(rest, plain.coherence.roots)
        else:
            size = whole if rest is plain.std else self.sizes(rest)
            own = self._variance_of_patterns(rest).addcmul_(size.square(), self.local_variance)
        unit = self.unit
        if plain is not prediction:
            unit = unit * self.sizes(prediction.std) / whole
        return Projected(mean, unit * own.sqrt(), unit * other, unit * whole)

    def _parts(self, std: Tensor) -> tuple[Tensor, Tensor]:
        """The weights on the patterns' coefficients, (sums, rank), and the local variance."""
        process, loadings, variances = self.process, [], []
        for chunk in row_chunks(self.weights.shape[0], len(std), 2**22):
            own = (torch.from_numpy(self.weights[chunk].toarray()) * std).float()
            loadings.append(own @ process.patterns)
            white = process.local.root.transposed_times((own * process.local.std).T)
            variances.append(white.square_().sum(0))
        return torch.cat(loadings), torch.cat(variances)

    def _variance_of_patterns(self, std: Tensor) -> Tensor:
        """(rows, sums), for (rows, points) `std`."""
        if len(std) > MOST_MAPS:
            return torch.cat([self._variance_of_patterns(part) for part in std.split(MOST_MAPS)])
        relative, loading = (std / self.usual).float(), self.process.dynamics.loading.float()
        if len(self.maps) > MOST_MAPS:
            self.maps, self.map_loadings = self.maps[:0], self.map_loadings[:0]
        square = torch.linalg.vector_norm(relative, dim=1).square_().clamp_(min=1e-30)
        shares = relative @ self.maps.T
        while (missed := 1 - shares.square().sum(1) / square).max() > MAP_TOLERANCE**2:
            row = missed.argmax()
            new = relative[row] - shares[row] @ self.maps
            if (length := new.norm()).square() < square[row] * MAP_TOLERANCE**2 / 2:
                break
            new = (new - self.maps @ new @ self.maps) / length
            self.maps = torch.cat([self.maps, new[None]])
            self.map_loadings = torch.cat(
                [self.map_loadings, self.sums(new * self.patterns).T[None]]
            )
            shares = torch.column_stack([shares, relative @ new])
        loadings = torch.tensordot(shares, self.map_loadings, 1)
        return (loadings @ (loading @ loading.T)).mul_(loadings).sum(2).clamp_(min=0)

    def _known_part(self, prediction: Distribution) -> tuple[Tensor, Tensor] | None:
        """Where a prediction knows part of its covariance: the points' other std, and the sums'."""
        assert prediction.scaling is not None
        unit, scale, factor = prediction.scaling.unit, prediction.scale, prediction.known_factor

        def variance(factor: Tensor) -> Tensor:
            return self.sums(factor * unit).square_().sum(1)

        if (draw := prediction.draw_scores) is not None:
            batches = row_chunks(DRAWS, scale.numel(), DRAWN_VALUES)
            squares = (variance(scale * draw(b.stop - b.start, self.generator)) for b in batches)
            return torch.zeros_like(prediction.std), (torch.stack([*squares]).sum(0) / DRAWS).sqrt()
        if factor is None and not prediction.is_mixture:
            return None
        apart = prediction.loc - prediction.mixed(prediction.loc)[:, None]
        known = variance(apart * prediction.weights.sqrt()[..., None])
        rest = prediction.mixed(scale.square())
        if factor is not None:
            factor = factor if factor.stride(0) else factor[:1]
            known, rest = known + variance(factor), rest - factor.square().sum(1)
        return rest.clamp_(min=0).sqrt_() * unit, known.sqrt()

    def _given_observations(self, std: Tensor, roots: Tensor) -> Tensor:
        """(rows, sums) variances."""
        process, found = self.process, []
        for own, root in zip(std, roots, strict=True):
            loadings, local = self._parts(own / process.variance_under(root).sqrt())
            found.append(
                local + (loadings @ root @ process.dynamics.loading.float()).square().sum(1)
            )
        return torch.stack(found)

    def window_means(self, rows: Projected, moves: Tensor, window: int) -> tuple[Tensor, ...]:
        """The mean, std and `coherent_std` of the means over each `window` of the `rows`.

        A process that was not fitted in time gives the widest bands that any memory could.
        """
        count, process = len(moves) // window, self.process
        mean, own, other, coherent = (
            each[: count * window].unflatten(0, (count, window))
            for each in (rows.mean, rows.process_std, rows.other_std, rows.coherent_std)
        )
        if window == 1 or process.usual_std is None:
            return mean.mean(1), own.hypot(other).mean(1), coherent.mean(1)
        moves = moves.where(moves > 0, LONGEST_MOVE).clamp(max=LONGEST_MOVE)
        steps = moves[: count * window].view(count, window).cumsum(1)
        steps = steps - steps[:, :1]
        lags, one = int(steps.max()) + 1, torch.ones(1, 1)
        covariance = process.dynamics.autocovariance(self.usual_loadings, lags)
        covariance += self.local_variance * process.local.dynamics.autocovariance(one, lags)
        variance = _variance_of_sums(own, steps, covariance / covariance[0].clamp(min=1e-300))
        if other.any():
            variance += _variance_of_sums(
                other, steps, process.persistence.autocovariance(one, lags)
            )
        return mean.mean(1), variance.clamp_(min=0).sqrt_() / window, coherent.mean(1)


def _variance_of_sums(std: Tensor, steps: Tensor, correlation: Tensor) -> Tensor:
    """(windows, sums): Σ std[i] std[j] correlation[|steps[i] − steps[j]|] over each window.

    `std` is (windows, rows, sums), `steps` (windows, rows) and `correlation` (lags, sums).
    """
    lags, found = len(correlation), []
    for chunk in row_chunks(len(std), lags * std.shape[2], 2**20):
        own = std[chunk]
        spaced = own.new_zeros(len(own), lags, own.shape[2])
        spaced.scatter_(1, steps[chunk, :, None].expand_as(own), own)
        power = torch.fft.rfft(spaced, 2 * lags, dim=1).abs().square_()
        products = torch.fft.irfft(power, dim=1)[:, :lags]
        found.append(2 * (products * correlation).sum(1) - products[:, 0])
    return torch.cat(found)
