"""What the usual names of variables, dimensions and columns mean."""

import re

import xarray as xr

from flowuq.datamodules import geometry

_TIME = re.compile(
    r"(\w+_)?time(s|_\w+|steps?|value|\d)?|t(_star|t|s)?|nt|dates?|frames?|steps?|snapshots?"
)
_CARTESIAN = re.compile(
    r"(?:(?:coord(?:inate)?s?|pos(?:ition)?|grid)[ _]?)?([xyz])(?:\1|s|_star|[ _-]?coord\w*)?"
)
_PARAVIEW_POINT = re.compile(r"points[:_ ]([012])")
_POINT_LIST = re.compile(
    r"x(_star|y|yz)?|coord(inate)?s?|points|nodes|vertices|positions?|grid|mesh"
)
_VERTICAL = {"depth", "lev", "level", "zlev", "height", "altitude"}
_SPATIAL = re.compile(r"n?_?(point|node|cell|station)s?|n[xyz]|[ijk]")
_COMPONENTS = {"variable", "component", "components", "channel"}
_RUNS = {"run", "trajectory", "member", "ensemble", "realization", "case", "sample", "simulation"}


def leaf(name: object) -> str:
    """A name without the groups it lies in."""
    return str(name).rsplit("/", 1)[-1]


def axis_name(name: object) -> str | None:
    """The axis that a coordinate's name stands for, as "x" for "Points:0"; None if it is none."""
    word = leaf(name).casefold()
    if match := _CARTESIAN.fullmatch(word):
        return match[1]
    if match := _PARAVIEW_POINT.fullmatch(word):
        return "xyz"[int(match[1])]
    return word if word in {*geometry.LATITUDE, *geometry.LONGITUDE, *_VERTICAL} else None


def is_coordinate(array: xr.DataArray) -> bool:
    by_attributes = geometry.compass(array) or str(array.attrs.get("axis")) in ("X", "Y", "Z")
    return array.dtype.kind in "iuf" and bool(axis_name(array.name) or by_attributes)


def is_point_list(array: xr.DataArray) -> bool:
    """Whether an array is named and shaped like the coordinates of points, (points, axes)."""
    sizes = sorted(size for size in array.shape if size > 1)
    named = _POINT_LIST.fullmatch(leaf(array.name).casefold())
    return bool(named) and len(sizes) == 2 and sizes[0] <= 3


def is_time_name(name: object) -> bool:
    # A capital T alone is more often a temperature.
    return leaf(name) != "T" and bool(_TIME.fullmatch(leaf(name).casefold()))


def is_time(array: xr.DataArray) -> bool:
    """Whether an array holds times, one at most for each step."""
    if sum(size > 1 for size in array.shape) > 1:
        return False
    return (
        is_time_name(array.name)
        or array.dtype.kind in "Mm"
        or str(array.attrs.get("axis")) == "T"
        or str(array.attrs.get("standard_name")) == "time"
        or " since " in str(array.encoding.get("units", array.attrs.get("units")))
        or (array.name == "T" and array.dims == ("T",))
    )


def is_spatial_dimension(dim: object) -> bool:
    return bool(axis_name(dim) or _SPATIAL.fullmatch(str(dim).casefold()))


def is_component_dimension(dim: object) -> bool:
    return str(dim).casefold() in _COMPONENTS


def is_run_dimension(dim: object) -> bool:
    return str(dim).casefold().removesuffix("s") in _RUNS
