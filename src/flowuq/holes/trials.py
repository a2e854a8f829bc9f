"""Known values hidden behind holes of the record's own shapes, and the bands that they call for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import ndtri, stdtrit

from flowuq.console import note
from flowuq.datamodules.snapshots import Snapshots
from flowuq.holes.likeness import Likeness, pull
from flowuq.holes.passes import Filler
from flowuq.holes.record import FEWEST_ROWS_BY_POINT
from flowuq.holes.stencils import DESIGNS, SMALL, Design
from flowuq.numerics.chunks import row_chunks
from flowuq.numerics.sampling import stratified_indices
from flowuq.solvers.threads import in_threads
from flowuq.uncertainty.held_out import fit_tails, size_quantile
from flowuq.uncertainty.tails import Tails

# Hiding stops once it takes this share of the known values and this many stretches of rows,
HIDDEN_VALUES, STRETCHES = 0.04, 128
# or else at this share or this number of rows.
HIDDEN_ROWS, MOST_ROWS = 0.25, 256
PRIOR_WINDOWS = (2.0, 15.0, 100.0)
"""How many windows the prior may count as in the last pass."""
TRUSTS = (0.0, *np.geomspace(0.01, 10, 10).tolist())
"""The factors that the odds of the `Likeness` may take."""
CHOOSING_TILES, CALIBRATING_TILES = 8, 64
FEWEST_ERRORS, MOST_ERRORS = 20, 200_000
# The powers of the variance and of the unrest that a Student's t would give, and their weight.
USUAL_POWERS, POWERS_PRIOR_WINDOWS = np.array([0.5, 0.5]), 200
# Errors this small, in standard deviations of a point, are the rounding of float32.
LEAST_ERROR = 1e-6


@dataclass(frozen=True, eq=False)
class Hidden:
    rows: np.ndarray
    """(trial rows,), rising."""
    mask: np.ndarray
    """(trial rows, points)."""

    @classmethod
    def borrow(cls, snapshots: Snapshots, seed: int) -> "Hidden":
        """Lay the holes of some snapshots over others. Every variable keeps some values."""
        values, variable = snapshots.values, snapshots.layout.variable_index
        generator, (rows, points) = np.random.default_rng(seed), values.shape
        holes, known, onsets = np.zeros(rows, dtype=int), np.zeros(points, dtype=int), 0
        for chunk in row_chunks(points, rows):
            seen = np.isfinite(values[:, chunk])
            holes, known[chunk] = holes + (~seen).sum(1), seen.sum(0)
            onsets += (np.roll(seen, 1, 0) & ~seen).sum()
        # Holes that last longer than chance would have them are borrowed from several frames.
        most_rows = min(math.ceil(HIDDEN_ROWS * rows), MOST_ROWS)
        by_chance = ((rows - known) * known).sum() / rows
        length = min(max(round(2 * by_chance / max(onsets, 1)) - 1, 1), math.ceil(most_rows / 2))
        count, spare = 0, known - (rows >= FEWEST_ROWS_BY_POINT)
        lenders = (holes.nonzero()[0] - length // 2).clip(0, rows - length)
        masks: dict[int, np.ndarray] = {}
        for start in generator.permutation(range(0, rows - length + 1, length)):
            has_enough = count >= HIDDEN_VALUES * known.sum() and len(masks) >= STRETCHES * length
            if count >= 5 * FEWEST_ERRORS and (has_enough or len(masks) >= most_rows):
                break
            others = lenders[lenders != start]
            lender = generator.choice(others) if len(others) else start
            for row in range(start, start + length):
                mask = np.isnan(values[row + lender - start]) & np.isfinite(values[row])
                mask &= spare > 0
                mask &= (2 * np.bincount(variable, mask) <= np.bincount(variable, spare))[variable]
                if mask.any():
                    masks[row], spare, count = mask, spare - mask, count + mask.sum()
        order = sorted(masks)
        stacked = np.array([masks[row] for row in order], dtype=bool).reshape(-1, points)
        return cls(np.array(order, dtype=int), stacked)


@dataclass(frozen=True, eq=False)
class Bands:
    """std = factor · variance^a · unrest^b, in standard deviations of the point."""

    factor: float = 1.0
    powers: tuple[float, float] = (0.5, 0.5)
    tails: Tails = field(default_factory=Tails)

    @classmethod
    def fit(cls, errors: np.ndarray, variance: np.ndarray, unrest: np.ndarray) -> "Bands":
        """By the likelihood of (trials,) errors under Student's t with four degrees of freedom."""
        # The errors of one window go together, and share its unrest.
        windows = len(np.unique(unrest))
        every = slice(None, None, math.ceil(len(errors) / MOST_ERRORS))
        sizes = np.log(np.abs(errors[every]) + LEAST_ERROR)
        logs = np.log([variance[every], unrest[every]])
        centred = logs - logs.mean(1, keepdims=True)

        def loss(parameters: np.ndarray) -> float:
            scale = parameters[0] + parameters[1:] @ centred
            misfit = scale + 2.5 * np.logaddexp(0, 2 * (sizes - scale) - math.log(4))
            prior = POWERS_PRIOR_WINDOWS * np.square(parameters[1:] - USUAL_POWERS).sum()
            return misfit.mean() + prior / windows

        bounds = [(None, None), (0.25, 1), (0, 1)]
        powers = minimize(loss, [sizes.mean(), *USUAL_POWERS], bounds=bounds).x[1:]
        scores = np.exp(sizes - powers @ logs)
        usual = float(np.median(scores))
        relative = torch.from_numpy(scores / usual)
        # Few windows may well have missed the worst case, and tell even the usual size only as well
        # as Student's t allows for. Those of one frame go together, so two count as one.
        tails, factor = fit_tails(relative, size_quantile(relative, 0.95 * (1 + 0.5 / windows)))
        factor *= stdtrit(max(windows / 2, 2), 0.975) / ndtri(0.975)
        return cls(factor * usual, tuple(powers.tolist()), tails)

    def std(self, variance: np.ndarray, unrest: np.ndarray) -> np.ndarray:
        """Where the window explains nothing, it is at least the point's own spread."""
        fitted = self.factor * variance ** self.powers[0] * unrest ** self.powers[1]
        return np.maximum(fitted, variance.clip(max=1) ** 2)


