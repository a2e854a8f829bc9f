"""`flowuq predict --plot`: a result drawn without its truth, as a page or as one picture."""

import io
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from flowuq.datamodules.observations import Observations
from flowuq.errors import FlowUQError
from flowuq.files.outputs import (
    HTML,
    PICTURES,
    SAVED_DPI,
    OutputKind,
    picture_kind,
    save_picture,
    start,
)
from flowuq.inference.results import OutputLayout, open_results
from flowuq.report.page import write_page
from flowuq.report.pictures import Picture, styled
from flowuq.report.predictions import Showing, in_order
from flowuq.report.scene import Scene, sensor_places

PAGE = OutputKind(
    "plot of a prediction",
    HTML,
    lambda path: all(mark in start(path) for mark in ("· flowuq</title>", '<p id="prediction"')),
)
PICTURE = picture_kind(PAGE.name)
CAPTION_PIXELS, CAPTION_LETTERS = 50, 150


def check_plot(out: Path, inputs: Iterable[Path | None]) -> None:
    if out.suffix.lower() not in (*HTML, *PICTURES):
        raise FlowUQError(
            f"--plot is {out}. End it in .html for a page with an animation, "
            f"or in {', '.join(PICTURES)} for a picture."
        )
    (PAGE if _is_page(out) else PICTURE).check(out, inputs)


def write_plot(
    result: Path, shape: OutputLayout, run: Path, observations: Observations | None, out: Path
) -> None:
    """Draw the last rows of the NetCDF file `result`, which the model in `run` predicted."""
    layout = shape.layout
    observed = pd.DataFrame(columns=["row"])
    if observations:
        nearest = observations.columns.gather(1, observations.weights.argmax(1, keepdim=True))
        observed = pd.DataFrame(layout.positions[nearest[:, 0].numpy()], columns=list(layout.axes))
        observed["row"] = observations.step.numpy()
    steps, sensors = shape.steps[0] if shape.steps else None, sensor_places(run, layout.axes)
    scene = Scene(
        layout.variables, layout.units, layout.axes, steps, layout.body, sensors, observed
    )
    with styled(), open_results(result) as file:
        outside = file["outside_training"].values
        showing = Showing(
            scene, in_order(file, "row"), len(outside) - 1, "the last row", _is_page(out)
        )
        pictures = list(showing.pictures())
        if _is_page(out):
            counts = {"rows": len(outside), "outside": outside.sum()}
            write_page("prediction.html", out, title=out.stem, pictures=pictures, **counts)
        else:
            save_picture(_stacked(pictures), out, PICTURE)


def _is_page(out: Path) -> bool:
    return out.suffix.lower() in HTML


def _stacked(pictures: Sequence[Picture]) -> Figure:
    """One above the other, pixel for pixel, each under its caption."""
    images = [np.asarray(Image.open(io.BytesIO(picture.png))) for picture in pictures]
    width, height = images[0].shape[1], sum(len(image) + CAPTION_PIXELS for image in images)
    figure, top = Figure((width / SAVED_DPI, height / SAVED_DPI), SAVED_DPI), height
    for picture, image in zip(pictures, images, strict=True):
        top -= CAPTION_PIXELS
        caption = textwrap.fill(picture.title, CAPTION_LETTERS)
        figure.text(0.01, top / height, caption, size=7.5, va="bottom")
        top -= len(image)
        figure.figimage(image, 0, top, zorder=-1)
    return figure
