"""`flowuq.adapt`: the shipped model, adapted to the polars of one wind tunnel."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from flowuq.datamodules.airfoils.polars import COEFFICIENTS
from flowuq.datamodules.readers.airfoils.polar_files import read_polar_table
from flowuq.errors import FlowUQError
from flowuq.polars.adaptation import Adaptation
from flowuq.polars.airfoil_model import AirfoilModel, shipped
from flowuq.polars.guide import Sections, guide
from flowuq.polars.request import Trip, trips
from flowuq.polars.tunnel_level import Situation
from flowuq.polars.xfoil_level import XfoilLevel
from flowuq.solvers.airfoil.conditions import Conditions, first_fault

MOST_ROWS = 100_000
UNSTATED = {"ncrit": 9.0, "mach": 0.0, "flap": 0.0, "hinge": 0.75, "tripped": 0.0, "control": 0.0}
# In standard deviations of the shipped band. A typical point farther out than this is a mistake.
FARTHEST_TYPICAL = 8


def adapt(
    polars: str | Path,
    coordinates: str | Path | None = None,
    trip: Trip = None,
) -> AirfoilModel:
    """A model of your facility, to `save` and to give to `polar` as `run`.

    `polars` is a file, folder or glob of measurements, and `coordinates` the folder of their
    shapes, if it is not theirs. `trip` is where transition was forced, if the polars do not say.
    """
    folder = Path(coordinates).expanduser() if coordinates else None
    table, outlines = read_polar_table(Path(polars).expanduser(), folder)
    if len(table) > MOST_ROWS:
        raise FlowUQError(f"{polars} has {len(table):,} rows. Adapt to at most {MOST_ROWS:,}.")
    return adapted(shipped(), _with_settings(table, trip), outlines)


def adapted(
    model: AirfoilModel, table: pd.DataFrame, outlines: Mapping[str, np.ndarray]
) -> AirfoilModel:
    situation, measured = as_measured(model.xfoil, table, outlines)
    loads = model.tunnel(situation)
    distances = np.abs(loads.standardised(measured))
    if np.isnan(distances).all():
        raise FlowUQError("The polars hold no lift, drag or moment. Fill in cl, cd or cm.")
    for name, distance in zip(COEFFICIENTS, distances, strict=True):
        if np.isfinite(distance).any() and np.nanmedian(distance) > FARTHEST_TYPICAL:
            raise FlowUQError(
                f"The polars' {name} is typically {np.nanmedian(distance):.0f} standard deviations "
                "from what these shapes give in other tunnels. Check that it is a coefficient, "
                "not counts or a force; that alpha is in degrees; and that cm is about c/4."
            )
    airfoil = pd.factorize(table["airfoil"])[0]
    return replace(model, adaptation=Adaptation.fitted(situation, loads, measured, airfoil))


def as_measured(
    level: XfoilLevel, table: pd.DataFrame, outlines: Mapping[str, np.ndarray]
) -> tuple[Situation, np.ndarray]:
    """Each row's situation, and its lift, logarithm of drag and moment, (3, rows), or NaN."""
    table = table.assign(**{name: value for name, value in UNSTATED.items() if name not in table})
    shape, kinds = pd.factorize(pd.MultiIndex.from_frame(table[["airfoil", "flap", "hinge"]]))
    sections = Sections.of([outlines[kind[0]] for kind in kinds], [kind[1:] for kind in kinds])
    names = "alpha", "re", "ncrit", "trip_top", "trip_bottom", "mach"
    flow = Conditions.of(*(table[name] for name in names))
    guided = guide(sections, shape, flow)
    measured = table.reindex(columns=COEFFICIENTS).to_numpy(float, copy=True).T
    measured[1] = np.log(measured[1])
    return Situation.of(guided, flow, level(guided, flow)), measured


def _with_settings(table: pd.DataFrame, trip: Trip) -> pd.DataFrame:
    """Every row with its trips and other settings, each of which the model can take."""
    is_marked = "tripped" in table
    unstated = [name for name in (*UNSTATED, "trip_top", "trip_bottom") if name not in table]
    table = table.assign(**dict.fromkeys(unstated, np.nan)).fillna(UNSTATED)
    places = ["trip_top", "trip_bottom"]
    is_free = (table[places].fillna(1) == 1).all(axis=1)
    wanting = is_free & (table["tripped"] != 0) if is_marked else table[places].isna().all(axis=1)
    if trip is not None:
        if not wanting.any():
            raise FlowUQError("The polars say where each run was tripped. Leave out the trip.")
        table.loc[wanting, places] = trips(trip)
    table[places] = table[places].fillna(1)

    lower = table.get("ncrit_bottom", table["ncrit"]).fillna(table["ncrit"])
    refusals = {
        "is tripped, but not where. Give --trip TOP,BOTTOM, or the columns trip_top and "
        "trip_bottom.": wanting & (is_marked and trip is None),
        "has a different Ncrit on each side. The model takes one.": lower != table["ncrit"],
        "has a control setting, whose meaning is not known. Leave it out.": table["control"] != 0,
    }
    for message, rows in refusals.items():
        if rows.any():
            raise FlowUQError(f"{table['origin'][rows].iloc[0]} {message}")
    if fault := first_fault(**table[["ncrit", "mach", "flap", "hinge", *places]]):
        raise FlowUQError(f"{table['origin'].iloc[fault[0]]}: {fault[1]}")
    return table
