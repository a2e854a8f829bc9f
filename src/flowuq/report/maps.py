"""Truth, mean, their anomalies, standard deviation and error over a plane."""

from collections.abc import Callable, Mapping

import matplotlib as mpl
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from flowuq.datamodules.coordinates import compass
from flowuq.report.pictures import DPI, INK, SENSOR, WIDTH, labelled, pixel_box, with_units
from flowuq.report.raster import Plane
from flowuq.report.sections import Section

MASKED = "#d5d9de"
# Past this ratio of sides a true-to-scale map is too thin to read.
MOST_ELONGATED = 15
TALLEST = 3.4  # inches
# Colours span this share of the values, so that a few extremes do not wash out the rest.
SHOWN = 0.99
MOST_SAMPLED = 50_000
ENDS = {(False, False): "neither", (True, False): "min", (False, True): "max", (True, True): "both"}

Colours = tuple[str, float, float]
"""A colour map, and the values at its ends."""


class _Pixels(Artist):
    """An image that already has the figure's resolution, and so needs no resampling."""

    zorder = -1

    def __init__(self, left: int, bottom: int) -> None:
        super().__init__()
        self.corner = left, bottom
        self.colours = np.zeros((1, 1, 4), np.uint8)
        """(height, width, RGBA), from the bottom row up."""

    def draw(self, renderer: RendererBase) -> None:
        if self.get_visible():
            renderer.draw_image(renderer.new_gc(), *self.corner, self.colours)


class Maps:
    """A figure of maps, whose axes and colours stay the same from frame to frame.

    Each of `fields` is (frames, *section). `body` is (vertices, 2) as (x, y).
    """

    def __init__(
        self,
        section: Section,
        fields: Mapping[str, np.ndarray],
        name: str,
        units: str,
        body: np.ndarray | None,
    ) -> None:
        across, up = (section.values[axis] for axis in section.axes)
        self.names, self.seam = section.axes, _seam(across)
        x, y = self.seam(across.values.astype(float)), up.values.astype(float)
        plane = Plane(x, y, section.is_grid, is_slab=bool(section.cut))
        limits, layers = plane.limits, _layers(fields, name)
        ratio = float(np.ptp(limits[1]) / np.ptp(limits[0]))
        to_scale = _same_kind(across, up) and 1 / MOST_ELONGATED <= ratio <= MOST_ELONGATED
        self.figure, frames = _frames(len(layers), ratio if to_scale else 0.4)
        self.panels = [axes for axes, _ in frames]
        self.raster = plane.raster(*pixel_box(self.panels[0])[2:])
        self.layers = []
        for (axes, bar), (title, (layer, colours)) in zip(frames, layers.items(), strict=True):
            cmap, low, high = colours
            scale = ScalarMappable(
                Normalize(low, high), mpl.colormaps[cmap].with_extremes(bad=MASKED)
            )
            ends = ENDS[bool((layer < low).any()), bool((layer > high).any())]
            legend = self.figure.colorbar(scale, bar, ticks=MaxNLocator(4), extend=ends)
            legend.outline.set_visible(False)
            bar.yaxis.set_offset_position("left")
            axes.set(xlim=limits[0], ylim=limits[1], facecolor="none")
            axes.set(xlabel=labelled(across) + ("" if to_scale else ", not to scale"))
            axes.set(ylabel=labelled(up), title=with_units(title, units))
            axes.locator_params(axis="x", nbins=6 if ratio < 0.8 and len(layers) != 3 else 3)
            axes.locator_params(axis="y", nbins=4 if ratio > 0.2 else 2)
            self.figure.add_artist(image := _Pixels(*pixel_box(axes)[:2]))
            # The bar has widened the range of a constant field.
            shading = scale.cmap, *scale.get_clim()
            outline = () if body is None or section.cut else body.T
            solid = axes.fill(*outline, facecolor="#59636e", edgecolor=INK, linewidth=0.6)
            self.layers.append((layer, shading, image, solid, axes.plot([], [], **SENSOR)[0]))

    def show(self, frame: int, marks: pd.DataFrame) -> list[Artist]:
        """Gives the artists that changed, from the back. `marks` has a column for each axis."""
        x, y = (marks[axis].to_numpy(float) for axis in self.names)
        changed: list[Artist] = []
        for layer, (cmap, low, high), image, solid, dots in self.layers:
            shares = (self.raster(layer[frame]) - low) / (high - low)
            image.colours = cmap(shares, bytes=True)
            dots.set_data(self.seam(x), y)
            changed += image, *solid, dots
        return changed


