"""What each dimension of a field is: time, a set of runs, components or space."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from flowuq.datamodules import coordinates
from flowuq.datamodules.readers.fields import bare, locating, names, screening, variables
from flowuq.datamodules.readers.fields.choices import Choices, Undecided, is_unnamed
from flowuq.datamodules.readers.fields.lazy import reading
from flowuq.datamodules.readers.tables import listed
from flowuq.datamodules.snapshots import check_size
from flowuq.errors import FlowUQError


@dataclass(frozen=True, eq=False)
class Piece:
    """Some steps of one variable in one trajectory, still unread."""

    name: str
    field: xr.DataArray
    """Over space and `time_dim`, in the file's order, with spatial coordinates only."""
    time_dim: str | None
    """None for a single step."""
    time: np.ndarray | None
    axes: tuple[str, ...]
    run: int
    origin: str

    @property
    def steps(self) -> int:
        return self.field.sizes[self.time_dim] if self.time_dim else 1

    @property
    def space(self) -> tuple[str, ...]:
        return tuple(str(dim) for dim in self.field.dims if dim != self.time_dim)


def pieces_of(dataset: xr.Dataset, choices: Choices) -> Iterator[Piece]:
    """The chosen variables, taken apart into components and trajectories."""
    origin = dataset.attrs["origin"]
    for wanted, field in variables.fields_of(dataset, choices).items():
        if not field.size:
            raise FlowUQError(f"{origin}: {field.name} is empty. Choose another variable.")
        field = screening.screened(field, dataset, choices)
        if any(map(is_unnamed, field.dims)):
            field, settled = bare.labelled(field, dataset, choices)
            chosen = settled.coordinates
        else:
            (field, chosen), settled = _with_coordinates(field, dataset, choices), choices
        with reading(origin):
            pieces = list(_pieces(field, chosen, settled, choices, dataset))
        if wanted != field.name:
            components = list(dict.fromkeys(piece.name for piece in pieces))
            if not (pieces := [piece for piece in pieces if piece.name == wanted]):
                raise choices.ask(f"{origin} has no variable {wanted}.", "variable", components)
        yield from pieces


def _with_coordinates(
    field: xr.DataArray, dataset: xr.Dataset, choices: Choices
) -> tuple[xr.DataArray, list[str]]:
    """Attach the times and coordinates that the file stores as ordinary variables.

    Also returns the names of the coordinates that the user chose.
    """
    places = []
    for array in variables.coordinates_of(dataset, choices):
        foreign = [str(dim) for dim in array.dims if dim not in field.dims]
        listing = choices.coordinates or names.is_point_list(array)
        if listing and array.ndim == 2 and len(foreign) == 1 and array.sizes[foreign[0]] <= 3:
            places += variables.split_point_list(array, foreign[0])
        elif not foreign and array.name != field.name:
            places.append(array)
        elif choices.coordinates:
            raise FlowUQError(
                f"{dataset.attrs['origin']}: {array.name} is over {listed(array.dims)}, and "
                f"{field.name} over {listed(field.dims)}. Choose coordinates of its points."
            )
    clocks = [
        array
        for array in dataset.data_vars.values()
        if names.is_time(array) and set(array.dims) < set(field.dims)
    ]
    extra = {coordinates.leaf(array.name): array.variable for array in (*clocks, *places)}
    chosen = [coordinates.leaf(array.name) for array in places] if choices.coordinates else []
    chosen += [str(dim) for dim in field.dims if dim in choices.coordinates and dim not in chosen]
    return field.assign_coords({k: v for k, v in extra.items() if k not in field.coords}), chosen


