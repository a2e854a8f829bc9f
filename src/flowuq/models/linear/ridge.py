"""Linear and Gaussian-kernel ridge regression, with the ridge chosen on held-out blocks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from flowuq.datamodules.problem import Problem
from flowuq.models.linear.experts import KernelExpert, LinearExpert, fading, square_distances
from flowuq.models.linear.weighting import Candidate, from_other_blocks, step_groups
from flowuq.models.reduced import Reduction
from flowuq.numerics.chunks import row_chunks
from flowuq.numerics.repeats import alike
from flowuq.numerics.rows import KEPT_ROWS, ByRow, by_row
from flowuq.numerics.sampling import stratified_indices, stratified_rows

MOST_FEATURES = 256
NOISY_ROWS = 4000
MOST_SCORED_ROWS = 512
# At 512 rows a feature, any more could take only about 0.1% off the error.
MOST_FITTED_ROWS = 512 * MOST_FEATURES
ROWS_AT_ONCE = 1024
RIDGES = torch.cat(
    [torch.logspace(-12, -6, 4), torch.logspace(-5, 0, 11), torch.tensor([1e3])]
).double()
"""Per row, for features whose variances sum to about one."""


@dataclass(frozen=True, eq=False)
class Features:
    """What a regression sees of each row."""

    held: ByRow[Tensor]
    """(rows of the problem, width), under the noise of held-out predictions."""
    drawn: ByRow[Tensor] | None
    """(`rows`, draws, width), under other draws of noise. None if there is no noise."""
    rows: Tensor
    """Those that are fitted."""
    count: int
    """How many the problem has."""

    def fitted(self, some: Tensor) -> Tensor:
        """(some of `rows`, draws, width)."""
        return self.held[self.rows[some]][:, None] if self.drawn is None else self.drawn[some]

    def mapped(self, function: Callable[[Tensor], Tensor]) -> "Features":
        """`function` takes (rows, width) to (rows, another width), and may overwrite them."""

        def drawn(some: Tensor) -> Tensor:
            return function(self.fitted(some).flatten(0, 1)).unflatten(0, (len(some), -1))

        return Features(
            by_row(lambda rows: function(self.held[rows]), self.count),
            None if self.drawn is None else by_row(drawn, len(self.rows)),
            self.rows,
            self.count,
        )


@dataclass(frozen=True, eq=False)
class RidgePath:
    """The solutions for all ridges, along the principal axes of the features."""

    x: Tensor
    y: Tensor
    """The means of the features and of the targets."""
    variances: Tensor
    axes: Tensor
    cross: Tensor

    @classmethod
    def of(cls, parts: list[list[Tensor]]) -> "RidgePath":
        """From the weighted sums of 1, x, y, xxᵀ and xyᵀ over some sets of rows."""
        count, *sums = (sum(each[1:], each[0]) for each in zip(*parts, strict=True))
        x, y, xx, xy = (total / count for total in sums)
        variances, axes = torch.linalg.eigh(xx - x.outer(x))
        return cls(x, y, variances.clamp(min=0), axes, axes.T @ (xy - x.outer(y)))

    def square_errors(self, features: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
        """(ridges, outputs), summed over the rows with their `weights`."""
        turned, apart, errors = (features - self.x) @ self.axes, self.y - truth, []
        for chunk in row_chunks(len(RIDGES), turned.numel() + apart.numel(), 2**19):
            shrunk = turned / (self.variances + RIDGES[chunk, None, None].to(turned.device))
            errors.append(weights @ (shrunk @ self.cross).add_(apart).square_())
        return torch.cat(errors)

    def solution(self, ridge: Tensor) -> tuple[Tensor, Tensor]:
        """Weights and bias, with an (outputs,) ridge."""
        weights = self.axes @ (self.cross / (self.variances[:, None] + ridge))
        return weights, self.y - self.x @ weights


@dataclass(frozen=True, eq=False)
class Regression:
    """Of a problem's POD coefficients on any features."""

    problem: Problem
    reduction: Reduction
    recency: float
    device: str

    def solve(self, features: Features) -> tuple[Tensor, Tensor, ByRow[Tensor]]:
        """Weights, bias, and the held-out prediction of any row of the problem."""
        problem, rows = self.problem, features.rows
        fitted, held = problem.fitted[:, rows], problem.held[:, rows]
        # Rows that the same blocks may learn from are summed once, for all those blocks.
        groups = [torch.from_numpy(group) for group in alike(fitted.T.numpy())]
        sums = [self._sums(features, group) for group in groups]
        group = step_groups(problem.targets.steps, self.reduction.rank).to(self.device)
        errors, paths = sums[0][0].new_zeros(len(RIDGES), len(group)), {}
        for block, (kept, out) in enumerate(zip(fitted, held, strict=True)):
            if out.any() and kept.any():
                own = [each for each, group in zip(sums, groups, strict=True) if kept[group[0]]]
                paths[block] = RidgePath.of(own)
                scored = rows[stratified_rows(out, MOST_SCORED_ROWS)]
                weights, truth = self._weighted_truth(scored)
                errors += paths[block].square_errors(features.held[scored], truth, weights)
        by_group = errors.new_zeros(len(RIDGES), int(group.max()) + 1).index_add_(1, group, errors)
        ridge = RIDGES.to(self.device)[by_group.argmin(0)][group]
        folds = {block: path.solution(ridge) for block, path in paths.items()}

        def predict(block: int, rows: Tensor) -> Tensor:
            if block not in folds:
                return torch.zeros(len(rows), len(group), dtype=torch.float64)
            weights, bias = folds[block]
            return bias.addmm(features.held[rows], weights).cpu()

        weights, bias = RidgePath.of(sums).solution(ridge)
        return weights, bias.cpu(), from_other_blocks(problem, predict)

    def _weighted_truth(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """How much each row counts, and its coefficients."""
        age = (1 - rows.double() / len(self.problem.blocks)) * self.problem.in_time
        return (-self.recency * age).exp().to(self.device), self.reduction[rows].to(self.device)

    def _sums(self, features: Features, some: Tensor) -> list[Tensor]:
        """The weighted sums of 1, x, y, xxᵀ and xyᵀ over some of the features' `rows`."""
        totals: list[Tensor] = []
        for part in some.split(ROWS_AT_ONCE):
            drawn, (w, y) = features.fitted(part), self._weighted_truth(features.rows[part])
            x = drawn.mean(1)
            each = (drawn * (w / drawn.shape[1]).sqrt()[:, None, None]).flatten(0, 1)
            sums = [w.sum(), w @ x, w @ y, each.T @ each, (w[:, None] * x).T @ y]
            totals = [a.add_(b) for a, b in zip(totals, sums, strict=True)] if totals else sums
        return totals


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
    regression, windows = Regression(problem, reduction, recency, device), _windows(problem, lags)
    rows = windows.rows
    clean = problem.inputs(lags, rows[stratified_indices(len(rows), most_centres)])
    stretch = fading(lags, clean.windows.shape[2], clean.parameters.shape[1], fades)
    spread = windows.fitted(stratified_indices(len(rows), KEPT_ROWS)).flatten(0, 1).var(0)
    stretch /= (spread @ stretch.square()).sqrt().clamp(min=1e-6)
    stretched = windows.mapped(lambda x: x.mul_(stretch).to(device))
    centres = (clean.flat(lags) * stretch).to(device)
    label = "" if fades else "evenly weighted "

    if len(stretch) <= MOST_FEATURES:
        weights, bias, held_out = regression.solve(stretched)
    else:
        projection = centres.T @ _feature_map(centres @ centres.T)
        weights, bias, held_out = regression.solve(stretched.mapped(lambda x: x @ projection))
        weights = projection @ weights
    linear = LinearExpert(lags, stretch[:, None] * weights.cpu(), bias)
    yield Candidate(f"{label}linear", linear, held_out)

    among = square_distances(centres, centres)
    distances = stretched.mapped(lambda x: square_distances(x, centres))

    def kernel(width: float) -> Candidate:
        mapping = _feature_map((among / -width).exp_())
        features = distances.mapped(lambda squares: squares.div_(-width).exp_() @ mapping)
        weights, bias, held_out = regression.solve(features)
        scaled = stretch / width**0.5, centres.cpu() / width**0.5
        expert = KernelExpert(lags, *scaled, (mapping @ weights).cpu(), bias)
        return Candidate(f"{label}kernel of width {width:g}", expert, held_out)

    yield from map(kernel, widths)


def _windows(problem: Problem, lags: int) -> Features:
    """The flat windows, to be fitted on the rows that fill them."""
    rows, count = stratified_rows(problem.depth >= lags, MOST_FITTED_ROWS), len(problem.blocks)
    held = by_row(lambda some: problem.held_out_windows(lags, some).flat(lags), count)
    if not problem.noise_std.any():
        return Features(held, None, rows, count)
    draws, generator = max(1, min(32, NOISY_ROWS // len(rows))), problem.generator(f"ridge {lags}")

    def drawn(some: Tensor) -> Tensor:
        flat = problem.inputs(lags, rows[some].repeat(draws), generator).flat(lags)
        return flat.unflatten(0, (draws, -1)).transpose(0, 1)

    return Features(held, by_row(drawn, len(rows)), rows, count)


def _feature_map(gram: Tensor) -> Tensor:
    """(centres, features) M for which k(x, centres)·M has the kernel as its inner product."""
    values, vectors = torch.linalg.eigh(gram)
    kept = max(1, min(MOST_FEATURES, int((values > 1e-13 * values[-1]).sum())))
    return vectors[:, -kept:] / values[-kept:].clamp(min=1e-30).sqrt()
