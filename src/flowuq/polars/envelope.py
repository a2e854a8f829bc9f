"""The range of airfoils, angles and Reynolds numbers that a run was trained on."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from flowuq.datamodules.examples import Scaling
from flowuq.polars.cases import Cases
from flowuq.polars.ranges import outside_ranges, usual_ranges
from flowuq.solvers.airfoil.outline import proportions


@dataclass(frozen=True, eq=False)
class Envelope:
    ranges: dict[str, tuple[float, float]]
    scaling: Scaling
    is_symmetric: bool
    """Whether the model knows each case's mirror image as well as the case."""

    @classmethod
    def of(cls, cases: Cases, scaling: Scaling, is_symmetric: bool) -> "Envelope":
        return cls(usual_ranges(_measures(cases)), scaling, is_symmetric)

    def __call__(self, readings: Tensor, parameters: Tensor, noise_variance: Tensor) -> Tensor:
        physical = self.scaling.restored(parameters).numpy()
        return parameters.new_tensor(self.check(Cases.from_parameters(physical))[0]).bool()

    def check(self, cases: Cases) -> tuple[np.ndarray, str]:
        """Which rows are outside, and one reason why."""
        return outside_ranges(_measures(cases), self.ranges, self.is_symmetric)


def _measures(cases: Cases) -> dict[str, np.ndarray]:
    shape = {name: each.repeat(cases.counts) for name, each in proportions(cases.outlines).items()}
    return shape | {"Re": cases.reynolds, "alpha": cases.alpha}
