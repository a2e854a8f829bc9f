"""An integral boundary layer on a given edge speed, by quadrature alone.

Laminar: Thwaites (1949). Transition: the e^N envelope of Drela and Giles (1987). Turbulent: the
momentum integral with a fixed shape factor and a one-fifth-power friction law. Nothing feeds back
on the outer flow, and nothing is marched, so many cases go through as whole arrays.
"""

from dataclasses import dataclass

import numpy as np

CRITICAL_AMPLIFICATION = 9.0
SEPARATION_LAMBDA = -0.09
CREEP = 0.02  # the least speed, which stands in for the other side of the stagnation point


@dataclass(frozen=True, eq=False)
class BoundaryLayer:
    """Arrays over (intervals, cases), each at the downstream end of an interval."""

    amplification: np.ndarray
    """N, the logarithm of the growth of the most unstable wave."""
    attached: np.ndarray
    """The share of each interval that lies ahead of laminar separation."""
    laminar: np.ndarray
    """The share of each interval that lies ahead of transition."""
    momentum_thickness: np.ndarray
    """θ, in chords."""


def boundary_layer(speed: np.ndarray, step: np.ndarray, reynolds: np.ndarray) -> BoundaryLayer:
    """`speed` is (stations, cases), downstream; `step` is the arc between stations, in chords."""
    speed = np.maximum(speed, CREEP)
    middle = (speed[1:] + speed[:-1]) / 2
    middle_fourth = np.square(np.square(middle))

    # θ² Re = 0.45 U⁻⁶ ∫ U⁵ ds, with Simpson's rule, which matters where U grows from nothing.
    fifth = np.square(np.square(speed)) * speed
    swept = _running_sum((fifth[1:] + 4 * middle_fourth * middle + fifth[:-1]) * step / 6)
    thwaites = 0.45 * swept / (fifth[1:] * speed[1:])
    centred = (thwaites + _previous(thwaites)) / 2
    pressure_gradient = centred * (speed[1:] - speed[:-1]) / step
    theta = np.sqrt(centred / reynolds)

    rate = _amplification_rate(_shape_factor(pressure_gradient), middle * theta * reynolds)
    amplification = _running_sum(rate * step / theta)
    laminar = share_before(amplification, CRITICAL_AMPLIFICATION)
    attached = share_before(_running_max(-pressure_gradient), -SEPARATION_LAMBDA)

    # θ^1.2 U^4.2 grows as Thwaites has it up to transition, then by 0.0106 Re^-0.2 U⁴ ds.
    weight = speed[1:] ** 4.2
    laminar_growth = (thwaites / reynolds) ** 0.6 * weight
    growth = laminar * (laminar_growth - _previous(laminar_growth))
    growth += (1 - laminar) * (0.0106 * reynolds**-0.2) * middle_fourth * step
    thickness = (np.maximum(_running_sum(growth), 1e-20) / weight) ** (1 / 1.2)
    return BoundaryLayer(amplification, attached, laminar, thickness)


def share_before(rising: np.ndarray, level: float) -> np.ndarray:
    """The share of each interval that passes before a rising quantity reaches `level`."""
    start = _previous(rising)
    return np.clip((level - start) / (rising - start + 1e-9), 0, 1)


def _shape_factor(pressure_gradient: np.ndarray) -> np.ndarray:
    """H from Thwaites' λ, by Cebeci and Bradshaw's fits; it keeps rising in a separation bubble."""
    attached = np.clip(pressure_gradient, SEPARATION_LAMBDA, 0.1)
    favourable = np.maximum(attached, 0)
    bubble = np.clip(SEPARATION_LAMBDA - pressure_gradient, 0, 0.15)
    adverse = 2.088 + 0.0731 / (np.minimum(attached, 0) + 0.14)
    return adverse + favourable * (5.24 * favourable - 3.75) + 12 * bubble


def _amplification_rate(shape: np.ndarray, theta_reynolds: np.ndarray) -> np.ndarray:
    """θ dN/ds, which sets in smoothly round the critical Reynolds number."""
    inverse = 1 / (shape - 1)
    critical = (1.415 * inverse - 0.489) * np.tanh(20 * inverse - 12.9) + 3.295 * inverse + 0.44
    onset = np.clip(0.5 + (np.log10(theta_reynolds) - critical) / 0.2, 0, 1)
    slope = 0.01 * np.sqrt(np.square(2.4 * shape - 3.7 + 2.5 * np.tanh(1.5 * shape - 4.65)) + 0.25)
    friction = (6.54 * shape - 14.07) / np.square(shape)
    stretch = (friction + 0.058 * np.square(shape - 4) * inverse - 0.068) / 2
    return onset * slope * stretch


def _running_sum(values: np.ndarray) -> np.ndarray:
    # A triangular product is several times faster than cumsum, which does not vectorise.
    return np.tri(len(values), dtype=values.dtype) @ values


def _running_max(values: np.ndarray) -> np.ndarray:
    # So is doubling the reach, against maximum.accumulate.
    for doublings in range(len(values).bit_length()):
        reach = 2**doublings
        values[reach:] = np.maximum(values[reach:], values[:-reach])
    return values


def _previous(values: np.ndarray) -> np.ndarray:
    return np.concatenate([np.zeros_like(values[:1]), values[:-1]])
