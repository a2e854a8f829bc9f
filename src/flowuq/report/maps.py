"""Truth, mean, their anomalies, standard deviation and error over a plane."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.tri import Triangulation

from flowuq.datamodules.coordinates import compass
from flowuq.report.pictures import INK, SENSOR, WIDTH, labelled, with_units
from flowuq.report.sections import Section

MASKED = "#d5d9de"
# Past this ratio of sides a true-to-scale map is too thin to read.
MOST_ELONGATED = 15
TALLEST = 3.4  # inches
# Colours span this share of the values, so that a few extremes do not wash out the rest.
SHOWN = 0.99
ENDS = {(False, False): "neither", (True, False): "min", (False, True): "max", (True, True): "both"}
FEWEST_TO_TRIANGULATE = 100
# A triangle this many times longer than those at its corners bridges a hole.
BRIDGE = 5

Painter = Callable[..., Any]


def maps(
    section: Section, name: str, units: str, sensors: pd.DataFrame, body: np.ndarray | None
) -> Figure:
    """`sensors` has a column for each axis, and `body` is (vertices, 2) as (x, y)."""
    values = section.values
    across, up = (values[axis] for axis in section.axes)
    seam = _seam(across)
    x, y = seam(across.values.astype(float)), up.values.astype(float)
    if section.is_grid:
        values = values.transpose(up.name, across.name)
        paint, limits = _grid_painter(x, y)
    else:
        paint, limits = _point_painter(x, y, is_slab=bool(section.cut))
    truth, mean, std = (values[field].values.astype(float) for field in ("truth", "mean", "std"))
    field_colours = _field_colours(np.stack([truth, mean]))
    reference = values["reference"].values
    anomaly_colours = "RdBu_r", -(top := _reach(truth - reference)), top
    layers = {
        f"True {name}": (truth, field_colours),
        "Predicted mean": (mean, field_colours),
        "True anomaly": (truth - reference, anomaly_colours),
        "Predicted anomaly": (mean - reference, anomaly_colours),
        "Predicted standard deviation": (std, ("BuPu", 0.0, _reach(std))),
        "Error: mean − truth": (mean - truth, ("PuOr_r", -(top := _reach(mean - truth)), top)),
    }

    ratio = float(np.ptp(limits[1]) / np.ptp(limits[0]))
    to_scale = _same_kind(across, up) and 1 / MOST_ELONGATED <= ratio <= MOST_ELONGATED
    figure, frames = _frames(ratio if to_scale else 0.4)
    for (axes, bar), (title, (layer, colours)) in zip(frames, layers.items(), strict=True):
        cmap, low, high = colours
        painted = paint(axes, layer, cmap=cmap, vmin=low, vmax=high)
        ends = ENDS[bool((layer < low).any()), bool((layer > high).any())]
        figure.colorbar(painted, bar, ticks=MaxNLocator(4), extend=ends).outline.set_visible(False)
        bar.yaxis.set_offset_position("left")
        if body is not None and not section.cut:
            axes.fill(*body.T, facecolor="#59636e", edgecolor=INK, linewidth=0.6)
        marks = seam(sensors[across.name].to_numpy(float)), sensors[up.name].to_numpy(float)
        axes.plot(*marks, **SENSOR)
        axes.set(xlim=limits[0], ylim=limits[1], facecolor=MASKED)
        axes.set(xlabel=labelled(across) + ("" if to_scale else ", not to scale"))
        axes.set(ylabel=labelled(up), title=with_units(title, units))
        axes.locator_params(axis="x", nbins=6 if ratio < 0.8 else 3)
        axes.locator_params(axis="y", nbins=4 if ratio > 0.2 else 2)
    return figure


def _frames(ratio: float) -> tuple[Figure, list[tuple[Axes, Axes]]]:
    """Six axes of height / width `ratio`, each with one for its colour bar."""
    left, gap, bar, right, above, below = 0.65, 0.08, 0.11, 0.66, 0.35, 0.48
    columns = 1 if ratio < 0.17 else 2 if ratio < 1.8 else 3
    cell = WIDTH / columns
    across = min(cell - left - gap - bar - right, TALLEST / ratio)
    down = across * ratio
    height = (above + down + below) * (6 // columns)
    figure = Figure(figsize=(WIDTH, height))

    def add(x: float, y: float, width: float) -> Axes:
        return figure.add_axes((x / WIDTH, y / height, width / WIDTH, down / height))

    frames = []
    for place in range(6):
        # Each pair stays together: side by side, or one above the other.
        row, column = divmod(place, 2)[::-1] if columns == 3 else divmod(place, columns)
        x, y = column * cell + left, height - (row + 1) * (above + down + below) + below
        frames.append((add(x, y, across), add(x + across + gap, y, bar)))
    return figure, frames


def _same_kind(across: xr.DataArray, up: xr.DataArray) -> bool:
    """Whether a step along one axis can be compared with a step along the other."""
    if compass(across) or compass(up):
        return bool(compass(across) and compass(up))
    return len({axis.attrs.get("units") for axis in (across, up)} - {None, ""}) < 2


def _seam(coordinate: xr.DataArray) -> Callable[[np.ndarray], np.ndarray]:
    """Joins a region of the globe that the longitudes' own seam splits in two."""
    degrees = np.unique(coordinate.values).astype(float)
    gaps = np.diff(degrees)
    if compass(coordinate) != "lon" or gaps.max() < 5 * max(np.median(gaps), 360 - np.ptp(degrees)):
        return lambda x: x
    middle = degrees[gaps.argmax()] + gaps.max() / 2
    return lambda x: np.where(x > middle, x - 360, x)


