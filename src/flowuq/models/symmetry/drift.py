"""How far along the periodic axes a run's parameters move its pattern."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from flowuq.models.symmetry.group import GridGroup
from flowuq.numerics.sampling import stratified_indices

MOST_RUNS = 256
STARTS = 1024
REFINED = 16
ITERATIONS = 6
REACH = 8.0
"""Of the search, in radians for each standard deviation of a parameter: four turns over a range."""
SIMPLICITY = 2e-3
"""Parameters on a regular grid cannot tell a slope from its aliases; this prefers the nearest."""


@dataclass(frozen=True, eq=False)
class Phases:
    """At one step, a wave for each periodic axis. Its phase tells where each run's pattern is."""

    wavenumbers: Tensor
    """(waves, periodic axes), in radians per cell."""
    angles: Tensor
    """(waves, runs): rises by wavenumber · shift when the pattern is shifted."""

    @classmethod
    def of(cls, group: GridGroup, fields: Tensor) -> "Phases":
        """From (runs, channels, cells): the longest waves that are strong in nearly every run."""
        spectra = group.spectrum(fields).flatten(2)
        wavenumbers = group.wavenumbers.flatten(0, -2).double()
        strength = spectra.abs().norm(dim=1).quantile(0.1, dim=0)
        strength = strength * (strength > 1e-4 * strength.max())
        across, chosen = wavenumbers, []
        for _ in group.periodic:
            # Only the part across the waves already chosen tells anything new.
            new = across.norm(dim=1) * (across.norm(dim=1) > 1e-6)
            merit = strength * new / wavenumbers.square().sum(1).clamp(min=1e-12)
            chosen.append(int(merit.argmax()))
            direction = torch.nn.functional.normalize(across[chosen[-1]], dim=0)
            across = across - (across @ direction).outer(direction)
        # Other axes and variables are summed with the profile that they share.
        shared = torch.linalg.svd(spectra[..., chosen].permute(2, 0, 1), full_matrices=False).U
        return cls(wavenumbers[chosen], -shared[..., 0].angle().double())


def fit_drift(steps: list[Phases], parameters: Tensor, fitted: Tensor) -> Tensor:
    """(steps, parameters, periodic axes): shift in cells = parameters @ drift[step].

    Uses the boolean `fitted` of the (runs, parameters). Each step's search is centred on the last
    one's result, so a pattern may lap the domain any number of times.
    """
    runs = fitted.nonzero()[:, 0]
    runs = runs[stratified_indices(len(runs), MOST_RUNS)]
    drifts = [parameters.new_zeros(parameters.shape[1], steps[0].wavenumbers.shape[1])]
    for step in steps:
        left = step.angles[:, runs] - step.wavenumbers @ (parameters[runs] @ drifts[-1]).T
        slopes = torch.stack([_circular_slope(angles, parameters[runs]) for angles in left])
        drifts.append(drifts[-1] + (torch.linalg.pinv(step.wavenumbers) @ slopes).T)
    return torch.stack(drifts[1:])


def _circular_slope(angles: Tensor, parameters: Tensor) -> Tensor:
    """The slope a for which angles − parameters·a is most nearly constant, modulo 2π."""
    parameters = parameters - parameters.mean(0)
    width = parameters.shape[1]
    spread = torch.quasirandom.SobolEngine(width).draw(STARTS, dtype=angles.dtype) * 2 - 1
    # Often one parameter alone sets the place, so each is also tried alone.
    alone = (torch.linspace(-1, 1, 33)[:, None, None] * torch.eye(width)).flatten(0, 1)
    slopes = REACH * torch.cat([spread, spread / 4, alone])

    def agreement(slopes: Tensor) -> tuple[Tensor, Tensor]:
        left = angles - slopes @ parameters.T
        cosine, sine = left.cos().mean(1), left.sin().mean(1)
        merit = torch.hypot(cosine, sine) - SIMPLICITY * slopes.norm(dim=1)
        return merit, (left - torch.atan2(sine, cosine)[:, None] + math.pi) % math.tau - math.pi

    slopes = slopes[agreement(slopes)[0].topk(REFINED).indices]
    inverse = torch.linalg.pinv(parameters, atol=1e-6)
    for _ in range(ITERATIONS):
        slopes += agreement(slopes)[1].sin() @ inverse.T
    return slopes[agreement(slopes)[0].argmax()]
