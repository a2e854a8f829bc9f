"""One window of readings to its field: what an ONNX file computes."""

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules import times
from flowuq.datamodules.examples import Scaling
from flowuq.inference.export.flags import HasGap, IsNovel, IsUnfit
from flowuq.inference.history import LARGEST_READING
from flowuq.inference.sound_row import results_of
from flowuq.inference.surrogate import Surrogate
from flowuq.uncertainty.novelty import Novelty
from flowuq.uncertainty.remoteness import Period

FIELDS = "mean", "std", "lower", "upper"
EPOCH = np.datetime64("1970-01-01")


class WindowToField:
    """Takes (lags, sensors) readings, oldest first, and gives the newest row's fields and flag.

    The fields have the shape of one row of `predict`, and are NaN after a gap.
    """

    def __init__(self, surrogate: Surrogate, level: float, dtype: torch.dtype) -> None:
        assert isinstance(surrogate.novelty, Novelty)
        self.surrogate, self.level, self.dtype = surrogate, level, dtype
        self.has_gap = HasGap(surrogate.reading_scaling)
        self.is_novel = IsNovel(surrogate.novelty, surrogate.lags)
        self.is_unfit = surrogate.monitor and IsUnfit(surrogate.monitor, surrogate.lags)
        self.newest_first = torch.arange(surrogate.lags).flip(0)

    def __call__(
        self, readings: Tensor, parameters: Tensor | None = None, time: Tensor | None = None
    ) -> dict[str, Tensor]:
        surrogate, names = self.surrogate, self.surrogate.parameter_names
        has_gap = self.has_gap(readings)
        for given in (parameters, time):
            has_gap = has_gap if given is None else has_gap | ~given.isfinite().all()
        readings = readings.index_select(0, self.newest_first)
        window = _standardised(readings, surrogate.reading_scaling, has_gap)
        known = window[0, :0]
        if parameters is not None:
            known = _standardised(parameters, surrogate.parameter_scaling, has_gap)
            time = parameters[names.index("time")] if "time" in names else time
        outside = has_gap | self.is_novel(window, known)
        if self.is_unfit:
            outside = outside | self.is_unfit(window)
        horizon, period = torch.tensor([torch.nan]), surrogate.remoteness.period
        if period and time is not None:
            horizon = period.after(time[None] - time_origin(period))
        results = results_of(surrogate, self.level, window, known, horizon)
        blank = torch.where(has_gap, torch.nan, 0).to(self.dtype)
        fields = {name: results[name].to(self.dtype) + blank for name in FIELDS}
        return fields | {"outside_training": outside}


def time_origin(period: Period) -> float:
    """The record's first time, as the file takes times: dates in seconds since 1970."""
    return float(times.since(period.ends, EPOCH if times.is_dated(period.ends) else 0)[0])


def _standardised(values: Tensor, scaling: Scaling, has_gap: Tensor) -> Tensor:
    """Zeros after a gap, since tables are looked up with what follows from these."""
    found = (values.double() - scaling.centre) / scaling.unit
    return found.clamp(-LARGEST_READING, LARGEST_READING).where(~has_gap, 0)
