"""A dataset, a model and a theory from outside flowuq. From this folder:

PYTHONPATH=. flowuq train --config-dir conf dataset=burgers model=nearest
PYTHONPATH=. flowuq train --config-dir conf dataset=burgers model=pgml model.theory=burgers.Energy
"""

from dataclasses import dataclass

import numpy as np
import torch
import xarray as xr
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from flowuq.datamodules.examples import Inputs
from flowuq.datamodules.problem import Problem
from flowuq.datamodules.snapshots import Snapshots, Source
from flowuq.models.base import Fit, Model, Predictor
from flowuq.models.pgml.theory import Guidance, Known, Theory
from flowuq.trainer import Trainer
from flowuq.uncertainty.distribution import Distribution


@dataclass(frozen=True)
class Burgers(Source):
    """Fronts of Burgers' equation, u = 1 − tanh((x − position) / 2ν), at random positions."""

    viscosity: PositiveFloat

    def load(self) -> Snapshots:
        x, positions = np.linspace(0, 1, 128), np.random.default_rng(0).uniform(0, 1, (400, 1))
        u = 1 - np.tanh((x - positions) / (2 * self.viscosity))
        return Snapshots.from_fields({"u": xr.DataArray(u, {"time": np.arange(len(u)), "x": x})})


@dataclass(frozen=True, eq=False)
class Neighbours(Predictor):
    lags: int
    count: int
    inputs: Tensor
    targets: Tensor

    def __call__(self, inputs: Inputs, excluded: Tensor | None = None) -> Distribution:
        distances = torch.cdist(inputs.flat(1), self.inputs)
        if excluded is not None:
            distances[excluded] = torch.inf
        nearest = self.targets[distances.topk(self.count, largest=False).indices]
        return Distribution.gaussian(nearest.mean(1), nearest.var(1) + 1e-6)


@dataclass(frozen=True)
class Nearest(Model):
    """The mean and variance of the training fields whose readings are most alike."""

    count: PositiveInt

    def fit(self, problem: Problem, trainer: Trainer) -> Fit:
        predictor = Neighbours(1, self.count, problem.inputs(1).flat(1), problem.targets[:])

        def held_out(rows: Tensor) -> Distribution:
            same_block = problem.blocks[rows, None] == problem.blocks
            return predictor(problem.held_out_inputs[rows], same_block)

        return Fit(predictor, held_out)


@dataclass(frozen=True)
class Energy(Theory):
    """The kinetic energy at the sensors grows with the distance that the front has travelled."""

    def __call__(self, known: Known) -> Guidance:
        return Guidance((known.readings**2).mean(1, keepdims=True) / 2)
