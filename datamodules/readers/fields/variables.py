"""Which arrays of a dataset are the fields, and which locate their points."""

import re
from collections.abc import Sequence

import xarray as xr

from flowuq.datamodules import coordinates
from flowuq.datamodules.readers.fields import names
from flowuq.datamodules.readers.fields.choices import Choices
from flowuq.datamodules.readers.fields.markers import markers_among
from flowuq.datamodules.readers.tables import listed, plain
from flowuq.errors import FlowUQError


def matches(wanted: str, known: Sequence[str]) -> list[str]:
    """What a name stands for: itself in any case, in any group, or its components U:0, U:1, …"""
    for spelling in str, coordinates.leaf, plain, lambda name: plain(coordinates.leaf(name)):
        if len(found := [name for name in known if spelling(name) == spelling(wanted)]) == 1:
            return found
    component = re.compile(rf"{re.escape(wanted)}[:_]\d", re.IGNORECASE)
    return [name for name in known if component.fullmatch(name)]


def choose(
    likely: Sequence[str], known: Sequence[str], choices: Choices, origin: str
) -> dict[str, str]:
    """Each chosen name as the user wants it called, with its name among `known`.

    With no choice made, it is the one `likely` name. `U:0` finds `U`, to be split later.
    """
    if not likely and not choices.variables:
        raise FlowUQError(
            f"{origin} holds no field: no array of numbers over time and space"
            + (f", only {listed(known)}" if known else "")
            + ". Check the path."
        )
    if not choices.variables:
        if len(likely) > 1:
            raise choices.ask(f"{origin} holds {listed(likely)}.", "variable", likely)
        return {likely[0]: likely[0]}
    chosen: dict[str, str] = {}
    for wanted in choices.variables:
        if found := matches(wanted, known):
            chosen |= {name: name for name in found}
        elif (whole := wanted.rpartition(":")[0]) in known:
            chosen[wanted] = whole
        else:
            held = listed(likely or known) or "only times and coordinates"
            finding = f"{origin} has no variable {wanted}. It holds {held}."
            raise choices.ask(finding, "variable", likely or known or ["NAME"])
    return chosen


def fields_of(dataset: xr.Dataset, choices: Choices) -> dict[str, xr.DataArray]:
    """The chosen variables, each named as it is to be called."""
    origin, known = dataset.attrs["origin"], [str(name) for name in dataset.data_vars]
    if dataset.attrs.get("nameless") and len(choices.variables) == 1:
        wanted = choices.variables[0]
        chosen = {wanted: next(name for name in known if name not in choices.coordinates)}
        return {wanted: dataset[chosen[wanted]].rename(re.sub(r":\d+$", "", wanted))}
    fields = {}
    for wanted, name in choose(likely_fields(dataset, choices), known, choices, origin).items():
        if dataset[name].dtype.kind not in "biuf":
            raise FlowUQError(
                f"{origin}: {name} holds {dataset[name].dtype.name}, not real numbers. "
                "Choose another variable."
            )
        fields[wanted] = dataset[name]
    return fields


def coordinates_of(dataset: xr.Dataset, choices: Choices) -> list[xr.DataArray]:
    """The arrays that may locate points: those chosen, or else those named as coordinates are."""
    if not choices.coordinates:
        arrays = [dataset[name] for name in dataset.variables if name not in choices.variables]
        return [
            array
            for array in arrays
            if coordinates.is_coordinate(array) or names.is_point_list(array)
        ]
    known = [str(name) for name, data in dataset.variables.items() if data.dtype.kind in "iuf"]
    for wanted in choices.coordinates:
        if not matches(wanted, known) and wanted not in dataset.dims:
            raise FlowUQError(
                f"{dataset.attrs['origin']} has no variable {wanted} to take coordinates from. "
                f"It holds {listed(known)}. Name some of those."
            )
    return [dataset[name] for wanted in choices.coordinates for name in matches(wanted, known)]


def split_point_list(points: xr.DataArray, along: str) -> list[xr.DataArray]:
    """Coordinates x, y, z from an array that has them side by side on the dimension `along`."""
    return [
        points.isel({along: at}, drop=True).rename("xyz"[at]) for at in range(points.sizes[along])
    ]


def likely_fields(dataset: xr.Dataset, choices: Choices) -> list[str]:
    """Variables that look like fields, leaving out times, coordinates and cell bounds."""
    taken = {array.name for array in coordinates_of(dataset, choices) if array.ndim < 3}
    taken |= {str(array.attrs.get("bounds")) for array in dataset.variables.values()}
    markers = markers_among(map(str, dataset.data_vars))
    arrays = [
        array
        for name, array in dataset.data_vars.items()
        if array.dtype.kind in "biufc"
        and array.size != 0
        and name not in taken
        and not re.search(r"_(bnds|bounds)$", str(name))
        and not names.is_time(array)
    ]
    if len(dataset.data_vars) == 1 and not choices.coordinates:
        arrays = arrays or list(dataset.data_vars.values())
    for fitting in (
        lambda array: not coordinates.is_coordinate(array),
        lambda array: not names.is_time_name(array.name) or "step" not in array.dims,
        lambda array: array.squeeze().ndim >= (1 if choices.one_step else 2),
        lambda array: any(map(names.is_time_name, array.dims)),
        lambda array: array.name not in markers,
    ):
        arrays = list(filter(fitting, arrays)) or arrays
    return [str(array.name) for array in arrays if array.size != 1]
