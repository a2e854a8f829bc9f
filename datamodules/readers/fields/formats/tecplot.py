"""Tecplot's ASCII format, which several PIV programs write too: its records, and zones as steps."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from flowuq.datamodules import coordinates
from flowuq.datamodules.readers.fields.choices import Choices
from flowuq.datamodules.readers.fields.formats.tecplot_zone import QUOTED, Zone
from flowuq.datamodules.readers.fields.frame import Frame, is_on_cells
from flowuq.datamodules.readers.fields.variables import matches
from flowuq.datamodules.readers.tables import split_unit
from flowuq.errors import FlowUQError

_KEYWORDS = r"ZONE|TITLE|VARIABLES|FILETYPE|DATASETAUXDATA|VARAUXDATA|TEXT|GEOMETRY|CUSTOMLABELS"
# Quoted text is matched too, so that a word inside a title starts no record.
_RECORD = re.compile(rf"{QUOTED}|=[ \t]*\w+|\b({_KEYWORDS})\b", re.IGNORECASE)
_NUMBERS_START = re.compile(
    r"\n[ \t]*(?:[-+]?\.?\d|[-+]?(?:nan|inf))[^=\n]*(?=\n|$)", re.IGNORECASE
)
_NUMBERS_END = re.compile(r"\n[ \t]*(?![nN][aA][nN]|[iI][nN][fF])[A-Za-z]")
_INSIGHT_UNIT = re.compile(r"^([XYZUVW]) ((?:[cmuµ]?m|in|pixels?|px)(?:/\w+)?)$")


def is_tecplot(text: str) -> bool:
    return bool(re.search(r"(?im)\bVARIABLES\s*=|^[ \t]*ZONE[ \t,]+\w+[ \t]*=", text[:8192]))


def parse(text: str, origin: str, choices: Choices) -> list[Frame]:
    """A frame for each step, of all the zones that belong to it."""
    columns: list[str] = []
    zones: list[Zone] = []
    for keyword, header, body in _records(text, origin):
        if keyword == "FILETYPE" and "SOLUTION" in header.upper():
            raise FlowUQError(
                f"{origin} is a Tecplot solution file, whose grid is in another. Load both in "
                "Tecplot, and write them as one ASCII file."
            )
        if keyword == "VARIABLES" and not zones:
            words = re.findall(rf"{QUOTED}|[^\s,]+", header.partition("=")[2])
            # TSI Insight writes "U m/s" for "U [m/s]".
            columns = [_INSIGHT_UNIT.sub(r"\1 [\2]", word.strip("\"'").strip()) for word in words]
        if keyword == "ZONE" or (body and keyword not in ("GEOMETRY", "TEXT")):
            if not columns:
                width = len(body.strip().partition("\n")[0].replace(",", " ").split())
                columns = [f"column{number + 1}" for number in range(width)]
            if len(columns) < 2:
                raise FlowUQError(f"{origin} names fewer than two VARIABLES. List them all.")
            where = f"{origin}, zone {len(zones) + 1}"
            zones.append(Zone.parse(header * (keyword == "ZONE"), body, len(columns), zones, where))
    if not zones:
        raise FlowUQError(f"{origin} holds no numbers. Export the file again.")

    held = [at for at in range(len(columns)) if any(at in zone.values for zone in zones)]
    centred = {at for zone in zones for at in zone.centred}
    names = ([columns[at] for at in held if (at in centred) == side] for side in (False, True))
    on_cells = bool(centred) and is_on_cells(next(names), next(names), choices)
    held = [at for at in held if on_cells or at not in centred]
    axes = [at for at in held if _locates(split_unit(columns[at])[0], choices)] or held[:1]
    steps = _steps(zones, axes, origin, choices)
    frames = []
    for time, members in steps:
        values = np.concatenate([zone.table(held, on_cells) for zone in members])
        table = pd.DataFrame(values, np.arange(len(values)) + 1, [columns[at] for at in held])
        frames.append(Frame(table, time, len(steps)))
    return frames


def _locates(name: str, choices: Choices) -> bool:
    if choices.coordinates:
        return any(matches(chosen, [name]) for chosen in choices.coordinates)
    is_field = any(matches(chosen, [name]) for chosen in choices.variables)
    return bool(coordinates.direction(name)) and not is_field


def _records(text: str, origin: str) -> Iterator[tuple[str, str, str]]:
    """Keyword, words and the numbers that follow them, of each record."""
    text, start = "\n" + (re.sub(r"(?m)^[ \t]*#.*$", "", text) if "#" in text else text), 0
    while start < len(text):
        first = _NUMBERS_START.search(text, start)
        middle = first.start() if first else len(text)
        last = _NUMBERS_END.search(text, first.end()) if first else None
        words, stop = text[start:middle], last.start() if last else len(text)
        found = [match for match in _RECORD.finditer(words) if match[1]]
        # A title may be free text, but words among the numbers would cut a zone short.
        if start and (stray := words[: found[0].start() if found else None].strip()):
            raise FlowUQError(
                f"{origin} has {stray[:40]!r} among its numbers. Write a number there, or NaN."
            )
        ends = [match.start() for match in found[1:]]
        for match, end in zip(found, [*ends, None], strict=False):
            yield match[1].upper(), words[match.end() : end], "" if end else text[middle:stop]
        start = stop


def _steps(
    zones: list[Zone], axes: list[int], origin: str, choices: Choices
) -> list[tuple[float | None, list[Zone]]]:
    """Zones by their time. Without times, a step ends where a zone's points come again."""
    timed = [zone for zone in zones if zone.time is not None]
    timed = [zone for zone in timed if zone.strand != 0] or timed
    by_time: dict[float | None, list[Zone]] = defaultdict(list)
    for zone in timed:
        by_time[zone.time].append(zone)
    if len(by_time) > 1 or any(zone.strand for zone in timed):
        if len(timed) < len(zones):
            choices.note(f"{origin}: static zones are left out, as they belong to no step.")
        return list(by_time.items())
    steps: list[dict[bytes, Zone]] = []
    for zone in zones:
        points = b"".join(zone.values[at].tobytes() for at in axes if at in zone.values)
        if not steps or points in steps[-1]:
            steps.append({})
        steps[-1][points] = zone
    time = next(iter(by_time), None) if len(steps) == 1 else None
    return [(time, list(step.values())) for step in steps]
