"""Seeded fields of any size, for timing."""

import numpy as np
import xarray as xr
from scipy.signal import lfilter


def synthetic_ocean(rows: int, points: int, out: np.ndarray | None = None) -> np.ndarray:
    """(rows, points) float32: a season, 200 smooth patterns of red noise, and white noise."""
    rng = np.random.default_rng(0)
    position, number = np.linspace(0, 1, points, dtype=np.float32), np.arange(1, 201)
    amplitudes = rng.standard_normal((rows, len(number)), dtype=np.float32)
    for row in range(1, rows):
        amplitudes[row] = 0.8 * amplitudes[row - 1] + 0.6 * amplitudes[row]
    phase = 2 * np.pi * np.arange(rows) / 52.18
    amplitudes[:, 0], amplitudes[:, 1] = 5 * np.sin(phase), 5 * np.cos(phase)
    amplitudes /= number.astype(np.float32) ** 0.8
    waves = (np.pi * rng.permutation(len(number)) * rng.uniform(0.9, 1.1)).astype(np.float32)[
        :, None
    ]
    out = np.empty((rows, points), np.float32) if out is None else out
    step = max(1, 2**24 // max(rows, len(number)))
    for start in range(0, points, step):
        block = amplitudes @ np.cos(waves * position[start : start + step] + waves)
        out[:, start : start + step] = (
            15 + block + 0.05 * rng.standard_normal(block.shape, np.float32)
        )
    return out


def meandering_street(rows: int, height: int, width: int) -> xr.DataArray:
    """(time, y, x) float32: a vortex street whose phase, strength and path wander, under noise."""
    rng = np.random.default_rng(1)
    y, x = np.linspace(-2, 2, height), np.linspace(0, 10, width)
    jitter, strength, sway = lfilter([0.3], [1, -0.95], rng.standard_normal((3, rows)))
    phase = np.cumsum(0.45 + 0.05 * jitter)
    values = np.empty((rows, height, width), np.float32)
    for row, frame in enumerate(values):
        across = y[:, None] - 0.04 * sway[row] * x
        wave = np.sin(1.6 * x - phase[row])
        frame[:] = (1 + 0.2 * strength[row]) * wave * np.exp(-2 * (across - 0.6 * wave) ** 2)
        frame += 0.02 * rng.standard_normal(frame.shape)
    return xr.DataArray(values, {"time": np.arange(rows), "y": y, "x": x}, name="u")


def spreading_plumes(parameters: np.ndarray, height: int, width: int) -> xr.DataArray:
    """(case, y, x): a plume's source, rise and spread follow (cases, 3) numbers from 0 to 1."""
    y, x = np.linspace(-2, 2, height), np.linspace(0, 10, width)
    source, rise, spread = parameters.T[..., None, None]
    radius = 0.15 + (0.02 + 0.05 * spread) * x
    apart = y[:, None] + 1.2 - source - 0.4 * rise * x**0.5
    values = (0.15 / radius * np.exp(-((apart / radius) ** 2))).astype(np.float32)
    return xr.DataArray(values, {"y": y, "x": x}, ("case", "y", "x"), name="c")
