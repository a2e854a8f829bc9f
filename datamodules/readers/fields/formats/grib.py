"""GRIB 1 and 2, through cfgrib."""

import warnings
from pathlib import Path

import numpy as np
import xarray as xr

from flowuq.datamodules.readers.fields.formats.netcdf import merged
from flowuq.datamodules.readers.fields.lazy import library
from flowuq.errors import FlowUQError


def open_grib(path: Path) -> xr.Dataset:
    """Each field over the time at which it is valid. Forecasts that overlap in it are runs."""
    cfgrib = library("cfgrib", "grib", path)

    def parts(*time_dims: str) -> list[xr.Dataset]:
        # Without an index path, cfgrib leaves no file of its own beside the user's.
        options = {"indexpath": "", "errors": "raise", "squeeze": False, "time_dims": time_dims}
        with warnings.catch_warnings(action="ignore"):
            return cfgrib.open_datasets(str(path), options, cache=False, decode_timedelta=True)

    forecasts = parts("time", "step")
    if any(f.attrs.get("GRIB_gridType") == "sh" for part in forecasts for f in part.values()):
        raise FlowUQError(
            f"{path} holds spherical harmonics, not values at points. Put them on a grid, as "
            "cdo sp2gp does."
        )
    valid = [part["valid_time"].values for part in forecasts]
    if any(len(np.unique(times)) < times.size for times in valid):
        runs = [part.drop_vars("valid_time").rename(time="forecast") for part in forecasts]
        return merged(runs).assign_attrs(runs="forecast")
    return merged(parts("valid_time"))
