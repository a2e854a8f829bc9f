"""Inputs and targets: as a task gives them, and as a model sees them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules import times
from flowuq.datamodules.layout import Layout
from flowuq.datamodules.offsets import run_lengths
from flowuq.errors import FlowUQError
from flowuq.numerics.chunks import column_chunks
from flowuq.numerics.pod import Decomposition, decompose
from flowuq.numerics.threads import single_threaded

SMALL_VALUES = 2**23

OutsideTraining = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Standardised readings, parameters and extra noise variance, to a flag for each row."""


@dataclass(frozen=True, eq=False)
class Series:
    """Consecutive rows of what is known at prediction time, in physical units."""

    readings: np.ndarray
    """(rows, sensors); NaN is a missing reading."""
    parameters: np.ndarray
    """(rows, parameters)."""
    time: np.ndarray | None = None
    trajectory: np.ndarray | None = None
    """(rows,): history never crosses from one trajectory to the next."""

    def __len__(self) -> int:
        return len(self.readings)

    def __getitem__(self, rows: slice | np.ndarray) -> "Series":
        time, trajectory = (None if a is None else a[rows] for a in (self.time, self.trajectory))
        return Series(self.readings[rows], self.parameters[rows], time, trajectory)

    def followed_by(self, later: "Series") -> "Series":
        """These rows, as the start of the first trajectory of the `later` ones."""
        runs = later.trajectory
        timed = [] if self.time is None or later.time is None else [self.time, later.time]
        return Series(
            np.concatenate([self.readings, later.readings]),
            np.concatenate([self.parameters, later.parameters]),
            np.concatenate(timed) if timed else None,
            None if runs is None else np.concatenate([runs[:1].repeat(len(self)), runs]),
        )

    @property
    def depth(self) -> Tensor:
        return history_depth(len(self), self.trajectory, self.time)

    def moves(self, rows: Tensor, step: float | None) -> Tensor:
        """About how many steps each of `rows` is past the one before; 0 in a new trajectory."""
        at, found = rows.numpy(), np.zeros(len(rows))
        if self.time is None or step is None:
            found[1:] = np.diff(at)
        else:
            found[1:] = np.rint(np.abs(times.intervals(self.time[at])) / step).clip(1, 2**30)
        if self.trajectory is not None:
            found[1:] *= np.diff(self.trajectory[at]) == 0
        return torch.from_numpy(found).long()


def history_depth(rows: int, trajectory: np.ndarray | None, time: np.ndarray | None) -> Tensor:
    """(rows,): how many rows end at each row with no new trajectory or skipped step among them."""
    starts = np.zeros(rows, dtype=bool)
    if trajectory is not None:
        starts[1:] = np.diff(trajectory) != 0
    if time is not None and (step := times.time_step(time)):
        starts[1:] |= times.intervals(time) > 1.5 * step
    return run_lengths(torch.from_numpy(starts))


@dataclass(frozen=True, eq=False)
class Examples:
    """Example i asks for the frames `frames[index[i]]` from row `rows[i]` of `series`."""

    series: Series
    frames: np.ndarray
    """(frames, points), in physical units."""
    index: np.ndarray
    """(examples, steps)."""
    layout: Layout
    rows: np.ndarray | None = None
    """(examples,); None if every row of the series is one."""
    parameter_names: tuple[str, ...] = ()
    steps: tuple[str, np.ndarray] | None = None
    """Name and coordinate of the axis of steps, for targets that have one."""
    row_name: str = "time"
    """What the results call their first dimension."""
    labels: dict[str, np.ndarray] = field(default_factory=dict)
    """More coordinates for that dimension, each (series rows,)."""
    parameter_scaling: "Scaling | None" = None
    """For parameters that should not each be standardised alone."""

    @property
    def asked(self) -> Tensor:
        """(examples,): the row of the series that each example starts from."""
        return torch.arange(len(self.index)) if self.rows is None else torch.from_numpy(self.rows)

    def truth(self, examples: slice | np.ndarray) -> Tensor:
        """(examples, steps × points)."""
        return torch.from_numpy(np.asarray(self.frames[self.index[examples]])).flatten(1)


