"""Our XFOIL runs: the paper's table, and random cases, each of which depends on its index alone."""

import os
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
import pandas as pd

from flowuq.console import note, progress
from flowuq.datamodules.sources.cache import cache_folder
from flowuq.solvers.airfoil.conditions import Conditions
from flowuq.solvers.airfoil.designed_shapes import designed_airfoil
from flowuq.solvers.airfoil.naca import naca_coordinates
from flowuq.solvers.airfoil.random_shapes import as_published, random_airfoil
from flowuq.solvers.airfoil.xfoil import RESULTS, Case, Solution, run_xfoil

PAPER_TEST_AIRFOILS = ("naca23012", "naca23024")
REYNOLDS_RANGE = (3e4, 1e7)


def paper_cases() -> list[tuple[str, Case]]:
    """Pawar et al. (2021): 168 NACA sections at four Reynolds numbers, and two test sections."""
    mean_lines = ["00", *(f"{height}{crest}" for height in "23456" for crest in "23456")]
    names = [f"naca{line}{thickness:02}" for line in mean_lines for thickness in range(6, 17, 2)]
    names += [f"naca2{line}0{thickness}" for line in "125" for thickness in range(10, 17, 2)]
    runs = [(name, reynolds) for name in names for reynolds in (1e6, 2e6, 3e6, 4e6)]
    runs += [(name, 3e6) for name in PAPER_TEST_AIRFOILS]
    angles = np.arange(-20.0, 21, 2)
    return [(name, Case(naca_coordinates(name), Conditions.of(angles, re))) for name, re in runs]


def plain_case(index: int) -> Case:
    """For `dataset.generated`: a random shape at one Re and nine angles, with free transition."""
    rng = np.random.default_rng(index)
    outline = random_airfoil(rng)
    reynolds = _reynolds(rng, 2e5, 1e7).round(-3)
    shares = 0.006 + 0.983 * (np.arange(9) + rng.uniform(0.02, 0.98, 9)) / 9
    angles = np.round([NormalDist(4, 8).inv_cdf(share) for share in shares], 2)
    if rng.random() < 0.33:
        outline = as_published(outline, rng)
    return Case(outline, Conditions.of(angles, reynolds), iterations=18, start="cold")


def scattered_case(index: int) -> Case:
    """A random shape in eight unrelated flows, which teach more than a polar of the same cost."""
    rng, points = np.random.default_rng(index), 8
    outline, flap, hinge = _shape(rng)
    shares = 0.004 + 0.99 * (np.arange(points) + rng.random(points)) / points
    alpha = np.array([NormalDist(4 - flap / 5, 7.5).inv_cdf(share) for share in shares])
    reynolds = _reynolds(rng, *REYNOLDS_RANGE, points)
    return Case(outline, _flows(rng, alpha, reynolds, points), flap, hinge, 24, "cold")


def swept_case(index: int) -> Case:
    """A random shape's polar, mostly at low Re, where XFOIL reaches a stall only step by step."""
    rng = np.random.default_rng([index, 1])
    outline, flap, hinge = _shape(rng)
    alpha = -12 + 2.3 * (np.arange(14) + rng.random()) - flap / 5
    reynolds = _reynolds(rng, REYNOLDS_RANGE[0], 3e5 if rng.random() < 0.55 else REYNOLDS_RANGE[1])
    # Re drifts along the polar, so that no point repeats it.
    reynolds = (reynolds * np.exp(rng.normal(0, 0.03) * (alpha - 4))).clip(*REYNOLDS_RANGE)
    return Case(outline, _flows(rng, alpha, reynolds, 1), flap, hinge, 28, "warm")


def usual_case(index: int) -> Case:
    """What is most often asked for: no flap, moderate angles, and XFOIL's defaults at any Re."""
    rng, points = np.random.default_rng([index, 2]), 6
    outline = _outline(rng, designed=0.55)
    alpha = -6 + 21 * (np.arange(points) + rng.random(points)) / points
    flows = Conditions.of(alpha.round(2), _reynolds(rng, *REYNOLDS_RANGE, points).round(-2))
    return Case(outline, flows, iterations=24, start="cold")


def _outline(rng: np.random.Generator, designed: float) -> np.ndarray:
    """`designed` is the chance that it is drawn from its surface speed."""
    outline = designed_airfoil(rng) if rng.random() < designed else random_airfoil(rng)
    return as_published(outline, rng) if rng.random() < 0.33 else outline


def _shape(rng: np.random.Generator) -> tuple[np.ndarray, float, float]:
    outline = _outline(rng, designed=0.3)
    flap = float(np.clip(rng.normal(4, 11), -25, 30).round(1)) if rng.random() < 0.16 else 0.0
    return outline, flap, round(rng.uniform(0.55, 0.92), 3)


def _reynolds(rng: np.random.Generator, low: float, high: float, count: int = 1) -> np.ndarray:
    """The draw overshoots the range, so that both its ends are run."""
    return np.exp(rng.uniform(np.log(low) - 0.1, np.log(high) + 0.1, count)).clip(low, high)


def _flows(
    rng: np.random.Generator, alpha: np.ndarray, reynolds: np.ndarray, draws: int
) -> Conditions:
    """Ncrit, trips and Mach, drawn once or for each angle. They are often XFOIL's defaults."""

    def sometimes(share: float, drawn: np.ndarray, usual: float) -> np.ndarray:
        return np.where(rng.random(draws) < share, drawn, usual)

    ncrit = sometimes(0.5, rng.triangular(-3, 8, 19, draws).clip(0.5, 18), 9)
    tripped = rng.random(draws) < 0.4
    top, bottom = (
        np.where(tripped, sometimes(0.8, rng.random(draws) ** 2, 1), 1) for _ in range(2)
    )
    # The steeper the angle, the sooner the flow reaches the speed of sound.
    fastest = 0.3 + 0.48 * np.exp(-np.square((alpha - 0.5) / 5.5))
    mach = sometimes(0.33, fastest * rng.random(draws) ** 0.6, 0)
    flows = alpha.round(2), reynolds.round(-2), ncrit.round(2), top, bottom, mach
    return Conditions.of(*(each.round(3) for each in flows))


def solve(cases: Sequence[Case], workers: int | None = None) -> list[Solution]:
    """Run the cases, by default on every core. A rerun resumes."""
    with progress(f"Running XFOIL on {len(cases):,} shapes", len(cases)) as done:
        journal = cache_folder() / "xfoil.sqlite"
        return run_xfoil(cases, journal, workers or os.cpu_count() or 1, done)


def xfoil_table(cases: Sequence[tuple[str, Case]]) -> pd.DataFrame:
    """Each named case's airfoil, re, alpha and loads. Unconverged rows stay, with NaN."""
    results = np.vstack([each.results for each in solve([case for _, case in cases])])
    flows = [
        pd.DataFrame(
            {"airfoil": name, "re": c.conditions.re.astype(int), "alpha": c.conditions.alpha}
        )
        for name, c in cases
    ]
    table = pd.concat(flows, ignore_index=True).assign(
        **dict(zip(RESULTS[:3], results.T, strict=False))
    )
    note(f"{table['cl'].count():,} of {len(table):,} points converged.")
    return table
