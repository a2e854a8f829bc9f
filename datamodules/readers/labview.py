"""LabVIEW measurement files (.lvm): segments of rows, each below a header of tagged lines."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from flowuq.datamodules.readers import tables
from flowuq.errors import FlowUQError

_SPECIAL = re.compile(r"^\*\*\*Start_Special.*?^\*\*\*End_Special", re.MULTILINE | re.DOTALL)
_TAG = re.compile(r"[A-Za-z*]")
_X = "X_Value"


@dataclass
class _Segment:
    tags: dict[str, list[str]]
    """The header's lines by their first cells. Cells are in the columns that they describe."""
    rows: dict[int, list[str]] = field(default_factory=dict)

    def first(self, tag: str) -> str:
        return [*self.tags.get(tag, []), "", ""][1].replace(",", ".")

    def number(self, tag: str) -> float:
        return float(pd.to_numeric(self.first(tag), errors="coerce"))

    @property
    def start(self) -> pd.Timestamp:
        stamp = f"{self.first('Date')} {self.first('Time')[:15]}".replace("/", "-")
        return pd.to_datetime(stamp, format="ISO8601", errors="coerce", utc=True)


def labview_table(text: str, origin: str) -> pd.DataFrame:
    """The channels of all segments, and `time` in seconds if the file tells it."""
    segments = _segments(text, origin)
    header = segments[0].tags[_X]
    if any(segment.tags[_X] != header for segment in segments):
        raise FlowUQError(f"{origin} has segments of different channels. Give each a file.")
    rows = {line: cells for segment in segments for line, cells in segment.rows.items()}
    lines = pd.Index(list(rows), name="line")
    headings = tables.with_units(header, ["", *segments[0].tags.get("Y_Unit_Label", [])[1:]])
    table = pd.DataFrame(list(rows.values()), lines, headings, dtype=object)
    is_x = np.array(header) == _X
    stamps = table.loc[:, is_x].set_axis(range(is_x.sum()), axis="columns")
    x = pd.DataFrame({n: tables.numbers(stamps, n, origin) for n in stamps})
    if (apart := x.max(axis=1) > x.min(axis=1)).any():
        raise FlowUQError(
            f"{tables.row_name(table, int(apart.argmax()), origin)}: the channels have different "
            "times. Resample them to one rate."
        )
    table = table.loc[:, ~is_x & (np.array(header) != "Comment")]
    if not np.isnan(time := _time(segments, x.max(axis=1).to_numpy())).all():
        table.insert(0, "time", time, allow_duplicates=True)
    return table


def _segments(text: str, origin: str) -> list[_Segment]:
    separator = "," if re.search(r"^Separator,Comma", text, re.MULTILINE) else "\t"
    text = _SPECIAL.sub(lambda block: "\n" * block[0].count("\n"), text)
    segments: list[_Segment] = []
    tags: dict[str, list[str]] = {}
    for line, content in enumerate(text.split("\n"), 1):
        cells = [cell.strip() for cell in content.split(separator)]
        if _TAG.match(cells[0]):
            tags[cells[0]] = content.rstrip(f"{separator} ").split(separator)
            if cells[0] == _X:
                segments.append(_Segment(dict(tags)))
        elif segments and any(cells[: (width := len(segments[-1].tags[_X]))]):
            # Empty cells at the end of a row are not written, and numbers have no thousands marks.
            cells = [cell.replace(",", ".") for cell in cells[:width]]
            segments[-1].rows[line] = cells + [""] * (width - len(cells))
    if not (segments := [segment for segment in segments if segment.rows]):
        raise FlowUQError(f"{origin} has no rows below a line of {_X} and the channels' names.")
    return segments


def _time(segments: list[_Segment], x: np.ndarray) -> np.ndarray:
    """Without a column of times, the header gives the first one and the step."""
    parts = np.split(x.copy(), np.cumsum([len(segment.rows) for segment in segments])[:-1])
    end = -np.inf
    for segment, time in zip(segments, parts, strict=True):
        step = segment.number("Delta_X")
        # Values that were written one by one all get a step of 1, whatever their rate.
        if np.isnan(time).all() and not (step == segment.number("Samples") == 1 < len(time)):
            time[:] = np.nan_to_num(segment.number("X0")) + step * np.arange(len(time))
        if time[0] <= end:  # it counts from its own start
            time += (segment.start - segments[0].start) / pd.Timedelta(seconds=1)
        end = time[-1]
    return np.concatenate(parts)
