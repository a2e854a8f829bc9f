"""A few training windows, on which an exported model must match `predict`."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import onnx
import onnxruntime
import torch

from flowuq.datamodules import times
from flowuq.datamodules.examples import Series
from flowuq.errors import FlowUQError
from flowuq.inference.export.window import time_origin
from flowuq.inference.surrogate import Surrogate

TOLERANCE = 0.01
"""How far the file's results may be from those of `predict`, in standard deviations."""
ROUNDING = 16 * float(np.finfo(np.float32).eps)
"""Of the field's rms fluctuation: two sums of its modes in float32 may differ by so much."""
MOST_FROM_FLOAT32 = 0.3
"""The most that rounding the readings may move the mean, in standard deviations, rms."""


class Trial:
    def __init__(self, surrogate: Surrogate, level: float, with_time: bool) -> None:
        assert surrogate.windows is not None
        self.surrogate, self.level, examples = surrogate, level, surrogate.windows.examples
        self.exact = surrogate.reading_scaling.restored(examples.windows).flip(1).numpy()
        self.parameters = surrogate.parameter_scaling.restored(examples.parameters).numpy()
        self.inputs: dict[str, np.ndarray] = {"readings": self.exact.astype(np.float32)}
        """What the file takes, by name."""
        self.time, names, period = None, surrogate.parameter_names, surrogate.remoteness.period
        if names:
            self.inputs["parameters"] = self.parameters
        if "time" in names:
            self.time = self.parameters[:, names.index("time")]
        elif with_time:
            self.inputs["time"] = np.zeros(len(examples))
            if period:
                elapsed = np.linspace(0.9, 1.9, len(examples)) * times.intervals(period.ends)
                self.time = times.later(period.ends[:1], elapsed)
                self.inputs["time"] = time_origin(period) + elapsed

    @cached_property
    def expected(self) -> np.ndarray:
        """(4, windows, width): mean, std, lower and upper, as `predict` gives them."""
        return self._predicted(self.inputs["readings"].astype(float))

    def _predicted(self, windows: np.ndarray) -> np.ndarray:
        """Each window is a trajectory of its own, of which only the last row is asked for."""
        count, lags, sensors = windows.shape
        own = np.arange(count).repeat(lags)
        series = Series(windows.reshape(-1, sensors), self.parameters[own], None, own)
        # Noise found in one window would carry over to the next, where a file has no memory.
        checked = replace(self.surrogate, monitor=None).checked(series)
        if self.time is not None:
            checked = replace(checked, series=replace(series, time=self.time[own]))
        chunks = self.surrogate.predictions(checked, torch.arange(lags - 1, len(own), lags))
        fields = [torch.stack([p.mean, p.std, *p.interval(self.level)]) for _, p in chunks]
        return torch.cat(fields, 1).numpy()

    def check_precision(self) -> None:
        mean, std = self.expected[:2]
        moved = np.sqrt(np.mean((self._predicted(self.exact)[0] - mean) ** 2) / np.mean(std**2))
        if moved > MOST_FROM_FLOAT32:
            raise FlowUQError(
                "This model cannot be exported: rounding its readings to float32, as the file "
                f"takes them, moves its mean by {moved:.2g} standard deviations. Subtract any "
                "large constant from the data, or train with the sensors' noise as noise.level."
            )

    @property
    def dtype(self) -> torch.dtype:
        """The outputs' type: float32, unless it is too coarse for the error bars."""
        mean, std = self.expected[:2]
        is_coarse = np.abs(mean - mean.astype(np.float32)) > TOLERANCE / 4 * std
        return torch.float64 if is_coarse.any() else torch.float32

    def mismatch(self, model: onnx.ModelProto) -> float:
        """Its largest difference from `predict` beyond round-off, in standard deviations."""
        onnxruntime.disable_telemetry_events()  # in case it was imported before this package
        session = onnxruntime.InferenceSession(model.SerializeToString())
        *fields, _ = session.run(None, self.inputs)
        shape, expected = self.surrogate.shape, self.expected
        by_step = np.reshape(fields, (*expected.shape[:2], shape.step_count, -1))
        apart = np.abs(by_step[..., shape.layout.cells].reshape(expected.shape) - expected)
        rounding = ROUNDING * self.surrogate.row_scaling.unit.numpy() + np.spacing(abs(expected))
        return float(((apart - rounding).clip(min=0) / expected[1]).max())
