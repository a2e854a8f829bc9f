"""Networks over the two views of a case, which swap their outputs when the views are swapped.

A layer maps the views' sum and their difference apart, which is all that a mirror allows. So
arrays here are (2, members, width, cases), with the sum first, and only activations see the views.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flowuq.solvers.airfoil.outline import compiled

Array = Any  # NumPy's in use and PyTorch's in training


@dataclass(frozen=True, eq=False)
class Layer:
    weight: Array
    """(2, members, outputs, inputs)."""
    bias: Array
    """(members, outputs, 1)."""

    def __call__(self, state: Array) -> tuple[Array, Array]:
        """What a mirror keeps and what it negates. A view's own is their sum or difference."""
        kept, negated = self.weight @ state
        return kept + self.bias, negated


@dataclass(frozen=True, eq=False)
class MirrorNetwork:
    centre: np.ndarray
    unit: np.ndarray
    """(features, 1): what standardises them."""
    hidden: tuple[Layer, ...]
    """All of one width. Each adds its SiLU to those before."""
    heads: tuple[Layer, ...]

    def standardised(self, features: np.ndarray) -> np.ndarray:
        """(views, features, cases). Rare values are drawn in, so that none can run away."""
        found = features - self.centre
        found *= 1 / (3 * self.unit)
        return 3 * np.arcsinh(found, out=found)

    def state(self, standardised: np.ndarray) -> np.ndarray:
        """What the heads take."""
        inputs = sum_and_difference(standardised)
        state = np.zeros((*self.hidden[0].weight.shape[:3], inputs.shape[-1]))
        by_unit = (2, -1, inputs.shape[-1])
        for layer in self.hidden:
            # The members all read the same features, so their first layers are one product.
            mapped = layer.weight.reshape(*inputs.shape[:2], -1, inputs.shape[2]) @ inputs
            inputs = state
            _add_activations(mapped.reshape(by_unit), layer.bias.ravel(), state.reshape(by_unit))
        return state


def sum_and_difference(views: np.ndarray) -> np.ndarray:
    """(views, features, cases) as the first layer takes them."""
    found = np.empty((2, 1, *views.shape[1:]))
    np.add(views[0], views[1], out=found[0, 0])
    np.subtract(views[0], views[1], out=found[1, 0])
    return found


@compiled
def _add_activations(mapped: np.ndarray, bias: np.ndarray, state: np.ndarray) -> None:
    for unit in range(len(bias)):
        for case in range(mapped.shape[2]):
            kept, negated = mapped[0, unit, case] + bias[unit], mapped[1, unit, case]
            first, second = _silu(kept + negated), _silu(kept - negated)
            state[0, unit, case] += first + second
            state[1, unit, case] += first - second


@compiled
def _silu(x: float) -> float:
    """x / (1 + exp(−x)), with exp as a power of its series, which vectorises as exp does not."""
    y = x / -64
    return x / (1 + (1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y / 24)))) ** 64) if y > -1 else x
