"""Chooses what to show of a file of predictions, and reads no more than that."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from flowuq.report.animation import Animation
from flowuq.report.maps import Maps
from flowuq.report.pictures import Picture, with_units
from flowuq.report.scene import Scene
from flowuq.report.sections import FIELDS, Section, sections
from flowuq.report.traces import TRACED, Profiles, Trace, traces

MOST_VARIABLES = 8
MOST_ROWS = 300
MOST_MODES = 3
MOST_ANIMATIONS = 3
FEWEST_FRAMES, MOST_FRAMES = 12, 36
"""The animations of one page share the most."""


@dataclass(frozen=True, eq=False)
class Showing:
    """Maps of one row of `predictions`, animations round it, and traces through it."""

    scene: Scene
    predictions: xr.Dataset
    row: int
    why: str
    """What sets that row apart."""
    is_animated: bool = True

    @property
    def rows(self) -> str:
        return str(self.predictions["mean"].dims[0])

    @property
    def instant(self) -> dict[str, int]:
        return {self.rows: self.row} | ({self.scene.steps: -1} if self.scene.steps else {})

    def pictures(self) -> Iterator[Picture]:
        scene, shown, drawn = self.scene, [], 0
        stretch = {self.rows: self.row if scene.steps else self._round_row(MOST_ROWS)}
        along = scene.steps or self.rows
        for number in range(min(MOST_VARIABLES, len(scene.variables))):
            own = self._variable(number)
            cuts = list(sections(own.isel(self.instant, drop=True), scene.axes))
            for section in (cut for cut in cuts if cut.axes):
                drawn += 1
                yield self._field(section, number, f"field_{drawn}")
                if self.is_animated and section is cuts[0] and number < MOST_ANIMATIONS:
                    yield from self._animation(section, number)
            points = _points(cuts[0], 2 if len(scene.variables) == 1 else 1) if cuts else {}
            for kind, point in points.items():
                values = own.isel(stretch | point).load()
                where = _spelled({axis: values[axis].values[()] for axis in scene.axes})
                label = with_units(scene.variables[number], scene.units[number])
                shown.append(Trace(where + kind, label, values, values[along]))
        whose = f" for {self._when({self.rows: self.row})}" if scene.steps else ""
        if shown:
            title = f"Traces with their {100 * self.predictions.level:g}% bands{whose}"
            yield Picture.of("traces", title, traces(shown))
        if "coefficient_truth" in self.predictions:
            figure = traces(_coefficients(self.predictions.isel(stretch), along))
            yield Picture.of("coefficients", f"The leading POD coefficients{whose}", figure)

    def _variable(self, number: int) -> xr.Dataset:
        fields = self.predictions[[name for name in FIELDS if name in self.predictions]]
        return fields.isel(variable=number, missing_dims="ignore")

    def _round_row(self, count: int) -> slice:
        total = self.predictions.sizes[self.rows]
        first = max(0, min(self.row - count // 2, total - count))
        return slice(first, min(total, first + count))

    def _when(self, instant: dict[str, int]) -> str:
        """The row's time, and a warning if its error bars may not hold."""
        text = _spelled({dim: self.predictions[dim].values[at] for dim, at in instant.items()})
        is_outside = self.predictions["outside_training"][instant[self.rows]]
        return text + " (outside the training data)" * bool(is_outside)

    def _field(self, section: Section, variable: int, key: str) -> Picture:
        title = f"{self.scene.variables[variable]} at {self._when(self.instant)}, {self.why}"
        title += self._legend(section)
        if len(section.axes) == 2 and "reference" in section.values:
            title += f". Anomalies are from the {section.values['reference'].attrs['long_name']}"
        drawing = self._drawing(section, variable, None)
        drawing.show(0, self.scene.marks(self.row))
        return Picture.of(key, title, drawing.figure)

    def _animation(self, section: Section, variable: int) -> Iterator[Animation]:
        """Through all the steps of the row if it has several, else through the rows round it."""
        steps, sizes = self.scene.steps, self.predictions.sizes
        count = max(FEWEST_FRAMES, MOST_FRAMES // min(MOST_ANIMATIONS, len(self.scene.variables)))
        along, frames = self.rows, self._round_row(count)
        if steps and sizes[steps] > 1:
            along, frames = steps, slice(0, sizes[steps], -(-sizes[steps] // count))
        instants = [self.instant | {along: at} for at in range(sizes[along])[frames]]
        if len(instants) < 2:
            return
        own = self._variable(variable).drop_vars("reference", errors="ignore")
        drawing = self._drawing(section, variable, own.isel({**self.instant, along: frames}))
        yield Animation.filmed(
            f"animation_{variable + 1}",
            f"{self.scene.variables[variable]} over {along}{self._legend(section)}",
            drawing,
            [(self._when(instant), self.scene.marks(instant[self.rows])) for instant in instants],
        )

    def _drawing(
        self, section: Section, variable: int, frames: xr.Dataset | None
    ) -> Maps | Profiles:
        """Of the section's own snapshot, or of the same cut through `frames`."""
        name, units = self.scene.variables[variable], self.scene.units[variable]
        is_line = len(section.axes) == 1
        section = section.sorted() if is_line else section
        drawn: tuple[str, ...] = TRACED if is_line else ("truth", "mean", "std", "reference")
        if frames is None:
            fields = {f: section.values[f].values[None] for f in drawn if f in section.values}
        else:
            drawn = drawn if is_line or "truth" not in frames else ("truth", "mean")
            fields = {f: section.read(frames[f]) for f in drawn if f in frames}
        if is_line:
            return Profiles(section.values[section.axes[0]], fields, name, units)
        return Maps(section, fields, name, units, self.scene.body)

    def _legend(self, section: Section) -> str:
        text = f", in the plane {_spelled(section.cut)}" * bool(section.cut)
        if len(section.axes) == 1:
            text += f", with its {100 * self.predictions.level:g}% band"
        marked = {"sensors": self.scene.sensors, "observations": self.scene.observations}
        if kinds := [kind for kind, table in marked.items() if len(table)]:
            text += f". Yellow dots are {' and '.join(kinds)}"
            text += ", projected onto it" * bool(section.cut)
        return text


def in_order(predictions: xr.Dataset, name: str) -> xr.Dataset:
    """Numbers the rows, as `name`, unless their times rise, as they do within one trajectory."""
    rows = predictions["mean"].dims[0]
    times = predictions[rows].values
    if times.dtype.kind in "fiuM" and (times[1:] > times[:-1]).all():
        return predictions
    return predictions.assign_coords({rows: range(len(times))}).rename({rows: name})


def _points(section: Section, count: int) -> dict[str, dict[str, int]]:
    """Places in the file: where the band is widest, then where it is of the median width."""
    std = section.values["std"]
    order = std.values.ravel().argsort()[: int(std.notnull().sum())]
    chosen = {", the widest band": order[-1], ", a typical band": order[len(order) // 2]}
    if len(order) == 1:
        chosen = {"": order[0]}
    index = {dim: at.variable.set_dims(std.sizes).values for dim, at in section.index.items()}
    return {
        kind: {dim: int(at.flat[place]) for dim, at in index.items()}
        for kind, place in list(chosen.items())[:count]
    }


def _coefficients(predictions: xr.Dataset, along: str) -> list[Trace]:
    shown = []
    for mode in range(min(MOST_MODES, predictions.sizes["mode"])):
        truth, mean, std = (
            predictions[f"coefficient_{name}"].isel(mode=mode).load()
            for name in ("truth", "mean", "std")
        )
        half = NormalDist().inv_cdf(0.975) * std
        bands = {"truth": truth, "mean": mean, "lower": mean - half, "upper": mean + half}
        shown.append(Trace(f"Mode {mode + 1}", "coefficient", xr.Dataset(bands), truth[along]))
    return shown


def _spelled(place: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, np.datetime64):
            return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
        return f"{value:.5g}" if isinstance(value, float | np.floating) else str(value)

    return ", ".join(f"{name} = {text(value)}" for name, value in place.items())
