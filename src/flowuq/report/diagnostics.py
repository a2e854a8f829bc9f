"""Small charts of a run: calibration, coverage and error over time, spectra and learning."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from flowuq.report.finished import FinishedRun
from flowuq.report.pictures import BLUE, GREY, INK, ORANGE, Picture, run_along, tile, with_units

MOST_POINTS = 400


def calibration_axes(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], "--", color=GREY, lw=0.9)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="nominal coverage", ylabel="observed coverage")


def score_pictures(run: FinishedRun, predictions: xr.Dataset) -> Iterator[Picture]:
    figure, axes = tile()
    calibration_axes(axes)
    curve = run.details["calibration_curve"]
    axes.plot(curve["nominal"], curve["observed"], color=BLUE)
    yield Picture.of("calibration", "Calibration: too wide if above the diagonal", figure)

    series = {"rows": (predictions[predictions["mean"].dims[0]], run.details["by_row"])}
    if by_step := run.details["by_step"]:
        scores = {name: [step[name] for step in by_step] for name in by_step[0]}
        series["steps"] = predictions[run.details["steps"]], scores
    units = set(run.details["units"])
    error = with_units("rmse", units.pop() if len(units) == 1 else "")
    for key, (along, scores) in series.items():
        figure, axes = tile()
        axes.axhline(0.95, ls="--", color=GREY, lw=0.9)
        _over(axes, along, np.array(scores["coverage_95"]), power=1)
        axes.set(ylabel="coverage of the 95% band", ylim=(min(axes.get_ylim()[0], 0.8), 1.005))
        yield Picture.of(f"coverage_by_{key}", f"Coverage by {along.name}", figure)
        figure, axes = tile()
        _over(axes, along, np.array(scores["rmse"]), power=2)
        axes.set(ylabel=error, ylim=(0, None))
        yield Picture.of(f"error_by_{key}", f"Error by {along.name}", figure)


def spectrum_picture(run: FinishedRun) -> Picture:
    figure, axes = tile()
    spectra = run.details["spectra"]
    for name, colour in (("truth", INK), ("mean", BLUE), ("sample", ORANGE)):
        axes.plot(spectra["frequency"], spectra[name], color=colour, label=name)
    axes.set(xlabel="cycles a step", ylabel="power / variance", yscale="log")
    low, high = np.log10(axes.get_ylim())
    axes.set_ylim(10 ** np.floor(low), 10 ** np.ceil(high))
    axes.yaxis.set(major_formatter="{x:g}", minor_locator=NullLocator())
    figure.legend(loc="upper right", ncols=3, borderaxespad=0.3, columnspacing=1)
    share = run.metrics["mean_energy_share"]
    title = f"Spectra. The mean holds {share:.0%} of the fluctuation's energy"
    return Picture.of("spectra", title, figure)


def _over(axes: Axes, along: xr.DataArray, scores: np.ndarray, power: int) -> None:
    """Each row's score, and their running mean in the given power."""
    x = run_along(axes, along)
    if len(x) < 40:
        axes.plot(x, scores, ".-", color=BLUE)
        return
    window = len(x) // 10
    running = pd.Series(scores**power).rolling(window, center=True, min_periods=1).mean()
    shown = slice(None, None, -(-len(x) // MOST_POINTS))
    axes.plot(x[shown], scores[shown], ".", color=BLUE, alpha=0.35, ms=3)
    axes.plot(x[shown], running.values[shown] ** (1 / power), color=BLUE)


def learning_curve(run: FinishedRun) -> Picture:
    figure, axes = tile()
    epochs = run_along(axes, xr.DataArray(run.curves.index.to_numpy(), name="epoch"))
    for (name, losses), colour in zip(run.curves.items(), (BLUE, ORANGE), strict=False):
        axes.plot(epochs, losses, color=colour, marker="." if len(epochs) < 9 else "", label=name)
    axes.set_ylabel("loss")
    axes.legend(loc="upper right")
    return Picture.of("learning", "Learning curve of the networks", figure)
