"""Remakes what the package ships.

`table` is the paper's polars. `model` is the whole airfoil model, and `tunnel` only its last level.
"""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from pathlib import Path

import numpy as np

from flowuq.datamodules.airfoils import campaigns
from flowuq.datamodules.sources.airfoil_polars import PAPER_TABLE
from flowuq.errors import FlowUQError
from flowuq.files.atomic import replacing
from flowuq.polars.airfoil_model import MODEL_FILE, SHIPPED_MODEL, AirfoilModel, measures, shipped
from flowuq.polars.fitting.descent import Schedule
from flowuq.polars.fitting.measurements import reference_measurements
from flowuq.polars.fitting.tunnel_level import fit_tunnel_level
from flowuq.polars.fitting.xfoil_level import fit_xfoil_level
from flowuq.polars.fitting.xfoil_runs import Runs
from flowuq.polars.ranges import usual_ranges

SHAPES = {
    campaigns.scattered_case: 12_000,
    campaigns.swept_case: 5600,
    campaigns.usual_case: 14_400,
}
HELD_OUT = 20  # one shape in so many calibrates the bands
SCHEDULE = Schedule(hidden=7, width=64, members=1, steps=30_000, batch=512, rate=1e-2, decay=0.1)


def remake_table(out: Path) -> None:
    table = campaigns.xfoil_table(campaigns.paper_cases())
    with replacing(out) as draft:
        table.to_csv(draft, index=False)


def remade_model(share: float) -> AirfoilModel:
    """From `share` of the usual shapes and training steps."""
    measurements = reference_measurements()  # first, so that their absence costs no XFOIL runs
    cases = [kind(index) for kind, count in SHAPES.items() for index in range(ceil(share * count))]
    solutions = campaigns.solve(cases)
    held_out = Runs.of(cases[::HELD_OUT], solutions[::HELD_OUT])
    del cases[::HELD_OUT], solutions[::HELD_OUT]
    runs = Runs.of(cases, solutions)
    print(f"{len(runs.shape):,} points train, and {len(held_out.shape):,} calibrate.")

    xfoil = fit_xfoil_level(runs, held_out, replace(SCHEDULE, steps=ceil(share * SCHEDULE.steps)))
    ranges = np.array(list(usual_ranges(measures(runs.sections, runs.shape, runs.flow)).values()))
    return AirfoilModel(xfoil, fit_tunnel_level(xfoil, *measurements), ranges)


def remade_tunnel() -> AirfoilModel:
    return replace(shipped(), tunnel=fit_tunnel_level(shipped().xfoil, *reference_measurements()))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("table", "model", "tunnel"))
    parser.add_argument("-o", "--out", type=Path, help="write here, and keep the shipped file")
    parser.add_argument("--share", type=float, default=1, help="of the model's runs and training")
    options = parser.parse_args(arguments)
    if not 0 < options.share <= 100 or (options.share < 1 and not options.out):
        parser.error("--share must be above 0 and at most 100, and below 1 it needs --out.")
    try:
        if options.what == "table":
            remake_table(options.out or PAPER_TABLE)
        else:
            MODEL_FILE.check(out := options.out or SHIPPED_MODEL)
            (remade_model(options.share) if options.what == "model" else remade_tunnel()).save(out)
    except FlowUQError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
