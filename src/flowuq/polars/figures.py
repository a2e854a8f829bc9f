"""Polars with their bands."""

from itertools import cycle

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flowuq.datamodules.airfoils.polars import COEFFICIENTS
from flowuq.report.pictures import BLUE, GREY, INK, ORANGE, WIDTH, styled

ANGLE = "angle of attack [°]"
COLOURS = (BLUE, "#2e8b57", "#8e44ad", "#b5892b", "#c2385a", "#1aa5b0", INK, GREY)


def held_out_figure(table: pd.DataFrame, label: str, most: int) -> Figure:
    """Figure 3 of Pawar et al.: prediction and truth, in a panel for each of `most` polars."""
    polars = list(table.groupby(["airfoil", "re"], sort=False))[:most]
    with styled():
        figure, panels = _panels(len(polars), 1)
        for axes, ((airfoil, reynolds), rows) in zip(panels, polars, strict=True):
            _polar(axes, rows, ("mean", "lower", "upper"), BLUE, "predicted")
            axes.plot(rows["alpha"], rows["truth"], "o", color=INK, ms=3, label="truth")
            axes.set_title(f"{airfoil}, Re {reynolds:.3g}")
        panels[0].set_ylabel(label)
        panels[0].legend()
    return figure


def polar_figure(polar: pd.DataFrame, pressures: pd.DataFrame | None, title: str) -> Figure:
    """What `flowuq.polar` returned, and its pressures for a few of its cases."""
    names = [name for name in COEFFICIENTS if name in polar]
    with styled():
        figure, panels = _panels(len(names), 1 if pressures is None else 2)
        curves = _curves(polar.sort_values("alpha", kind="stable"), "airfoil", "re")
        for (label, rows), colour in zip(curves, cycle(COLOURS)):
            for axes, name in zip(panels, names, strict=False):
                _polar(axes, rows, (name, f"{name}_lower", f"{name}_upper"), colour, label)
                axes.set_ylabel(name)
            if "cl" in names:
                panel = "panel method" if len(curves) == 1 else None
                panels[0].plot(rows["alpha"], rows["cl_panel"], ":", color=GREY, label=panel)
            if pressures is not None:
                _transition(panels[3], rows, colour)
        if pressures is not None:
            _pressures(panels[4], pressures)
        figure.suptitle(_text(title))
        _legend(panels[0])
    return figure


def _panels(columns: int, rows: int) -> tuple[Figure, list[Axes]]:
    """A second row has one panel, and one as wide as the rest."""
    figure = Figure(figsize=(WIDTH, 3.8 * rows), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    cells = [grid[0, column] for column in range(columns)]
    cells += [grid[1, 0], grid[1, 1:]] if rows == 2 else []
    return figure, [figure.add_subplot(cell) for cell in cells]


def _curves(table: pd.DataFrame, *keys: str) -> list[tuple[str, pd.DataFrame]]:
    """The rows of each curve, labelled by those of `keys` that the table has."""
    if not (present := [key for key in keys if key in table]):
        return [("predicted", table)]
    forms = {"airfoil": "{}", "re": "Re {:.3g}", "alpha": "{:g}°"}
    return [
        (_text(", ".join(forms[key].format(rows[key].iloc[0]) for key in present)), rows)
        for _, rows in table.groupby(present, sort=False)
    ]


def _band(
    axes: Axes, x: pd.Series, band: pd.DataFrame, colour: str, label: str, style: str = "-"
) -> None:
    """`band` has the mean and the interval's ends."""
    mean, lower, upper = band.to_numpy().T
    axes.fill_between(x, lower, upper, color=colour, alpha=0.25, lw=0)
    axes.plot(x, mean, style, color=colour, marker="." * (len(x) == 1), label=label)


def _polar(axes: Axes, rows: pd.DataFrame, band: tuple[str, ...], colour: str, label: str) -> None:
    _band(axes, rows["alpha"], rows[list(band)], colour, label)
    if len(outside := rows[rows["outside_training"].astype(bool)]):
        axes.plot(outside["alpha"], outside[band[0]], "x", color=ORANGE, label="outside training")
    axes.set_xlabel(ANGLE)


def _transition(axes: Axes, rows: pd.DataFrame, colour: str) -> None:
    for side, style in ("top", "-"), ("bottom", "--"):
        band = rows[[f"xtr_{side}{end}" for end in ("", "_lower", "_upper")]]
        _band(axes, rows["alpha"], band, colour, side, style)
    axes.set(xlabel=ANGLE, ylabel="transition, x / c", ylim=(-0.02, 1.02))
    _legend(axes)


def _pressures(axes: Axes, table: pd.DataFrame) -> None:
    curves = _curves(table, "airfoil", "re", "alpha")
    for (label, rows), colour in zip(curves, cycle(COLOURS)):
        for side, style in ("upper", "-"), ("lower", "--"):
            points = rows[rows["side"] == side]
            band = points[["cp", "cp_lower", "cp_upper"]]
            _band(axes, points["x"], band, colour, label if side == "upper" else "", style)
    axes.set(xlabel="x / c", ylabel="cp")
    axes.invert_yaxis()
    _legend(axes)


def _legend(axes: Axes) -> None:
    handles, labels = axes.get_legend_handles_labels()
    once = dict(zip(labels[::-1], handles[::-1], strict=True))
    labels = list(dict.fromkeys(labels))
    axes.legend([once[label] for label in labels], labels)


def _text(words: str) -> str:
    return words.replace("$", r"\$")  # which would start mathematics
