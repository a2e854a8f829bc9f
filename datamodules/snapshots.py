"""The one type that every source returns."""

import math
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
import xarray as xr

from flowuq.datamodules.bounds import DeclaredBounds, check_bounds
from flowuq.datamodules.layout import Layout
from flowuq.datamodules.missing_codes import Missing, clean, is_known
from flowuq.datamodules.probes import Probes
from flowuq.datamodules.record import Record
from flowuq.datamodules.symmetries import Symmetries
from flowuq.errors import FlowUQError
from flowuq.numerics.chunks import row_chunks
from flowuq.schema.settings import Settings

IN_MEMORY_BYTES = 2**30
MAX_SNAPSHOTS = 1_000_000
MAX_POINTS = 20_000_000

Weights = Literal["area", "points"]


@dataclass(frozen=True, eq=False)
class Snapshots:
    """A field over (time, points), in physical units."""

    values: np.ndarray
    """(rows, points), float32 or float64, mapped from disk when large. NaN is a passing gap."""
    layout: Layout
    time: np.ndarray
    """(rows,), numbers or datetime64, rising within each trajectory."""
    trajectory: np.ndarray | None = None
    """(rows,) integers from 0, each trajectory's rows together. A steady case is one row long."""
    parameters: pd.DataFrame | None = None
    """What sets each trajectory apart: numeric columns, a row for each trajectory."""
    symmetries: Symmetries = field(default_factory=Symmetries)
    sensed: "Snapshots | None" = None
    """The field that sensors read, where it is not this one."""
    measured: pd.DataFrame | None = None
    """Recorded readings to use in place of the field's values: a column for each sensor."""
    sensor_region: np.ndarray | None = None
    """(points,) boolean: where automatic placement may put sensors."""
    rest_level: float | None = None
    """The undisturbed value. Declaring it adds the normalised L1 error to the metrics."""
    parameters_known: bool = False
    """Whether `parameters` are known where sensors are read, and so are inputs beside them."""
    numbered: bool = False
    """Whether `time` only counts the snapshots, or is taken from their files' names."""
    bounds: DeclaredBounds = None
    probes: Probes | None = None
    """`measured` at its own rate, where that is faster than the snapshots'."""

    @property
    def readable(self) -> "Snapshots":
        """The field that sensors lie in."""
        return self.sensed or self

    @property
    def reads_itself(self) -> bool:
        """Whether the sensors' readings are values of this very field."""
        return self.sensed is None and self.measured is None

    @classmethod
    def from_fields(
        cls,
        fields: Mapping[str, xr.DataArray],
        axes: Sequence[str] | None = None,
        mask: Callable[[Layout], np.ndarray] | None = None,
        missing: Missing = None,
    ) -> "Snapshots":
        """Gather variables over (time, *space), time first, reading lazy arrays in chunks.

        Codes and wild values become gaps, as `missing` says, and a point without any value is
        masked. `axes` names the coordinates that locate a point; the default is the spatial
        dimensions. `mask` gives the columns of a layout to keep, (points,) boolean. Add the rest
        with `dataclasses.replace`.
        """
        whole = cls._gathered(fields, axes, mask)
        records = [Record.of(whole.values, whole.layout, index) for index in range(len(fields))]
        kept = [clean(record, missing) for record in records]
        for record, columns in zip(records, kept, strict=True):
            if columns.size and not columns.any():
                raise FlowUQError(f"{record.name} holds only codes. Choose another variable.")
        if (keep := np.concatenate(kept)).all():
            return whole
        values = allocate((len(whole.values), int(keep.sum())), whole.values.dtype)
        for chunk in row_chunks(*whole.values.shape):
            values[chunk] = whole.values[chunk].compress(keep, axis=1)
        return cls(values, _keeping(whole.layout, keep), whole.time)

    @classmethod
    def _gathered(
        cls,
        fields: Mapping[str, xr.DataArray],
        axes: Sequence[str] | None,
        mask: Callable[[Layout], np.ndarray] | None,
    ) -> "Snapshots":
        first = next(iter(fields.values()))
        rows, time_dim, space = len(first), first.dims[0], first.dims[1:]
        cells = int(np.prod(first.shape[1:]))
        valid = np.zeros((len(fields), cells), dtype=bool)
        for seen, (name, each) in zip(valid, fields.items(), strict=True):
            for chunk in row_chunks(rows, cells):
                seen |= is_known(each[chunk].values).reshape(-1, cells).any(axis=0)
                if seen.all():
                    break
            if not seen.any():
                raise FlowUQError(f"{name} holds no finite value. Choose another variable.")

        coords = {dim: first[dim].variable for dim in space} | {
            name: coord.variable.compute()
            for name, coord in first.coords.items()
            if coord.dims and time_dim not in coord.dims
        }
        layout = Layout(
            valid=xr.DataArray(
                valid.reshape(len(fields), *first.shape[1:]),
                dims=("variable", *space),
                coords={"variable": list(fields), **coords},
            ),
            axes=tuple(str(axis) for axis in axes or space),
            units=tuple(str(each.attrs.get("units", "")) for each in fields.values()),
        )
        if mask:
            layout = _keeping(layout, mask(layout))
            valid = layout.valid.values.reshape(valid.shape)

        dtype = np.result_type(np.float32, *(each.dtype for each in fields.values()))
        values = allocate((rows, int(valid.sum())), dtype)
        for index, each in enumerate(fields.values()):
            seen = valid[index]
            for chunk in row_chunks(rows, cells):
                block = each[chunk].values.reshape(-1, cells)
                kept = values[chunk, layout.columns(index)]
                kept[:] = block if seen.all() else block.compress(seen, axis=1)
                kept[~is_known(kept)] = np.nan
        return cls(values, layout, first[time_dim].values)


