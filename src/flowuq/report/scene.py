"""What a picture of predictions needs to know besides their values."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from flowuq.datamodules.readers import tables


@dataclass(frozen=True, eq=False)
class Scene:
    variables: Sequence[str]
    units: Sequence[str]
    axes: Sequence[str]
    steps: str | None
    """The dimension of a row's steps, if it has any."""
    body: np.ndarray | None
    """An outline, (vertices, 2) as (x, y)."""
    sensors: pd.DataFrame
    """A column for each axis."""
    observations: pd.DataFrame
    """The same, and the `row` of the predictions that each belongs to."""

    def marks(self, row: int) -> pd.DataFrame:
        """Where the field was measured for one row."""
        observed = self.observations[self.observations["row"].to_numpy() == row]
        given = [table for table in (self.sensors, observed) if len(table)]
        return pd.concat(given) if given else self.sensors


def sensor_places(run: Path, axes: Sequence[str]) -> pd.DataFrame:
    """A run's table of sensors; empty if none has a place, or if `run` is only a saved model."""
    path = run / "sensors.csv"
    if not path.is_file() or pd.read_csv(path).iloc[:, 1:].isna().any(axis=1).all():
        return pd.DataFrame(columns=["name", *axes])
    table = tables.read_table(path, ["name"])
    return table.assign(**{axis: table[axis].astype(float) for axis in axes})
