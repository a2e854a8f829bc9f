"""Interpolation that moves a front to its new place, where a weighted sum would fade it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from flowuq.models.study import motion
from flowuq.models.study.interpolant import Interpolant
from flowuq.models.study.raster import Raster
from flowuq.numerics.chunks import row_chunks

ANCHORS, NEAR_RUNS = 3, 6


def nearness(distances: Tensor, count: int, exact: bool = False) -> Tensor:
    """Weights of the `count` nearest runs, (rows, runs), which fall smoothly to zero beyond them.

    An infinite distance leaves that run out. The `exact` weights, Franke and Little's, give all
    to a run at no distance.
    """
    nearest = distances.topk(min(count + 1, distances.shape[1]), largest=False).values
    reach = 1.01 * nearest.nan_to_num(posinf=0).amax(1, keepdim=True) + 1e-6
    weights = (1 - distances / reach).clamp(min=0)
    if exact:
        weights = (weights / (distances + 1e-9)).square()
    return weights / weights.sum(1, keepdim=True)


@dataclass(frozen=True, eq=False)
class Morphing:
    """Each run is the anchor of a local model, and the nearest anchors' results are averaged.

    A local model interpolates how far each part of the anchor has moved in its neighbours, and
    the values that the part has there. A displacement depends on two runs alone, so leaving a run
    out needs no new fit.
    """

    interpolant: Interpolant
    raster: Raster
    neighbours: Tensor
    """(runs, few), each run itself first."""
    moves: Tensor
    """(runs, few, steps, dimensions, *a coarse shape): from each run to its neighbours."""

    @classmethod
    def fit(
        cls,
        interpolant: Interpolant,
        raster: Raster,
        fields: Tensor,
        window: float,
        most_pixels: int,
    ) -> "Morphing":
        """`fields` is (runs, steps × points). Motion is found on `most_pixels` pixels in all."""
        neighbours = _surrounding(interpolant.placed(interpolant.runs))
        steps, shape = fields.shape[1] // sum(raster.counts), raster.shape
        frames = neighbours.numel() * steps
        while frames * math.prod(shape) > most_pixels and motion.halved(shape) != shape:
            shape = motion.halved(shape)
        images = torch.stack([motion.resized(raster.images(run), shape) for run in fields])
        moves = torch.zeros(*neighbours.shape, steps, len(shape), *shape, dtype=torch.float16)
        for runs in row_chunks(len(fields), images[0].numel() * neighbours.shape[1], 2**17):
            targets = images[neighbours[runs, 1:]]
            sources = images[runs, None].expand_as(targets)
            found = motion.displacement(sources.flatten(0, 2), targets.flatten(0, 2), window)
            moves[runs, 1:] = found.unflatten(0, targets.shape[:3]).half()
        return cls(interpolant.rough("cubic"), raster, neighbours, moves)

    @cached_property
    def _local(self) -> list[Interpolant]:
        return [self._among(runs) for runs in self.neighbours]

    def _among(self, runs: Tensor) -> Interpolant:
        return replace(self.interpolant, runs=self.interpolant.runs[runs])

    def change(
        self, fields: Tensor, parameters: Tensor, plain: Tensor, without: int | None = None
    ) -> Tensor:
        """The aligned field at (1, parameters) less the `plain` one, perhaps `without` one run.

        The difference is taken between images, so that detail finer than a pixel stays as it is.
        """
        distances = self.interpolant.distances(parameters, self.interpolant.runs)
        if without is not None:
            distances[:, without] = math.inf
        shares, change = nearness(distances, ANCHORS, exact=True)[0], -self.raster.images(plain)
        for anchor in shares.nonzero()[:, 0].tolist():
            used = self.neighbours[anchor] != (-1 if without is None else without)
            runs = self.neighbours[anchor, used]
            local = self._local[anchor] if used.all() else self._among(runs)
            weights = local.weights(parameters)[0][0].float()
            image = self._morphed(fields[runs], self.moves[anchor, used].float(), weights)
            change.add_(image, alpha=float(shares[anchor]))
        return self.raster.frames(change).flatten()

    def _morphed(self, fields: Tensor, moves: Tensor, weights: Tensor) -> Tensor:
        origins = motion.origins(torch.tensordot(weights, moves, 1))
        origins = origins.expand_as(moves).flatten(0, 1)
        places = origins + motion.sample(moves.flatten(0, 1), origins)
        shifts = places - motion.centres(tuple(places.shape[2:]))
        places = motion.centres(self.raster.shape) + motion.resized(shifts, self.raster.shape)
        aligned = motion.sample(self.raster.images(fields), places)
        return torch.tensordot(weights, aligned.unflatten(0, (len(weights), -1)), 1)


def _surrounding(places: Tensor) -> Tensor:
    """(runs, few): each run, then near ones that lie on all sides of it."""
    found = torch.empty(len(places), min(len(places), 2 * places.shape[1] + 3), dtype=torch.long)
    for run, chosen in enumerate(found):
        offsets = places - places[run]
        cost = offsets.norm(dim=1) + 1e-12
        directions, chosen[0] = offsets / cost[:, None], run
        for count in range(1, len(chosen)):
            # A run that lies behind one already chosen counts as up to three times as far.
            cost *= 1 + 2 * (directions @ directions[chosen[count - 1]]).clamp(min=0) ** 4
            cost[chosen[count - 1]] = math.inf
            chosen[count] = cost.argmin()
    return found
