"""Finds a 12% thick section with the best lift over drag that a wind tunnel can be trusted to give.

An optimiser that is paid for the mean finds the shapes where the model errs in its favour. This
one is paid for the low end of the band, which widens on strange shapes, and so stays off them.

    python examples/best_section.py
"""

import numpy as np
from scipy.optimize import minimize
from scipy.stats import binom

import flowuq

RE, THICKNESS, BUMPS = 1e6, 0.12, 5
X = (1 - np.cos(np.linspace(0, np.pi, 61))) / 2
BERNSTEIN = binom.pmf(np.arange(BUMPS), BUMPS - 1, X[:, None])


def section(design: np.ndarray) -> np.ndarray:
    """Class-shape curves for camber and thickness. A design of zeros is much like NACA 2412."""
    camber = X * (1 - X) * (BERNSTEIN @ (0.08 + 0.2 * design[:BUMPS]))
    half = np.sqrt(X) * (1 - X) * (BERNSTEIN @ np.exp(design[BUMPS : 2 * BUMPS]))
    half *= THICKNESS / 2 / half.max()
    upper, lower = np.column_stack([X, camber + half]), np.column_stack([X, camber - half])
    return np.vstack([upper[::-1], lower[1:]])


def lift_over_drag(design: np.ndarray) -> tuple[float, float]:
    """The expected value and a lower bound. The design's last number sets the angle."""
    (row,) = flowuq.polar(section(design), RE, 4 + 5 * design[-1]).itertuples()
    return row.cl / row.cd, row.cl_lower / row.cd_upper


def optimised() -> np.ndarray:
    start = np.zeros(2 * BUMPS + 1)
    limits = [(-0.8, 0.8)] * BUMPS + [(-0.4, 0.4)] * BUMPS + [(-1, 1)]
    return minimize(lambda x: -lift_over_drag(x)[1], start, method="L-BFGS-B", bounds=limits).x


if __name__ == "__main__":
    best = optimised()
    for name, design in ("start", 0 * best), ("best", best):
        print("{}: L/D {:.0f}, and at least {:.0f}".format(name, *lift_over_drag(design)))
    np.savetxt("best_section.dat", section(best), fmt="%.6f", header="best section", comments="")
    print(f"Wrote best_section.dat, for {4 + 5 * best[-1]:.1f}° at Re {RE:.0e}")
