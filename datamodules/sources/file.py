"""The user's own snapshots."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import PositiveFloat, StrictInt

from flowuq.datamodules import times
from flowuq.datamodules.measured import with_measured, with_parameters, with_times
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.dates import parse_times
from flowuq.datamodules.readers.parameters import read_parameters
from flowuq.datamodules.snapshots import Snapshots, Source
from flowuq.datamodules.symmetries import Symmetries
from flowuq.errors import FlowUQError


@dataclass(frozen=True)
class File(Source):
    path: str | None
    variable: str | list[str] | None
    time_dim: StrictInt | str | None
    time_step: PositiveFloat | None
    time_start: float | str | None
    coords: str | list[str] | None
    mask: str | None
    missing: float | list[float] | Literal["none"] | None
    sensor_variable: str | list[str] | None
    readings: str | None
    between_snapshots: bool
    trajectories: StrictInt | str | None
    parameters: str | None
    symmetries: Symmetries

    def __post_init__(self) -> None:
        if not self.path:
            raise FlowUQError(
                "dataset=file needs data. Set dataset.path to a file, folder or glob."
            )

    def load(self, asked_as: Literal["key", "option", "argument"] = "key") -> Snapshots:
        """`asked_as` is how questions spell the keys."""
        from flowuq.datamodules.readers import fields as readers

        path = str(self.path)
        files = readers.data_files(path)
        if len(files) == 1 and (self.parameters or self.readings):
            files = self._named_runs(files[0]) or files
        parameters = read_parameters(Path(self.parameters), files) if self.parameters else None
        steady = parameters is not None and self.trajectories is None
        cases = len(parameters) if parameters is not None and steady else None
        choices = readers.Choices(
            self.variable,
            self.time_dim,
            self.coords,
            self.trajectories,
            cases,
            asked_as=asked_as,
            missing=self.missing,
        )
        mask = partial(readers.read_mask, self.mask) if self.mask else None
        snapshots = readers.read_fields(path, choices, mask)
        self.symmetries.check(snapshots.layout)
        if parameters is not None:
            snapshots = with_parameters(snapshots, parameters, str(self.parameters))
        sensed = None
        if self.sensor_variable and self.sensor_variable != self.variable:
            sensed = readers.read_fields(
                path, replace(choices, variable=self.sensor_variable), mask
            )
            if not np.array_equal(sensed.time, snapshots.time):
                raise FlowUQError(
                    f"{path}: {tables.listed(sensed.layout.variables)} is not at the same times as "
                    f"{tables.listed(snapshots.layout.variables)}. Choose another sensor_variable."
                )
        snapshots = replace(snapshots, symmetries=self.symmetries, sensed=sensed)
        if self.time_step is not None or self.time_start is not None:
            snapshots = with_times(snapshots, self._times(snapshots.time))
        if self.readings:
            snapshots = with_measured(snapshots, Path(self.readings), self.missing, files)
        return snapshots if self.between_snapshots else replace(snapshots, probes=None)

    def _named_runs(self, file: Path) -> list[Path]:
        """The labels along a file's dimension of runs, which tables may use as they do files'."""
        from flowuq.datamodules.readers.fields import formats, names

        if (self.trajectories is None and not self.parameters) or not formats.format_of(
            file
        ).arrays:
            return []
        with formats.open_arrays(file) as data:
            for dim, labels in data.indexes.items():
                if dim == self.trajectories or names.is_run_dimension(dim):
                    return [Path(str(label)) for label in labels]
        return []

    def _times(self, numbers: np.ndarray) -> np.ndarray:
        """The times of snapshots that are only numbered."""
        if times.is_dated(numbers) or (numbers % 1).any():
            raise FlowUQError(
                f"{self.path} has times of its own. Leave out dataset.time_step and time_start."
            )
        elapsed = (numbers - numbers.min()) * (self.time_step or 1.0)
        start = parse_times(pd.Series([self.time_start or 0]), "dataset.time_start")[0]
        return times.later(start, elapsed)
