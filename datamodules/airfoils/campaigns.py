"""The two sets of XFOIL runs: the paper's table, and the shipped model's training data."""

import os
from statistics import NormalDist

import numpy as np
import pandas as pd

from flowuq.commands.console import note, progress
from flowuq.datamodules.sources.cache import cache_folder
from flowuq.solvers.airfoil.naca import naca_coordinates
from flowuq.solvers.airfoil.random_shapes import as_published, random_airfoil
from flowuq.solvers.airfoil.xfoil import COLUMNS, Case, run_xfoil

PAPER_TEST_AIRFOILS = ("naca23012", "naca23024")
REYNOLDS_RANGE = (2e5, 1e7)


def paper_cases() -> list[tuple[str, Case]]:
    """Pawar et al. (2021): 168 NACA sections at four Reynolds numbers, and two test sections."""
    mean_lines = ["00", *(f"{height}{crest}" for height in "23456" for crest in "23456")]
    names = [f"naca{line}{thickness:02}" for line in mean_lines for thickness in range(6, 17, 2)]
    names += [f"naca2{line}0{thickness}" for line in "125" for thickness in range(10, 17, 2)]
    runs = [(name, reynolds) for name in names for reynolds in (1e6, 2e6, 3e6, 4e6)]
    runs += [(name, 3e6) for name in PAPER_TEST_AIRFOILS]
    angles = np.arange(-20.0, 21, 2)
    return [(name, Case(naca_coordinates(name), reynolds, angles)) for name, reynolds in runs]


def generated_cases(shapes: int) -> list[tuple[str, Case]]:
    """Random shapes, each at one Reynolds number and nine angles. Shape i depends on i alone.

    Many shapes with few points each teach more than full polars at the same cost.
    """
    return [(f"shape{index}", _generated_case(index)) for index in range(shapes)]


def _generated_case(index: int) -> Case:
    rng = np.random.default_rng(index)
    outline = random_airfoil(rng)
    # The draw overshoots the range, so that both its ends are run.
    low, high = np.log(REYNOLDS_RANGE)
    reynolds = np.clip(np.exp(rng.uniform(low - 0.1, high + 0.1)).round(-3), *REYNOLDS_RANGE)
    shares = 0.006 + 0.983 * (np.arange(9) + rng.uniform(0.02, 0.98, 9)) / 9
    angles = np.round([NormalDist(4, 8).inv_cdf(share) for share in shares], 2)
    if rng.random() < 0.33:
        outline = as_published(outline, rng)
    return Case(outline, float(reynolds), angles, iterations=18, sweep=False)


def xfoil_table(cases: list[tuple[str, Case]]) -> pd.DataFrame:
    """Run the cases on every core. Unconverged rows stay, with NaN. A rerun resumes."""
    with progress(f"Running XFOIL on {len(cases):,} polars", len(cases)) as done:
        journal = cache_folder() / "xfoil.jsonl"
        polars = run_xfoil([case for _, case in cases], journal, os.cpu_count() or 1, done)
    table = pd.DataFrame(np.vstack(polars), columns=COLUMNS)
    counts = [len(polar) for polar in polars]
    table.insert(0, "re", np.repeat([round(case.reynolds) for _, case in cases], counts))
    table.insert(0, "airfoil", np.repeat([name for name, _ in cases], counts))
    note(f"{table['cl'].count():,} of {len(table):,} points converged.")
    return table