def _keeping(layout: Layout, columns: np.ndarray) -> Layout:
    valid = layout.valid.values.copy()
    valid[valid] = columns
    return replace(layout, valid=layout.valid.copy(data=valid))


def check_size(origin: str, rows: int, points: int) -> None:
    """Refuse data past the stated limits. `points` counts every variable's."""
    if rows > MAX_SNAPSHOTS or points > MAX_POINTS:
        raise FlowUQError(
            f"{origin} has {rows:,} snapshots of {points:,} values. The limits are "
            f"{MAX_SNAPSHOTS:,} snapshots and {MAX_POINTS:,} values in each. Check which axis is "
            "time, or thin the data out."
        )
    _check_room(rows * points * np.dtype(np.float32).itemsize)


def _check_room(size: int) -> None:
    folder = tempfile.gettempdir()
    if size > IN_MEMORY_BYTES and size > (free := shutil.disk_usage(folder).free):
        raise FlowUQError(
            f"The data needs a working copy of {size / 2**30:,.1f} GiB, but {folder} has "
            f"{free / 2**30:,.1f} GiB free. Set TMPDIR to a larger disk, or thin the data out."
        )


def allocate(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array in memory, or on disk when it is large."""
    size = math.prod(shape) * dtype.itemsize
    if size <= IN_MEMORY_BYTES:
        return np.empty(shape, dtype)
    _check_room(size)
    with tempfile.TemporaryFile() as backing:
        return np.memmap(backing, dtype=dtype, mode="w+", shape=shape)


@dataclass(frozen=True, kw_only=True)
class FieldSettings(Settings):
    """The keys that every dataset has."""

    bounds: DeclaredBounds = None
    weights: Weights = "area"

    def applied(self, snapshots: Snapshots) -> Snapshots:
        if self.bounds is not None:
            check_bounds(self.bounds, snapshots.layout)
            snapshots = replace(snapshots, bounds=self.bounds)
        return snapshots if self.weights == "area" else _by_points(snapshots)


def _by_points(snapshots: Snapshots) -> Snapshots:
    sensed = snapshots.sensed and _by_points(snapshots.sensed)
    return replace(snapshots, layout=replace(snapshots.layout, by_area=False), sensed=sensed)


class Source(FieldSettings, ABC):
    """A `dataset=` choice. Import solvers inside `load`, so that reading a config stays quick."""

    only_task: ClassVar[str | None] = None
    """The task to use, for a source with no field that sensors could read."""

    @abstractmethod
    def load(self) -> Snapshots:
        """Read, download or simulate all the snapshots."""

    def load_with_settings(self) -> Snapshots:
        """What `load` gives, under the settings that every dataset has."""
        return self.applied(self.load())
