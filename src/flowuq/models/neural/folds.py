"""Cross-validation in one training: each network of the batch leaves out a block of its own."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from flowuq.datamodules.problem import Problem
from flowuq.models.base import Fit, by_block
from flowuq.models.neural.predictor import NetworkPredictor
from flowuq.uncertainty.distribution import Distribution


@dataclass(frozen=True, eq=False)
class Folds:
    left_out: Tensor
    """(networks,): the block that each leaves out, or −1 for none."""
    predicting: Tensor
    """(networks,) boolean: those that the saved model keeps."""

    @classmethod
    def of(cls, hold_out: str, members: int, blocks: int) -> Self:
        each, none = torch.arange(members), torch.full((members,), -1)
        if hold_out == "refit":
            left_out = torch.cat([torch.arange(blocks), none])
            return cls(left_out, left_out < 0)
        by_mode = {"rotate": blocks - 1 - each % blocks, "last": none + blocks, "none": none}
        return cls(by_mode[hold_out], each >= 0)

    def masks(self, problem: Problem) -> tuple[Tensor, Tensor]:
        """Two (networks, rows) booleans: the rows that each trains on, and those it holds out."""
        leaves = (self.left_out >= 0)[:, None]
        return problem.fitted[self.left_out] | ~leaves, problem.held[self.left_out] & leaves


@dataclass(frozen=True, eq=False)
class TrainedFolds:
    problem: Problem
    folds: Folds
    predictor: NetworkPredictor
    """Of all the networks."""
    curves: dict[str, list[float]]

    @cached_property
    def _without(self) -> dict[int, NetworkPredictor]:
        left_out = self.folds.left_out
        blocks = left_out[left_out >= 0].unique().tolist()
        return {block: self.predictor.only(left_out == block) for block in blocks}

    def held_out(self, rows: Tensor) -> Distribution:
        """The networks' outputs for training rows, each from those that left its block out."""
        return by_block(self.problem, rows, lambda block, some: self._without[block].outputs(some))

    def as_fit(self) -> Fit:
        predictor = self.predictor
        choices = {"history": predictor.lags - 1, "epochs": len(self.curves["train_loss"])}
        if predictor.basis is not None:
            choices["rank"] = len(predictor.basis.modes)
        return Fit(
            predictor.only(self.folds.predicting),
            lambda rows: predictor.expanded(self.held_out(rows)),
            torch.isin(self.problem.blocks, self.folds.left_out),
            choices,
            self.curves,
        )