@dataclass(frozen=True, eq=False)
class LastPass:
    """How one variable is filled in the end."""

    design: Design
    prior_windows: float
    trust: float
    bands: Bands


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """Tries the last pass on the hidden values."""

    filler: Filler
    likeness: Likeness
    rows: np.ndarray
    truth: np.ndarray
    """(rows, points), standardised; NaN where nothing was hidden."""

    def best(self, tiles: list[np.ndarray], name: str) -> LastPass:
        """For the tiles with holes of the variable `name`."""
        tried = [tile for tile in tiles if np.isfinite(self.truth[:, tile]).any()]
        if sum(np.isfinite(self.truth[:, tile]).sum() for tile in tried) < FEWEST_ERRORS:
            if tiles:
                note(f"{name} has too few values to test the bands on, so they may not hold.")
            return LastPass(SMALL, PRIOR_WINDOWS[-1], 0.0, Bands())
        losses = sum(in_threads(self._losses, _some(tried, CHOOSING_TILES)))
        design, prior_windows = list(product(DESIGNS.values(), PRIOR_WINDOWS))[np.argmin(losses)]
        chosen = partial(self._outcomes, design=design, weights=[prior_windows])
        outcomes = [each[0] for each in in_threads(chosen, _some(tried, CALIBRATING_TILES))]
        trust = TRUSTS[np.argmin(sum(map(_losses_by_trust, outcomes)))]
        errors, variance, unrest, apart, odds = np.concatenate(outcomes, 1)
        bands = Bands.fit(errors + pull(apart, odds, trust), variance, unrest)
        return LastPass(design, prior_windows, trust, bands)

    def _losses(self, tile: np.ndarray) -> np.ndarray:
        outcomes = [self._outcomes(tile, design, PRIOR_WINDOWS) for design in DESIGNS.values()]
        return _loss(np.concatenate(outcomes)[:, 0])

    def _outcomes(self, tile: np.ndarray, design: Design, weights: Sequence[float]) -> np.ndarray:
        """(weights of the prior, 5, hidden values): error, variance, unrest, `Likeness.against`."""
        used = np.isfinite(self.truth[:, tile]).any(1)
        truth, outcomes = self.truth[:, tile][used], []
        estimator = self.filler.estimator(tile, design)
        for prior_windows in weights:
            found = estimator(self.rows[used], prior_windows)
            each = np.broadcast_arrays(found.mean - truth, found.variance, found.unrest[:, None])
            against = self.likeness.against(found, tile, self.rows[used])
            outcomes.append(np.array([*each, *against])[:, np.isfinite(truth)])
        return np.array(outcomes)


def _loss(errors: np.ndarray) -> np.ndarray:
    """Of a tile's (..., hidden values): a logarithm, so that quiet tiles count as loud ones do."""
    return np.log(np.square(errors).mean(-1) + LEAST_ERROR**2)


def _losses_by_trust(outcome: np.ndarray) -> np.ndarray:
    errors, _, _, apart, odds = outcome
    return _loss(np.array([errors + pull(apart, odds, trust) for trust in TRUSTS]))


def _some(tiles: list[np.ndarray], most: int) -> list[np.ndarray]:
    return [tiles[index] for index in stratified_indices(len(tiles), most).tolist()]
