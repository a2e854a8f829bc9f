"""Which shapes and flows a model has seen the like of."""

from collections.abc import Mapping

import numpy as np

# A few freak shapes in a large table do not make their neighbourhood known.
RARE = 0.001
SIGNED = ("alpha", "camber", "flap")  # how the names of those that a mirror negates begin

Measures = Mapping[str, np.ndarray]


def usual_ranges(measures: Measures) -> dict[str, tuple[float, float]]:
    ranges = {}
    for name, values in measures.items():
        low, high = np.quantile(values, [RARE, 1 - RARE], method="nearest")
        margin = 0.01 * abs(low) if name == "Re" else 0.02 * (high - low) + 1e-4
        ranges[name] = (low - margin, high + margin)
    return ranges


def outside_ranges(
    measures: Measures, ranges: Mapping[str, tuple[float, float]], is_symmetric: bool
) -> tuple[np.ndarray, str]:
    """Which cases are outside, and one reason why. A symmetric model knows mirror images too."""
    values = np.array([measures[name] for name in ranges])
    low, high = np.array(list(ranges.values())).T[..., None]
    beyond = (values < low) | (values > high)
    outside = beyond.any(0)
    if is_symmetric and outside.any():
        mirrored = values * [[-1 if name.startswith(SIGNED) else 1] for name in ranges]
        outside &= ((mirrored < low) | (mirrored > high)).any(0)
    if not outside.any():
        return outside, ""
    row, case = np.argwhere(beyond & outside)[0]
    return outside, (
        f"{list(ranges)[row]} is {values[row, case]:.3g}, and training had "
        f"{low[row, 0]:.3g} to {high[row, 0]:.3g}"
    )
