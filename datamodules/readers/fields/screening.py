"""Turns into gaps the values of an array that its own file calls bad, without reading it yet."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from flowuq.datamodules.readers.fields.choices import Choices, is_unnamed
from flowuq.datamodules.readers.fields.lazy import derived, on_demand, reading
from flowuq.datamodules.readers.fields.markers import Rule, markers_among, rules_for

_SAMPLED_VALUES, _FEWEST_SAMPLED_STEPS = 2**20, 8


def screened(field: xr.DataArray, dataset: xr.Dataset, choices: Choices) -> xr.DataArray:
    """`field` with NaN outside its valid range and under its markers; ERA5's versions merged."""
    origin, variable = dataset.attrs["origin"], field.variable
    with reading(origin):
        variable = _within_range(variable, f"{origin}: {field.name}", choices)
        for name, marks, rule in _markers(field, dataset):
            choices.note(f"Values count as missing where {name} marks them.")
            variable = derived(partial(_unmarked, rule), variable, marks)
    if field.sizes.get("expver", 1) > 1:
        # The final and the preliminary version each fill their own times.
        versions = [variable.isel(expver=at) for at in range(field.sizes["expver"])]
        variable, field = derived(_first_known, *versions), field.isel(expver=0, drop=True)
    if variable is field.variable:
        return field
    screened = xr.DataArray(variable, field.coords, name=field.name)
    screened.encoding = field.encoding
    return screened


def _first_known(first: xr.Variable, *others: xr.Variable) -> xr.Variable:
    return first.fillna(_first_known(*others)) if others else first


def _unmarked(rule: Rule, values: xr.Variable, marks: xr.Variable) -> xr.Variable:
    return values.where(xr.Variable(marks.dims, ~rule(marks.values)))


def _within_range(variable: xr.Variable, subject: str, choices: Choices) -> xr.Variable:
    """Apply CF's `valid_range`, `valid_min` and `valid_max`, and NetCDF's default fill.

    Arithmetic drops the encoding but may keep the attributes, which then no longer hold.
    """
    encoding, attrs = variable.encoding, variable.attrs
    if "dtype" not in encoding:
        return variable
    stored = np.dtype(encoding["dtype"])
    scale, offset = (
        float(np.ravel(encoding.get(key, default))[0])
        for key, default in (("scale_factor", 1), ("add_offset", 0))
    )
    whole = stored.kind in "iu"
    slack = abs(scale) / 2 if whole else 0

    def physical(limit: Any, default: float) -> float:
        number = np.ravel(limit)[0]
        if not isinstance(number, np.number):
            return default
        if whole and number.dtype.kind == "f":
            return float(number)  # of another type than the packed values, so unpacked already
        if whole and str(encoding.get("_Unsigned")).lower() == "true":
            number = number.astype(stored).view(f"u{stored.itemsize}")
        return float(number if whole else number.astype(stored)) * scale + offset

    ends = np.ravel(attrs.get("valid_range", []))
    given = ends if len(ends) == 2 else (attrs.get("valid_min"), attrs.get("valid_max"))
    low, high = sorted(map(physical, given, np.sign(scale) * np.array([-np.inf, np.inf])))
    if np.isfinite([low, high]).any():
        some = _sample(variable)[0].values
        outside = some[(some < low - slack) | (some > high + slack)]
        if 2 * outside.size > np.isfinite(some).sum() and len(np.unique(outside)) > 10:
            choices.note(f"{subject} lies mostly outside its own valid range, which is not used.")
            low, high = -np.inf, np.inf
    fill = None
    if whole and stored.itemsize > 1 and not {"_FillValue", "_Unsigned"} & encoding.keys():
        from netCDF4 import default_fillvals

        fill = float(default_fillvals[stored.str[1:]]) * scale + offset
    if fill is None and not np.isfinite([low, high]).any():
        return variable

    def valid(values: xr.Variable) -> xr.Variable:
        good = (values >= low - slack) & (values <= high + slack)
        return values.where(good if fill is None else good & (abs(values - fill) > slack))

    return derived(valid, variable)


def _sample(variable: xr.Variable, *others: xr.Variable) -> list[xr.Variable]:
    """The same part of each: some steps spread over the record, its last among them."""
    lacking = [dim for dim in variable.dims if any(dim not in other.dims for other in others)]
    at = {}
    for dim in (lacking or variable.dims)[:1]:
        size = variable.sizes[dim]
        stride = max(1, min(variable.size // _SAMPLED_VALUES, size // _FEWEST_SAMPLED_STEPS))
        at[dim] = slice((size - 1) % stride, None, stride)
    return [each.isel(at, missing_dims="ignore").compute() for each in (variable, *others)]


def _markers(field: xr.DataArray, dataset: xr.Dataset) -> Iterator[tuple[str, xr.Variable, Rule]]:
    found = markers_among(map(str, dataset.variables), any(map(is_unnamed, field.dims)))
    if field.name in found:
        return
    # PIVlab has a type for the vectors as they were found, and one for them after validation.
    if {"typevector_original", "typevector_filtered"} <= found.keys():
        raw = str(field.name).endswith("_original") or not dataset["typevector_filtered"].size
        del found["typevector_filtered" if raw else "typevector_original"]
    aligned = {name: _aligned(dataset.variables[name], field) for name in found}
    marks = {name: array for name, array in aligned.items() if array is not None}

    def sample(name: str) -> tuple[np.ndarray, np.ndarray]:
        values, some = _sample(field.variable, marks[name])
        return some.set_dims(dict(values.sizes)).values, values.values

    for name, rule in rules_for({name: found[name] for name in marks}, sample):
        yield name, marks[name], rule


def _aligned(marks: xr.Variable, field: xr.DataArray) -> xr.Variable | None:
    """A marker over some of the field's dimensions, if it is on the field's points."""
    if marks.dtype.kind not in "biuf" or marks.size < 2:
        return None
    if any(map(is_unnamed, marks.dims)):
        for part in slice(-marks.ndim, None), slice(marks.ndim):
            if field.shape[part] == marks.shape:
                data = on_demand(marks.shape, marks.dtype, lambda key: marks[key].values)
                return xr.Variable(field.dims[part], data)
        return None
    foreign = [dim for dim in marks.dims if dim not in field.dims]
    return marks.squeeze(foreign) if all(marks.sizes[dim] == 1 for dim in foreign) else None
