"""The look that all figures share, and their conversion to PNG."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

DPI = 110
WIDTH = 11.0  # inches across the page
INK, BLUE, ORANGE, GREY = "#1c2530", "#1f6fb5", "#d9661f", "#8a94a0"
SENSOR: dict[str, Any] = {
    "linestyle": "",
    "marker": "o",
    "markersize": 4.5,
    "markerfacecolor": "#ffd43b",
    "markeredgecolor": INK,
    "markeredgewidth": 0.7,
    "clip_on": False,
}
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a user's name is a $
    "text.usetex": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # a fixed place saves measuring every tick label
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.formatter.limits": (-3, 6),
    "axes.formatter.use_mathtext": False,
    "axes.formatter.offset_threshold": 7,  # 101325 ± 5 reads better in full
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    **{f"{axis}tick.color": GREY for axis in "xy"},
    **{f"{axis}tick.labelcolor": INK for axis in "xy"},
}


@dataclass(frozen=True)
class Picture:
    key: str
    """The same in every run that has such a picture, and free of users' names."""
    title: str
    png: bytes

    @classmethod
    def of(cls, key: str, title: str, figure: Figure) -> "Picture":
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=DPI, pil_kwargs={"compress_level": 3})
        return cls(key, title, buffer.getvalue())

    @property
    def uri(self) -> str:
        return data_uri(self.png, "png")


def data_uri(image: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def pixel_box(axes: Axes) -> tuple[int, int, int, int]:
    """Left, bottom, width and height, in whole pixels."""
    left, bottom, width, height = (round(each) for each in axes.bbox.bounds)
    return left, bottom, width, height


@contextmanager
def styled() -> Iterator[None]:
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def panels(
    rows: int, columns: int, height: float, width: float = WIDTH, footer: float = 0.0
) -> tuple[Figure, np.ndarray]:
    """A figure and its (rows, columns) axes. Sizes are in inches, and `height` is one row's.

    The margins are fixed, since a layout engine draws everything twice.
    """
    left, right, above, below = 0.8, 0.15, 0.35, 0.5
    across, down = width / columns - left - right, height - above - below
    total = height * rows + footer
    figure = Figure(figsize=(width, total), dpi=DPI)
    margins = {
        "left": left / width,
        "right": 1 - right / width,
        "top": 1 - above / total,
        "bottom": (below + footer) / total,
        "wspace": (left + right) / across,
        "hspace": (above + below) / down,
    }
    grid = figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.locator_params(nbins=5)
    return figure, grid


def tile() -> tuple[Figure, Axes]:
    """One chart, a third of the page wide."""
    figure, grid = panels(1, 1, 2.7, WIDTH / 3)
    return figure, grid[0, 0]


def with_units(name: object, units: object) -> str:
    return f"{name} [{units}]" if units else str(name)


def labelled(coordinate: xr.DataArray) -> str:
    return with_units(coordinate.name, coordinate.attrs.get("units"))


def run_along(axes: Axes, coordinate: xr.DataArray) -> np.ndarray:
    """Label and tick the horizontal axis for `coordinate`, and give its values."""
    values = coordinate.values
    if values.dtype.kind in "iu":
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    if values.dtype.kind == "M":
        locator = AutoDateLocator(minticks=2, maxticks=5)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    axes.set_xlabel(labelled(coordinate))
    return values
