"""LaVision's vector files, through its own library."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from flowuq.datamodules.readers.fields.choices import Choices
from flowuq.datamodules.readers.fields.frame import Frame
from flowuq.datamodules.readers.fields.lazy import library, reading
from flowuq.errors import FlowUQError


def read_frames(path: Path, choices: Choices) -> Iterator[Frame]:
    """The components u, v and w at the centres of the interrogation windows, NaN where disabled."""
    lvpyio = library("lvpyio", "davis", path)
    with reading(path, "DaVis vectors"):
        buffer = lvpyio.read_buffer(str(path))
        if len(buffer) > 1:
            raise FlowUQError(
                f"{path} holds {len(buffer)} frames, as of several cameras. In DaVis, merge "
                "them or extract one."
            )
        frame = buffer[0]
        vectors = np.ma.stack([frame.as_masked_array(plane) for plane in range(len(frame))])
        columns = {}
        for axis, index in zip("zyx", np.indices(vectors.shape), strict=True):
            scale, window = getattr(frame.scales, axis), getattr(frame.grid, axis)
            centres = (index.ravel() + 0.5) * window * scale.slope + scale.offset
            columns[f"{axis} [{scale.unit}]"] = centres
        for name in vectors.dtype.names or ():
            columns[f"{name} [{frame.scales.i.unit}]"] = vectors[name].filled(np.nan).ravel()
        microseconds = re.match(r"\d+(\.\d+)?", str(frame.attributes.get("AcqTimeSeries")))
    time = float(microseconds[0]) / 1e6 if microseconds else None
    yield Frame(pd.DataFrame(columns), time, vector=tuple(columns)[3:], rough_time=True)
