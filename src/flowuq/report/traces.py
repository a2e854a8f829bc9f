"""Predictions with their bands along one axis: time, lead or a 1-D domain."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flowuq.report.pictures import BLUE, INK, SENSOR, panels, run_along


@dataclass(frozen=True, eq=False)
class Trace:
    title: str
    label: str
    values: xr.Dataset
    """`truth`, `mean`, `lower` and `upper`."""
    along: xr.DataArray
    marks: Sequence[float] = ()
    """Where sensors lie on the axis."""


def traces(shown: Sequence[Trace]) -> Figure:
    """Each trace, and beside it the same less its mean, where even a narrow band can be seen."""
    figure, grid = panels(len(shown), 2, height=2.4 if len(shown) == 1 else 2.0)
    for (whole, close), trace in zip(grid, shown, strict=True):
        _band(whole, trace, 0.0)
        _band(close, trace, trace.values["mean"].values)
        whole.set(title=trace.title, ylabel=trace.label)
        close.set(title="Less the mean")
    legend = grid[0, 1].get_legend_handles_labels()
    figure.legend(*legend, loc="upper right", ncols=4, borderaxespad=0.3, columnspacing=1)
    return figure


def _band(axes: Axes, trace: Trace, zero: np.ndarray | float) -> None:
    x = run_along(axes, trace.along)
    truth, mean, lower, upper = (
        trace.values[name].values - zero for name in ("truth", "mean", "lower", "upper")
    )
    axes.yaxis.get_offset_text().set(ha="right", x=-0.015)  # clear of the title
    few = len(x) <= 30
    if len(x) == 1:
        axes.vlines(x, lower, upper, color=BLUE, alpha=0.25, lw=8, label="95% band")
    else:
        axes.fill_between(x, lower, upper, color=BLUE, alpha=0.25, lw=0, label="95% band")
    axes.plot(x, mean, color=BLUE, marker="_" if len(x) == 1 else "", label="mean")
    axes.plot(x, truth, ".", color=INK, ms=5 if few else 2.5, label="truth")
    if len(trace.marks):
        foot = np.zeros(len(trace.marks))
        axes.plot(trace.marks, foot, transform=axes.get_xaxis_transform(), label="sensor", **SENSOR)
