"""Predictions on the data's own coordinates: in memory, or streamed to a NetCDF file."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from flowuq.atomic import replacing
from flowuq.datamodules.layout import Layout
from flowuq.uncertainty.distribution import Distribution


@dataclass(frozen=True, eq=False)
class Shape:
    """How one row's targets unfold: (steps, variables, *space)."""

    layout: Layout
    steps: tuple[str, np.ndarray] | None
    row_name: str
    has_coefficients: bool

    @property
    def step_count(self) -> int:
        return 1 if self.steps is None else len(self.steps[1])

    @property
    def width(self) -> int:
        return self.step_count * self.layout.size

    @cached_property
    def frame(self) -> xr.DataArray:
        """One empty frame, for its dimensions, coordinates and units."""
        return self.layout.unflatten(np.zeros(self.layout.size, dtype=np.float32))

    @cached_property
    def coords(self) -> xr.Coordinates:
        return (
            self.frame.coords.to_dataset()
            .assign_coords(dict([self.steps] if self.steps else []))
            .coords
        )


class Results:
    """Collects `mean`, `std`, `lower`, `upper` and the rest, a few rows at a time."""

    def __init__(
        self, shape: Shape, rows: int, time: np.ndarray | None, level: float, samples: int
    ) -> None:
        self.shape, self.rows, self.level, self.samples = shape, rows, level, samples
        self.generator = torch.Generator().manual_seed(0)
        self.coords: dict[str, Any] = {} if time is None else {shape.row_name: time}
        self.arrays: dict[str, Any] = {}
        self.variables: dict[str, xr.Variable] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    def add(self, rows: slice, prediction: Distribution, outside: Tensor, **extra: Tensor) -> None:
        """`extra` holds more fields, or more coefficients if named `coefficient_…`."""
        lower, upper = prediction.interval(self.level)
        named = {"mean": prediction.mean, "std": prediction.std, "lower": lower, "upper": upper}
        if self.shape.has_coefficients and (coefficients := prediction.coefficients):
            named |= {"coefficient_mean": coefficients.mean, "coefficient_std": coefficients.std}
        if self.samples:
            named["samples"] = prediction.sample(self.samples, self.generator)
        for name, values in (named | extra).items():
            leading = [self.shape.row_name, *["sample"] * (values.ndim - 2)]
            if self.shape.steps:
                leading.append(self.shape.steps[0])
                values = values.unflatten(-1, (self.shape.step_count, -1))
            if name.startswith("coefficient_"):
                self._put(name, rows, [*leading, "mode"], values.numpy(), {})
            else:
                frame = self.shape.frame
                dims = [*leading, *map(str, frame.dims)]
                self._put(name, rows, dims, self._on_grid(values), frame.attrs)
        flags = outside.numpy().astype(np.int8)
        self._put("outside_training", rows, [self.shape.row_name], flags, {"dtype": "bool"})

    def _on_grid(self, values: Tensor) -> np.ndarray:
        layout = self.shape.layout
        if layout.size < layout.valid.size:
            full = values.new_full((*values.shape[:-1], layout.valid.size), torch.nan)
            values = full.masked_scatter_(torch.from_numpy(layout.valid.values.reshape(-1)), values)
        return values.reshape(*values.shape[:-1], *self.shape.frame.shape).numpy()

    def _put(
        self, name: str, rows: slice, dims: list[str], values: np.ndarray, attrs: dict
    ) -> None:
        if name not in self.arrays:
            self.arrays[name] = self._create(
                name, dims, (self.rows, *values.shape[1:]), values.dtype, attrs
            )
        self.arrays[name][rows] = values

    def _create(
        self, name: str, dims: list[str], shape: tuple[int, ...], dtype: np.dtype, attrs: dict
    ) -> Any:
        attrs = dict(attrs)
        array = np.empty(shape, attrs.pop("dtype", dtype))
        self.variables[name] = xr.Variable(dims, array, attrs)
        return array

    def dataset(self) -> xr.Dataset:
        dataset = xr.Dataset(self.variables, self.shape.coords, {"level": self.level})
        rows = {self.shape.row_name: np.arange(self.rows)}
        return dataset.assign_coords(rows | self.coords)

    def only_row(self) -> xr.Dataset:
        """The results of a single row, without the dimension of rows."""
        row = {name: variable[0] for name, variable in self.variables.items()}
        dataset = xr.Dataset(row, self.shape.coords, {"level": self.level})
        return dataset.assign_coords({name: values[0] for name, values in self.coords.items()})


class ResultsFile(Results):
    """The same, written as it comes. The file appears only when it is whole."""

    def __init__(self, path: Path, *layout: Any) -> None:
        super().__init__(*layout)
        self.path = path

    def __enter__(self) -> Self:
        import netCDF4

        with ExitStack() as stack:
            draft = stack.enter_context(replacing(self.path))
            stack.enter_context(_as_os_error(self.path))
            Results.dataset(self).to_netcdf(draft, engine="netcdf4")
            self.file = stack.enter_context(netCDF4.Dataset(draft, "a"))
            self.file.set_fill_off()
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self.stack.__exit__(*error)

    def _create(
        self, name: str, dims: list[str], shape: tuple[int, ...], dtype: np.dtype, attrs: dict
    ) -> Any:
        for dim, size in zip(dims, shape, strict=True):
            if dim not in self.file.dimensions:
                self.file.createDimension(dim, size)
        variable = self.file.createVariable(name, dtype, dims)
        located = [
            str(c)
            for c, values in self.shape.coords.items()
            if c not in dims and {*values.dims} <= {*dims}
        ]
        variable.setncatts(attrs | ({"coordinates": " ".join(located)} if located else {}))
        variable.set_auto_maskandscale(False)
        return variable

    def dataset(self) -> xr.Dataset:
        dataset = open_results(self.path)
        # It reopens itself when read, and meanwhile does not hold the file.
        dataset.close()
        return dataset


@contextmanager
def _as_os_error(path: Path) -> Iterator[None]:
    """The NetCDF library reports a full disk as a RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        if not str(error).startswith("NetCDF"):
            raise
        raise OSError(f"{path.name} could not be written ({error})") from error


def open_results(path: Path) -> xr.Dataset:
    # Dates before 1582 come back as cftime objects, which is fine and needs no warning.
    with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
        return xr.open_dataset(path, engine="netcdf4", decode_timedelta=False)
