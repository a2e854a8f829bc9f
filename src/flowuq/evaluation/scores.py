"""Scores of a predictive distribution, gathered a few rows at a time."""

import math
from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from flowuq.numerics.chunks import row_chunks
from flowuq.uncertainty.distribution import Distribution

LEVELS = np.arange(1, 101) / 100
CACHED_VALUES = 2**18


def covering_level(below: Tensor, up_to: Tensor) -> Tensor:
    """The narrowest central interval that holds a value, from P(Y < value) and P(Y ≤ value)."""
    return (below - 0.5).maximum(0.5 - up_to).clamp_(min=0).mul_(2)


class Scores:
    """Running sums over the finite entries of the truth, kept for each point.

    `training_mean` is (points,): errors relative to the fluctuation are measured against it.
    """

    def __init__(self, training_mean: Tensor) -> None:
        self.training_mean = training_mean
        self.sums: dict[str, Tensor] = defaultdict(
            lambda: torch.zeros(len(training_mean), dtype=torch.float64)
        )
        self.level_counts, self.spread_counts = torch.zeros(2, len(LEVELS), dtype=torch.float64)
        self.generator = torch.Generator().manual_seed(0)
        self.row_coverage: list[float] = []
        self.row_rmse: list[float] = []

    def add(self, prediction: Distribution, truth: Tensor) -> None:
        lower, upper = prediction.interval(0.95)
        for rows in row_chunks(len(truth), truth.shape[1], CACHED_VALUES):
            self._add(prediction[rows], truth[rows], upper[rows] - lower[rows])

    def _add(self, prediction: Distribution, truth: Tensor, width: Tensor) -> None:
        seen = truth.isfinite()
        has_gaps = not seen.all()
        below, up_to = prediction.cdf_step(truth)
        level = covering_level(below, up_to)
        terms = {
            "count": seen,
            "square_error": (prediction.mean - truth).square(),
            "square_truth": truth.square(),
            "square_fluctuation": (truth - self.training_mean).square(),
            "square_predicted": (prediction.mean - self.training_mean).square(),
            "covered": level < 0.95,
            "nll": -prediction.log_density(truth),
            "crps": prediction.crps(truth),
            "interval_width_95": width,
            "mean_std": prediction.std,
            "aleatoric_std": prediction.aleatoric_std,
            "epistemic_std": prediction.epistemic_std,
        }
        if has_gaps:
            terms = {name: term.where(seen, False) for name, term in terms.items()}
        for name, term in terms.items():
            self.sums[name] += term.sum(0)
        self.level_counts += (histogram := _histogram(level, seen if has_gaps else None))
        if below is not up_to:
            place = below.lerp(up_to, torch.rand(below.shape, generator=self.generator))
            histogram = _histogram(covering_level(place, place), seen if has_gaps else None)
        self.spread_counts += histogram
        counts = seen.sum(1)
        self.row_coverage += (terms["covered"].sum(1) / counts).tolist()
        self.row_rmse += (terms["square_error"].sum(1) / counts).sqrt().tolist()

    def coverage_curve(self) -> np.ndarray:
        """The share of true values inside the central interval of each of `LEVELS`.

        A value on a bound is put at random within that bound's probability, so that a right
        prediction gives `LEVELS` here too.
        """
        return _cumulative(self.spread_counts)

    def over(self, points: np.ndarray | slice, weights: Tensor | float = 1.0) -> dict[str, float]:
        """The scores that can be told apart by place, over some points with their `weights`."""
        total = {
            name: float((weights * values[points]).sum()) for name, values in self.sums.items()
        }
        count = total["count"] or math.nan
        averaged = (
            "nll",
            "crps",
            "interval_width_95",
            "mean_std",
            "aleatoric_std",
            "epistemic_std",
        )
        return {
            "rmse": math.sqrt(total["square_error"] / count),
            "rel_l2": math.sqrt(total["square_error"] / (total["square_truth"] or math.nan)),
            "rel_l2_fluct": math.sqrt(
                total["square_error"] / (total["square_fluctuation"] or math.nan)
            ),
            "coverage_95": total["covered"] / count,
            **{name: total[name] / count for name in averaged},
        }

    def summary(self) -> dict[str, float]:
        covered = _cumulative(self.level_counts)
        predicted, true = (self.sums[n].sum() for n in ("square_predicted", "square_fluctuation"))
        return {
            **self.over(slice(None)),
            "mean_energy_share": float(predicted / true),
            "coverage_50": float(covered[49]),
            "coverage_90": float(covered[89]),
            "calibration_error": float(np.abs(self.coverage_curve() - LEVELS)[:-1].mean()),
        }


def _histogram(level: Tensor, seen: Tensor | None) -> Tensor:
    bins = (level if seen is None else level[seen]).mul(len(LEVELS)).clamp_(max=len(LEVELS) - 1)
    return bins.to(torch.uint8).flatten().bincount(minlength=len(LEVELS))


def _cumulative(counts: Tensor) -> np.ndarray:
    return (counts.cumsum(0) / counts.sum()).numpy()
