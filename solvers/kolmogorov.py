"""Two-dimensional incompressible flow on the periodic square [0, 2π)², under a sinusoidal force.

    ∂ω/∂t + u·∇ω = ∇²ω / Re − A n cos(n y)

is the curl of the Navier–Stokes equations with the force A sin(n y) along x. The method is
pseudo-spectral with the two-thirds rule, so advection conserves energy and enstrophy. Time steps
are fourth-order Runge–Kutta, with viscosity solved exactly by an integrating factor.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.fft import irfft2, rfft2

STABLE_STEP = 2 * math.sqrt(2)
"""How far along the imaginary axis fourth-order Runge–Kutta is stable."""


def nodes(cells: int) -> np.ndarray:
    return 2 * np.pi * np.arange(cells) / cells


def highest_wavenumber(cells: int) -> int:
    """The last one whose products do not alias."""
    return (cells - 1) // 3


class KolmogorovFlow:
    """Fields are (y, x), and a spectrum is their `rfft2`."""

    def __init__(self, cells: int, reynolds: float, wavenumber: int, amplitude: float) -> None:
        self._shape, self._highest = (cells, cells), highest_wavenumber(cells)
        ky, kx = np.fft.fftfreq(cells, 1 / cells)[:, None], np.fft.rfftfreq(cells, 1 / cells)
        square = kx**2 + ky**2
        self._kept = (np.maximum(abs(kx), abs(ky)) < self._highest + 0.5) & (square > 0)
        self._decay_rate = square / reynolds
        self._to_velocity = np.stack(np.broadcast_arrays(1j * ky, -1j * kx)) / square.clip(min=1)
        self._to_advection = np.stack([kx * ky, kx**2 - ky**2]) * self._kept
        curl = -amplitude * wavenumber * np.cos(wavenumber * nodes(cells))
        self._forcing = rfft2(np.broadcast_to(curl[:, None], self._shape)) * self._kept
        # From rest, the force reaches about this speed within a step.
        self._least_speed = max(math.sqrt(abs(amplitude)), 1e-12)

    def velocity(self, vorticity: np.ndarray) -> np.ndarray:
        """(…, 2, y, x): u and v, from vorticity over (…, y, x)."""
        return irfft2(self._to_velocity * rfft2(vorticity)[..., None, :, :], self._shape)

    def _tendency(self, spectrum: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """∂ω/∂t without viscosity, and the velocity.

        u·∇ω = ∂x∂y (v² − u²) + (∂x² − ∂y²) uv takes four transforms, where the plain form has five.
        """
        u, v = velocity = irfft2(self._to_velocity * spectrum, self._shape)
        terms = self._to_advection * rfft2(np.stack([v * v - u * u, u * v]))
        return terms[0] + terms[1] + self._forcing, velocity

    def advance(self, vorticity: np.ndarray, duration: float, courant: float) -> np.ndarray:
        """The vorticity after `duration`, in steps of `courant` times the longest stable one."""
        now = rfft2(vorticity) * self._kept
        while duration > 0:
            first, velocity = self._tendency(now)
            speed = max(np.abs(velocity).sum(0).max(), self._least_speed)
            step = duration / math.ceil(duration * speed * self._highest / (courant * STABLE_STEP))
            half = np.exp(-self._decay_rate * step / 2)
            second, _ = self._tendency(half * (now + step / 2 * first))
            third, _ = self._tendency(half * now + step / 2 * second)
            fourth, _ = self._tendency(half * (half * now + step * third))
            now = half * (half * (now + step / 6 * first) + step / 3 * (second + third))
            now += step / 6 * fourth
            duration -= step
        return irfft2(now, self._shape)

    def record(
        self,
        vorticity: np.ndarray,
        interval: float,
        snapshots: int,
        courant: float,
        progress: Callable[[int], object] = lambda count: None,
    ) -> np.ndarray:
        """(snapshots, y, x) in float32, the first one `interval` after `vorticity`."""
        frames = np.empty((snapshots, *self._shape), np.float32)
        for done, frame in enumerate(frames, 1):
            frame[:] = vorticity = self.advance(vorticity, interval, courant)
            progress(done)
        return frames


def random_vorticity(cells: int, seed: int, highest: int = 4) -> np.ndarray:
    """Random waves up to the wavenumber `highest`, with an rms of 1: the same on every grid."""
    k = np.arange(-highest, highest + 1)
    real, imaginary = np.random.default_rng(seed).standard_normal((2, len(k), len(k)))
    waves = np.exp(1j * np.outer(nodes(cells), k))
    field = (waves @ (real + 1j * imaginary) @ waves.T).real
    return (field - field.mean()) / field.std()
