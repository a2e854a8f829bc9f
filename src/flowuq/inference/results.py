"""Predictions on the data's own coordinates: in memory, or streamed to a NetCDF file."""

import warnings
from collections.abc import Iterator, Sequence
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
from flowuq.datamodules.readers.tables import name_and_unit
from flowuq.files.outputs import NETCDF, OutputKind
from flowuq.inference import cf
from flowuq.inference.tiling import device_for, on_host, tiles
from flowuq.numerics.bulk import job_of
from flowuq.numerics.factors import ALL
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.sampler import Sampler

_CHUNK_VALUES = 2**18


def result_kind(name: str) -> OutputKind:
    """NetCDF results, known by their title. Version 0.1 wrote only predictions, and no title."""

    def wrote(path: Path) -> bool:
        import netCDF4

        with netCDF4.Dataset(path) as file:
            names, title = file.variables.keys(), getattr(file, "title", None)
            if title is None and {"mean", "std", "outside_training"} <= names:
                title = _title(PREDICTION)
            return title == _title(kind) and "truth" not in names

    kind = OutputKind(name, NETCDF, wrote)
    return kind


def _title(kind: OutputKind) -> str:
    return f"flowuq {kind.name}"


PREDICTION = result_kind("prediction")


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
        found = self.frame.coords.to_dataset().assign_coords(
            dict([self.steps] if self.steps else [])
        )
        return found.assign_coords({c: cf.described(found[c]) for c in found.coords}).coords

    @cached_property
    def fields(self) -> tuple[str, ...]:
        """A name for each variable that a file can hold."""
        names: list[str] = []
        for variable in self.layout.variables:
            names.append(cf.name(variable, names))
        return tuple(names)

    def on_grid(self, values: Tensor, out: Tensor, points: slice = ALL) -> Tensor:
        """Write (..., points) values into `out`, (..., *frame), with NaN in the masked cells.

        Consecutive stretches of `points` fill it between them.
        """
        flat, cells = out.view(*values.shape[:-1], -1), self.layout.cells
        if flat.shape[-1] == len(cells):
            flat[..., points].copy_(values)
        else:
            start, stop, _ = points.indices(len(cells))
            last = cells[stop] if stop < len(cells) else None
            flat[..., cells[start] if start else 0 : last].fill_(torch.nan)
            flat.scatter_(-1, torch.from_numpy(cells[points]).expand_as(values), values)
        return out

    def gridded(self, values: Tensor) -> Tensor:
        """The same as a new tensor, or as a view where no cell is masked."""
        sizes = *values.shape[:-1], *self.frame.shape
        is_whole = self.layout.size == self.frame.size
        return values.reshape(sizes) if is_whole else self.on_grid(values, values.new_empty(sizes))


def summaries(
    prediction: Distribution, level: float | None, with_std: bool = True
) -> dict[str, Tensor]:
    """What a result holds of each point, by name."""
    named = {"mean": prediction.mean} | ({"std": prediction.std} if with_std else {})
    if level is not None:
        named["lower"], named["upper"] = prediction.interval(level)
    return named


def coefficient_summaries(prediction: Distribution, with_std: bool = True) -> dict[str, Tensor]:
    named = summaries(own, None, with_std) if (own := prediction.coefficients) else {}
    return {f"coefficient_{name}": values for name, values in named.items()}


