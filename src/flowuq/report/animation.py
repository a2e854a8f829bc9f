"""A figure in motion: one still of all of it, and for each frame a JPEG of each panel."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from flowuq.report.maps import Maps
from flowuq.report.pictures import Picture, data_uri, pixel_box
from flowuq.report.traces import Profiles

QUALITY = 75
MARGIN = 5
"""Pixels round a panel that belong to its frames, for the dots on its edge."""


@dataclass(frozen=True)
class Frame:
    label: str
    uris: list[str]
    """One for each panel."""


@dataclass(frozen=True)
class Animation(Picture):
    frames: list[Frame]
    places: list[str]
    """Where each panel lies on the still, in CSS."""

    @classmethod
    def filmed(
        cls,
        key: str,
        title: str,
        drawing: Maps | Profiles,
        moments: Sequence[tuple[str, pd.DataFrame]],
    ) -> "Animation":
        """Each moment is a frame's label and its marks. Axes and text are drawn only once."""
        canvas = FigureCanvasAgg(drawing.figure)
        for artist in drawing.show(0, moments[0][1]):
            artist.set_visible(False)
        canvas.draw()
        background = canvas.copy_from_bbox(drawing.figure.bbox)
        width, height = canvas.get_width_height()
        boxes = [
            (left - MARGIN, height - bottom - down - MARGIN, across + 2 * MARGIN, down + 2 * MARGIN)
            for left, bottom, across, down in map(pixel_box, drawing.panels)
        ]
        frames, still = [], b""
        for number, (label, marks) in enumerate(moments):
            canvas.restore_region(background)
            for artist in drawing.show(number, marks):
                artist.set_visible(True)
                drawing.figure.draw_artist(artist)
            pixels = np.asarray(canvas.buffer_rgba())
            still = still or _encoded(pixels, "png")
            panels = (pixels[y : y + down, x : x + across] for x, y, across, down in boxes)
            frames.append(Frame(label, [data_uri(_encoded(p, "jpeg"), "jpeg") for p in panels]))
        places = [
            f"left: {x / width:.3%}; top: {y / height:.3%}; width: {across / width:.3%}"
            for x, y, across, _ in boxes
        ]
        return cls(key, title, still, frames, places)


def _encoded(pixels: np.ndarray, kind: str) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).convert("RGB").save(buffer, kind, quality=QUALITY, compress_level=3)
    return buffer.getvalue()
