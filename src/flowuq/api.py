"""The Python interface: thin layers over the code that the commands use."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from flowuq.datamodules.fills import Missing
from flowuq.datamodules.readers.fields import from_xarray
from flowuq.datamodules.sensors import Sensors, locate, read_sensors
from flowuq.datamodules.snapshots import Snapshots, Symmetries
from flowuq.datamodules.sources.file import check_symmetries
from flowuq.experiment import config
from flowuq.inference.surrogate import Surrogate
from flowuq.training.recipe import Recipe

Data = xr.DataArray | xr.Dataset | np.ndarray | Snapshots
SensorTable: TypeAlias = pd.DataFrame | Mapping[str, Sequence[Any]] | str | Path


def fit(
    data: Data,
    sensors: SensorTable | int = 10,
    *,
    model: str = "auto",
    noise: float = 0.0,
    history: int | None = None,
    time_dim: int | str | None = None,
    trajectories: int | str | None = None,
    missing: Missing = None,
    symmetries: Mapping[str, Sequence[str]] | None = None,
    seed: int = 0,
    overrides: Sequence[str] = (),
) -> Surrogate:
    """Train on all of `data`, a field over time and space.

    `sensors` is a table or CSV file with a column for each coordinate, or how many to place.
    `noise` is their standard deviation in the data's units. `overrides` are settings as
    `train.py` takes them, such as "task=forecast".
    """
    snapshots = _snapshots(data, time_dim, trajectories, missing)
    if symmetries:
        snapshots = replace(
            snapshots, symmetries=config.build(symmetries, "symmetries", Symmetries)
        )
        check_symmetries(snapshots.symmetries, snapshots.layout)
    settings: dict[str, Any] = {"model": model, "sensors.history": history}
    if isinstance(sensors, int | np.integer):
        settings["sensors.count"], given = sensors, None
    else:
        given = _sensors(sensors, snapshots)
    return _recipe(noise, seed, settings, overrides).train(snapshots, given).surrogate


def place_sensors(
    data: Data,
    count: int = 10,
    *,
    method: str = "greedy",
    keep: SensorTable | None = None,
    allowed: xr.DataArray | np.ndarray | None = None,
    min_distance: float = 0.0,
    noise: float = 0.0,
    time_dim: int | str | None = None,
    missing: Missing = None,
    seed: int = 0,
) -> pd.DataFrame:
    """A table of `count` sensors, the kept ones first and the rest in order of choice.

    `allowed` has the shape of one snapshot and is true where sensors may go.
    """
    snapshots = _snapshots(data, time_dim, missing=missing)
    layout = snapshots.layout
    if allowed is not None:
        snapshots = replace(snapshots, sensor_region=layout.columns_of(allowed))
    settings = {
        "sensors.count": count,
        "sensors.placement": method,
        "sensors.min_distance": min_distance,
    }
    # No model is fitted, and this one's config is the quickest to compose.
    recipe = _recipe(noise, seed, settings, ["model=gappy_pod"])
    kept = None if keep is None else _sensors(keep, snapshots)
    return recipe.sensors.choose(snapshots, recipe.noise, recipe.split, seed, kept).table(layout)


def _snapshots(
    data: Data,
    time_dim: int | str | None,
    trajectories: int | str | None = None,
    missing: Missing = None,
) -> Snapshots:
    return (
        data
        if isinstance(data, Snapshots)
        else from_xarray(data, time_dim, trajectories=trajectories, missing=missing)
    )


def _sensors(table: SensorTable, snapshots: Snapshots) -> Sensors:
    layout = snapshots.readable.layout
    if isinstance(table, str | Path):
        return read_sensors(Path(table), layout)
    return locate(pd.DataFrame(table), layout, "The sensors")


def _recipe(noise: float, seed: int, settings: dict[str, Any], overrides: Sequence[str]) -> Recipe:
    given = {
        "dataset": "file",
        "noise.level": noise,
        "noise.scale": "absolute",
        "seed": seed,
    } | settings
    composed, _ = config.compose(
        [*(f"{k}={v}" for k, v in given.items() if v is not None), *overrides]
    )
    own = {key: value for key, value in composed.items() if key in Recipe.__dataclass_fields__}
    return config.build(own, schema=Recipe)
