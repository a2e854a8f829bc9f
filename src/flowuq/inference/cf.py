"""The names and attributes that the CF conventions ask of results."""

import re
from collections.abc import Collection
from typing import Any

import xarray as xr

from flowuq.datamodules import coordinates

# Given the `axis` of x and y, ParaView would wrap a plane round a globe.
_KEPT = ("units", "long_name", "standard_name", "positive")
_MEANINGS = {
    "mean": "predicted {}",
    "std": "standard deviation of the predicted {}",
    "lower": "lower end of the band for {}",
    "upper": "upper end of the band for {}",
    "samples": "draws of {}",
    "truth": "true {}",
    "outside_training": "whether the inputs are unlike any in training",
    "lead": "steps ahead",
}
RESERVED = (*_MEANINGS, "trajectory", "sample", "mode")
_COMPASS = {
    "lat": {"standard_name": "latitude", "units": "degrees_north"},
    "lon": {"standard_name": "longitude", "units": "degrees_east"},
}
_STAND_IN = "The numbers are the data's own. CF requires this unit, which stands in for theirs."


def file_attributes(title: str) -> dict[str, Any]:
    return {"Conventions": "CF-1.11", "title": title, "history": "Written by flowuq."}


def attributes(statistic: str, variable: str = "", unit: str = "") -> dict[str, Any]:
    meaning = _MEANINGS.get(statistic, statistic.replace("_", " ")).format(variable)
    return {"long_name": meaning} | ({"units": unit} if unit else {})


def name(text: str, taken: Collection[object] = ()) -> str:
    """`text` in letters, digits and underscores, and unlike any that is `taken`."""
    text = re.sub(r"\W+", "_", text).strip("_") or "unnamed"
    while text in taken:
        text += "_"
    return text


def described(coordinate: xr.DataArray, strict: bool = False) -> xr.Variable:
    """A coordinate with the attributes by which CF readers know its role.

    CF has no time but a date, so `strict` gives times that are bare numbers a stand-in unit.
    """
    own = str(coordinate.name)
    attrs = attributes(own) | {k: v for k, v in coordinate.attrs.items() if k in _KEPT and v != ""}
    if own == "time":
        attrs |= {"standard_name": "time", "axis": "T"}
        if strict and coordinate.dtype.kind in "fiu":
            attrs |= {"units": "seconds since 1970-01-01", "calendar": "standard"}
            attrs["comment"] = _STAND_IN
        if strict or coordinate.dtype.kind == "M":
            attrs["units_metadata"] = "leap_seconds: none"
    elif kind := coordinates.compass(coordinate):
        attrs |= _COMPASS[kind]
    # Coordinates may not declare a fill value, and ParaView takes names only as characters.
    encoding = {"dtype": "S1"} if own == "variable" else {"_FillValue": None}
    return xr.Variable(coordinate.dims, coordinate.values, attrs, encoding)
