"""Predictions with their bands along one axis: time, lead or a 1-D domain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flowuq.report.pictures import BLUE, INK, SENSOR, panels, run_along, with_units

TRACED = ("truth", "mean", "lower", "upper")


@dataclass(frozen=True, eq=False)
class Trace:
    title: str
    label: str
    values: xr.Dataset
    """`mean`, `lower`, `upper` and, where it is known, `truth`."""
    along: xr.DataArray


def traces(shown: Sequence[Trace]) -> Figure:
    """Each trace, and beside it the same less its mean, where even a narrow band can be seen."""
    figure, grid = _axes_for(shown)
    for pair, trace in zip(grid, shown, strict=True):
        values = {name: trace.values[name].values for name in TRACED if name in trace.values}
        _draw(pair, trace.along.values, values, marks=())
    _add_legend(figure, grid[0, 1])
    return figure


class Profiles:
    """A trace over a 1-D domain, whose axes stay the same from frame to frame.

    Each of `fields` is (frames, places).
    """

    def __init__(
        self, along: xr.DataArray, fields: Mapping[str, np.ndarray], name: str, units: str
    ) -> None:
        self.along, self.fields = along, fields
        self.figure, grid = _axes_for([Trace(name, with_units(name, units), xr.Dataset(), along)])
        self.panels = list(grid[0])
        self.drawn: list[Artist] = []
        for axes, zero in zip(self.panels, (0, fields["mean"]), strict=True):
            values = np.stack([field - zero for field in fields.values()])
            ends = np.nanmin(values), np.nanmax(values)
            axes.update_datalim([(x, y) for x in self.along.values[[0, -1]] for y in ends])
            axes.autoscale()
            axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())

    def show(self, frame: int, marks: pd.DataFrame) -> list[Artist]:
        """Gives the artists that changed. `marks` has a column for the axis."""
        for artist in self.drawn:
            artist.remove()
        values = {name: field[frame] for name, field in self.fields.items()}
        self.drawn = _draw(self.panels, self.along.values, values, marks[self.along.name].tolist())
        if not self.figure.legends:
            _add_legend(self.figure, self.panels[1])
        return self.drawn


def _axes_for(shown: Sequence[Trace]) -> tuple[Figure, np.ndarray]:
    figure, grid = panels(len(shown), 2, height=2.4 if len(shown) == 1 else 2.0)
    for (whole, close), trace in zip(grid, shown, strict=True):
        whole.set(title=trace.title, ylabel=trace.label)
        close.set(title="Less the mean")
        for axes in whole, close:
            run_along(axes, trace.along)
            axes.yaxis.get_offset_text().set(ha="right", x=-0.015)  # clear of the title
    return figure, grid


def _add_legend(figure: Figure, axes: Axes) -> None:
    legend = axes.get_legend_handles_labels()
    figure.legend(*legend, loc="upper right", ncols=4, borderaxespad=0.3, columnspacing=1)


def _draw(
    pair: Sequence[Axes], x: np.ndarray, values: Mapping[str, np.ndarray], marks: Sequence[float]
) -> list[Artist]:
    drawn: list[Artist] = []
    for axes, zero in zip(pair, (0, values["mean"]), strict=True):
        mean, lower, upper = (values[name] - zero for name in ("mean", "lower", "upper"))
        band: dict[str, Any] = {"color": BLUE, "alpha": 0.25, "label": "band"}
        if len(x) == 1:
            drawn.append(axes.vlines(x, lower, upper, lw=8, **band))
        else:
            drawn.append(axes.fill_between(x, lower, upper, lw=0, **band))
        drawn += axes.plot(x, mean, color=BLUE, marker="_" if len(x) == 1 else "", label="mean")
        if "truth" in values:
            size = 5 if len(x) <= 30 else 2.5
            drawn += axes.plot(x, values["truth"] - zero, ".", color=INK, ms=size, label="truth")
        if len(marks):
            foot, place = np.zeros(len(marks)), axes.get_xaxis_transform()
            drawn += axes.plot(marks, foot, transform=place, label="sensor", **SENSOR)
    return drawn
