"""What flowuq reads from a user's files, so that the user can check it."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import TypeAdapter

from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.fields import Undecided, data_files
from flowuq.datamodules.readers.fields.formats import format_of
from flowuq.datamodules.readers.log import Log
from flowuq.datamodules.snapshots import Snapshots
from flowuq.datamodules.sources.file import File
from flowuq.datamodules.symmetries import Symmetries
from flowuq.errors import FlowUQError


def read(
    path: str | Path, variable: str | Sequence[str] | None = None, **dataset_keys: Any
) -> xr.Dataset:
    """The fields in a file, folder or glob, as training would see them.

    Each is over time and space, and NaN where it is masked or missing. Runs follow each other
    along time, where a `trajectory` coordinate tells them apart. The keywords are the keys of
    `dataset=file`. Without `variable`, every field is read.
    """
    snapshots, _ = read_snapshots(path, {"variable": variable, **dataset_keys}, "argument")
    layout, rows = snapshots.layout, len(snapshots.time)
    dataset = xr.Dataset()
    for index, (name, unit) in enumerate(zip(layout.variables, layout.units, strict=True)):
        valid, values = layout.valid.values[index], snapshots.values[:, layout.columns(index)]
        if not valid.all():
            values, known = np.full((rows, valid.size), np.nan, values.dtype), values
            values[:, valid.ravel()] = known
        values = values.reshape(rows, *valid.shape)
        dataset[name] = ("time", *layout.space), values, {"units": unit} if unit else {}
    if snapshots.trajectory is not None:
        dataset.coords["trajectory"] = "time", snapshots.trajectory
    return dataset.assign_coords({"time": snapshots.time, **layout.valid[0].coords}).drop_vars(
        "variable"
    )


def read_readings(path: str | Path) -> pd.DataFrame:
    """What flowuq reads from a file of readings: a column for each sensor, NaN where missing.

    The index is the rising time, or counts steps in a file without times. Runs follow each other,
    and a `trajectory` column tells them apart. `attrs["units"]` has the units that the file gives.
    """
    log = Log.read(Path(path))
    table = log.sensors()
    named = [tables.name_and_unit(str(column)) for column in table.columns]
    if len(dict(named)) == len(named):
        table.columns = pd.Index([name for name, _ in named])
    if log.runs is not None:
        table["trajectory"] = log.runs.to_numpy()
    if log.time is not None:
        table.index = pd.Index(log.time, name="time")
    elif (counter := log.counter()) is not None:
        table.index = pd.Index(counter, name="step")
    table = table.iloc[log.order()[0]]
    table.attrs["units"] = {name: unit for name, unit in named if unit and name in table}
    return table


def read_snapshots(
    path: str | Path, keys: Mapping[str, Any], asked_as: Literal["option", "argument"]
) -> tuple[Snapshots, list[str]]:
    """The snapshots, and the names of the fields if there are several and none was chosen."""
    unset = dict.fromkeys(field.name for field in fields(File))
    if unknown := keys.keys() - unset.keys():
        raise FlowUQError(f"{min(unknown)} is not a key of a dataset. Use {', '.join(unset)}.")
    given = {key: str(v) if isinstance(v, Path) else v for key, v in {**keys, "path": path}.items()}
    given["symmetries"] = TypeAdapter(Symmetries).validate_python(keys.get("symmetries", {}))
    source = File(**unset | given)  # type: ignore[arg-type]
    try:
        return source.load(asked_as), []
    except Undecided as question:
        if question.key != "variable" or source.variable:
            raise
        every = [str(name) for name in question.options]
        try:
            return replace(source, variable=every).load(asked_as), every
        except Undecided as next_question:
            raise question if next_question.key == "variable" else next_question from None
        except FlowUQError:
            # The columns of a table go together, but arrays need not: then one has to be chosen.
            if format_of(data_files(path)[0]).frames:
                raise
            raise question from None
