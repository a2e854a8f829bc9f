"""What users ask quantities of: maps of weights, masks of regions, and tables of points."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from flowuq.datamodules import sensors
from flowuq.datamodules.interpolation import Interpolator
from flowuq.datamodules.layout import Layout
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.maps import MapPlacer, MapsLike, each_variable, read_maps
from flowuq.errors import FlowUQError

PointsLike: TypeAlias = str | Path | pd.DataFrame | Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Quantity:
    """Σ weights · field[columns]."""

    name: str
    columns: np.ndarray
    weights: np.ndarray


def read_quantities(
    layout: Layout, weights: MapsLike | None, regions: MapsLike | None, points: PointsLike | None
) -> list[Quantity]:
    found = [
        *(() if weights is None else _of_maps(weights, layout, are_regions=False)),
        *(() if regions is None else _of_maps(regions, layout, are_regions=True)),
        *(() if points is None else _at_points(points, layout)),
    ]
    if not found:
        raise FlowUQError("No quantity is asked for. Give weights, regions or points.")
    names = pd.Index([each.name for each in found])
    if names.has_duplicates:
        raise FlowUQError(f"Two quantities are named {names[names.duplicated()][0]}. Rename one.")
    return found


def _of_maps(source: MapsLike, layout: Layout, are_regions: bool) -> Iterator[Quantity]:
    kind = "regions" if are_regions else "weights"
    origin = str(source) if isinstance(source, str | Path) else kind
    placer = MapPlacer(layout, any_grid=are_regions)
    for name, array in read_maps(source, layout, origin, kind):
        where = f"{origin}: {name}"
        for label, values in placer.by_column(array, name, where):
            columns = np.flatnonzero(values)
            if not len(columns):
                raise FlowUQError(
                    f"{where} is zero or missing at every valid point. Check its coordinates."
                )
            own = values[columns]
            yield Quantity(
                label, columns, _mean(own, layout.areas[columns], where) if are_regions else own
            )


def _mean(mask: np.ndarray, areas: np.ndarray, where: str) -> np.ndarray:
    """The weights of an area mean. Values below one are the shares of cells that lie inside."""
    if np.ptp(mask) and not 0 < mask.min() <= mask.max() <= 1 + 1e-6:
        raise FlowUQError(
            f"{where} has values from {mask.min():g} to {mask.max():g}, so it is not the mask of "
            "one region. Give each region a variable of its own, with 1 inside and 0 outside."
        )
    weights = mask * areas.clip(min=1e-12)
    return weights / weights.sum()


def _at_points(source: PointsLike, layout: Layout) -> Iterator[Quantity]:
    if isinstance(source, str | Path):
        origin, table = str(source), sensors.read_places(Path(source), layout)
    else:
        origin = "points"
        try:
            table = pd.DataFrame(source)
        except (TypeError, ValueError):
            table = pd.DataFrame()
    table = tables.without_totals(table, origin)
    if table.empty:
        raise FlowUQError(
            f"{origin} lists no points. Give a table with {tables.listed(layout.axes)}."
        )
    positions, names, variables = sensors.listed_places(table, layout, origin)
    asked = [
        (row, f"{names[row] or f'p{row}'}{suffix}", index)
        for row, variable in enumerate(variables)
        for suffix, index in (
            [("", sensors.variable_named(layout, variable, tables.row_name(table, row, origin)))]
            if variable
            else each_variable(layout)
        )
    ]
    rows, labels, indices = zip(*asked, strict=True)
    stencils = Interpolator(layout)(positions[list(rows)], np.array(indices))
    for row, label, columns, weights in zip(rows, labels, *stencils, strict=True):
        if not weights.any():
            raise FlowUQError(
                f"{tables.row_name(table, row, origin)}: {label} is outside the domain, or in a "
                "masked region. Check its coordinates and their units."
            )
        yield Quantity(label, columns[weights > 0], weights[weights > 0])
