"""Names for the axes of a plain array, from the times and coordinates stored beside it."""

from collections import Counter
from dataclasses import replace

import xarray as xr

from flowuq.datamodules import coordinates
from flowuq.datamodules.readers.fields import names, variables
from flowuq.datamodules.readers.fields.choices import Choices
from flowuq.errors import FlowUQError

_MOST_COMPONENTS = 3


def labelled(
    field: xr.DataArray, dataset: xr.Dataset, choices: Choices
) -> tuple[xr.DataArray, Choices]:
    """`field` with its times and coordinates attached, and `choices` in terms of its new names.

    An array belongs to the axis that has its length. Where two have, the user is asked.
    """
    subject = f"{dataset.attrs['origin']}: {field.name}"
    dims = [str(dim) for dim in field.dims]
    finding = f"{subject} is {' x '.join(map(str, field.shape))}"
    runs = None
    if choices.trajectories not in (None, "files"):
        runs = choices.dimension("trajectories", dims, subject)
    elif "step" in dims and (clock := _clock_of_each(dataset, field)) is not None:
        runs, dataset = "step", dataset.assign({str(clock.name): clock})
    free = {dim: size for dim, size in zip(dims, field.shape, strict=True) if size > 1}
    free.pop(str(runs), None)
    others = [array for array in dataset.data_vars.values() if array.dims != field.dims]
    clocks = [array.squeeze() for array in others if names.is_time(array)]
    places = _places(dataset, field, choices)

    if choices.time_dim is not None:
        time = [choices.dimension("time_dim", dims, subject)]
    else:
        time = _time_candidates(free, clocks, places, choices)
    if len(time) > 1:
        finding += f" and {'either' if len(time) == 2 else 'any'} axis could be time."
        raise choices.ask(finding, "time_dim", [dims.index(dim) for dim in time])

    steps = free.pop(time[0], 1) if time else 1
    if fitting := [array for array in clocks if array.size == steps]:
        stamp = fitting[0].values.reshape([steps] if time else [])
        field = field.assign_coords(time=(time, stamp))
    fitted = _fitted(places, free, choices, finding)
    field = field.assign_coords(fitted)

    plain = [dim for dim in free if not any(dim in place.dims for place in fitted.values())]
    short = [dim for dim in plain if free[dim] <= _MOST_COMPONENTS]
    if len(short) == 1 and (len(free) > 2 or (len(plain) == 1 and fitted)):
        field = field.rename({short[0]: "component"})
    return field, replace(
        choices,
        time_dim=time[0] if time else None,
        coords=[*fitted, *(dims[axis] for axis in choices.bare_axes if axis < len(dims))],
        trajectories=runs or choices.trajectories,
        cases=None,
        one_step=True,
    )


def _clock_of_each(dataset: xr.Dataset, field: xr.DataArray) -> xr.DataArray | None:
    """The times that each numbered group holds, which make it a run."""
    for array in dataset.data_vars.values():
        if names.is_time_name(array.name) and "step" in array.dims:
            clock = array.isel(step=0).squeeze()
            fits = clock.ndim == 1 and clock.size in field.shape[1:]
            if fits and clock.equals(array.isel(step=-1).squeeze()):
                return clock
    return None


def _places(dataset: xr.Dataset, field: xr.DataArray, choices: Choices) -> list[xr.DataArray]:
    """One array for each coordinate, with a list of points taken apart."""
    arrays = [a for a in variables.coordinates_of(dataset, choices) if a.dims != field.dims]
    # A mesh may be written again with every step.
    arrays = [array.isel(step=0, missing_dims="ignore").squeeze() for array in arrays]
    arrays = [array for array in arrays if array.ndim]
    for array in arrays:
        is_mesh = sum(other.shape == array.shape for other in arrays) > 1
        if array.ndim == 2 and min(array.shape) <= _MOST_COMPONENTS and not is_mesh:
            along = array.dims[array.shape.index(min(array.shape))]
            return variables.split_point_list(array, str(along))
    return arrays


def _time_candidates(
    free: dict[str, int], clocks: list[xr.DataArray], places: list[xr.DataArray], choices: Choices
) -> list[str]:
    """The axes that could be time; none if the array is a single step."""
    if "step" in free:
        choices.note(f"Reading {free['step']} numbered arrays or cells as steps in time.")
        return ["step"]
    lengths = {choices.cases, *(clock.size for clock in clocks)}
    if timed := [dim for dim, size in free.items() if size in lengths]:
        return timed
    if choices.one_step:
        return []
    located = Counter(size for place in places for size in place.shape)
    left = Counter(free.values()) - located
    unlocated = [dim for dim, size in free.items() if size in left]
    if places and len(unlocated) < len(free):
        return [dim for dim in unlocated if free[dim] > _MOST_COMPONENTS] or unlocated
    return list(free) if len(free) > 1 else []


def _fitted(
    places: list[xr.DataArray], space: dict[str, int], choices: Choices, finding: str
) -> dict[str, xr.Variable]:
    """Each coordinate on the axes that have its lengths."""
    fitted: dict[str, xr.Variable] = {}
    for place in places:
        dims: list[str] = []
        for size in place.shape:
            fits = [dim for dim in space if space[dim] == size and dim not in dims]
            if len(fits) > 1 and place.ndim == 1:
                alike = [str(other.name) for other in places if other.shape == place.shape]
                if not choices.coordinates:
                    finding += f", and {place.name} fits more than one axis. Name the coordinates "
                    every = [str(other.name) for other in places]
                    orders = [every, every[::-1]] if len(every) > 1 else [every]
                    raise choices.ask(finding + "in the order of the axes.", "coords", orders)
                fits = fits[alike.index(str(place.name)) :]
            dims += fits[:1]
        if len(dims) == place.ndim:
            name = coordinates.axis_name(place.name) or coordinates.leaf(place.name)
            fitted.setdefault(name, xr.Variable(dims, place.values, place.attrs))
            continue
        misfit = (
            f"{finding}, which {place.name} of {' x '.join(map(str, place.shape))} does not fit"
        )
        if choices.coordinates:
            raise FlowUQError(f"{misfit}. Check the time axis and the coordinates' names.")
        choices.note(f"{misfit}, so it is not used as a coordinate.")
    return fitted
