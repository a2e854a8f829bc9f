"""The kernel, the axes and each parameter's scale, chosen by leave-one-out errors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from flowuq.datamodules.examples import Scaling
from flowuq.models.study.interpolant import Interpolant, Kernel, thin_plate
from flowuq.numerics.sampling import stratified_indices

MOST_TUNING_RUNS, MOST_NESTED_RUNS, FOLDS = 150, 50, 6
CLEAR_GAIN = 12.0
"""A fall in runs × the log error that chance does not give."""
ENOUGH_RUNS_EACH, SURE_GAIN = 4, math.log(2)
"""With fewer runs for each parameter, chance gives any gain short of halving the error."""
ALIKE = 4.0
"""The spreads of a few runs differ by up to this factor in parameters of one range."""
STEPS = 2.0, 2.0, 2.0, 1.4, 1.4, 1.15
NUGGETS = 1e-10, 1e-7, 1e-5, 1e-3, 1e-2, 1e-1, 1.0


def log_error(weights: Tensor, gram: Tensor) -> float:
    """Of the mean error of runs that are predicted with (runs, runs) `weights`."""
    misses = weights - torch.eye(len(gram))
    squares = (misses @ gram * misses).sum(1).clamp(min=1e-14 * float(gram.diag().mean()))
    return float(squares.sqrt().mean().log().nan_to_num(nan=math.inf))


def least_gain(runs: Tensor) -> float:
    """The fall in the log error without which (runs, parameters) keep to the thin plate."""
    return SURE_GAIN * (len(runs) < ENOUGH_RUNS_EACH * runs.shape[1])


@dataclass(frozen=True, eq=False)
class Tuning:
    """Each departure from the thin plate must lower the log error by `evidence` / runs."""

    runs: Tensor
    """(runs, parameters), standardised by `scaling`."""
    scaling: Scaling
    gram: Tensor
    """(runs, runs): the inner products of their fields."""
    kernels: Sequence[Kernel]
    evidence: float

    def checked(self) -> tuple[Interpolant, Tensor]:
        """The interpolant, and (runs, runs) weights that predict each run from the others.

        A few runs can flatter a choice that was made on them, so each is predicted with choices
        made without it. The thin plate is taken unless those do better by the `least_gain`, or
        there are enough runs and the gain is clear.
        """
        rows = torch.arange(len(self.runs))
        best = self._best(rows)
        if len(rows) > MOST_NESTED_RUNS:
            return best, best.left_out[0]
        weights = torch.empty_like(self.gram)
        for held in rows % FOLDS == rows[:FOLDS, None]:
            weights[held] = self._best(rows[~held]).left_out[0][held]
        plain = next(self._axes(self.runs))
        baseline = log_error(plain.left_out[0], self.gram)
        is_clear = log_error(best.left_out[0], self.gram) < baseline - CLEAR_GAIN / len(rows)
        margin = least_gain(self.runs)
        if (is_clear and not margin) or log_error(weights, self.gram) < baseline - margin:
            return best, weights
        return plain, plain.left_out[0]

    def _best(self, rows: Tensor) -> Interpolant:
        """For all the runs, as chosen on `rows` of them."""
        rows = rows[stratified_indices(len(rows), MOST_TUNING_RUNS)]
        gram, price = self.gram[rows][:, rows], self.evidence / len(rows)
        plain, *others = self._axes(self.runs[rows])
        other = sorted(others, key=lambda each: log_error(each.left_out[0], gram))[:1]
        options = []
        for start in plain, *other:
            for kernel in self.kernels:
                cost, found = _descended(replace(start, kernel=kernel), gram, price)
                departures = (kernel != "thin_plate") + 2 * bool(start.growth.any())
                options.append((cost + price * departures, found))
        return replace(min(options, key=lambda option: option[0])[1], runs=self.runs)

    def _axes(self, runs: Tensor) -> Iterator[Interpolant]:
        """Thin plates over the parameters' own units, their spreads, and their logarithms.

        The first is the one to beat. It has their own units, as SciPy's, unless those are unlike.
        """
        unit, centre = self.scaling.unit, self.scaling.centre
        ratio = unit.max() / unit.min()
        both = [thin_plate(runs, unit / unit.log().mean().exp()), thin_plate(runs)]
        yield from (both if ratio < ALIKE else both[::-1])[: 2 if 1.5 < ratio < 100 else 1]
        least, most = self.scaling.restored(self.runs).aminmax(dim=0)
        spans_a_decade = (least > 1e-9 * most) & (most >= 10 * least)
        growth = (unit / centre).where(spans_a_decade, 0)
        for chosen in [*growth.diag()[spans_a_decade], growth] if growth.any() else []:
            yield replace(thin_plate(runs), growth=chosen)


def _descended(start: Interpolant, gram: Tensor, price: float) -> tuple[float, Interpolant]:
    """Coordinate descent on the scales and the nugget; the least cost, and what has it."""

    def judged(trial: Interpolant) -> tuple[float, Interpolant]:
        stretch = (trial.scales / start.scales).log()
        freedom = float((stretch - stretch.mean()).abs().sum()) / 2 + (trial.nugget > 1e-6)
        return log_error(trial.left_out[0], gram) + price * freedom, trial

    def improved(trials: list[Interpolant]) -> tuple[float, Interpolant]:
        return min([best, *map(judged, trials)], key=lambda option: option[0])

    # Only the Gaussian has a length of its own; the others take just the scales' ratios.
    alone = torch.eye(len(start.scales)).double()
    moves = [*alone, alone.sum(0)] if start.kernel == "gaussian" else [*(alone - alone.mean(0))]
    best = judged(start)
    for turn, step in enumerate(STEPS):
        for move in filter(torch.any, moves):
            scales = best[1].scales
            best = improved([replace(best[1], scales=scales * step**m) for m in (move, -move)])
        if turn % 3 == 1:
            best = improved([replace(best[1], nugget=nugget) for nugget in NUGGETS])
    return best
