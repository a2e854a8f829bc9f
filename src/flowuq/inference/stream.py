"""Prediction from one reading at a time."""

from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from flowuq.datamodules import times
from flowuq.datamodules.examples import Series
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.observations import ObservationsLike
from flowuq.errors import FlowUQError
from flowuq.inference.assimilation import Correction
from flowuq.inference.given import NoiseLike, plain_row
from flowuq.inference.history import Checked, History
from flowuq.inference.observing import Observer, readings_of
from flowuq.inference.results import Results
from flowuq.inference.sound_row import Arrays, Replay
from flowuq.numerics.recording import NotRecordable

if TYPE_CHECKING:
    from flowuq.inference.surrogate import Surrogate

ReadingLike: TypeAlias = Mapping[str, Any] | pd.Series | np.ndarray
KEPT_ROWS = 1024


class Stream:
    """What `Surrogate.stream` returns: call it with one reading at a time.

    It keeps its own history, so each result is that row of a batch of all readings so far. A row
    that comes late is put in its place among the last 1,024 of its trajectory.
    """

    def __init__(self, surrogate: "Surrogate", level: float | None, noise: NoiseLike) -> None:
        self.surrogate, self.level, self.noise = surrogate, level, noise
        self.history, self.conditioner = History(surrogate, noise), surrogate.conditioner()
        self.rows: deque[Series] = deque(maxlen=KEPT_ROWS)
        self.observer: Observer | None = None
        self.trajectory: object = None
        self.time: np.ndarray | None = None
        """That of the row that came last, (1,), which may have been a late one."""
        self.like: xr.Dataset | None = None
        """The first result, whose coordinates are quicker to copy than to build."""
        self.replay: Replay | None = None
        with suppress(NotRecordable):
            self.replay = Replay(surrogate, level)

    def __getstate__(self) -> dict[str, Any]:
        """A replay's arrays share their memory, which a copy's would not."""
        return vars(self) | {"replay": None}

    def __call__(
        self, reading: ReadingLike | None = None, observations: ObservationsLike | None = None
    ) -> xr.Dataset:
        """The field for one step's reading: values in sensor order, or by name.

        Named values may come with `time` and `trajectory`, as in a table of readings.
        `observations` are those of this step, and need no `time`.
        """
        arrays = self.arrays(reading, observations)
        assert self.like is not None
        found = self.like.copy(data=arrays)
        if self.time is not None:
            found.coords[self.surrogate.shape.row_name] = self.time[0]
        return found

    def arrays(
        self, reading: ReadingLike | None = None, observations: ObservationsLike | None = None
    ) -> Arrays:
        """The same as NumPy arrays by name, without coordinates, which is quicker."""
        (row, trajectory), correction = self._read(reading), None
        is_new = bool(self.rows) and trajectory != self.trajectory
        if self.observer or observations is not None or row is None:
            self.observer = self.observer or Observer(
                self.surrogate, self.noise, time=self.history.time
            )
            row, correction = self.observer.next_step(row, observations, is_new)
        checked = self._checked(row, is_new)
        self.time, self.trajectory = row.time, trajectory
        checked.explain()
        if self.replay and self.like and not correction and (found := self.replay(checked)):
            return found
        return self._predicted(checked, correction)

    def _read(self, reading: ReadingLike | None) -> tuple[Series | None, object]:
        """The row, and the trajectory that it belongs to."""
        surrogate = self.surrogate
        if reading is None:
            return None, self.trajectory
        if not isinstance(reading, Mapping | pd.Series):
            return readings_of(surrogate, np.asarray(reading).reshape(1, -1)), self.trajectory
        named, names = dict(reading.items()), (surrogate.sensor_names, surrogate.parameter_names)
        if surrogate.takes_readings and (row := plain_row(named, *names)):
            return row, named.get("trajectory", self.trajectory)
        row = readings_of(surrogate, table := pd.DataFrame([reading]))
        if row.trajectory is None:
            return row, self.trajectory
        return row, table[tables.find_column(table, "trajectory", "The reading")].item()

    def _predicted(self, checked: Checked, correction: Correction | None) -> Arrays:
        """As a batch does it, which serves any row."""
        results = Results(self.surrogate.shape, 1, None, self.level, 0)
        for rows, prediction in self.surrogate.predictions(
            checked, None, 0, self.conditioner, correction
        ):
            results.add(rows, prediction, checked.outside)
        if correction:
            correction.report()
        self.like = self.like or results.only_row()
        return {name: array[0] for name, array in results.arrays.items()}

    def _checked(self, row: Series, new_trajectory: bool) -> Checked:
        before = self.history.time
        if not (new_trajectory or before is None or row.time is None):
            if not times.are_alike(before, row.time):
                raise FlowUQError(
                    f"The time {times.stamp(row.time[0])} follows {times.stamp(before[0])}. "
                    "Give all times as dates, or all as numbers."
                )
            if row.time < before and self.surrogate.reading_step is not None:
                return self._inserted(row)
        checked = self.history.extend(row, new_trajectory)
        if new_trajectory or row.time is None:
            self.rows.clear()
        self.rows.append(row)
        return checked

    def _inserted(self, row: Series) -> Checked:
        """Go over the kept rows again, with `row` in its place."""
        timed = [each for each in self.rows if each.time is not None]
        place = sum(bool(np.less_equal(each.time, row.time)) for each in timed)  # type: ignore[arg-type]
        history = History(self.surrogate, self.noise)
        if place:
            history.extend(reduce(Series.followed_by, timed[:place]))
        checked = history.extend(row)
        history.extend(reduce(Series.followed_by, timed[place:]))
        self.history = history
        self.rows = deque([*timed[:place], row, *timed[place:]], KEPT_ROWS)
        return checked
