"""Random airfoils that are designed as real ones are: from the speed that they should have.

Laminar and high-lift sections hold their speed level and then recover pressure as fast as the
boundary layer allows, which random curves seldom do. The method is Eppler's (1957). The circle
ζ = exp(iφ) maps to the outline by dz/dζ = (1 − 1/ζ)^(1 − ε) exp(P + iQ), where πε is the
trailing edge's angle. With ε = 0, the speed at α from zero lift is 2 |cos(φ/2 − α)| exp(−P).
"""

import numpy as np

from flowuq.solvers.airfoil.outline import proportions, repanel

_COUNT = 480
_PHI = (np.arange(_COUNT) + 0.5) * 2 * np.pi / _COUNT
_X = (1 + np.cos(_PHI)) / 2  # nearly x / c
_ON_TOP = np.pi > _PHI


def designed_airfoil(rng: np.random.Generator) -> np.ndarray:
    """An outline, (points, 2), 5 to 22% thick, whose surfaces do not cross."""
    while True:
        wedge = rng.uniform(0, 0.08) if rng.random() < 0.5 else 0.0
        outline = repanel(_mapped(_log_stretch(rng, wedge), wedge), 120)
        upper, lower = outline[60::-1].T, outline[60:].T
        gaps = upper[1] - np.interp(upper[0], *lower)
        is_open = (gaps > 0.015 * upper[0] * (1 - upper[0]))[3:-1].all()
        if is_open and 0.05 < proportions(outline[None])["thickness"][0] < 0.22:
            base = 10 ** rng.uniform(-3.7, -2.2) if rng.random() < 0.25 else 0.0
            outline[:, 1] += base / 2 * outline[:, 0] * np.sign(60 - np.arange(121))
            return outline


def _log_stretch(rng: np.random.Generator, wedge: float) -> np.ndarray:
    """P, such that each surface's speed is level at its own angle until its recovery begins."""
    middle = np.radians(min(rng.gamma(2.4, 2.3), 15) - 0.5)
    half_range = np.radians(rng.lognormal(np.log(5.8), 0.42))
    # Towards the nose the angles part, which blunts it and keeps suction peaks away.
    from_nose = np.abs(_PHI - np.pi - 2 * middle) / half_range
    top, bottom = (
        middle + half_range * sign * (1 - rng.uniform(0.45, 1.2) * np.tanh(from_nose / reach))
        for sign, reach in zip((1, -1), rng.uniform(2, 8, 2), strict=True)
    )
    # Each row has the surfaces meet at another place between their stagnation points.
    noses = np.pi + 2 * (middle + half_range * np.linspace(-0.6, 0.6, 25)[:, None])
    slopes = -np.tan(_PHI / 2 - np.where(noses > _PHI, top, bottom)) / 2
    level = slopes.cumsum(1) * 2 * np.pi / _COUNT

    closing = _recovery(rng.uniform(0.75, 0.97), -0.7, 0.02)
    aft_loading = rng.normal(0.02, 0.06) + middle * rng.uniform(0, 1)
    level += closing * (rng.uniform(-0.02, 0.1) + np.where(_ON_TOP, 1, -1) * aft_loading)
    recoveries = np.array(
        [
            side * _recovery(start, rng.lognormal(0.9, 1.1) - 0.9, rng.uniform(0.005, 0.08))
            for side, start in ((_ON_TOP, rng.uniform(0.1, 0.75)), (~_ON_TOP, rng.uniform(0, 0.8)))
        ]
    )
    # P must be periodic, and the outline closes if its first harmonic is (1 − ε) cos φ.
    conditions = np.array([np.zeros(_COUNT), np.cos(_PHI), np.sin(_PHI)]) * 2 / _COUNT
    conditions[0, [0, -1]] = 1, -1
    wanted = np.array([[0], [1 - wedge], [0]]) - conditions @ level.T
    amounts, misses, *_ = np.linalg.lstsq(conditions @ recoveries.T, wanted)
    return (level + amounts.T @ recoveries)[misses.argmin()]


def _recovery(start: float, concavity: float, ramp: float) -> np.ndarray:
    """The fall in log speed, from 0 ahead of x = `start` to 1 at the trailing edge."""
    way = np.logaddexp(0, (_X - start) / ramp)
    return np.log1p(concavity * way / way.max()) / np.log1p(concavity)


def _mapped(log_stretch: np.ndarray, wedge: float) -> np.ndarray:
    """The outline, on its chord line, in Selig order."""
    zeta = np.exp(1j * _PHI)
    # P + iQ has only negative powers of ζ.
    spectrum = 2 * np.fft.fft(log_stretch) * (np.fft.fftfreq(_COUNT, 1 / _COUNT) < -1)
    stretch = np.exp(np.fft.ifft(spectrum) + (1 - wedge) / zeta)
    points = np.r_[0, (1j * zeta * (1 - 1 / zeta) ** (1 - wedge) * stretch).cumsum()]
    points -= points[-1] * np.linspace(0, 1, _COUNT + 1)
    points = 1 - points / points[np.abs(points).argmax()]
    return np.column_stack([points.real, points.imag])