def _reach(values: np.ndarray) -> float:
    size = np.abs(values[np.isfinite(values)])
    return float(np.quantile(size, SHOWN) or size.max() or 1) if size.size else 1.0


def _field_colours(values: np.ndarray) -> tuple[str, float, float]:
    """Diverging about zero for a field of both signs, else sequential."""
    low, high = np.nanquantile(values, [(1 - SHOWN) / 2, (1 + SHOWN) / 2])
    if low < 0 < high and min(-low, high) > 0.2 * max(-low, high):
        # Wall vorticity, for one, is far stronger than the wake that matters.
        top = min(_reach(values), 3 * float(np.nanstd(values)))
        return "RdBu_r", -top, top
    return (
        ("viridis", low, high) if low < high else ("viridis", np.nanmin(values), np.nanmax(values))
    )


def _grid_painter(x: np.ndarray, y: np.ndarray) -> tuple[Painter, np.ndarray]:
    columns, rows = x.argsort(), y.argsort()
    edges = _edges(x[columns]), _edges(y[rows])

    def paint(axes: Axes, values: np.ndarray, **colours: Any) -> Any:
        return axes.pcolorfast(*edges, values[np.ix_(rows, columns)], **colours)

    return paint, np.array([each[[0, -1]] for each in edges])


def _edges(centres: np.ndarray) -> np.ndarray:
    padded = np.pad(centres, 1, mode="reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2


def _point_painter(x: np.ndarray, y: np.ndarray, is_slab: bool) -> tuple[Painter, np.ndarray]:
    limits = np.array([[x.min(), x.max()], [y.min(), y.max()]])
    spans = np.ptp(limits, axis=1, keepdims=True)
    if is_slab or len(x) < FEWEST_TO_TRIANGULATE or abs(np.corrcoef(x, y)[0, 1]) > 0.999:
        size = np.clip(30_000 / len(x), 3, 80)

        def scatter(axes: Axes, values: np.ndarray, **colours: Any) -> Any:
            return axes.scatter(x, y, size, values, linewidths=0, **colours)

        return scatter, limits + np.where(spans, spans, 1) * [-0.04, 0.04]

    triangles = Triangulation(x, y).triangles
    corners = np.stack([x, y], axis=1)[triangles]
    longest = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(1)
    local = np.full(len(x), np.inf)
    np.minimum.at(local, triangles, longest[:, None])
    triangles = triangles[longest <= BRIDGE * local[triangles].max(1)]

    def shade(axes: Axes, values: np.ndarray, **colours: Any) -> Any:
        mesh = Triangulation(x, y, triangles, mask=np.isnan(values)[triangles].any(1))
        return axes.tripcolor(mesh, np.nan_to_num(values), shading="gouraud", **colours)

    return shade, limits
