"""Made-up parameter studies with exact answers. Parameters are uniform on the unit cube."""

import numpy as np
import xarray as xr

AXIS = np.linspace(0, 1, 48)


def oblique_front(p: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Two parameters: a front's place, and its slope."""
    place = 0.25 + 0.5 * p[0] + 0.5 * (p[1] - 0.5) * (y - 0.5)
    return (1 + 0.5 * p[1]) * np.tanh((x - place) / 0.02) + 0.5 * p[0] * np.sin(3 * y)


def blast(p: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Three: a round front's radius, its centre, and one that hardly matters."""
    radius = np.hypot(x - 0.35 - 0.3 * p[1], y - 0.5)
    return (1 + radius + 0.05 * p[2]) / (1 + np.exp((radius - 0.12 - 0.2 * p[0]) / 0.012))


def smooth(p: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Three, and nothing moves."""
    return np.sin(4 * p[0]) * np.sin(5 * x) + p[1] ** 2 * np.cos(4 * y) + 0.2 * p[2] * x * y


STUDIES = {"oblique front": (oblique_front, 2), "blast": (blast, 3), "smooth": (smooth, 3)}


def simulated(name: str, parameters: np.ndarray) -> xr.DataArray:
    """(case, y, x), for (cases, parameters)."""
    values = np.stack([STUDIES[name][0](p, AXIS, AXIS[:, None]) for p in parameters])
    return xr.DataArray(values, {"y": AXIS, "x": AXIS}, ("case", "y", "x"), name="p")