class Results:
    """Collects `mean`, `std`, `lower`, `upper` and the rest, a few rows at a time."""

    def __init__(
        self,
        shape: OutputLayout,
        rows: int,
        time: np.ndarray | None,
        level: float | None,
        samples: int,
        kind: OutputKind = PREDICTION,
    ) -> None:
        self.shape, self.rows, self.level, self.samples = shape, rows, level, samples
        self.kind, self.device = kind, device_for(rows * shape.width)
        self.sampler = Sampler(samples, torch.Generator().manual_seed(0))
        self.coords: dict[str, Any] = {} if time is None else {shape.row_name: time}
        self.attrs = cf.file_attributes(_title(kind)) | ({} if level is None else {"level": level})
        self.arrays: dict[str, Any] = {}
        self.variables: dict[str, xr.Variable] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    def annotate(self, attrs: dict[str, Any]) -> None:
        """Add global attributes, at any time before the `with` block ends."""
        self.attrs |= attrs

    def add_parameters(self, names: Sequence[str], values: np.ndarray) -> None:
        """Label whole trajectories with what they were predicted from, (rows, parameters)."""
        for heading, column in zip(names, values.T, strict=True):
            if self.shape.row_name == "trajectory":
                name, unit = name_and_unit(heading)
                taken = {*self.coords, *self.shape.coords, *self.shape.frame.dims, *cf.RESERVED}
                attrs = {"long_name": name} | ({"units": unit} if unit else {})
                self.coords[cf.name(name, taken)] = ("trajectory", column, attrs)

    def add(
        self,
        rows: slice,
        prediction: Distribution,
        outside: Tensor,
        with_std: bool = True,
        **extra: Tensor,
    ) -> None:
        """`extra` holds more fields, or more coefficients if named `coefficient_…`."""
        with job_of(self.rows * self.shape.width):
            for name, grid in self._laid_out(rows, prediction, with_std).items():
                self._keep(name, rows, grid)
        named = coefficient_summaries(prediction, with_std) if self.shape.has_coefficients else {}
        if self.samples:
            named["samples"] = self.sampler(prediction)
        self.put(rows, **named, **extra)
        self.flag(rows, outside)

    def _laid_out(self, rows: slice, prediction: Distribution, with_std: bool) -> dict[str, Tensor]:
        """Each of its `summaries` on the grid."""
        grids: dict[str, Tensor] = {}
        for points, part in tiles(prediction, self.shape.width, self.device):
            for name, each in summaries(part, self.level, with_std).items():
                values = self._by_step(on_host(each))
                if name not in grids:
                    grids[name] = self._room(name, rows, values)
                self.shape.on_grid(values, grids[name], points)
        return grids

    def flag(self, rows: slice, outside: Tensor) -> None:
        flags, sizes = outside.to(torch.int8), {self.shape.row_name: self.rows}
        self._array("outside_training", sizes, flags, {"dtype": "bool"})[rows] = flags.numpy()

    def put(self, rows: slice, **named: Tensor) -> None:
        """Each is (rows, steps × points), or (rows, samples, steps × points)."""
        for name, each in named.items():
            values = self._by_step(each)
            if name.startswith("coefficient_"):
                sizes = self._sizes(name) | {"mode": values.shape[-1]}
                self._array(name, sizes, values, {})[rows] = values.numpy()
            else:
                self._keep(name, rows, self.shape.on_grid(values, self._room(name, rows, values)))

    def _by_step(self, values: Tensor) -> Tensor:
        return values.unflatten(-1, (self.shape.step_count, -1)) if self.shape.steps else values

    def _sizes(self, name: str) -> dict[Any, int]:
        """Of the dimensions before the frame's."""
        sizes = {self.shape.row_name: self.rows}
        if name == "samples":
            sizes["sample"] = self.samples
        if self.shape.steps:
            sizes[self.shape.steps[0]] = self.shape.step_count
        return sizes

    def _array(self, name: str, sizes: dict[Any, int], like: Tensor, attrs: dict) -> Any:
        if name not in self.arrays:
            attrs = cf.attributes(name, ", ".join(self.shape.layout.variables)) | attrs
            self.arrays[name] = self._create(name, sizes, like.numpy().dtype, attrs)
        return self.arrays[name]

    def _field(self, name: str, like: Tensor) -> Any:
        frame = self.shape.frame
        if name in self.arrays:
            return self.arrays[name]
        return self._array(name, self._sizes(name) | dict(frame.sizes), like, frame.attrs)

    def _room(self, name: str, rows: slice, like: Tensor) -> Tensor:
        """Where to lay out a field for these rows, (rows, ..., *frame). Here, in the result."""
        return torch.from_numpy(self._field(name, like)[rows])

    def _keep(self, name: str, rows: slice, grid: Tensor) -> None:
        """Take what `_room` gave, now that it is full."""

    def _create(self, name: str, sizes: dict[Any, int], dtype: np.dtype, attrs: dict) -> Any:
        attrs = dict(attrs)
        array = np.empty(list(sizes.values()), attrs.pop("dtype", dtype))
        self.variables[name] = xr.Variable(list(sizes), array, attrs)
        return array

    def dataset(self) -> xr.Dataset:
        dataset = xr.Dataset(self.variables, self.shape.coords, self.attrs)
        rows = {self.shape.row_name: np.arange(self.rows)}
        return dataset.assign_coords(rows | self.coords)

    def only_row(self) -> xr.Dataset:
        """The results of a single row, without the dimension of rows or its coordinates."""
        row = {name: variable[0] for name, variable in self.variables.items()}
        return xr.Dataset(row, self.shape.coords, self.attrs)


