"""Trains one network, in one go or in rounds, and predicts the rows that it held out."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from flowuq.datamodules.problem import Problem
from flowuq.models.base import Fit, joined
from flowuq.models.conv.augmentation import Augmentation
from flowuq.models.conv.episodes import Episodes
from flowuq.models.conv.network import FilterNetwork, State
from flowuq.models.conv.predictor import ConvPredictor
from flowuq.models.conv.survey import surveyed
from flowuq.models.conv.torus import Torus
from flowuq.numerics.sampling import stratified_indices
from flowuq.trainer import Trainer
from flowuq.uncertainty.uniform_calibration import calibrate_moving

if TYPE_CHECKING:
    from flowuq.models.conv.model import Conv

FEWEST_HELD, MOST_HELD, MOST_HELD_VALUES = 100, 1024, 2**27
MOST_VALIDATED = 200
LINEAR_ROWS, LARGEST_GAIN = 32, 3.0


def held_rows(problem: Problem, share: float) -> tuple[Tensor, Tensor]:
    """The rows to fit and those to hold out, which end with the last frame that shows anything.

    Where blocks are whole trajectories, none of the last one is fitted.
    """
    total = len(problem.blocks)
    last = next(i for i in reversed(range(total)) if problem.targets[i : i + 1].isfinite().any())
    block = (problem.blocks == problem.blocks[last]).nonzero()[:, 0]
    most = min(MOST_HELD, max(FEWEST_HELD, MOST_HELD_VALUES // problem.targets.width))
    held = block[block <= last][-min(most, max(FEWEST_HELD, math.ceil(share * total))) :]
    rows = torch.arange(total)
    return rows[~torch.isin(rows, held if problem.in_time else block)], held


class Training:
    def __init__(self, problem: Problem, settings: "Conv") -> None:
        self.problem, self.settings = problem, settings
        fitted, self.held = held_rows(problem, settings.held_share)
        augmentation, count = Augmentation(problem), settings.usual_count(problem)
        torus = surveyed(problem, fitted, augmentation, count, settings.nugget)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(problem.generator("conv weights").initial_seed())
            self.network = FilterNetwork(torus, settings.architecture)
        self.validated = self.held[-MOST_VALIDATED:]
        self.episodes = Episodes(problem, settings, torus, augmentation, fitted, self.validated)
        weights = problem.targets.frames.weights
        self.emphasis = torus.painted(torch.ones(len(torus.lift)) if weights is None else weights)
        self.curves: dict[str, list[float]] = {"train_loss": [], "val_loss": []}
        self.steps = 0

    def linear_error(self) -> float:
        """Of the untrained network on some `validated` rows, each from its own readings alone."""
        rows = self.validated[stratified_indices(len(self.validated), LINEAR_ROWS)]
        predictor = replace(ConvPredictor.of(self.network, self.episodes, 1), lags=1, carries=False)
        found = predictor.distribution(list(self._played(predictor, rows))).mean
        return float(self.problem.targets.square_errors(rows, found).nanmean().sqrt())

    def run(self, settings: "Conv", trainer: Trainer, description: str) -> tuple[float, float]:
        """Train on, by the schedule of `settings`. Returns the held-out error and the seconds."""
        from flowuq.models.conv.module import ConvModule, EpisodesDataModule
        from flowuq.models.neural.fitting import fit_module

        module = ConvModule(self.network.requires_grad_().train(), settings, self.emphasis)
        data = EpisodesDataModule(self.episodes, settings.epoch_steps, self.steps)
        fit_module(module, data, trainer, description=description)
        self.network.torus = self.episodes.torus
        for name, losses in module.curves.items():
            self.curves[name] += losses
        self.steps += len(module.curves["val_loss"]) * settings.epoch_steps
        return min(module.curves["val_loss"], default=math.inf), module.seconds

    def fit(self) -> Fit:
        problem, held = self.problem, self.held
        predictor = ConvPredictor.of(self.network, self.episodes, self.settings.views)
        generator, parts, drawn = problem.generator("gain"), [], []
        for state in self._played(predictor, held):
            found = predictor.distribution([state])
            assert found.generate is not None
            scores = found.generate(lambda width: torch.randn(1, 1, width, generator=generator))
            parts.append(found[:])
            drawn.append(scores[0] * found.std)
        marginals, width = joined(parts), problem.targets.width
        some = stratified_indices(len(held), MOST_VALIDATED)
        errors = problem.targets[held[some]] - marginals.mean[some]
        gain = _sample_gain(predictor.torus, torch.cat(drawn)[some], errors, marginals.std[some])
        return Fit(
            replace(predictor, sample_gain=gain),
            lambda rows: marginals[torch.searchsorted(held, rows)],
            torch.isin(torch.arange(len(problem.blocks)), held),
            choices={"model": "conv", "training steps": self.steps},
            curves=self.curves,
            calibrate=partial(
                calibrate_moving, disturbed=lambda rows: torch.ones(len(rows), width).bool()
            ),
        )

    def _played(self, predictor: ConvPredictor, rows: Tensor) -> Iterator[State]:
        """The state at each of the rising `rows`, watched as the test data will be."""
        problem, episodes = self.problem, self.episodes
        readings = problem.held_out_windows(1).windows[:, 0]
        exact, generator = readings.new_zeros(readings.shape[1]), problem.generator("held places")

        def stepped(state: State | None, row: int) -> State:
            seen = episodes.moving.observed(
                1,
                lambda _, columns: problem.targets[row : row + 1][0, columns],
                episodes.std,
                problem.noise,
                generator,
            )
            return predictor.step(state, readings[row], exact, seen)

        state, last = None, -2
        for row, depth in zip(rows.tolist(), episodes.depth[rows].tolist(), strict=True):
            if not (predictor.carries and depth > 1 and row == last + 1):
                state = reduce(stepped, range(row + 1 - min(predictor.lags, depth), row), None)
            state, last = stepped(state, row), row
            yield state


def _sample_gain(torus: Torus, drawn: Tensor, errors: Tensor, std: Tensor) -> Tensor:
    """Gives `drawn` errors the spectrum of the true ones, and the size of `std`.

    All three are (rows, points), and `errors` is NaN in gaps.
    """
    true, own = (
        torus.spectrum(torus.painted(each.where(errors.isfinite(), 0))).norm(dim=0)
        for each in (errors, drawn)
    )
    gain = (true / true.norm() * own.norm() / own).nan_to_num(1)
    gain = gain.clamp(1 / LARGEST_GAIN, LARGEST_GAIN)
    scores = torus.filtered(torus.painted(drawn), gain)[:, torus.columns] / std
    return gain / scores.square().mean().sqrt()
