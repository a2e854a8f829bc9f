"""Chooses what to show of predictions.nc, and reads no more than that."""

from collections.abc import Iterator
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from flowuq.report.finished import FinishedRun
from flowuq.report.maps import maps
from flowuq.report.pictures import Picture, with_units
from flowuq.report.sections import FIELDS, Section, sections
from flowuq.report.traces import Trace, traces

MOST_VARIABLES = 8
MOST_ROWS = 300
MOST_MODES = 3


def prediction_pictures(run: FinishedRun, predictions: xr.Dataset) -> Iterator[Picture]:
    """Maps of the test row with the median error, and traces through it."""
    rows, steps = str(predictions["mean"].dims[0]), run.details["steps"]
    reference = xr.load_dataset(
        run.folder / "anomaly_reference.nc", engine="netcdf4", decode_times=False
    )["reference"]
    row, predictions = int(reference.attrs["row"]), predictions.assign(reference=reference.variable)
    instant = {rows: row, steps: -1} if steps else {rows: row}
    first = max(0, min(row - MOST_ROWS // 2, predictions.sizes[rows] - MOST_ROWS))
    stretch: dict[str, Any] = {rows: row if steps else slice(first, first + MOST_ROWS)}
    when = _spelled({dim: predictions[dim].values[at] for dim, at in instant.items()})
    whose = f" for {_spelled({rows: predictions[rows].values[row]})}" if steps else ""

    shown, drawn = [], 0
    names, every_units = run.details["variables"], run.details["units"]
    for number, name in enumerate(names[:MOST_VARIABLES]):
        own = predictions[FIELDS].isel(variable=number, missing_dims="ignore")
        label = with_units(name, every_units[number])
        cuts = list(sections(own.isel(instant, drop=True), run.details["axes"]))
        for section in cuts:
            if section.axes:
                drawn += 1
                title = f"{name} at {when}, a test row of median error"
                yield _field(run, section, number, row, f"field_{drawn}", title)
        points = _points(cuts[0], 2 if len(names) == 1 else 1) if cuts else {}
        for kind, point in points.items():
            values = own.isel(stretch | point).load()
            where = _spelled({axis: values[axis].values[()] for axis in run.details["axes"]})
            shown.append(Trace(where + kind, label, values, values[steps or rows]))
    if shown:
        yield Picture.of("traces", f"Traces with their bands{whose}", traces(shown))
    if "coefficient_truth" in predictions:
        figure = traces(_coefficients(predictions.isel(stretch), steps or rows))
        yield Picture.of("coefficients", f"The leading POD coefficients{whose}", figure)


def _field(
    run: FinishedRun, section: Section, variable: int, row: int, key: str, title: str
) -> Picture:
    name, units = run.details["variables"][variable], run.details["units"][variable]
    if section.cut:
        title += f", in the plane {_spelled(section.cut)}"
    marked = {"sensors": run.sensors, "this row's observations": run.observed_at(row)}
    marked = {kind: table for kind, table in marked.items() if len(table)}
    dots = pd.concat(marked.values()) if marked else run.sensors
    if marked:
        title += f". Yellow dots are {' and '.join(marked)}"
        title += ", projected onto it" * bool(section.cut)
    if len(section.axes) == 2:
        title += f". Anomalies are from the {section.values['reference'].attrs['long_name']}"
        body = run.details["body"] and np.array(run.details["body"])
        return Picture.of(key, title, maps(section, name, units, dots, body))
    (axis,) = section.axes
    _, order = np.unique(section.values[axis].values, return_index=True)
    line = section.values.isel({section.values[axis].dims[0]: order})
    profile = Trace(name, with_units(name, units), line, line[axis], dots[axis].tolist())
    return Picture.of(key, title, traces([profile]))


def _points(section: Section, count: int) -> dict[str, dict[str, int]]:
    """Places in the file: where the band is widest, then where it is of the median width."""
    std = section.values["std"]
    order = std.values.ravel().argsort()[: int(std.notnull().sum())]
    chosen = {", the widest band": order[-1], ", a typical band": order[len(order) // 2]}
    if len(order) == 1:
        chosen = {"": order[0]}
    index = {dim: at.variable.set_dims(std.sizes).values for dim, at in section.index.items()}
    return {
        kind: {dim: int(at.flat[place]) for dim, at in index.items()}
        for kind, place in list(chosen.items())[:count]
    }


def _coefficients(predictions: xr.Dataset, along: str) -> list[Trace]:
    shown = []
    for mode in range(min(MOST_MODES, predictions.sizes["mode"])):
        truth, mean, std = (
            predictions[f"coefficient_{name}"].isel(mode=mode).load()
            for name in ("truth", "mean", "std")
        )
        half = NormalDist().inv_cdf(0.975) * std
        bands = {"truth": truth, "mean": mean, "lower": mean - half, "upper": mean + half}
        shown.append(Trace(f"Mode {mode + 1}", "coefficient", xr.Dataset(bands), truth[along]))
    return shown


def _spelled(place: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, np.datetime64):
            return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
        return f"{value:.5g}" if isinstance(value, float | np.floating) else str(value)

    return ", ".join(f"{name} = {text(value)}" for name, value in place.items())
