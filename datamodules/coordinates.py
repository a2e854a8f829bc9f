"""Which names and attributes make a coordinate, and of which direction. Nothing else decides it."""

import re

import xarray as xr

LATITUDE = ("lat", "latitude", "lats", "nav_lat", "xlat", "lat_rho")
LONGITUDE = ("lon", "longitude", "long", "lng", "lons", "nav_lon", "xlong", "lon_rho")
_VERTICAL = ("depth", "lev", "level", "zlev", "height", "altitude")

_CARTESIAN = re.compile(
    r"(?:(?:coord(?:inate)?s?|pos(?:ition)?|grid)[ _]?)?([xyz])(?:\1|s|_star|[ _-]?coord\w*)?"
)
_PARAVIEW_POINT = re.compile(r"points[:_ ]([012])")
_OTHER_NAMES = {
    "x": re.compile(r"x(/[cdhlr]|_(rho|u|v|psi|mm|m))|(position|centroid)\[x\]"),
    "y": re.compile(r"y(/[cdhlr]|_(rho|u|v|psi|mm|m))|(position|centroid)\[y\]"),
    "z": re.compile(r"z(/[cdhlr]|_(mm|m))|(position|centroid)\[z\]"),
    "lat": re.compile(r"x?lat_(u|v|psi)|latc"),
    "lon": re.compile(r"(lon|xlong)_(u|v|psi)|lonc"),
}
"""Coordinates that go by the name they have in the file."""
_STANDARD_NAMES = {"projection_x_coordinate": "x", "projection_y_coordinate": "y"}

_SPATIAL_DIMENSION = re.compile(
    r"n?_?(point|node|cell|station|face|layer|level|row|col(umn)?)s?|n?[ijkxyz]|[xyz]_?\w?"
    r"|r|radius|theta|phi|(depth|lev|plev|height|isobaric|sig|s_|eta_|xi_|lay)\w*|\w+_levels?"
    r"|pres(sure)?|(bottom_top|south_north|west_east)(_stag)?"
)
_LENGTH_OR_PRESSURE = re.compile(
    r"[kcmuµ]?m|(kilo|centi)?met(er|re)s?|h?pa|mb(ar)?|millibars?|dbar"
)
_PIXELS = ("pix", "px", "pixel", "pixels")


def leaf(name: object) -> str:
    """A name without the groups it lies in."""
    return str(name).rsplit("/", 1)[-1]


def axis_name(name: object) -> str | None:
    """What flowuq calls a coordinate, as "x" for "Points:0"; None if the name is not of one."""
    for own in str(name), leaf(name):
        if any(pattern.fullmatch(own.casefold()) for pattern in _OTHER_NAMES.values()):
            return own
    word = leaf(name).casefold()
    if match := _CARTESIAN.fullmatch(word):
        return match[1]
    if match := _PARAVIEW_POINT.fullmatch(word):
        return "xyz"[int(match[1])]
    return word if word in {*LATITUDE, *LONGITUDE, *_VERTICAL} else None


def direction(name: object) -> str | None:
    """Which of "x", "y", "z", "lat" and "lon" a name stands for, or a word such as "depth"."""
    word = str(axis_name(name) or "").casefold()
    others = (kind for kind, pattern in _OTHER_NAMES.items() if pattern.fullmatch(word))
    return "lat" if word in LATITUDE else "lon" if word in LONGITUDE else next(others, word or None)


def compass(coordinate: xr.DataArray) -> str | None:
    """Which of "lat" and "lon" a coordinate is by its name or CF attributes, if either."""
    kinds = {direction(coordinate.name), direction(coordinate.attrs.get("standard_name"))}
    units = str(coordinate.attrs.get("units", "")).casefold().replace("degrees", "degree")
    if "lat" in kinds or units in ("degree_north", "degree_n"):
        return "lat"
    if "lon" in kinds or units in ("degree_east", "degree_e"):
        return "lon"
    return None


def direction_of(array: xr.DataArray) -> str | None:
    """The `direction` of an array of numbers, by its name or CF attributes."""
    if array.dtype.kind not in "iuf":
        return None
    axis = str(array.attrs.get("axis"))
    return (
        compass(array)
        or direction(array.name)
        or _STANDARD_NAMES.get(str(array.attrs.get("standard_name")))
        or (axis.lower() if axis in ("X", "Y", "Z") else None)
    )


def is_coordinate(array: xr.DataArray) -> bool:
    return direction_of(array) is not None


def is_spatial_dimension(field: xr.DataArray, dim: str) -> bool:
    """Whether a dimension's name, or the attributes of its own coordinate, say that it is space."""
    attrs = field.coords[dim].attrs if dim in field.coords else {}
    return bool(
        axis_name(dim)
        or _SPATIAL_DIMENSION.fullmatch(dim.casefold())
        or "positive" in attrs
        or _LENGTH_OR_PRESSURE.fullmatch(str(attrs.get("units")).casefold())
    )


def rank(unit: str) -> int:
    """Of two columns for one direction, a length beats pixels, and pixels beat a bare index."""
    return 0 if unit in ("", "-") else 1 if unit.casefold() in _PIXELS else 2