@dataclass(frozen=True, eq=False)
class Scaling:
    """standardised = (physical − centre) / unit, for each column."""

    centre: Tensor
    unit: Tensor

    def __call__(self, values: np.ndarray | Tensor) -> Tensor:
        own = torch.tensor(np.asarray(values), dtype=self.centre.dtype)
        return own.sub_(self.centre).div_(self.unit)

    def restored(self, standardised: Tensor) -> Tensor:
        return self.centre.addcmul(standardised, self.unit)

    def at(self, columns: slice) -> "Scaling":
        return Scaling(*(each[columns] if each.ndim else each for each in (self.centre, self.unit)))

    def to(self, device: torch.device) -> "Scaling":
        return Scaling(self.centre.to(device), self.unit.to(device))

    def repeated(self, steps: int) -> "Scaling":
        """For rows that hold several frames side by side."""
        return Scaling(self.centre.repeat(steps), self.unit.repeat(steps))

    @classmethod
    def of_columns(cls, values: np.ndarray) -> "Scaling":
        """Zero mean and unit variance for each column of a small (rows, columns) matrix."""
        std = np.nanstd(values, axis=0, dtype=float)
        centre = np.nanmean(values, axis=0, dtype=float)
        varies = std > 1e-14 * np.abs(centre)
        return cls(torch.from_numpy(centre), torch.from_numpy(np.where(varies, std, 1.0)))


@dataclass(frozen=True, eq=False)
class Frames:
    """A (frames, points) matrix that is standardised to float32 as it is read.

    Each point loses its mean, and each variable is divided by its rms fluctuation.
    """

    values: np.ndarray
    scaling: Scaling
    has_gaps: bool
    weights: Tensor | None = None
    """(points,): what each counts for in the POD; None where all count alike."""
    _pods: dict[int, Decomposition] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, values: np.ndarray, layout: Layout, columns: np.ndarray | None = None) -> "Frames":
        """A whole field, or a copy of some of its columns."""
        if columns is None:
            frames = cls.standardised(values, layout.variable_index, layout.variables)
            weights = layout.weights
            return frames if weights is None else replace(frames, weights=torch.from_numpy(weights))
        some = np.asarray(values).take(columns, axis=1)
        return cls.standardised(some, layout.variable_index[columns], layout.variables)

    @classmethod
    def standardised(
        cls, values: np.ndarray, variable: np.ndarray, names: tuple[str, ...]
    ) -> "Frames":
        """`variable` is (points,): the index in `names` of each column's variable."""
        rows, points = values.shape
        centre, square, count = (torch.empty(points, dtype=torch.float64) for _ in range(3))
        for chunk in column_chunks(rows, points, 2**19):
            block = torch.tensor(values[:, chunk], dtype=torch.float64)
            centre[chunk], count[chunk] = block.mean(0), rows
            if centre[chunk].isnan().any():
                centre[chunk], count[chunk] = block.nanmean(0), block.isfinite().sum(0)
            square[chunk] = block.sub_(centre[chunk]).square_().nansum(0)
        unit = torch.ones(points)
        varying = 0
        for index in np.unique(variable):
            own = torch.from_numpy(variable == index)
            centre[own] = centre[own].nan_to_num(nan=float(centre[own].nanmean()))
            rms = float((square[own].sum() / count[own].sum()).sqrt())
            if rms > 1e-14 * float(centre[own].abs().max()):
                unit[own], varying = rms, varying + 1
        if not varying or centre.isnan().any():
            raise FlowUQError(
                f"{', '.join(names)} does not vary in the training data, so there is "
                "nothing to learn. Choose another variable, point or period."
            )
        dtype = torch.float32 if values.dtype == np.float32 else torch.float64
        return cls(values, Scaling(centre.to(dtype), unit), bool((count < rows).any()))

    def pod(self, rank: int, device: str = "cpu") -> Decomposition:
        """At most `rank` modes. Every fit to these frames shares the largest POD so far."""
        if rank > max(self._pods, default=0):
            self._pods.clear()
            with single_threaded(self.values.size <= SMALL_VALUES):
                self._pods[rank] = decompose(self, rank, self.has_gaps, device, self.weights)
        return self._pods[max(self._pods)].truncated(rank)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __getitem__(self, index: tuple[slice | np.ndarray, slice]) -> Tensor:
        columns = index[1]
        centred = torch.from_numpy(self.values[index] - self.scaling.centre[columns].numpy())
        return centred.float().div_(self.scaling.unit[columns])


