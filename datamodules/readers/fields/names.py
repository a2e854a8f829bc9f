"""What the usual names mean that are not of coordinates: time, components, runs and counters."""

import re

import xarray as xr

from flowuq.datamodules.coordinates import leaf
from flowuq.datamodules.readers.tables import plain

_TIME = re.compile(
    r"(\w+_)?time(s|_\w+|steps?|value|\d)?|t(_star|t|s|-coordinate)?|nt|dates?|frames?|steps?"
    r"|snapshots?"
)
_POINT_LIST = re.compile(
    r"x(_star|y|yz)?|coord(inate)?s?|points|nodes|vertices|positions?|grid|mesh"
)
_COMPONENTS = re.compile(r"variable|components?|channel|component \d")
_RUNS = re.compile(
    r"(run|member|ensemble|reali[sz]ation|case|sample|simulation)s?|trajector(y|ies)|number|batch"
)
_COUNTER = re.compile(
    r"[ijk]|id|index|(node|cell)number|(point|cell|patch)id|vtk(original|blockcolors)\w*"
)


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


def is_component_dimension(dim: object) -> bool:
    return bool(_COMPONENTS.fullmatch(str(dim).casefold()))


def is_run_dimension(dim: object) -> bool:
    return bool(_RUNS.fullmatch(str(dim).casefold()))


def is_counter(name: object) -> bool:
    """Whether a column only numbers the points or cells."""
    return bool(_COUNTER.fullmatch(plain(name)))
