"""What a model is: settings that fit a problem and give a predictor."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import torch
from torch import Tensor

from flowuq.datamodules.examples import Inputs
from flowuq.datamodules.observations import Observations
from flowuq.schema.settings import Settings
from flowuq.schema.stored import Stored
from flowuq.uncertainty import calibration
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.uniform_calibration import Calibrator

if TYPE_CHECKING:
    from flowuq.datamodules.problem import Problem
    from flowuq.trainer import Trainer

Parts = Callable[[slice], Distribution]
"""Gives the distribution of some of a batch's rows."""
State = TypeVar("State")


class Predictor(Stored, ABC):
    """A trained model. Subclass it as a frozen dataclass of tensors and plain values."""

    lags: int
    """How many readings of each window it looks at."""

    @abstractmethod
    def __call__(self, inputs: Inputs) -> Distribution:
        """The distribution of the standardised targets, in float32."""

    @property
    def knows_mirror_images(self) -> bool:
        """Whether it predicts the mirror image of a training case as well as the case."""
        return False

    def in_parts(self, inputs: Inputs) -> Parts:
        """The same, to be taken a few rows at a time, since whole fields are large.

        Override it to do the work that is small for each row for all of them at once.
        """
        return lambda rows: self(inputs[rows])


class ConditioningPredictor(Predictor, ABC):
    """Has a likelihood for its readings, so it needs no gap filled and no noise undone for it."""

    def __call__(self, inputs: Inputs) -> Distribution:
        return self.conditioned(inputs, inputs.windows.new_zeros(inputs.windows.shape[2]))

    @abstractmethod
    def conditioned(self, inputs: Inputs, extra_variance: Tensor) -> Distribution:
        """Readings may be NaN, and have (sensors,) more noise than those of training."""


class SequentialPredictor(Predictor, Generic[State], ABC):
    """Carries a state from step to step, and takes gaps, noise and observations itself."""

    capacity: int
    """The most observations that it takes in a step, beside the readings."""
    carries: bool
    """Whether its state may outlast a window."""

    @abstractmethod
    def step(
        self,
        state: State | None,
        readings: Tensor,
        extra_variance: Tensor,
        observations: Observations | None = None,
    ) -> State:
        """From (sensors,) readings, which may be NaN, and observations of standardised targets."""

    @abstractmethod
    def distribution(self, states: Sequence[State]) -> Distribution:
        """A row for each state."""

    def played(self, window: Tensor, extra_variance: Tensor, state: Any = None) -> Any:
        """The state after a `window` of (steps, sensors) readings, newest first."""
        for readings in window.flip(0):
            state = self.step(state, readings, extra_variance)
        return state

    def __call__(self, inputs: Inputs) -> Distribution:
        exact = inputs.windows.new_zeros(inputs.windows.shape[2])
        windows = zip(inputs.windows[:, : self.lags], inputs.depth, strict=True)
        return self.distribution([self.played(own[:depth], exact) for own, depth in windows])


def _not_offered(rows: Tensor) -> Distribution:
    raise NotImplementedError("This model leaves its held-out predictions to `cross_validated`.")


def by_block(
    problem: "Problem", rows: Tensor, predict: Callable[[int, Inputs], Distribution]
) -> Distribution:
    """The marginal distributions of training `rows`, each from `predict(its block, inputs)`."""
    blocks = problem.blocks[rows]
    parts = [
        predict(block, problem.held_out_inputs[rows[blocks == block]])
        for block in blocks.unique().tolist()
    ]
    return joined(parts)[blocks.argsort(stable=True).argsort()]


def joined(parts: Sequence[Distribution]) -> Distribution:
    """The marginal distributions of all their rows."""
    pieces = ((p.loc, p.scale, p.weights, p.epistemic_share.expand_as(p.std)) for p in parts)
    loc, scale, weights, share = map(torch.cat, zip(*pieces, strict=True))
    return Distribution(loc, scale, weights, share, parts[0].tails)


@dataclass(frozen=True, eq=False)
class Fit:
    """What a model made of a problem. The predictor alone is enough."""

    predictor: Predictor
    held_out: Callable[[Tensor], Distribution] = _not_offered
    """Predicts training rows from `problem.held_out_inputs`, each as if its block were unseen.

    Give it only as a quicker way to what the framework gets by fitting again without each block.
    """
    has_held_out: Tensor | None = None
    """(rows,) boolean, if `held_out` serves only some rows."""
    choices: dict[str, Any] = field(default_factory=dict)
    """What the model chose for itself, for the report."""
    curves: dict[str, list[float]] = field(default_factory=dict)
    """Losses by epoch."""
    calibrate: Calibrator = calibration.calibrate
    """How to match its error bars to its held-out errors."""

    @property
    def offers_held_out(self) -> bool:
        return self.held_out is not _not_offered


class Model(Settings, ABC):
    """A `model=` choice. Subclass it as a frozen dataclass whose fields are its YAML's keys."""

    slow_imports: ClassVar[tuple[str, ...]] = ()
    """Modules that fitting it may import, which a sweep imports once for all its jobs."""
    is_prunable: ClassVar[bool] = False
    """Whether its networks' held-out loss foretells its own, so that a search may stop it early."""
    takes_observations: ClassVar[bool] = False
    """Whether it has something to learn where there is no fixed sensor and no parameter."""

    @abstractmethod
    def fit(self, problem: "Problem", trainer: "Trainer") -> Fit:
        """Fit every row. Raise `FlowUQError`, before any work, if it cannot express the problem."""

    def challenge(
        self, problem: "Problem", trainer: "Trainer", error: Callable[[Tensor], float]
    ) -> Fit | None:
        """A fit that beats the first, whose standardised rms `error` on held-out rows is given."""
        return None
