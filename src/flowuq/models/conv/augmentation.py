"""More training examples from the same snapshots, by the flow's declared symmetries."""

from collections.abc import Callable

import torch
from torch import Tensor

from flowuq.datamodules.problem import Problem


class Augmentation:
    """Draws random combinations of the symmetries, as maps of standardised targets."""

    def __init__(self, problem: Problem) -> None:
        layout, scaling = problem.examples.layout, problem.targets.frames.scaling
        self.level = scaling.centre.double() / scaling.unit
        """(points,): what standardising took away, which moves with the flow like the rest."""
        self.variable = torch.from_numpy(layout.variable_index)
        self.cell = torch.from_numpy(layout.cells % layout.valid[0].size)
        self.column = torch.full((len(layout.variables), layout.valid[0].size), -1)
        self.column[self.variable, self.cell] = torch.arange(layout.size)
        # Any power of a generator is a product of its repeated squares.
        self.factors: list[tuple[Tensor, Tensor]] = []
        for generator in problem.snapshots.symmetries.generators(layout):
            source, sign = (torch.from_numpy(part.copy()) for part in generator)
            for _ in range(max(layout.valid.shape[1:]).bit_length()):
                self.factors.append((source, sign))
                source, sign = source[source], sign * sign
                if source.equal(torch.arange(len(source))):
                    break

    def draw(self, generator: torch.Generator) -> Callable[[Tensor], Tensor]:
        """A map of (rows, points) targets. It gives NaN where a masked point would land."""
        if not self.factors:
            return lambda targets: targets
        cell, sign = self.cell, torch.ones(len(self.column), dtype=torch.float64)
        is_taken = torch.rand(len(self.factors), generator=generator) < 0.5
        for index in is_taken.nonzero()[:, 0].tolist():
            cell, sign = self.factors[index][0].take(cell), sign * self.factors[index][1]
        source, sign = self.column[self.variable, cell], sign[self.variable]
        offset = (sign * self.level[source] - self.level).where(source >= 0, torch.nan).float()
        return lambda targets: offset.addcmul(sign.float(), targets[:, source])