def _layers(fields: Mapping[str, np.ndarray], name: str) -> dict[str, tuple[np.ndarray, Colours]]:
    """The panels that `fields` allow, by title."""
    mean, truth, layers = fields["mean"], fields.get("truth"), {}
    colours = _field_colours(_sample(mean if truth is None else np.stack([truth, mean])))
    if truth is not None:
        layers[f"True {name}"] = truth, colours
    layers["Predicted mean"] = mean, colours
    if (reference := fields.get("reference")) is not None:
        colours = "RdBu_r", -(top := _reach(truth - reference)), top
        layers["True anomaly"] = truth - reference, colours
        layers["Predicted anomaly"] = mean - reference, colours
    if (std := fields.get("std")) is not None:
        layers["Predicted standard deviation"] = std, ("BuPu", 0.0, _reach(std))
    if truth is not None:
        top = _reach(error := mean - truth)
        layers["Error: mean − truth"] = error, ("PuOr_r", -top, top)
    return layers


def _frames(count: int, ratio: float) -> tuple[Figure, list[tuple[Axes, Axes]]]:
    """Axes of height / width `ratio`, each with one for its colour bar."""
    left, gap, bar, right, above, below = 0.65, 0.08, 0.11, 0.66, 0.35, 0.48
    columns = 1 if ratio < 0.17 else count if count <= 3 else 2 if ratio < 1.8 else 3
    # Panels in a single row share the labels of their vertical axis.
    shared = left * (columns == count)
    cell, rows = (WIDTH - shared) / columns, count // columns
    across = min(cell - (left - shared) - gap - bar - right, TALLEST / ratio)
    down = across * ratio
    height = (above + down + below) * rows
    figure = Figure(figsize=(WIDTH, height), dpi=DPI)

    def add(x: float, y: float, width: float) -> Axes:
        return figure.add_axes((x / WIDTH, y / height, width / WIDTH, down / height))

    frames = []
    for place in range(count):
        # Each pair stays together: side by side, or one above the other.
        row, column = divmod(place, rows)[::-1] if columns == 3 else divmod(place, columns)
        x, y = column * cell + left, height - (row + 1) * (above + down + below) + below
        frames.append((add(x, y, across), add(x + across + gap, y, bar)))
        frames[-1][0].yaxis.set_visible(not (shared and column))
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


def _sample(values: np.ndarray) -> np.ndarray:
    """Enough of the finite values to set the colours by."""
    finite = values[np.isfinite(values)].astype(float)
    if len(finite) > MOST_SAMPLED:
        return np.random.default_rng(0).choice(finite, MOST_SAMPLED)
    return finite


def _reach(values: np.ndarray) -> float:
    size = np.abs(_sample(values))
    return float(np.quantile(size, SHOWN) or size.max() or 1) if size.size else 1.0


def _field_colours(values: np.ndarray) -> Colours:
    """Diverging about zero for a field of both signs, else sequential."""
    low, high = np.quantile(values, [(1 - SHOWN) / 2, (1 + SHOWN) / 2])
    if low < 0 < high and min(-low, high) > 0.2 * max(-low, high):
        # Wall vorticity, for one, is far stronger than the wake that matters.
        top = min(_reach(values), 3 * float(values.std()))
        return "RdBu_r", -top, top
    return ("viridis", low, high) if low < high else ("viridis", values.min(), values.max())
