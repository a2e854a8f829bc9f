"""Remakes what the package ships.

`table` is the paper's polars. `model` is the whole airfoil model, and `tunnel` only its last level.
"""

import argparse
import sys
from dataclasses import replace

import numpy as np

from flowuq.datamodules.airfoils import campaigns
from flowuq.datamodules.sources.airfoil_polars import PAPER_TABLE
from flowuq.errors import FlowUQError
from flowuq.files.atomic import replacing
from flowuq.polars.airfoil_model import SHIPPED_MODEL, AirfoilModel, measures, shipped
from flowuq.polars.fitting.descent import Schedule
from flowuq.polars.fitting.measurements import reference_measurements
from flowuq.polars.fitting.tunnel_level import fit_tunnel_level
from flowuq.polars.fitting.xfoil_level import fit_xfoil_level
from flowuq.polars.fitting.xfoil_runs import Runs
from flowuq.polars.ranges import usual_ranges

SCATTERED_SHAPES, SWEPT_SHAPES = 6000, 4750
HELD_OUT = 20  # one shape in so many calibrates the bands
SCHEDULE = Schedule(hidden=7, width=64, members=1, steps=9000, batch=512, rate=1e-2, decay=0.2)


def remake_table() -> None:
    table = campaigns.xfoil_table(campaigns.paper_cases())
    with replacing(PAPER_TABLE) as draft:
        table.to_csv(draft, index=False)


def remake_model() -> None:
    measurements = reference_measurements()  # first, so that their absence costs no XFOIL runs
    cases = [*map(campaigns.scattered_case, range(SCATTERED_SHAPES))]
    cases += map(campaigns.swept_case, range(SWEPT_SHAPES))
    solutions = campaigns.solve(cases)
    held_out = Runs.of(cases[::HELD_OUT], solutions[::HELD_OUT])
    del cases[::HELD_OUT], solutions[::HELD_OUT]
    runs = Runs.of(cases, solutions)
    print(f"{len(runs.shape):,} points train, and {len(held_out.shape):,} calibrate.")

    xfoil = fit_xfoil_level(runs, held_out, SCHEDULE)
    ranges = np.array(list(usual_ranges(measures(runs.sections, runs.shape, runs.flow)).values()))
    AirfoilModel(xfoil, fit_tunnel_level(xfoil, *measurements), ranges).save(SHIPPED_MODEL)


def remake_tunnel() -> None:
    tunnel = fit_tunnel_level(shipped().xfoil, *reference_measurements())
    replace(shipped(), tunnel=tunnel).save(SHIPPED_MODEL)


if __name__ == "__main__":
    remakers = {"table": remake_table, "model": remake_model, "tunnel": remake_tunnel}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=remakers)
    try:
        remakers[parser.parse_args().what]()
    except FlowUQError as error:
        sys.exit(f"error: {error}")
