"""What a simplified theory is to `model=pgml`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from flowuq.datamodules.examples import Inputs, Scaling
from flowuq.schema.stored import Stored

if TYPE_CHECKING:
    from flowuq.datamodules.problem import Problem
    from flowuq.trainer import Trainer


@dataclass(frozen=True, eq=False)
class Known:
    """What is known of each row, in physical units."""

    standardised: Inputs
    reading_scaling: Scaling
    parameter_scaling: Scaling

    @cached_property
    def readings(self) -> np.ndarray:
        """(rows, sensors): the present ones, in the order of sensors.csv."""
        return self.reading_scaling.restored(self.standardised.windows[:, 0]).numpy()

    @cached_property
    def parameters(self) -> np.ndarray:
        """(rows, parameters)."""
        return self.parameter_scaling.restored(self.standardised.parameters).numpy()


@dataclass(frozen=True, eq=False)
class Guidance:
    """A theory's answer. Features may have any units: training scales them."""

    features: np.ndarray
    """(rows, features), which join the network at `model.inject_at`."""
    inputs: np.ndarray | None = None
    """(rows, inputs) for the first layer, in place of the readings and parameters."""
    estimate: np.ndarray | None = None
    """(rows, outputs), in physical units. Given this, the network learns only a correction."""
    mirrored: "Guidance | None" = None
    """The same for each row's mirror image. Given this, the model is exactly symmetric.

    Both it and this must then have `inputs`.
    """


@dataclass(frozen=True)
class Theory(Stored, ABC):
    """Subclass this as a frozen dataclass, and name the class in `model.theory`."""

    @classmethod
    def fit(cls, problem: "Problem", trainer: "Trainer") -> Self:
        """Override to learn fields from the training data, or to refuse a task."""
        return cls()

    @abstractmethod
    def __call__(self, known: Known) -> Guidance:
        """What the theory makes of each row's readings and parameters, in physical units."""

    @property
    def negated_by_mirror(self) -> tuple[int, ...]:
        """The outputs that change sign in the mirror image."""
        return ()

    @property
    def positive(self) -> tuple[int, ...]:
        """The outputs whose estimate is corrected by a factor, not by a sum."""
        return ()
