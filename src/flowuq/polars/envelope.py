"""Which airfoils, angles and Reynolds numbers a model has seen the like of."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from flowuq.datamodules.examples import Scaling
from flowuq.polars.cases import Cases
from flowuq.solvers.airfoil.outline import proportions

# A few freak shapes in a large table do not make their neighbourhood known.
RARE = 0.001
SIGNED = ("alpha", "camber")


@dataclass(frozen=True, eq=False)
class Envelope:
    ranges: dict[str, tuple[float, float]]
    scaling: Scaling
    is_symmetric: bool
    """Whether the model knows each case's mirror image as well as the case."""

    @classmethod
    def of(cls, cases: Cases, scaling: Scaling, is_symmetric: bool) -> "Envelope":
        ranges = {}
        for name, values in _measures(cases).items():
            low, high = np.quantile(values, [RARE, 1 - RARE], method="nearest")
            margin = 0.01 * abs(low) if name == "Re" else 0.02 * (high - low) + 1e-4
            ranges[name] = (low - margin, high + margin)
        return cls(ranges, scaling, is_symmetric)

    def __call__(self, readings: Tensor, parameters: Tensor, noise_variance: Tensor) -> Tensor:
        physical = self.scaling.restored(parameters).numpy()
        return parameters.new_tensor(self.check(Cases.from_parameters(physical))[0]).bool()

    def check(self, cases: Cases) -> tuple[np.ndarray, str]:
        """Which rows are outside, and one reason why."""
        measures = _measures(cases)
        outside, reason = self._check(measures)
        if self.is_symmetric and outside.any():
            mirrored = {k: -v if k.startswith(SIGNED) else v for k, v in measures.items()}
            outside &= self._check(mirrored)[0]
            reason = self._check({name: values[outside] for name, values in measures.items()})[1]
        return outside, reason

    def _check(self, measures: dict[str, np.ndarray]) -> tuple[np.ndarray, str]:
        outside, reason = np.zeros(len(measures["alpha"]), dtype=bool), ""
        for name, (low, high) in self.ranges.items():
            beyond = (measures[name] < low) | (measures[name] > high)
            if beyond.any() and not reason:
                value = measures[name][beyond][0]
                reason = f"{name} is {value:.3g}, and training had {low:.3g} to {high:.3g}"
            outside |= beyond
        return outside, reason


def _measures(cases: Cases) -> dict[str, np.ndarray]:
    shape = {name: each.repeat(cases.counts) for name, each in proportions(cases.outlines).items()}
    return shape | {"Re": cases.reynolds, "alpha": cases.alpha}
