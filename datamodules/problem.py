"""The training data as models get it: standardised, with held-out blocks and a noise model."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from flowuq.datamodules.backcast import lead_in
from flowuq.datamodules.examples import Examples, Frames, Inputs, Scaling, Targets
from flowuq.datamodules.moving import MovingSensors
from flowuq.datamodules.noise import Noise
from flowuq.datamodules.offsets import window_depth, window_offsets
from flowuq.datamodules.sensors import Sensors
from flowuq.datamodules.snapshots import Snapshots, allocate
from flowuq.datamodules.split import Split, some_rows, two_or_more
from flowuq.errors import FlowUQError
from flowuq.numerics.chunks import row_chunks
from flowuq.numerics.pod import decompose
from flowuq.numerics.rows import KEPT_ROWS, ByRow, by_row
from flowuq.numerics.sampling import seeded, stratified_indices
from flowuq.numerics.threads import single_threaded

FEWEST_EXAMPLES, FEWEST_RUNS = 10, 4
MOST_WINDOW_VALUES = 1024
FILLING_POINTS, FILLING_MODES = 4096, 64


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything here comes from the training data alone. "Rows" are examples."""

    snapshots: Snapshots
    sensors: Sensors
    """Columns of `snapshots.sensed`, or of `snapshots` without one."""
    examples: Examples
    targets: Targets
    reading_scaling: Scaling
    parameter_scaling: Scaling
    readings: Tensor
    """(series rows, sensors), standardised, with no added noise and no gaps."""
    noise: Noise
    noise_unit: np.ndarray
    """(sensors,): the standard deviation that a noise level of 1 means, in physical units."""
    offsets: Tensor
    """(lags,): the steps from the present of each entry of the longest window."""
    blocks: Tensor
    """(rows,): the held-out block of each row."""
    modes: int | None
    """The POD rank, where the task fixes it."""
    seed: int
    history: int
    """The most past readings that the user allows; many sensors may leave `lags` shorter."""
    moving: MovingSensors = field(default_factory=MovingSensors)

    @property
    def lags(self) -> int:
        """The longest window that a model may use, the present reading included."""
        return len(self.offsets)

    def lags_within(self, steps: int) -> int:
        """The longest window that goes no more than `steps` from the present."""
        return int((self.offsets.abs() <= steps).sum())

    def reach(self, lags: int) -> tuple[int, int]:
        """How many past and how many later steps a window of `lags` holds."""
        return -int(self.offsets[:lags].min()), int(self.offsets[:lags].max())

    def without_future(self) -> "Problem":
        is_past = self.offsets <= 0
        return self if is_past.all() else replace(self, offsets=self.offsets[is_past])

    @cached_property
    def noise_std(self) -> Tensor:
        """(sensors,): of the training noise, standardised."""
        std = self.noise.levels(self.sensors.names) * self.noise_unit
        return torch.from_numpy(std) / self.reading_scaling.unit

    @cached_property
    def _series(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Readings, depth and parameters, after any lead-in, and each example's row in them."""
        series = self.examples.series
        steps = self.reach(self.lags)[0] if series.depth[-1] == len(series) else 0
        with single_threaded(True):
            before = lead_in(self.readings, self.noise_std, steps)
        parameters = self.parameter_scaling(series.parameters)
        depth = torch.cat([torch.arange(len(before)) + 1, series.depth + len(before)])
        return (
            torch.cat([before, self.readings]),
            window_depth(self.offsets, depth),
            torch.cat([parameters[:1].expand(len(before), -1), parameters]),
            self.examples.asked + len(before),
        )

    @cached_property
    def depth(self) -> Tensor:
        """(rows,): the longest window that each row can fill."""
        _, depth, _, asked = self._series
        return depth[asked]

    @property
    def longest_history(self) -> int:
        """The longest window that three in five training rows can fill."""
        return min(self.lags, int(self.depth.double().quantile(0.4, interpolation="lower")))

    @cached_property
    def in_time(self) -> bool:
        """Whether the rows are one record in time, and not separate trajectories."""
        runs = self.examples.series.trajectory
        return runs is None or bool(runs[0] == runs[-1])

    @cached_property
    def held(self) -> Tensor:
        """(blocks, rows): which rows each block holds out."""
        return self.blocks == self.blocks.unique()[:, None]

    @cached_property
    def fitted(self) -> Tensor:
        """(blocks, rows): the rows that share no target frame with each block."""
        index = self.targets.index
        apart = torch.stack([~torch.isin(index, index[held]).any(1) for held in self.held])
        return apart.where(apart.sum(1, keepdim=True) >= 2, ~self.held)

    def only(self, rows: Tensor) -> "Problem":
        """The problem of some (rows,) boolean examples, which holds no other target frame.

        Its inputs keep this one's standardisation, and its targets get their own.
        """
        used, index = self.targets.index[rows].unique(return_inverse=True)
        frames = self.targets.frames.values[used.numpy()]
        asked, blocks = self.examples.asked[rows], self.blocks[rows].unique(return_inverse=True)[1]
        return replace(
            self,
            snapshots=some_rows(self.snapshots, used.numpy()),
            examples=replace(self.examples, frames=frames, index=index.numpy(), rows=asked.numpy()),
            targets=Targets(Frames.of(frames, self.examples.layout), index),
            blocks=two_or_more(blocks),
        )

    def inputs(
        self, lags: int, rows: Tensor | None = None, generator: torch.Generator | None = None
    ) -> Inputs:
        """Windows of `lags` readings; with a generator, under a fresh draw of training noise."""
        readings, depth, parameters, asked = self._series
        clean = Inputs.gather(
            readings, depth, parameters, asked if rows is None else asked[rows], self.offsets[:lags]
        )
        if generator is None or not self.noise_std.any():
            return clean
        noise = self.noise_std * self.noise.draw(clean.windows.shape, generator)
        return Inputs(clean.windows + noise, clean.depth, clean.parameters).cut(clean.depth)

    @cached_property
    def held_out_inputs(self) -> ByRow[Inputs]:
        """`held_out_inputs[rows]` is what held-out predictions of those rows start from."""
        return by_row(partial(self.held_out_windows, self.lags), len(self.blocks))

    def held_out_windows(self, lags: int, rows: Tensor | None = None) -> Inputs:
        """Windows of `lags` readings, under one fixed draw of training noise."""
        clean = self.inputs(lags, rows)
        if not self.noise_std.any():
            return clean
        rows = torch.arange(len(clean)) if rows is None else rows
        noise = self._held_out_noise[rows % KEPT_ROWS, :lags]
        return replace(clean, windows=clean.windows + noise).cut(clean.depth)

    @cached_property
    def _held_out_noise(self) -> Tensor:
        """A long record goes through it many times."""
        shape = min(len(self.blocks), KEPT_ROWS), self.lags, len(self.noise_std)
        return self.noise_std * self.noise.draw(shape, self.generator("held out"))

    def generator(self, purpose: str) -> torch.Generator:
        return seeded(self.seed, purpose)


def pose(
    snapshots: Snapshots,
    sensors: Sensors,
    examples: Examples,
    *,
    noise: Noise,
    split: Split,
    history: int,
    modes: int | None,
    seed: int,
    future: int = 0,
    targets: Targets | None = None,
) -> Problem:
    """`targets` are those of an earlier problem that differed only in its sensors."""
    rows, series = len(examples.index), examples.series
    if rows < (fewest := FEWEST_RUNS if examples.row_name == "trajectory" else FEWEST_EXAMPLES):
        raise FlowUQError(
            f"There are {rows} training examples, and error bars need at least {fewest}. "
            "Give more data, or lower split.test."
        )
    if future and examples.steps is not None and sensors.names:
        raise FlowUQError(
            f"sensors.future is {future}, but a forecast must not see later readings. Set it to 0."
        )
    for name, column in zip(sensors.names, series.readings.T, strict=True):
        if np.isnan(column).all():
            raise FlowUQError(f"Sensor {name} has no reading in the training data. Remove it.")
    readings = _without_gaps(series.readings, snapshots, sensors)
    scaling = _reading_scaling(readings, snapshots, sensors)
    if targets is None:
        frames = _with_noise(examples, noise, snapshots, seeded(seed, "targets"))
        targets = Targets(Frames.of(frames, examples.layout), torch.from_numpy(examples.index))
    trajectory = None if series.trajectory is None else series.trajectory[examples.asked.numpy()]
    longest = min(int(series.depth.max()), MOST_WINDOW_VALUES // max(1, len(sensors.names)))
    offsets = window_offsets(min(history, longest), min(future, longest))[: max(1, longest)]
    return Problem(
        snapshots=snapshots,
        sensors=sensors,
        examples=examples,
        targets=targets,
        reading_scaling=scaling,
        parameter_scaling=examples.parameter_scaling or Scaling.of_columns(series.parameters),
        readings=scaling(readings),
        noise=noise,
        noise_unit=noise.reference(snapshots.readable)[sensors.columns],
        offsets=offsets,
        blocks=split.held_out_blocks(rows, trajectory),
        modes=modes,
        seed=seed,
        history=history,
    )


def _without_gaps(readings: np.ndarray, snapshots: Snapshots, sensors: Sensors) -> np.ndarray:
    """Fill training readings from the rest of their frame or, if recorded apart, in time."""
    gaps = np.isnan(readings)
    if not gaps.any():
        return readings
    if snapshots.measured is not None:
        return pd.DataFrame(readings).interpolate(limit_direction="both").to_numpy()
    sensed, count = snapshots.readable, len(sensors.columns)
    columns = np.r_[sensors.columns, stratified_indices(sensed.layout.size, FILLING_POINTS).numpy()]
    frames = Frames.of(sensed.values, sensed.layout, columns)
    pod = decompose(frames, FILLING_MODES, has_gaps=True)
    estimate = (pod.coefficients @ pod.modes[:, :count]).double() * frames.scaling.unit[:count]
    return np.where(gaps, (estimate + frames.scaling.centre[:count]).numpy(), readings)


def _reading_scaling(readings: np.ndarray, snapshots: Snapshots, sensors: Sensors) -> Scaling:
    """Each sensor's unit is the geometric mean of its own spread and its variable's.

    Its own alone would turn the jitter of a nearly constant sensor into a loud input.
    """
    own = Scaling.of_columns(readings)
    if snapshots.measured is not None:
        return own
    std = readings.std(0)
    variable = snapshots.readable.layout.variable_index[sensors.columns]
    pooled = np.sqrt([np.mean(std[variable == index] ** 2) for index in variable])
    unit = torch.from_numpy(np.sqrt(np.maximum(std, 0.05 * pooled) * pooled))
    return Scaling(own.centre, unit.where(unit > 1e-14 * own.centre.abs(), own.unit))


def _with_noise(
    examples: Examples, noise: Noise, snapshots: Snapshots, generator: torch.Generator
) -> np.ndarray:
    frames = examples.frames
    if not noise.target_level:
        return frames
    std = noise.target_level * noise.reference(Snapshots(frames, examples.layout, snapshots.time))
    noisy = allocate(frames.shape, frames.dtype)
    for chunk in row_chunks(*frames.shape):
        noisy[chunk] = frames[chunk] + std * noise.draw(frames[chunk].shape, generator).numpy()
    return noisy
