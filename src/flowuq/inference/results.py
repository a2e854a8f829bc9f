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

from flowuq.datamodules.layout import Layout
from flowuq.files.outputs import NETCDF, OutputKind
from flowuq.uncertainty.distribution import Distribution


def _is_prediction(path: Path) -> bool:
    import netCDF4

    with netCDF4.Dataset(path) as file:
        names = file.variables.keys()
        return {"mean", "std", "outside_training"} <= names and "truth" not in names


PREDICTION = OutputKind("prediction", NETCDF, _is_prediction)


@dataclass(frozen=True, eq=False)
class OutputLayout:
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

    def on_grid(self, values: Tensor, out: Tensor) -> Tensor:
        """Write (..., points) values into `out`, (..., *frame), with NaN in the masked cells."""
        flat = out.view(*values.shape[:-1], -1)
        if flat.shape == values.shape:
            flat.copy_(values)
        else:
            cells = torch.from_numpy(self.layout.cells).expand_as(values)
            flat.fill_(torch.nan).scatter_(-1, cells, values)
        return out


class Results:
    """Collects `mean`, `std`, `lower`, `upper` and the rest, a few rows at a time."""

    def __init__(
        self,
        shape: OutputLayout,
        rows: int,
        time: np.ndarray | None,
        level: float | None,
        samples: int,
    ) -> None:
        self.shape, self.rows, self.level, self.samples = shape, rows, level, samples
        self.generator = torch.Generator().manual_seed(0)
        self.coords: dict[str, Any] = {} if time is None else {shape.row_name: time}
        self.attrs = {} if level is None else {"level": level}
        self.arrays: dict[str, Any] = {}
        self.variables: dict[str, xr.Variable] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    def add(self, rows: slice, prediction: Distribution, outside: Tensor, **extra: Tensor) -> None:
        """`extra` holds more fields, or more coefficients if named `coefficient_…`."""
        named = {"mean": prediction.mean, "std": prediction.std}
        if self.level is not None:
            named["lower"], named["upper"] = prediction.interval(self.level)
        if self.shape.has_coefficients and (coefficients := prediction.coefficients):
            named |= {"coefficient_mean": coefficients.mean, "coefficient_std": coefficients.std}
        if self.samples:
            named["samples"] = prediction.sample(self.samples, self.generator)
        for name, values in (named | extra).items():
            sizes = {self.shape.row_name: self.rows}
            if values.ndim > 2:
                sizes["sample"] = self.samples
            if self.shape.steps:
                sizes[self.shape.steps[0]] = self.shape.step_count
                values = values.unflatten(-1, (self.shape.step_count, -1))
            if name.startswith("coefficient_"):
                self._array(name, sizes | {"mode": values.shape[-1]}, values, {})[rows] = (
                    values.numpy()
                )
            else:
                frame = self.shape.frame
                array = self._array(name, sizes | dict(frame.sizes), values, frame.attrs)
                self._put_field(array, rows, values)
        flags, sizes = outside.to(torch.int8), {self.shape.row_name: self.rows}
        self._array("outside_training", sizes, flags, {"dtype": "bool"})[rows] = flags.numpy()

    def _array(self, name: str, sizes: dict[Any, int], like: Tensor, attrs: dict) -> Any:
        if name not in self.arrays:
            self.arrays[name] = self._create(name, sizes, like.numpy().dtype, attrs)
        return self.arrays[name]

    def _put_field(self, array: Any, rows: slice, values: Tensor) -> None:
        self.shape.on_grid(values, out=torch.from_numpy(array[rows]))

    def _create(self, name: str, sizes: dict[Any, int], dtype: np.dtype, attrs: dict) -> Any:
        attrs = dict(attrs)
        array = np.empty(list(sizes.values()), attrs.pop("dtype", dtype))
        self.variables[name] = xr.Variable(list(sizes), array, attrs)
        return array

    def dataset(self) -> xr.Dataset:
        dataset = xr.Dataset(self.variables, self.shape.coords, self.attrs)
        rows = {self.shape.row_name: np.arange(self.rows)}
        return dataset.assign_coords(rows | self.coords)

    def only_row(self, like: xr.Dataset | None) -> xr.Dataset:
        """The results of a single row, without the dimension of rows or its coordinates.

        Copying the coordinates of an earlier such result, `like`, is quicker than building them.
        """
        if like is not None:
            return like.copy(data={name: array[0] for name, array in self.arrays.items()})
        row = {name: variable[0] for name, variable in self.variables.items()}
        return xr.Dataset(row, self.shape.coords, self.attrs)


class ResultsFile(Results):
    """The same, written as it comes. The file appears only when it is whole."""

    def __init__(self, path: Path, *layout: Any) -> None:
        super().__init__(*layout)
        self.path = path

    def __enter__(self) -> Self:
        import netCDF4

        with ExitStack() as stack:
            draft = stack.enter_context(PREDICTION.writing(self.path))
            stack.enter_context(_as_os_error(self.path))
            Results.dataset(self).to_netcdf(draft, engine="netcdf4")
            self.file = stack.enter_context(netCDF4.Dataset(draft, "a"))
            self.file.set_fill_off()
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self.stack.__exit__(*error)

    def _create(self, name: str, sizes: dict[Any, int], dtype: np.dtype, attrs: dict) -> Any:
        for dim, size in sizes.items():
            if dim not in self.file.dimensions:
                self.file.createDimension(dim, size)
        variable = self.file.createVariable(name, dtype, list(sizes))
        located = [
            str(c)
            for c, values in self.shape.coords.items()
            if c not in sizes and {*values.dims} <= {*sizes}
        ]
        variable.setncatts(attrs | ({"coordinates": " ".join(located)} if located else {}))
        variable.set_auto_maskandscale(False)
        return variable

    def _put_field(self, array: Any, rows: slice, values: Tensor) -> None:
        grid = values.new_empty(len(values), *array.shape[1:])
        array[rows] = self.shape.on_grid(values, out=grid).numpy()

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
