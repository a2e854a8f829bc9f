"""The results for a full window of sound readings, which take the same steps whatever the values.

So those steps can be recorded. A stream replays them, and an ONNX file is made of them.
"""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules.examples import Inputs
from flowuq.inference.history import Checked
from flowuq.inference.results import coefficient_summaries, summaries
from flowuq.models.base import SequentialPredictor
from flowuq.numerics.recording import NotRecordable, Recording

if TYPE_CHECKING:
    from flowuq.inference.surrogate import Surrogate

Arrays = dict[str, np.ndarray]


def results_of(
    surrogate: "Surrogate", level: float | None, window: Tensor, parameters: Tensor, horizon: Tensor
) -> dict[str, Tensor]:
    """One row of `predict`, by name, without its flag.

    `window` is (lags, sensors), newest first, and `parameters` (parameters,), both standardised.
    `horizon` is (1,), as `Period.horizon` gives it.
    """
    inputs = Inputs(window[None], torch.tensor([len(window)]), parameters[None])
    remote = surrogate.remoteness.of_sound(window[:1], horizon)
    prediction = surrogate.physical(surrogate.calibrated(surrogate.predictor(inputs), remote))
    fields = summaries(prediction, level)
    shape = surrogate.shape
    steps = (shape.step_count,) if shape.steps else ()
    found = {name: shape.gridded(values.reshape(*steps, -1)) for name, values in fields.items()}
    if shape.has_coefficients:
        found |= {n: v.reshape(*steps, -1) for n, v in coefficient_summaries(prediction).items()}
    return found


class Replay:
    """`results_of` one checked row after another, without the Python between its steps."""

    def __init__(self, surrogate: "Surrogate", level: float | None) -> None:
        """Raises `NotRecordable` where the model must be asked in the usual way."""
        if obstacle := obstacle_to_recording(surrogate):
            raise NotRecordable(obstacle)
        assert surrogate.windows is not None
        self.lags, self.period = surrogate.lags, surrogate.remoteness.period
        examples, unknown = surrogate.windows.examples, torch.tensor([torch.nan])
        if level is not None and surrogate.predictor(examples[:1]).is_mixture:
            raise NotRecordable("finds its bounds sooner by stopping when they have settled")
        first, last = ((examples.windows[i], examples.parameters[i], unknown) for i in (0, -1))
        recording = Recording(lambda *inputs: results_of(surrogate, level, *inputs), *first)
        self.run = recording.in_place(checked_on=last)
        self.window, self.parameters, self.horizon = (each.numpy() for each in recording.inputs)
        self.outputs = {name: each.numpy() for name, each in recording.outputs.items()}

    def __call__(self, row: Checked) -> Arrays | None:
        """None unless the row has a full window, with no gap, outlier or added noise."""
        if row.depth[-1] < self.lags or row.dropped_at is not None or row.noise.numpy().any():
            return None
        self.window[:] = row.steps[: -self.lags - 1 : -1]
        if np.isnan(self.window).any():
            return None
        if self.parameters.size:
            self.parameters[:] = row.parameters[0]
        horizon = self.period and self.period.horizon(row.series.time)
        self.horizon[:] = np.nan if horizon is None else horizon
        self.run()
        found = {name: values.copy() for name, values in self.outputs.items()}
        return found | {"outside_training": row.outside.numpy()[0]}


def obstacle_to_recording(surrogate: "Surrogate") -> str | None:
    """Why the model is no function of one window of past readings, if that shows beforehand."""
    if not surrogate.sensor_names:
        return "has no fixed sensors"
    if isinstance(surrogate.predictor, SequentialPredictor):
        return "carries a state from one reading to the next"
    if surrogate.ahead:
        return "uses later readings (sensors.future)"
    if surrogate.windows is None:
        return "weighs the readings by their likelihood, in steps that depend on their values"
    return None