@dataclass(frozen=True, eq=False)
class Targets:
    """Standardised targets: `targets[rows]` is (rows, steps × points), NaN in gaps."""

    frames: Frames
    index: Tensor
    """(rows, steps)."""

    @property
    def steps(self) -> int:
        return self.index.shape[1]

    @property
    def width(self) -> int:
        return self.steps * self.frames.shape[1]

    @cached_property
    def scaling(self) -> Scaling:
        """The frames', for a whole row."""
        return self.frames.scaling.repeated(self.steps)

    @cached_property
    def weights(self) -> Tensor:
        """(steps × points,): what each counts for in a fit."""
        weights = self.frames.weights
        return torch.ones(self.width) if weights is None else weights.repeat(self.steps)

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        return self.frames[self.index[rows].flatten().numpy(), :].reshape(-1, self.width)

    def square_errors(self, rows: Tensor, estimate: Tensor) -> Tensor:
        """(rows,): the mean of each row's, with the points weighted as in a fit."""
        return (estimate - self[rows]).square_().mul_(self.weights).nanmean(1)


@dataclass(frozen=True, eq=False)
class Inputs:
    """What a model sees of each row, standardised, in float64, with no gaps."""

    windows: Tensor
    """(rows, lags, sensors), from the present outwards (`Problem.offsets`); zero beyond `depth`.

    Without `sensors.future`, that is newest first.
    """
    depth: Tensor
    """(rows,): how many lags hold readings."""
    parameters: Tensor
    """(rows, parameters)."""

    @classmethod
    def gather(
        cls, readings: Tensor, depth: Tensor, parameters: Tensor, rows: Tensor, offsets: Tensor
    ) -> "Inputs":
        """The windows of `rows` of a whole series. `depth` counts the entries that each row has."""
        steps = (rows[:, None] + offsets).clamp_(0, len(readings) - 1)
        windows = readings.index_select(0, steps.flatten()).unflatten(0, steps.shape)
        return cls(windows, depth[rows], parameters[rows]).cut(depth[rows].clamp(max=len(offsets)))

    def __len__(self) -> int:
        return len(self.depth)

    def __getitem__(self, rows: Tensor | slice) -> "Inputs":
        return Inputs(self.windows[rows], self.depth[rows], self.parameters[rows])

    def first(self, lags: int) -> "Inputs":
        """With windows no longer than a predictor of `lags` expects."""
        return replace(self, windows=self.windows[:, :lags])

    def cut(self, depth: Tensor) -> "Inputs":
        """These inputs with each row's history cut to `depth` readings."""
        known = torch.arange(self.windows.shape[1]) < depth[:, None]
        windows = self.windows if known.all() else self.windows.where(known[..., None], 0)
        return Inputs(windows, depth, self.parameters)

    def flat(self, lags: int) -> Tensor:
        """(rows, lags × sensors + parameters)."""
        readings = self.windows[:, :lags].flatten(1)
        return torch.cat([readings, self.parameters], 1) if self.parameters.numel() else readings
