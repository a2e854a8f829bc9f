"""Scores against each swept key, with their spread over seeds."""

import math
from collections.abc import Iterator
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from flowuq.report.diagnostics import calibration_axes
from flowuq.report.finished import FinishedRun
from flowuq.report.page import cell
from flowuq.report.pictures import GREY, Picture, panels

SCORES = ("rel_l2_fluct", "crps", "coverage_95")
CHOICES = ("experiment", "dataset", "task", "model")
MOST_KEYS = 8
MOST_LINES = 20
MOST_TICKS = 8
LABEL_LENGTH = 24
# Values that span more than this ratio get a logarithmic axis.
LOG_SPAN = 20
PLOT_HEIGHT, LEGEND_LINE = 3.0, 0.19  # inches

Groups = dict[str, pd.DataFrame]


def comparison_pictures(runs: pd.DataFrame, keys: list[str]) -> Iterator[Picture]:
    """`runs` has a row for each finished run: its `folder`, `keys` and metrics."""
    scored = runs.dropna(axis=1, how="all")
    scores = [name for name in SCORES if name in scored]
    scores = scores or [f"val_{name}" for name in SCORES if f"val_{name}" in scored]
    if not scores:
        return
    settings = _free(runs, [key for key in keys if key != "seed"])
    plotted = [key for key in settings or keys if runs[key].nunique() > 1]
    for number, key in enumerate(plotted[:MOST_KEYS], 1):
        others = [other for other in settings if other != key]
        # In a search no two runs share the other keys' values, so there is nothing to join.
        is_search = bool(others) and not runs.drop_duplicates(settings).duplicated(others).any()
        groups, complete = _groups(runs, [k for k in others if k in CHOICES or not is_search])
        complete &= not is_search
        figure, row = _figure(len(scores), groups)
        for axes, score in zip(row, scores, strict=True):
            _against(axes, runs[key], groups, score, joined=complete)
        spread = "the mean over seeds, and their least to greatest" if complete else "a dot a run"
        yield Picture.of(f"against_{number}", f"Against {key}: {spread}", figure)

    groups, _ = _groups(runs, [key for key in settings if key in CHOICES] or settings)
    figure, (time, calibration) = _figure(2, groups)
    calibration_axes(calibration)
    for number, group in enumerate(groups.values()):
        time.plot(group["train_seconds"], group[scores[0]], ls="", **_look(number))
        for folder in filter(lambda folder: (folder / "details.json").is_file(), group["folder"]):
            if curve := FinishedRun(folder).details.get("calibration_curve"):
                colour = _look(number)["color"]
                calibration.plot(curve["nominal"], curve["observed"], color=colour, lw=0.9)
    time.set(xlabel="train_seconds", ylabel=scores[0])
    _logarithmic_if_wide(time, "x", runs["train_seconds"])
    _logarithmic_if_wide(time, "y", runs[scores[0]])
    yield Picture.of("overview", "Error against training time, and calibration curves", figure)


def _free(runs: pd.DataFrame, keys: list[str]) -> list[str]:
    """The keys that vary, less those that only follow a choice, such as a dataset's own split."""
    free: list[str] = []
    for key in sorted(keys, key=lambda key: key not in CHOICES):
        chosen = [each for each in free if each in CHOICES]
        combinations = len(runs.drop_duplicates(chosen)) if chosen else 1
        if len(runs.drop_duplicates([*chosen, key])) > combinations:
            free.append(key)
    return free


def _groups(runs: pd.DataFrame, keys: list[str]) -> tuple[Groups, bool]:
    """Runs by their values of `keys`; by fewer keys if those make too many. Says if all served."""
    if not keys:
        return {"": runs}, True
    grouped = runs.groupby(keys, dropna=False, sort=False)
    if grouped.ngroups > MOST_LINES:
        finest = max(keys, key=lambda key: runs[key].nunique())
        return _groups(runs, [key for key in keys if key != finest])[0], False
    return {
        ", ".join(f"{k}={_short(v, 60)}" for k, v in zip(keys, values, strict=True) if cell(v))
        or "the rest": group
        for values, group in grouped
    }, True


def _short(value: Any, length: int = LABEL_LENGTH) -> str:
    """Keeps the end, which is what tells paths apart."""
    text = cell(value)
    return text if len(text) <= length else f"…{text[1 - length :]}"


def _look(number: int) -> dict[str, Any]:
    return {"color": mpl.colormaps["tab10"](number % 10), "marker": "os"[number // 10], "ms": 4.5}


def _figure(count: int, groups: Groups) -> tuple[Figure, list[Axes]]:
    """A row of charts above the legend that they share."""
    columns = int(np.clip(150 // (max(map(len, groups)) + 8), 1, 5))
    legend = math.ceil(len(groups) / columns) * LEGEND_LINE + 0.1 if len(groups) > 1 else 0
    figure, grid = panels(1, count, PLOT_HEIGHT, footer=legend + 0.15)
    if legend:
        handles = [Line2D([], [], **_look(number)) for number in range(len(groups))]
        figure.legend(handles, list(groups), loc="lower center", ncols=columns)
    return figure, list(grid[0])


def _against(axes: Axes, values: pd.Series, groups: Groups, score: str, joined: bool) -> None:
    is_number = pd.api.types.is_numeric_dtype(values)
    places, names = (values, values.dropna().unique()) if is_number else pd.factorize(values)
    places = pd.Series(places, values.index).where(values.notna())
    for number, group in enumerate(groups.values()):
        # Side by side in each category, so that their bars do not hide each other.
        shift = 0 if is_number else 0.4 * ((number + 0.5) / len(groups) - 0.5)
        x = places[group.index] + shift
        if not joined:
            axes.plot(x, group[score], ls="", **_look(number))
            continue
        seeds = group[score].groupby(x).agg(["mean", "min", "max"])
        axes.plot(seeds.index, seeds["mean"], ls="-" if is_number else "", **_look(number))
        axes.vlines(seeds.index, seeds["min"], seeds["max"], color=_look(number)["color"], lw=1.2)
    if not is_number:
        labels = [_short(name) for name in names]
        slanted = sum(map(len, labels)) > 36
        axes.set_xticks(range(len(names)), labels, rotation=12 * slanted, size=9 - 2 * slanted)
        axes.set_xlim(-0.5, len(names) - 0.5)
    else:
        _logarithmic_if_wide(axes, "x", values)
        if len(names) <= MOST_TICKS and (joined or values.dtype.kind == "i"):
            axes.set_xticks(names, [cell(name) for name in names])
    if score == "coverage_95":
        axes.axhline(0.95, ls="--", color=GREY, lw=0.9)
    else:
        _logarithmic_if_wide(axes, "y", pd.concat(groups.values())[score])
    axes.set(xlabel=str(values.name), ylabel=score)


def _logarithmic_if_wide(axes: Axes, direction: str, values: pd.Series) -> None:
    if 0 < LOG_SPAN * values.min() < values.max():
        axes.set(**{f"{direction}scale": "log"})
        steps = (1, 3) if values.max() < 1000 * values.min() else (1,)
        getattr(axes, f"{direction}axis").set(
            major_locator=LogLocator(subs=steps),
            major_formatter=FuncFormatter(lambda value, _: f"{value:g}"),
            minor_locator=NullLocator(),
        )
