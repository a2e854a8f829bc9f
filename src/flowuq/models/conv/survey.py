"""Fits a `Torus` to the training snapshots: its size, and the flow's mean and correlation."""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules.problem import Problem
from flowuq.models.conv.augmentation import Augmentation
from flowuq.models.conv.torus import Torus
from flowuq.numerics.sampling import stratified_indices

BLOCKS, MOST_FRAMES, SAMPLED_VALUES = 8, 512, 2**22
SIGNIFICANCE = 9.0
"""A wave in the mean counts if its power is this many times what chance would give it."""
LEAST_VARIANCE = 1e-3
FEWEST_PATCHES = {1: 32, 2: 16, 3: 8}
"""Along each side, by the number of dimensions."""


def surveyed(
    problem: Problem, rows: Tensor, augmentation: Augmentation, observations: int, nugget: float
) -> Torus:
    """From training `rows`, for about `observations` a step."""
    layout, generator = problem.examples.layout, problem.generator("survey")
    grid, variables = layout.valid.shape[1:], len(layout.variables)
    count = min(len(rows), MOST_FRAMES, max(4 * BLOCKS, SAMPLED_VALUES // layout.valid.size))
    targets = problem.targets[rows[stratified_indices(len(rows), count)]]
    if augmentation.factors:
        targets = torch.cat([augmentation.draw(generator)(row) for row in targets.split(1)])
    cells, level = torch.from_numpy(layout.cells), augmentation.level.clone()
    for variable in range(variables):
        level[layout.columns(variable)] -= level[layout.columns(variable)].mean()
    frames = torch.full((count, layout.valid.size), torch.nan)
    frames = frames.index_copy_(1, cells, targets + level.float()).view(count, variables, *grid)

    declared = problem.snapshots.symmetries.periodic
    departures = frames - frames.nanmean(0)
    wraps = [
        dim in declared or _wraps(departures, 2 + axis) for axis, dim in enumerate(layout.space)
    ]
    mean = _lasting_mean(frames, wraps)
    spread = _lasting_mean((frames - mean).square(), wraps).clamp(min=LEAST_VARIANCE).sqrt()

    side = max(FEWEST_PATCHES[len(grid)], 2 * observations ** (1 / len(grid)))
    usual = math.prod(grid) ** (1 / len(grid)) / side
    patch, shape = zip(*(_cut(n, usual, w) for n, w in zip(grid, wraps, strict=True)), strict=True)
    columns = torch.from_numpy(
        np.ravel_multi_index(layout.valid.values.nonzero(), (variables, *shape))
    )
    spectra = torch.fft.rfftn(((frames - mean) / spread).nan_to_num(), s=shape)
    power = torch.einsum("ru...,rv...->uv...", spectra, spectra.conj())
    correlation = torch.fft.irfftn(power, s=shape) * variables / (count * layout.size)

    def painted(values: Tensor) -> Tensor:
        return torch.zeros(variables * math.prod(shape)).index_copy_(
            0, columns, values.flatten()[cells]
        )

    size = mean.flatten()[cells].square().mean().sqrt().clamp(min=1)
    lift = level.float() - mean.flatten()[cells]
    return Torus(
        shape, patch, columns, lift, painted(mean / size), painted(spread), correlation, nugget
    )


def _wraps(departures: Tensor, dim: int) -> bool:
    """Whether the two ends of a dimension are as alike as each is to its neighbour."""
    if departures.shape[dim] < 8:
        return False
    ends = [departures.select(dim, index) for index in (-2, -1, 0, 1)]
    before, across, after = ((b - a).square().nanmean() for a, b in pairwise(ends))
    return bool(across < before + after and across < ends[1].square().nanmean())


def _lasting_mean(frames: Tensor, wraps: list[bool]) -> Tensor:
    """The mean of (frames, variables, *grid), without the chance waves along periodic dimensions.

    Those would tell the network where it is, in a flow that is the same everywhere.
    """
    whole = frames.nanmean(0)
    filler = whole.flatten(1).nanmean(1).nan_to_num().view(-1, *[1] * len(wraps))
    whole = whole.where(whole.isfinite(), filler)
    dims = [axis - len(wraps) for axis, wrap in enumerate(wraps) if wrap]
    if not dims or len(frames) < BLOCKS:
        return whole
    means = torch.stack([block.nanmean(0) for block in frames.tensor_split(BLOCKS)])
    waves = torch.fft.fftn(means.where(means.isfinite(), whole), dim=dims)
    signal, chance = waves.mean(0).abs().square(), waves.var(0) / BLOCKS
    excess = signal - SIGNIFICANCE * chance
    for dim in set(range(-len(wraps), 0)) - set(dims):
        excess = excess.sum(dim, keepdim=True)
    excess.view(len(excess), -1)[:, 0] = 1  # the mean over those dimensions always stays
    return torch.fft.ifftn(waves.mean(0) * (excess > 0), dim=dims).real


def _cut(cells: int, usual: float, wraps: bool) -> tuple[int, int]:
    """The cells of a patch along one dimension, and of the torus, which holds pairs of patches."""
    patch = max(1, min(round(usual), cells // 3))
    exact = [p for p in range(math.ceil(patch / 1.5), 2 * patch + 1) if cells % (2 * p) == 0]
    if wraps and exact:
        return min(exact, key=lambda p: abs(p - patch)), cells
    return patch, 2 * patch * math.ceil((cells + patch * (not wraps)) / (2 * patch))
