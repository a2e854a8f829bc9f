"""Linear and Gaussian-kernel ridge regression, with the ridge chosen on held-out blocks."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from flowuq.datamodules.problem import Problem
from flowuq.models.linear.experts import KernelExpert, LinearExpert, fading, square_distances
from flowuq.models.linear.weighting import Candidate, bands
from flowuq.models.reduced import Reduction
from flowuq.numerics.sampling import stratified_indices

MOST_FEATURES = 256
NOISY_ROWS = 4000
MOST_SCORED_ROWS = 512
RIDGES = torch.cat(
    [torch.logspace(-12, -6, 4), torch.logspace(-5, 0, 11), torch.tensor([1e3])]
).double()
"""Per row, for features whose variances sum to about one."""


@dataclass(frozen=True, eq=False)
class Regression:
    """One length of history: the rows that have it, under several draws of noise."""

    problem: Problem
    rows: Tensor
    weights: Tensor
    """(rows,): how much each row counts."""
    truth: Tensor
    band: Tensor

    def solve(self, features: Tensor, held_features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Weights, bias, and the held-out prediction of every row of the problem.

        `features` is (draws, rows, width), and `held_features` (rows, width).
        """
        device = features.device
        truth, band = self.truth.to(device), self.band.to(device)
        ridges, weights = RIDGES.to(device), self.weights.to(device)
        fitted, held = (
            mask[:, self.rows].to(device) for mask in (self.problem.fitted, self.problem.held)
        )
        average = features.mean(0)

        def moments(rows: Tensor) -> list[Tensor]:
            w, x, y = weights[rows, None], average[rows], truth[rows]
            each = (features[:, rows] * w.sqrt()).flatten(0, 1)
            return [
                w.sum(),
                (w * x).sum(0),
                (w * y).sum(0),
                each.T @ each / len(features),
                (w * x).T @ y,
            ]

        def spectrum(sums: list[Tensor]) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
            x, y, xx, xy = (total / sums[0] for total in sums[1:])
            variances, axes = torch.linalg.eigh(xx - x.outer(x))
            return x, y, variances.clamp(min=0), axes, axes.T @ (xy - x.outer(y))

        whole = moments(torch.ones_like(weights, dtype=torch.bool))
        errors, folds = truth.new_zeros(len(ridges), truth.shape[1]), []
        for kept, out in zip(fitted, held, strict=True):
            if not (out.any() and kept.any()):
                continue
            x, y, variances, axes, cross = spectrum(
                [a - b for a, b in zip(whole, moments(~kept), strict=True)]
            )
            turned = (held_features[out] - x) @ axes
            scored = stratified_indices(len(turned), MOST_SCORED_ROWS)
            predicted = (turned[scored] / (variances + ridges[:, None, None])) @ cross
            errors += weights[out][scored] @ (predicted + (y - truth[out][scored])).square_()
            folds.append((out, turned, y, variances, cross))
        by_band = errors.new_zeros(len(ridges), int(band.max()) + 1).index_add_(1, band, errors)
        ridge = ridges[by_band.argmin(0)][band]

        predictions = torch.zeros_like(truth)
        for out, turned, y, variances, cross in folds:
            predictions[out] = turned @ (cross / (variances[:, None] + ridge)) + y
        held_out = torch.zeros(len(self.problem.blocks), truth.shape[1], dtype=torch.float64)
        held_out[self.rows] = predictions.cpu()
        x, y, variances, axes, cross = spectrum(whole)
        solution = axes @ (cross / (variances[:, None] + ridge))
        return solution, (y - x @ solution).cpu(), held_out


def ridge_candidates(
    problem: Problem,
    reduction: Reduction,
    lags: int,
    fades: bool,
    widths: tuple[float, ...],
    most_centres: int,
    recency: float,
    device: str,
) -> Iterator[Candidate]:
    """A linear expert, and a kernel expert exp(−d² / width) for each width, on `lags` readings.

    Kernels are expanded about at most `most_centres` training windows (Nyström), so the cost is
    linear in the rows. With sensor noise, each row is fitted under many draws of it.
    """
    rows = (problem.depth >= lags).nonzero()[:, 0]
    age = 1 - rows.double() / len(problem.depth)
    regression = Regression(
        problem,
        rows,
        (-recency * age).exp() if problem.in_time else torch.ones_like(age),
        reduction.coefficients.flatten(1)[rows],
        bands(problem.targets.steps, reduction.rank),
    )
    clean = problem.inputs(lags, rows)
    draws = max(1, min(32, NOISY_ROWS // len(rows))) if problem.noise_std.any() else 1
    noisy = problem.inputs(lags, rows.repeat(draws), problem.generator(f"ridge {lags}")).flat(lags)
    stretch = fading(lags, clean.windows.shape[2], clean.parameters.shape[1], fades)
    stretch /= (noisy * stretch).var(0).sum().sqrt().clamp(min=1e-6)
    noisy = (noisy * stretch).to(device)
    checked = (problem.held_out_inputs[rows].flat(lags) * stretch).to(device)
    centres = (clean.flat(lags)[stratified_indices(len(rows), most_centres)] * stretch).to(device)
    label = "" if fades else "evenly weighted "
    is_clean = not problem.noise_std.any()

    def fit(train: Tensor, held: Tensor, projection: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = (train @ projection).unflatten(0, (draws, -1))
        solution, bias, held_out = regression.solve(
            features, features[0] if is_clean else held @ projection
        )
        return (projection @ solution).cpu(), bias, held_out

    if noisy.shape[1] <= MOST_FEATURES:
        projection = torch.eye(noisy.shape[1], dtype=noisy.dtype, device=device)
    else:
        projection = centres.T @ _feature_map(centres @ centres.T)
    weights, bias, held_out = fit(noisy, checked, projection)
    yield Candidate(
        f"{label}linear", LinearExpert(lags, stretch[:, None] * weights, bias), held_out
    )

    among, train = square_distances(centres, centres), square_distances(noisy, centres)
    held = train if is_clean else square_distances(checked, centres)
    for width in widths:
        kernels = [(distances / -width).exp_() for distances in (train, held, among)]
        weights, bias, held_out = fit(kernels[0], kernels[1], _feature_map(kernels[2]))
        expert = KernelExpert(lags, stretch / width**0.5, centres.cpu() / width**0.5, weights, bias)
        yield Candidate(f"{label}kernel of width {width:g}", expert, held_out)


def _feature_map(gram: Tensor) -> Tensor:
    """(centres, features) M for which k(x, centres)·M has the kernel as its inner product."""
    values, vectors = torch.linalg.eigh(gram)
    kept = max(1, min(MOST_FEATURES, int((values > 1e-13 * values[-1]).sum())))
    return vectors[:, -kept:] / values[-kept:].clamp(min=1e-30).sqrt()
