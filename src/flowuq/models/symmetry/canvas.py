"""Between the columns of a problem's targets and whole grids that a group can move."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from flowuq.models.symmetry.group import GridGroup
from flowuq.numerics.disturbance import is_disturbed
from flowuq.numerics.sampling import stratified_indices
from flowuq.uncertainty.distribution import Distribution

if TYPE_CHECKING:
    from flowuq.datamodules.problem import Problem

SAMPLED_FRAMES = 32
COEFFICIENT_DRAWS = 64


@dataclass(frozen=True, eq=False)
class Canvas:
    """Standardised targets have lost each point's own mean, which does not move with the flow.

    On the canvas that mean is back, and each variable is measured from its median.
    """

    group: GridGroup
    variables: int
    columns: Tensor
    """(points,): where each target column lies among variables × cells."""
    lift: Tensor
    """(points,): canvas value − standardised target."""
    modes: Tensor | None = None
    """(rank, points): the projectors on POD modes, for a task that asks for that."""

    @classmethod
    def of(cls, problem: "Problem") -> "Canvas":
        layout, frames = problem.examples.layout, problem.targets.frames
        lift = frames.scaling.centre.double() / frames.scaling.unit
        sample = frames[stratified_indices(frames.shape[0], SAMPLED_FRAMES).numpy(), :] + lift
        for variable in range(len(layout.variables)):
            own = torch.from_numpy(layout.variable_index == variable)
            lift[own] -= sample[:, own].nanmedian()
        group = GridGroup.declared(problem.snapshots.symmetries, layout)
        return cls(group, len(layout.variables), torch.tensor(layout.cells), lift.float())

    def paint(self, targets: Tensor) -> Tensor:
        """(rows, frames × points) → (rows, frames × variables, cells), NaN where masked."""
        frames = targets.unflatten(1, (-1, len(self.columns))) + self.lift
        grids = frames.new_full((*frames.shape[:2], self.variables * self.group.cells), torch.nan)
        return grids.index_copy_(2, self.columns, frames).view(len(grids), -1, self.group.cells)

    def disturbed(self, targets: Tensor) -> Tensor:
        """Which of the (rows, frames × points) targets stand out from the median."""
        return is_disturbed(targets.unflatten(1, (-1, len(self.columns))) + self.lift).flatten(1)

    def distribution(
        self,
        mean: Tensor,
        variance: Tensor,
        epistemic_share: Tensor,
        draw: Callable[[int, int, torch.Generator], Tensor],
    ) -> Distribution:
        """Of the standardised targets, from three (rows, frames × variables, cells) grids.

        `draw(row, count, generator)` gives `count` such grids: departures from that row's mean.
        """
        centred = self._crop(mean) - self.lift.repeat(mean.shape[1] // self.variables)
        field = Distribution.gaussian(centred, self._crop(variance), self._crop(epistemic_share))
        rows, std = range(len(mean)), field.scale

        def draw_scores(count: int, generator: torch.Generator) -> Tensor:
            return torch.stack([self._crop(draw(row, count, generator)) for row in rows]) / std

        field = replace(field, draw_scores=draw_scores)
        if (modes := self.modes) is None:
            return field

        def project(values: Tensor) -> Tensor:
            return (values.unflatten(1, (-1, len(self.columns))) @ modes.T).flatten(1)

        # Every row starts the same random numbers, so that none depends on its neighbours.
        draws = (draw(row, COEFFICIENT_DRAWS, torch.Generator().manual_seed(0)) for row in rows)
        spread = torch.stack([project(self._crop(each)).square().mean(0) for each in draws])
        return replace(field, coefficients=Distribution.gaussian(project(centred), spread))

    def _crop(self, grids: Tensor) -> Tensor:
        """(..., frames × variables, cells) → (..., frames × points)."""
        frames = grids.reshape(*grids.shape[:-2], -1, self.variables * self.group.cells)
        return frames.index_select(-1, self.columns).flatten(-2)
