"""Prediction from one reading at a time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
import xarray as xr

from flowuq.datamodules.examples import Series
from flowuq.inference.results import Results

if TYPE_CHECKING:
    from flowuq.inference.surrogate import Surrogate


class Stream:
    """Keeps its own history, so each result is that row of a batch of all readings so far."""

    def __init__(self, surrogate: "Surrogate", level: float | None, noise: float | None) -> None:
        self.surrogate, self.level, self.noise = surrogate, level, noise
        self.history: Series | None = None
        self.last: xr.Dataset | None = None
        self.own_rows = 0
        stuck_after = getattr(surrogate.novelty, "stuck_after", torch.zeros(0))
        self.memory = max([surrogate.lags, *stuck_after.tolist()])

    def __call__(self, reading: Mapping[str, Any] | pd.Series | np.ndarray) -> xr.Dataset:
        """The field for the next step's reading: values by sensor name, or in sensor order."""
        surrogate = self.surrogate
        is_named = isinstance(reading, Mapping | pd.Series)
        row = surrogate.series(
            pd.DataFrame([reading]) if is_named else np.asarray(reading).reshape(1, -1)
        )
        joined = self.history.followed_by(row) if self.history else surrogate.after_tail(row)
        self.history = replace(joined, time=None, trajectory=None)[-self.memory :]
        self.own_rows += 1

        results = Results(surrogate.shape, 1, row.time, self.level, 0)
        outside = surrogate.outside_training(self.history[-self.own_rows :], self.noise)[-1:]
        last = torch.tensor([len(self.history) - 1])
        for rows, prediction in surrogate.distributions(self.history, self.noise, last):
            results.add(rows, prediction, outside)
        self.last = results.only_row(self.last)
        return self.last.assign_coords({name: at[0] for name, at in results.coords.items()})
