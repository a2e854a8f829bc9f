"""Whole fields drawn from predictions, coherent in space and from row to row."""

from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from flowuq.uncertainty.process.model import Dynamics
from flowuq.uncertainty.process.simulation import Simulation, Walk
from flowuq.uncertainty.tails import Tails

if TYPE_CHECKING:
    from flowuq.uncertainty.distribution import Distribution


class Sampler:
    """Takes consecutive chunks of rows, and gives the same `count` samples however they are cut.

    A Gaussian copula puts runs of the error process on each row's marginals. A prediction's own
    factor of its covariance, and its choice of component, persist as the leading pattern does.
    """

    def __init__(self, count: int, generator: torch.Generator) -> None:
        self.count, self.generator = count, generator
        self.seed = int(torch.randint(2**31, (), generator=generator))
        self.simulation: Simulation | None = None
        self.walks: dict[str, Walk] = {}

    def __call__(self, prediction: "Distribution") -> Tensor:
        """(rows, count, points)."""
        loc, scale = prediction.loc, prediction.scale
        if prediction.is_mixture:
            uniform = torch.special.ndtr(self._persistent("component", prediction, 1))
            picks = (uniform > prediction.weights.cumsum(1)[:, None, :-1]).sum(2)
            picked = torch.arange(len(loc))[:, None], picks
            loc, scale = loc[picked], scale[picked]
        if prediction.draw_scores is not None:
            scores = prediction.draw_scores(self.count, self.generator)
            return prediction.realised(loc.addcmul(scale, scores))
        if prediction.generate is not None:
            scores = prediction.generate(partial(self._persistent, "generator", prediction))
            return prediction.realised(loc.addcmul(scale, scores))
        z, tails = self._errors(prediction)
        if (factor := prediction.known_factor) is not None:
            rest = (1 - (factor.norm(dim=1, keepdim=True) / scale).square()).clamp(min=0)
            normal = self._persistent("factor", prediction, factor.shape[1]).to(loc.dtype)
            z = rest.sqrt() * z + normal @ factor / scale
        return prediction.realised(loc.addcmul(scale, tails.from_normal(z)))

    def _errors(self, prediction: "Distribution") -> tuple[Tensor, Tails]:
        """(rows, count, points) values of unit variance, and the tails that they still lack."""
        coherence, loc, tails = prediction.coherence, prediction.loc, prediction.tails
        if coherence is None:
            return self._persistent("points", prediction, loc.shape[2]).to(loc.dtype), tails
        if self.simulation is None:
            self.simulation = Simulation(coherence.process, tails, self.count, self.seed)
        return self.simulation(coherence).to(loc.dtype), self.simulation.lacking

    def _persistent(self, name: str, prediction: "Distribution", width: int) -> Tensor:
        """(rows, count, width) standard normal values. Without a process, each row's are new."""
        coherence, rows = prediction.coherence, len(prediction.loc)
        if name not in self.walks:
            dynamics = coherence.process.persistence if coherence else Dynamics.forgetful()
            self.walks[name] = Walk(dynamics, self.count * width, self.seed + 3 + len(self.walks))
        moves = coherence.moves if coherence else torch.zeros(rows, dtype=torch.long)
        return self.walks[name](moves).view(rows, self.count, width)
