"""Random airfoils that span the kinds in use, from a seed alone.

Thickness and camber are class-shape (CST) curves, Kulfan 2008, or NACA's own. The ranges cover
laminar, aft-loaded, reflexed, highly cambered and blunt sections, and old tables' rough ordinates.
"""

from math import comb

import numpy as np

from flowuq.solvers.airfoil.naca import naca_coordinates
from flowuq.solvers.airfoil.outline import repanel

_COSINE = (1 - np.cos(np.linspace(0, np.pi, 81))) / 2
_TABLE_STATIONS = np.r_[0, 1.25, 2.5, 5, 7.5, 10, 15, np.arange(20, 91, 10), 95, 100] / 100


def random_airfoil(rng: np.random.Generator) -> np.ndarray:
    """An outline, (points, 2), whose surfaces do not cross."""
    if rng.random() < 0.08:
        return naca_coordinates(_naca_name(rng), points=161)
    while True:
        tabulated = rng.random() < 0.25
        x = _TABLE_STATIONS if tabulated else _COSINE
        half, camber = _half_thickness(rng, x), _camber(rng, x)
        tilt = np.arctan(np.gradient(camber, x)) if not tabulated and rng.random() < 0.4 else 0 * x
        mean_line = np.column_stack([x, camber])
        offset = half[:, None] * np.column_stack([-np.sin(tilt), np.cos(tilt)])
        upper, lower = mean_line + offset, mean_line - offset
        roughness = 10 ** rng.uniform(-4.3, -3.1) if tabulated else 0.0
        for surface in (upper, lower):
            surface[1:-1, 1] += rng.normal(0, roughness, len(x) - 2) + _waves(rng, x)[1:-1]
        if (upper[1:-1, 1] - lower[1:-1, 1] > 0.5 * half[1:-1]).all():
            return np.vstack([upper[::-1], lower[1:]])


def as_published(outline: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The outline as a file might hold it: coarse, read off a drawing, rounded, pinched shut."""
    fine = repanel(outline, 2000, rng.uniform(0.6, 1)) @ np.array([1, 1j])
    count = int(np.clip(rng.lognormal(np.log(60), 0.45), 25, 150))
    index = np.linspace(0, 2000, count).round().astype(int)
    points, thickness = fine[index], np.abs(fine[index] - fine[2000 - index])
    noise = 10 ** rng.uniform(-4.8, -3.3) * rng.normal(size=count)
    # Smaller where points crowd or the surfaces meet, or it would tangle them.
    room = np.minimum(
        np.abs(np.gradient(points)) / 25, np.where(points.real > 0.5, thickness / 8, 1)
    )
    points = points - 1j * np.sign(np.gradient(points)) * noise.clip(-room, room)
    if rng.random() < 0.3:
        points[[0, -1]] = points[[0, -1]].mean()
    if rng.random() < 0.15:
        points = points + 1j * rng.normal(0, 0.06) * np.maximum(
            points.real - rng.uniform(0.7, 0.95), 0
        )
    return np.column_stack([points.real, points.imag]).round(rng.integers(4, 6))


def _naca_name(rng: np.random.Generator) -> str:
    thickness = rng.integers(5, 29)
    if rng.random() < 0.35:
        line = rng.choice(["10", "20", "30", "40", "50", "21", "31", "41", "51"])
        return f"{rng.integers(1, 5)}{line}{thickness:02}"
    return f"{max(0, rng.integers(-2, 10))}{rng.integers(2, 8)}{thickness:02}"


def _bernstein(x: np.ndarray, order: int) -> np.ndarray:
    return np.column_stack(
        [comb(order, k) * x**k * (1 - x) ** (order - k) for k in range(order + 1)]
    )


def _half_thickness(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    order = int(rng.integers(4, 15))
    station = np.linspace(0, 1, order + 1)
    cusp = -abs(rng.normal(0, 1.1)) if rng.random() < 0.55 else rng.normal(0.15, 0.35)
    log_weights = (
        rng.normal(-0.1, 0.42) * station
        + rng.normal(0.08, 0.22) * np.sin(np.pi * station)
        + cusp * station ** rng.uniform(2, 6)
        + rng.normal(0, rng.uniform(0.02, 0.17), order + 1)
    )
    half = np.sqrt(x) * (1 - x) * (_bernstein(x, order) @ np.exp(log_weights))
    thickness = np.clip(rng.lognormal(np.log(0.122), 0.36), 0.03, 0.33)
    gap = thickness * 10 ** min(rng.normal(-1.7, 0.4), -0.7) if rng.random() < 0.45 else 0.0
    return (half / half.max() * (thickness - 0.35 * gap) + gap * x) / 2


def _camber(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    if rng.random() < 0.06:
        return 0 * x
    # Powers below 1 give the steep ends of a uniformly loaded mean line.
    arch = x ** rng.uniform(0.72, 1.15) * (1 - x) ** np.clip(rng.lognormal(0.1, 0.33), 0.7, 3)
    height = min(rng.gamma(2.2, 0.014), 0.12)
    aft = x ** rng.uniform(2, 10) * (1 - x)
    aft_loading = rng.normal(0.001, 0.008) if rng.random() < 0.55 else 0.0
    order = int(rng.integers(3, 11))
    wander = _bernstein(x, order) @ rng.normal(0, rng.uniform(0, 0.035), order + 1)
    return height * arch / arch.max() + aft_loading * aft / aft.max() + x * (1 - x) * wander


def _waves(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    """Detail on one surface alone, such as the corner where a laminar run ends."""
    order = int(rng.integers(10, 30))
    size = rng.uniform(0, 0.011) if rng.random() < 0.5 else 0.0
    return np.sqrt(x) * (1 - x) * (_bernstein(x, order) @ rng.normal(0, size, order + 1))
