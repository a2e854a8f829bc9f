"""Draws the manual's pictures. `guides.py` calls it for each guide, in that guide's folder.

The README's picture is of a finished run of model=conv on Kolmogorov flow:

    python docs/scripts/pictures.py runs/kolmogorov
"""

import io
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

IMAGES = Path(__file__).parents[1].resolve() / "images"
BLUE, YELLOW = "#1f6fb2", "#ffd21f"

plt.switch_backend("agg")
plt.rcParams.update({"font.size": 9, "axes.titlesize": 10, "legend.frameon": False})


def save(picture: Figure | Path, name: str) -> None:
    """With a palette of 256 colours, which makes the file a third of the size."""
    if isinstance(picture, Figure):
        picture.savefig(drawn := io.BytesIO(), dpi=100)
    image = Image.open(picture if isinstance(picture, Path) else drawn).convert("RGB")
    image.quantize(256, dither=Image.Dither.NONE).save(IMAGES / f"{name}.png", optimize=True)


def maps_over_trace(
    fields: dict[str, xr.DataArray], errors: dict[str, xr.DataArray], label: str, height: float
) -> tuple[Figure, list[Axes], Axes]:
    """A row of maps, of `fields` on one colour scale and `errors` on another, over empty axes."""
    figure = plt.figure(figsize=(10, height + 1.8), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=(height, 1.8))
    axes = list(top.subplots(1, len(fields) + len(errors)))
    low, high = np.nanquantile(list(fields.values()), [0.002, 0.998])
    if low < 0:
        low, high = min(low, -high), max(-low, high)
    groups = (
        (fields, axes[: len(fields)], "RdBu_r" if low < 0 else "YlGnBu_r", low, high),
        (errors, axes[len(fields) :], "magma", 0, np.nanquantile(list(errors.values()), 0.995)),
    )
    for maps, own, colours, least, most in groups:
        for ax, (title, values) in zip(own, maps.items(), strict=True):
            y, x = (values[dimension] for dimension in values.dims)
            mesh = ax.pcolormesh(x, y, values, cmap=colours, vmin=least, vmax=most)
            ax.set(title=title, aspect="equal", xticks=[], yticks=[], facecolor="0.6")
        top.colorbar(mesh, ax=own, shrink=0.75, pad=0.02, label=label)
    trace = bottom.subplots()
    trace.spines[["top", "right"]].set_visible(False)
    return figure, axes, trace


def compared(field: xr.Dataset, truth: xr.DataArray) -> tuple[dict, dict]:
    errors = {"predicted error (std)": field["std"], "true error": abs(field["mean"] - truth)}
    return {"truth": truth, "flowuq": field["mean"]}, errors


def band(ax: Axes, field: xr.Dataset, truth: xr.DataArray, **labels: str) -> None:
    """The truth, the mean and the band along the one dimension that is left."""
    along = truth[truth.dims[0]]
    ax.fill_between(along, field["lower"], field["upper"], color=BLUE, alpha=0.25, lw=0)
    ax.plot(along, field["mean"], color=BLUE, label="flowuq, with its 95% band")
    ax.plot(along, truth, "k--", lw=1, label="truth")
    ax.set(**labels)
    ax.margins(x=0)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 0.95), ncols=3)


def mark(ax: Axes, x: object, y: object, marker: str = "o") -> None:
    ax.scatter(x, y, 14, YELLOW, marker=marker, edgecolors="k", linewidths=0.5, clip_on=False)


