"""Polars with their bands."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flowuq.datamodules.airfoils.polars import COEFFICIENTS
from flowuq.report.pictures import BLUE, GREY, INK, ORANGE, WIDTH, styled


def held_out_figure(table: pd.DataFrame, label: str, most: int) -> Figure:
    """Figure 3 of Pawar et al.: prediction and truth, in a panel for each of `most` polars."""
    polars = list(table.groupby(["airfoil", "re"], sort=False))[:most]
    with styled():
        figure, panels = _row(len(polars))
        for axes, ((airfoil, reynolds), rows) in zip(panels, polars, strict=True):
            _band(axes, rows, "mean", "lower", "upper")
            axes.plot(rows["alpha"], rows["truth"], "o", color=INK, ms=3, label="truth")
            axes.set_title(f"{airfoil}, Re {reynolds:.3g}")
        panels[0].set_ylabel(label)
        panels[0].legend()
    return figure


def polar_figure(polar: pd.DataFrame, title: str) -> Figure:
    """What `flowuq.polar` returned, with a panel for each coefficient."""
    polar, names = polar.sort_values("alpha"), [name for name in COEFFICIENTS if name in polar]
    with styled():
        figure, panels = _row(len(names))
        for axes, name in zip(panels, names, strict=True):
            _band(axes, polar, name, f"{name}_lower", f"{name}_upper")
            if name == "cl":
                axes.plot(polar["alpha"], polar["cl_panel"], ":", color=GREY, label="panel method")
            axes.set_ylabel(name)
        panels[0].set_title(title)
        panels[0].legend()
    return figure


def _row(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(WIDTH, 3.8), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def _band(axes: Axes, rows: pd.DataFrame, mean: str, lower: str, upper: str) -> None:
    axes.fill_between(rows["alpha"], rows[lower], rows[upper], color=BLUE, alpha=0.25, lw=0)
    axes.plot(
        rows["alpha"], rows[mean], color=BLUE, marker="." * (len(rows) == 1), label="predicted"
    )
    if len(outside := rows[rows["outside_training"].astype(bool)]):
        axes.plot(outside["alpha"], outside[mean], "x", color=ORANGE, label="outside training")
    axes.set_xlabel("angle of attack [°]")
