"""`sensors.placement=moving`: observations of known fields at fresh random places in each step."""

import torch
from torch import Tensor

from flowuq.datamodules.examples import Examples
from flowuq.datamodules.problem import Problem
from flowuq.inference.assimilation import Assimilation, Correction
from flowuq.inference.surrogate import Surrogate


def moving_points(
    problem: Problem, surrogate: Surrogate, examples: Examples, rows: Tensor
) -> Correction:
    """Noisy values of the first variable in the consecutive `rows` of `examples`."""
    assimilation, noise = Assimilation(surrogate, surrogate.future), problem.noise
    level = noise.typical_level if noise.test_level is None else noise.test_level
    std = level * torch.from_numpy(noise.reference(problem.snapshots))

    def truth(step: Tensor, columns: Tensor) -> Tensor:
        frames = examples.index[rows[step].numpy(), 0]
        return torch.from_numpy(examples.frames[frames, columns.numpy()])

    generator = problem.generator("moving sensors")
    observations = problem.moving.observed(len(rows), truth, std, noise, generator)
    series, asked = examples.series, examples.asked[rows]
    moves = asked.diff(prepend=asked[:1])
    moves = moves.where(moves < series.depth[asked], 0)
    time = None if series.time is None else series.time[asked.numpy()]
    return Correction(assimilation, observations, moves.tolist(), time)