def _pieces(
    field: xr.DataArray, chosen: list[str], choices: Choices, given: Choices, dataset: xr.Dataset
) -> Iterator[Piece]:
    """`choices` are in terms of the field's dimensions, and `given` as the user wrote them."""
    origin = dataset.attrs["origin"]
    subject, dims = f"{origin}: {field.name}", [str(dim) for dim in field.dims]
    runs = [dim for dim in dims if dim == dataset.attrs.get("runs")]
    if choices.trajectories not in (None, "files"):
        runs = list(dict.fromkeys([*runs, choices.dimension("trajectories", dims, subject)]))
    time_dim = _time_dimension(field, runs, chosen, choices, subject)
    if time_dim in runs:
        raise FlowUQError(f"{subject}: one dimension cannot count both time and trajectories.")
    time = _times(field, time_dim)

    single = [dim for dim in dims if field.sizes[dim] == 1 and dim not in (time_dim, *runs)]
    field = field.squeeze(single, drop=True)
    rest = [dim for dim in dims if dim not in (time_dim, *runs, *single)]
    components = [dim for dim in rest if _holds_components(field, dim)]
    space = [dim for dim in rest if dim not in components]
    if several := [dim for dim in space if names.is_run_dimension(dim) and dim not in chosen]:
        finding = f"{subject} has {field.sizes[several[0]]} entries along {several[0]}."
        raise choices.ask(finding, "trajectories", several[:1])
    if not 1 <= len(space) <= 3:
        raise FlowUQError(
            f"{subject} has {len(space)} dimensions besides time, where a field has 1 to 3. "
            f"If one counts runs, give its name or number, as {choices.spelled('trajectories', 0)}."
        )

    steps = math.prod(field.sizes[dim] for dim in (time_dim, *runs) if dim)
    check_size(subject, steps, field.size // steps)

    parts = _components(field, components)
    places = locating.places(field, space, time_dim, chosen, subject)
    if dim := locating.unexplained(field, space, time_dim, places, chosen):
        axis = dims.index(dim) if is_unnamed(dim) else dim
        coords = [axis, *(given.coordinates if is_unnamed(dim) else chosen or places.axes)]
        raise Undecided(
            f"{subject} has {field.sizes[dim]} entries along its axis {axis}, and nothing says "
            f"what they are. Set {choices.spelled('trajectories', axis)} if they are separate "
            f"runs, or {choices.spelled('coords', coords)} if they lie in space.",
            "trajectories",
            [axis],
        )
    each_run = _runs(field, runs, time_dim)
    field, axes = locating.located(field, space, places)
    for name, part in parts.items():
        for run, index in enumerate(each_run):
            own = time if time is None else time[index.get(str(time_dim), slice(None))]
            yield Piece(name, field.isel(part | index), time_dim, own, axes, run, origin)


def _runs(field: xr.DataArray, dims: list[str], time_dim: str | None) -> list[dict[str, Any]]:
    """Each run's index: along `dims`, or along time where a `trajectory` coordinate changes."""
    labels = field.coords.get("trajectory")
    if time_dim and not dims and labels is not None and labels.dims == (time_dim,):
        starts = np.flatnonzero(labels.values[1:] != labels.values[:-1]) + 1
        return [{time_dim: slice(*ends)} for ends in itertools.pairwise([0, *starts, None])]
    indices = np.ndindex(*(field.sizes[dim] for dim in dims))
    return [dict(zip(dims, index, strict=True)) for index in indices]


def _time_dimension(
    field: xr.DataArray, runs: list[str], chosen: list[str], choices: Choices, subject: str
) -> str | None:
    dims = [str(dim) for dim in field.dims]
    if choices.time_dim is not None:
        return choices.dimension("time_dim", dims, subject)
    dims = [dim for dim in dims if dim not in runs]
    stamped = {dim for array in field.coords.values() if names.is_time(array) for dim in array.dims}
    timed = [dim for dim in dims if dim in stamped or names.is_time_name(dim)]
    timed = [dim for dim in timed if field.sizes[dim] > 1] or timed[:1]
    places = [
        a for name, a in field.coords.items() if name in chosen or coordinates.is_coordinate(a)
    ]
    unknown = [
        dim
        for dim in dims
        if field.sizes[dim] > 1
        and not coordinates.is_spatial_dimension(field, dim)
        and not names.is_component_dimension(dim)
        and not any(dim in place.dims for place in places)
    ]
    timed = timed or [dim for dim in unknown if field.sizes[dim] == choices.cases]
    if len(timed) == 1:
        return timed[0]
    # Beside dimensions that are clearly space, an unknown one may well be time in every file.
    named = [dim for dim in unknown if not is_unnamed(dim)]
    doubtful = 0 < len(named) < field.squeeze().ndim and _times(field, None) is None
    if not timed and (not unknown or (choices.one_step and not doubtful)):
        return None
    finding = f"{subject} is over {listed(field.dims)}, and the file does not say which is time."
    raise choices.ask(finding, "time_dim", timed or unknown)


def _times(field: xr.DataArray, time_dim: str | None) -> np.ndarray | None:
    """The time of each step, where the file records it."""
    along = [a for a in field.coords.values() if a.dims == ((time_dim,) if time_dim else ())]
    found = [array for array in along if names.is_time(array) or array.name == time_dim]
    # Dates before numbers, a time before a count of steps, and last a forecast's start.
    found.sort(
        key=lambda array: (
            array.dtype.kind not in "MO",
            array.dtype.kind in "iu",
            array.attrs.get("standard_name") == "forecast_reference_time",
        )
    )
    for array in found:
        values = np.atleast_1d(array.values)
        if values.dtype.kind in "iufMm" or hasattr(values[0], "calendar"):
            return values
    return None


def _holds_components(field: xr.DataArray, dim: str) -> bool:
    along = [array for array in field.coords.values() if dim in array.dims]
    worded = len(along) == 1 and along[0].dtype.kind in "OUT" and not names.is_run_dimension(dim)
    return names.is_component_dimension(dim) or (worded and field.sizes[dim] <= 9 < field.size)


def _components(field: xr.DataArray, dims: list[str]) -> dict[str, dict[str, int]]:
    """The name and index of each component. A tensor's are numbered row by row."""
    if not dims:
        return {str(field.name): {}}
    indices = list(np.ndindex(*(field.sizes[dim] for dim in dims)))
    labels = field[dims[0]].values if len(dims) == 1 else range(len(indices))
    prefix = "" if dims == ["variable"] else f"{field.name}:"
    return {
        f"{prefix}{label}": dict(zip(dims, index, strict=True))
        for label, index in zip(labels, indices, strict=True)
    }
