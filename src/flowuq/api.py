"""The Python interface: thin layers over the code that the commands use."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from flowuq.datamodules.bounds import DeclaredBounds
from flowuq.datamodules.measured import with_measured, with_parameters
from flowuq.datamodules.missing_codes import Missing
from flowuq.datamodules.readers.fields import from_xarray
from flowuq.datamodules.readers.parameters import ParametersLike, given_parameters
from flowuq.datamodules.sensors import Sensors, locate, read_sensors
from flowuq.datamodules.snapshots import FieldSettings, Snapshots, Source, Weights
from flowuq.datamodules.symmetries import Symmetries
from flowuq.experiment import config
from flowuq.experiment.overrides import quoted, refuse
from flowuq.inference.surrogate import Surrogate
from flowuq.models.base import Model
from flowuq.training.pipeline import Pipeline

if TYPE_CHECKING:
    from flowuq.datamodules.module import FlowDataModule

Data = xr.DataArray | xr.Dataset | np.ndarray | Snapshots
SensorTable: TypeAlias = pd.DataFrame | Mapping[str, Sequence[Any]] | str | Path


def fit(
    data: Data,
    sensors: SensorTable | int | None = None,
    *,
    parameters: ParametersLike | None = None,
    model: str | Model = "auto",
    noise: float | Mapping[str, float] = 0.0,
    history: int | None = None,
    future: int | None = None,
    readings: pd.DataFrame | str | Path | None = None,
    time_dim: int | str | None = None,
    coords: Sequence[str | int] | None = None,
    trajectories: int | str | None = None,
    missing: Missing = None,
    symmetries: Mapping[str, Sequence[Any]] | None = None,
    bounds: DeclaredBounds = None,
    weights: Weights = "area",
    seed: int = 0,
    overrides: Sequence[str] = (),
) -> Surrogate:
    """Train a model on all of `data`.

    :param data: A field over time and space, as a `DataArray`, a `Dataset` or an array.
    :param sensors: A table or CSV file with a column for each coordinate, or how many sensors to
        place, 10 by default. With 0, the model predicts from observations alone.
    :param parameters: A table with a row for each of the `trajectories`, or else for each snapshot
        as a steady case. The model predicts from them alone, unless `sensors` are given too.
    :param model: A name in conf/model, an object from `make_model`, or a `Model` of your own.
    :param noise: The sensors' standard deviation in the data's units, one for all or by name.
    :param history: The most past readings that the model may use.
    :param future: The most later steps that a result may use, 0 by default.
    :param readings: What the sensors really recorded, indexed by time. If that is faster than
        `data`, the model works at its rate.
    :param time_dim: The name or number of the time axis, if the data leaves it open.
    :param coords: The coordinates or axes of space, if the data leaves them open.
    :param trajectories: The name or number of the axis that counts separate runs.
    :param missing: The code or codes of missing values, or "none". By default they are found.
    :param symmetries: What maps a solution to another, such as `{"shifts": ["x"]}`.
    :param bounds: The field's floor and ceiling, such as `(0, None)`. By default they are found.
    :param weights: Whether points count by their "area", or alike as "points".
    :param seed: One seed gives one result on one machine.
    :param overrides: Settings as `train.py` takes them, such as "task=forecast", which win over the
        keywords. Those for reading, testing or logging are refused.
    """
    if sensors is None:
        sensors = 10 if parameters is None else 0
    if parameters is not None and isinstance(sensors, int | np.integer) and not sensors:
        overrides = ["task=trajectory", *overrides]
    values = {
        "sensors.count": sensors if isinstance(sensors, int | np.integer) else None,
        "sensors.history": history,
        "sensors.future": future,
        "noise.level": noise,
        "seed": seed,
    }
    pipeline = _pipeline(model, values, overrides)
    snapshots = _declared(
        _snapshots(data, time_dim, trajectories, missing, coords, parameters), bounds, weights
    )
    if readings is not None:
        source = readings if isinstance(readings, pd.DataFrame) else Path(readings)
        snapshots = with_measured(snapshots, source, missing)
    if symmetries:
        snapshots = replace(
            snapshots, symmetries=config.build(symmetries, "symmetries", Symmetries)
        )
        snapshots.symmetries.check(snapshots.layout)
    given = None if isinstance(sensors, int | np.integer) else _sensors(sensors, snapshots)
    return pipeline.train(snapshots, given).surrogate


def make_model(name: str, **settings: Any) -> Model:
    """The model `name` of conf/model with some settings changed, to give to `fit`.

    For example, `make_model("pnn", epochs=5)` or `make_model("auto", kernel={"rank": 40})`.
    """
    return config.component("model", name, **settings)


def datamodule(
    source: Source | Data | None = None, *, batch_size: int = 128, overrides: Sequence[str] = ()
) -> "FlowDataModule":
    """A `LightningDataModule` for a `Trainer` and a `LightningModule` of your own.

    `overrides` choose the dataset, task, sensors, noise and split as for `train.py`. `source`
    takes the dataset's place.
    """
    from flowuq.datamodules.module import FlowDataModule

    settings, _ = config.compose(overrides if source is None else ["dataset=file", *overrides])
    if source is None:
        source = config.build(settings["dataset"], "dataset")
    elif not isinstance(source, Source):
        source = _snapshots(source, None)
    return FlowDataModule(source, _pipeline_of(settings), batch_size)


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
    coords: Sequence[str | int] | None = None,
    trajectories: int | str | None = None,
    missing: Missing = None,
    weights: Weights = "area",
    seed: int = 0,
) -> pd.DataFrame:
    """A table of `count` sensors, the kept ones first and the rest in order of choice.

    :param method: "greedy", "qr", "uncertainty" or "random".
    :param keep: A table or CSV file of sensors that are already installed.
    :param allowed: True where new sensors may go, in the shape of one snapshot.
    :param min_distance: From any other sensor, in the coordinates' units, or degrees on a globe.
    :param noise: The sensors' standard deviation, which steers "greedy" to stronger signals.

    The other arguments are those of `fit`.
    """
    snapshots = _declared(_snapshots(data, time_dim, trajectories, missing, coords), None, weights)
    layout = snapshots.layout
    if allowed is not None:
        snapshots = replace(snapshots, sensor_region=layout.columns_of(allowed))
    values = {
        "sensors.count": count,
        "sensors.placement": method,
        "sensors.min_distance": min_distance,
        "noise.level": noise,
        "seed": seed,
    }
    # No model is fitted, and this one's config is the quickest to compose.
    pipeline = _pipeline("gappy_pod", values)
    pipeline.sensors.require_fixed()
    kept = None if keep is None else _sensors(keep, snapshots)
    return pipeline.place(snapshots, kept).table(layout)


def _snapshots(
    data: Data,
    time_dim: int | str | None,
    trajectories: int | str | None = None,
    missing: Missing = None,
    coords: Sequence[str | int] | None = None,
    parameters: ParametersLike | None = None,
) -> Snapshots:
    table = None if parameters is None else given_parameters(parameters)
    if not isinstance(data, Snapshots):
        # What flowuq.read gives tells its runs apart by this coordinate.
        has_runs = trajectories is not None or "trajectory" in getattr(data, "coords", ())
        cases = None if table is None or has_runs else len(table)
        data = from_xarray(data, time_dim, None, coords, trajectories, missing, cases)
    return data if table is None else with_parameters(data, table, "The table of parameters")


def _declared(snapshots: Snapshots, bounds: DeclaredBounds, weights: Weights) -> Snapshots:
    checked = config.build({"bounds": bounds, "weights": weights}, schema=FieldSettings)
    return checked.applied(snapshots)


def _sensors(table: SensorTable, snapshots: Snapshots) -> Sensors:
    layout = snapshots.readable.layout
    if isinstance(table, str | Path):
        return read_sensors(Path(table), layout)
    return locate(pd.DataFrame(table), layout, "The sensors")


def _pipeline(
    model: str | Model, values: dict[str, Any], overrides: Sequence[str] = ()
) -> Pipeline:
    """`values` are settings by dotted key, where None leaves the default."""
    refuse(
        overrides,
        r"dataset\.|out=|overwrite=|hydra|logger(?!=none)|split\.t(?!est=0$)|noise\.test_level",
        "fit trains on all the data that it is given, and scores and writes nothing.",
    )
    values = {"noise.scale": "absolute", "sensors.noise_aware": True} | values
    if isinstance(model, str):
        overrides = [f"model={quoted(model)}", *overrides]
    else:
        refuse(overrides, r"model\b", "The model is an object, so give its settings to that.")
        values["model"] = model
    given = {key: value for key, value in values.items() if value is not None}
    settings, _ = config.compose(["dataset=file", *overrides], values=given)
    return _pipeline_of(settings)


def _pipeline_of(settings: dict[str, Any]) -> Pipeline:
    own = {key: value for key, value in settings.items() if key in Pipeline.__dataclass_fields__}
    return config.build(own, schema=Pipeline)