class ResultsFile(Results):
    """The same, written as it comes. The file appears only when it is whole.

    CF has no dimension for variables, so where there are several, each is also written alone, as
    `field_u_mean` and so on. (ParaView opens the first in the alphabet.) `strict` keeps to those.
    """

    def __init__(
        self, path: Path, *layout: Any, kind: OutputKind = PREDICTION, strict: bool = False
    ) -> None:
        super().__init__(*layout, kind=kind)  # type: ignore[misc]
        self.path, self.strict = path, strict
        self.is_split = len(self.shape.fields) > 1

    def __enter__(self) -> Self:
        import netCDF4

        coords = Results.dataset(self).coords.to_dataset()
        if self.strict and self.is_split:
            coords = coords.drop_dims("variable")
        described = {name: cf.described(coords[name], self.strict) for name in coords.coords}
        with ExitStack() as stack:
            draft = stack.enter_context(self.kind.writing(self.path))
            stack.enter_context(_as_os_error(self.path))
            self.described = xr.Dataset(coords=described)
            # CF lets other dimensions follow time only if it is the unlimited one.
            unlimited = ["time" if "time" in coords.dims else self.shape.row_name]
            self.described.reset_coords().to_netcdf(
                draft, engine="netcdf4", unlimited_dims=unlimited
            )
            self.file = stack.enter_context(netCDF4.Dataset(draft, "a"))
            self.file.set_fill_off()
            stack.callback(lambda: self.file.setncatts(self.attrs))
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self.stack.__exit__(*error)

    def _create(self, name: str, sizes: dict[Any, int], dtype: np.dtype, attrs: dict) -> Any:
        for dim, size in sizes.items():
            if dim not in self.file.dimensions:
                self.file.createDimension(dim, size)
        fill = np.nan if dtype.kind == "f" else None
        chunk: list[int] = []
        room = _CHUNK_VALUES
        for size in reversed(sizes.values()):
            chunk.insert(0, min(size, max(1, room)))
            room //= size
        variable = self.file.createVariable(
            name, dtype, list(sizes), fill_value=fill, chunksizes=chunk
        )
        located = [
            str(c)
            for c, values in self.described.coords.items()
            if c not in sizes and {*values.dims} <= {*sizes}
        ]
        variable.setncatts(attrs | ({"coordinates": " ".join(located)} if located else {}))
        variable.set_auto_maskandscale(False)
        return variable

    def _room(self, name: str, rows: slice, like: Tensor) -> Tensor:
        return like.new_empty(*like.shape[:-1], *self.shape.frame.shape)

    def _keep(self, name: str, rows: slice, grid: Tensor) -> None:
        frame, layout, sizes = self.shape.frame, self.shape.layout, self._sizes(name)
        if not (self.strict and self.is_split):
            self._field(name, grid)[rows] = grid.numpy()
        for index, field in enumerate(self.shape.fields if self.is_split else ()):
            attrs = cf.attributes(name, layout.variables[index], layout.units[index])
            space = {dim: frame.sizes[dim] for dim in layout.space}
            array = self._array(f"field_{field}_{name}", sizes | space, grid, attrs)
            array[rows] = grid.select(len(sizes), index).numpy()

    def dataset(self) -> xr.Dataset:
        dataset = open_results(self.path)
        # It reopens itself when read, and meanwhile does not hold the file.
        dataset.close()
        twice = [name for name in self.arrays if name.startswith("field_") and not self.strict]
        return dataset.drop_vars(twice)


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
