"""The report of one run."""

from collections.abc import Sequence
from pathlib import Path

import xarray as xr

from flowuq.datamodules.tasks import Task
from flowuq.inference.results import open_results
from flowuq.report.diagnostics import learning_curve, score_pictures, spectrum_picture
from flowuq.report.finished import FinishedRun
from flowuq.report.page import headline, write_page
from flowuq.report.pictures import Picture, styled
from flowuq.report.predictions import Showing, in_order

WIDE = ("field", "animation", "traces", "coefficients", "task")


def draw_run(folder: Path, task: Task) -> list[Picture]:
    """Every figure of a run. The caller brings `task`, as none is built from a folder's config."""
    run, path = FinishedRun(folder), folder / "predictions.nc"
    pictures = []
    if path.exists():
        for number, (title, figure) in enumerate(task.figures(folder).items(), 1):
            pictures.append(Picture.of(f"task_{number}", title, figure))
        with styled(), open_results(path) as file:
            predictions = in_order(file, "test row")
            pictures = pictures or _prediction_pictures(run, predictions)
            pictures += score_pictures(run, predictions)
            if run.details.get("spectra"):
                pictures.append(spectrum_picture(run))
    if len(run.curves):
        with styled():
            pictures.append(learning_curve(run))
    return pictures


def _prediction_pictures(run: FinishedRun, predictions: xr.Dataset) -> list[Picture]:
    path = run.folder / "anomaly_reference.nc"
    reference = xr.load_dataset(path, engine="netcdf4", decode_times=False)["reference"]
    row, predictions = int(reference.attrs["row"]), predictions.assign(reference=reference.variable)
    return list(Showing(run.scene, predictions, row, "a test row of median error").pictures())


def write_run(folder: Path, pictures: Sequence[Picture]) -> None:
    run = FinishedRun(folder)
    write_page(
        "run.html",
        folder / "report.html",
        title=folder.resolve().name,
        run=run,
        headline=headline(run.metrics),
        wide=[picture for picture in pictures if picture.key.startswith(WIDE)],
        tiles=[picture for picture in pictures if not picture.key.startswith(WIDE)],
        config=(folder / "config.yaml").read_text(encoding="utf-8"),
    )
