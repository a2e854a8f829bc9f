"""Predictions on the data's own coordinates: in memory, or streamed to a NetCDF file."""

from contextlib import ExitStack
from dataclasses import dataclass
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


class Results:
    """Collects `mean`, `std`, `lower`, `upper` and the rest, a few rows at a time."""

    def __init__(
        self, shape: Shape, rows: int, time: np.ndarray | None, level: float, samples: int
    ) -> None:
        self.shape, self.rows, self.level, self.samples = shape, rows, level, samples
        self.generator = torch.Generator().manual_seed(0)
        self.blank = shape.layout.unflatten(np.zeros(shape.layout.size, dtype=np.float32))
        coords: dict[Any, Any] = {shape.row_name: np.arange(rows) if time is None else time}
        coords |= dict([shape.steps] if shape.steps else []) | dict(self.blank.coords)
        self.skeleton = xr.Dataset(coords=coords, attrs={"level": level})
        self.arrays: dict[str, Any] = {}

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
                grid = self._on_grid(values)
                self._put(
                    name, rows, [*leading, *map(str, self.blank.dims)], grid, self.blank.attrs
                )
        flags = outside.numpy().astype(np.int8)
        self._put("outside_training", rows, [self.shape.row_name], flags, {"dtype": "bool"})

    def _on_grid(self, values: Tensor) -> np.ndarray:
        layout = self.shape.layout
        if layout.size < layout.valid.size:
            full = values.new_full((*values.shape[:-1], layout.valid.size), torch.nan)
            values = full.masked_scatter_(torch.from_numpy(layout.valid.values.reshape(-1)), values)
        return values.reshape(*values.shape[:-1], *self.blank.shape).numpy()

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
        self.skeleton[name] = xr.Variable(dims, array, attrs)
        return array

    def dataset(self) -> xr.Dataset:
        return self.skeleton


class ResultsFile(Results):
    """The same, written as it comes. The file appears only when it is whole."""

    def __init__(self, path: Path, *layout: Any) -> None:
        super().__init__(*layout)
        self.path = path

    def __enter__(self) -> Self:
        import netCDF4

        with ExitStack() as stack:
            draft = stack.enter_context(replacing(self.path))
            self.skeleton.to_netcdf(draft, engine="netcdf4")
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
        variable.setncatts(attrs)
        variable.set_auto_maskandscale(False)
        return variable

    def dataset(self) -> xr.Dataset:
        dataset = xr.open_dataset(self.path, engine="netcdf4")
        # It reopens itself when read, and meanwhile does not hold the file.
        dataset.close()
        return dataset