def readme(run: Path) -> Figure:
    """Of the most energetic tenth of the test rows, the one with the median error.

    The trace is at the point that is furthest from any sensor, on the periodic square.
    """
    field, sensors = xr.load_dataset(run / "predictions.nc"), pd.read_csv(run / "sensors.csv")
    errors = ((field["mean"] - field["truth"]) ** 2).mean(["y", "x"]).to_numpy()
    bursts = np.argsort(field["truth"].var(["y", "x"]).to_numpy())[-len(errors) // 10 :]
    chosen = bursts[np.argsort(errors[bursts])[len(bursts) // 2]]
    row = field.isel(time=chosen)
    figure, axes, trace = maps_over_trace(*compared(row, row["truth"]), "vorticity", 2.3)
    mark(axes[0], sensors["x"], sensors["y"])
    axes[0].set_title(f"truth, and {len(sensors)} sensors")
    at = sensors.to_xarray()
    apart = abs(np.exp(1j * field.x) - np.exp(1j * at.x)) + abs(
        np.exp(1j * field.y) - np.exp(1j * at.y)
    )
    near = slice(max(0, chosen - 90), chosen + 90)
    point = field.isel(apart.min("index").argmax(["x", "y"])).isel(time=near)
    trace.axvline(row.time, color="0.6", lw=1, label="the maps")
    axes[1].plot(point.x, point.y, "k+", ms=10)
    band(trace, point, point["truth"], xlabel="time", ylabel="vorticity at +")
    return figure


def piv() -> Figure:
    field, truth = xr.load_dataset("field.nc"), xr.load_dataarray("true_flow.nc")
    figure, axes, trace = maps_over_trace(*compared(field.isel(time=105), truth[105]), "m/s", 1.9)
    mark(axes[0], [175] * 6, truth.y[2::4])
    axes[0].set_title("truth, and the probes")
    axes[1].plot(60, 60, "k+", ms=10)
    point, true = field.sel(x=60, y=60), truth.sel(x=60, y=60)
    trace.plot(true.time[::10], true[::10], "ko", ms=4, label="what the camera would see")
    band(trace, point, true, xlabel="time [s]", ylabel="v at + [m/s]")
    return figure


def ocean() -> Figure:
    field, truth = xr.load_dataset("field.nc"), xr.load_dataarray("true_sst.nc")
    figure, axes, trace = maps_over_trace(*compared(field.isel(time=30), truth[30]), "°C", 2.3)
    ships = pd.read_csv("ships.csv", parse_dates=["time"])
    today = ships[ships["time"] == truth.time[30].to_numpy()]
    for ax in axes[0], axes[2]:
        mark(ax, today["lon"], today["lat"])
    axes[0].set_title("truth, and that day's ships")
    axes[1].plot(-64, 36, "k+", ms=10)
    band(trace, field.sel(lat=36, lon=-64), truth.sel(lat=36, lon=-64), ylabel="°C at +")
    return figure


def holes() -> Figure:
    field = xr.load_dataset("filled.nc").isel(time=75)
    truth, given = (xr.load_dataarray(name)[75] for name in ("true_flow.nc", "piv.nc"))
    fields = {"as measured": given, "filled": field["mean"]}
    figure, axes, trace = maps_over_trace(fields, compared(field, truth)[1], "m/s", 1.9)
    y = given.isnull().sum("x").idxmax()
    axes[1].axhline(y, color="k", lw=0.8)
    band(trace, field.sel(y=y), truth.sel(y=y), xlabel="x [mm]", ylabel="v on the line [m/s]")
    return figure


def parameter_study() -> Figure:
    field, truth = xr.load_dataset("field.nc").squeeze(), xr.load_dataarray("true_depth.nc")[0]
    figure, axes, trace = maps_over_trace(*compared(field, truth), "depth", 2.3)
    axes[1].axhline(truth.y[32], color="w", lw=0.8)
    lines = trace.plot(truth.x, xr.load_dataarray("cases.nc")[:, 32].T, color="0.8", lw=0.7)
    lines[0].set_label("the twelve runs")
    band(trace, field.isel(y=32), truth[32], xlabel="x", ylabel="depth on the line")
    return figure


def own_network() -> Figure:
    figure, axes = plt.subplots(1, 2, figsize=(8, 2.6), layout="constrained")
    for width, jobs in pd.read_csv("sweep/summary.csv").groupby("model.net.width"):
        for ax, score in zip(axes, ("rel_l2_fluct", "coverage_95"), strict=True):
            jobs.sort_values("sensors.count").plot(
                "sensors.count", score, ax=ax, marker="o", label=f"width {width}", ylabel=score
            )
    axes[0].set_ylim(0)
    axes[1].set_ylim(0.8, 1)
    axes[1].axhline(0.95, color="k", ls="--", lw=1)
    return figure


OF_GUIDE = {
    "first-model": lambda: Path("field.png"),
    "piv": piv,
    "ocean": ocean,
    "holes": holes,
    "parameter-study": parameter_study,
    "airfoil": lambda: Path("polar.png"),
    "own-network": own_network,
}

if __name__ == "__main__":
    save(readme(Path(sys.argv[1])), "kolmogorov")
