"""The error to expect against the number of sensors, from held-out blocks."""

from pathlib import Path

import numpy as np
import pandas as pd

from flowuq.console import progress
from flowuq.datamodules.sensors import Sensors
from flowuq.files.outputs import CSV, OutputKind, header, picture_kind, save_picture, table_kind
from flowuq.placement.quick import QuickModel

MOST_COUNTS = 10
SCORED_ROWS = 256
CURVE = table_kind("table of expected errors", "sensors", "rmse", "rel_l2_fluct")
PLOT = picture_kind("plot of expected errors", released_pixels=(780, 468))


def error_curve(model: QuickModel, sensors: Sensors) -> pd.DataFrame:
    """`rmse` and `rel_l2_fluct` of a quick model on the first few `sensors`, for several counts."""
    total = len(sensors.names)
    spacing = np.geomspace if total > MOST_COUNTS else np.linspace
    counts = np.unique(spacing(1, total, MOST_COUNTS).round().astype(int))
    table = []
    with progress("Estimating errors", len(counts)) as done:
        for count in counts:
            first = Sensors(sensors.names[:count], sensors.columns[:count])
            errors, truth, unit = model.held_out(first, SCORED_ROWS)
            error, fluctuation = (
                float(each.square().nansum(0).double() @ unit.double().square())
                for each in (errors, truth)
            )
            seen = int(truth.isfinite().sum())
            table.append((count, (error / seen) ** 0.5, (error / fluctuation) ** 0.5))
            done(len(table))
    return pd.DataFrame(table, columns=["sensors", "rmse", "rel_l2_fluct"])


def plot_curve(curve: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(curve["sensors"], curve["rel_l2_fluct"], "o-")
    axes.set(
        xlabel="sensors", ylabel="error / fluctuation", title="Expected error, from held-out blocks"
    )
    if curve["rel_l2_fluct"].min() < 0.03 * curve["rel_l2_fluct"].max():
        axes.set_yscale("log")
    else:
        axes.set_ylim(bottom=0)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.grid(alpha=0.3)
    save_picture(figure, path, PLOT)


def side_files(sensors: Path) -> tuple[Path, Path]:
    """The table and the plot of the curve, beside a table of placed sensors."""
    table = sensors.with_name(f"{sensors.stem}_error.csv")
    return table, table.with_suffix(".png")


def check_outputs(sensors: Path, inputs: list[Path | None]) -> None:
    OutputKind("table of placed sensors", CSV, _were_placed).check(sensors, inputs)
    for output, kind in zip(side_files(sensors), (CURVE, PLOT), strict=True):
        kind.check(output, inputs)


def _were_placed(sensors: Path) -> bool:
    """A user's own table of sensors looks the same, but has no curve that ends at its count."""
    curve = side_files(sensors)[0]
    if header(sensors)[:1] != ["name"] or not CURVE.wrote(curve):
        return False
    return pd.read_csv(curve)["sensors"].max() == len(pd.read_csv(sensors))
