"""Measurements of the field at any place and step."""

from dataclasses import dataclass, fields

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Observations:
    """value_i = Σ_k weights[i, k] · field[step_i, columns[i, k]] + noise, in order of step.

    A step may have any number of them, so a gap is just an absent entry. Numbers are float64.
    """

    step: Tensor
    """(count,): the row of the result that each belongs to."""
    columns: Tensor
    """(count, corners)."""
    weights: Tensor
    """(count, corners); zero where a corner is not used."""
    value: Tensor
    """(count,)."""
    variance: Tensor
    """(count,): of the noise."""

    @classmethod
    def at_points(
        cls, step: Tensor, columns: Tensor, value: Tensor, variance: Tensor
    ) -> "Observations":
        """Of single points of the field; every argument is (count,)."""
        weights = torch.ones(len(columns), 1, dtype=torch.float64)
        return cls(step, columns[:, None], weights, value.double(), variance.double())

    def __len__(self) -> int:
        return len(self.step)

    def __getitem__(self, which: Tensor | slice) -> "Observations":
        return Observations(*(getattr(self, field.name)[which] for field in fields(self)))

    def at_step(self, step: int) -> "Observations":
        return self[slice(*torch.searchsorted(self.step, torch.tensor([step, step + 1])).tolist())]

    def of(self, field: Tensor) -> Tensor:
        """What they would read without noise: (count, ...) from a (points, ...) field."""
        return torch.einsum("ok,ok...->o...", self.weights, field[self.columns].double())
