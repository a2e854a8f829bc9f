"""Prediction from one reading at a time."""

from collections import deque
from collections.abc import Mapping
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from flowuq.datamodules import times
from flowuq.datamodules.examples import Series
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.observations import ObservationsLike
from flowuq.errors import FlowUQError
from flowuq.inference.given import NoiseLike
from flowuq.inference.history import Checked, History
from flowuq.inference.observing import Observer, readings_of
from flowuq.inference.results import Results

if TYPE_CHECKING:
    from flowuq.inference.surrogate import Surrogate

KEPT_ROWS = 1024


class Stream:
    """Keeps its own history, so each result is that row of a batch of all readings so far.

    A row that comes late is put in its place among the last `KEPT_ROWS` of its trajectory.
    """

    def __init__(self, surrogate: "Surrogate", level: float | None, noise: NoiseLike) -> None:
        self.surrogate, self.level, self.noise = surrogate, level, noise
        self.history, self.conditioner = History(surrogate, noise), surrogate.conditioner()
        self.rows: deque[Series] = deque(maxlen=KEPT_ROWS)
        self.observer: Observer | None = None
        self.trajectory: object = None
        self.last: xr.Dataset | None = None

    def __call__(
        self,
        reading: Mapping[str, Any] | pd.Series | np.ndarray | None = None,
        observations: ObservationsLike | None = None,
    ) -> xr.Dataset:
        """The field for one step's reading: values in sensor order, or by name.

        Named values may come with `time` and `trajectory`, as in a table of readings.
        `observations` are those of this step, and need no `time`.
        """
        surrogate, trajectory, row = self.surrogate, self.trajectory, None
        if isinstance(reading, Mapping | pd.Series):
            table = pd.DataFrame([reading])
            row = readings_of(surrogate, table)
            if row.trajectory is not None:
                trajectory = table[tables.find_column(table, "trajectory", "The reading")].item()
        elif reading is not None:
            row = readings_of(surrogate, np.asarray(reading).reshape(1, -1))
        is_new, correction = bool(self.rows) and trajectory != self.trajectory, None
        if self.observer or observations is not None or row is None:
            self.observer = self.observer or Observer(surrogate, self.noise, time=self.history.time)
            row, correction = self.observer.next_step(row, observations, is_new)
        checked = self._checked(row, is_new)
        self.trajectory = trajectory
        checked.explain()

        results = Results(surrogate.shape, 1, row.time, self.level, 0)
        for rows, prediction in surrogate.predictions(
            checked, None, 0, self.conditioner, correction
        ):
            results.add(rows, prediction, checked.outside)
        if correction:
            correction.report()
        self.last = results.only_row(self.last)
        return self.last.assign_coords({name: at[0] for name, at in results.coords.items()})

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
