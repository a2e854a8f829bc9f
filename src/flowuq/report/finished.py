"""Reads finished run and sweep folders, as plain data: nothing in them is resolved or built."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from flowuq.datamodules.readers import tables
from flowuq.errors import FlowUQError
from flowuq.files.run_folder import SUMMARY
from flowuq.report.scene import Scene, sensor_places


@dataclass(frozen=True)
class FinishedRun:
    folder: Path

    @cached_property
    def settings(self) -> dict[str, Any]:
        return self._read("config.yaml", yaml.safe_load)

    @cached_property
    def metrics(self) -> dict[str, float]:
        return self._read("metrics.json", json.loads)

    @cached_property
    def details(self) -> dict[str, Any]:
        return self._read("details.json", json.loads)

    @property
    def labels(self) -> dict[str, str]:
        """The choice made in each config group."""
        return self.details["labels"]

    @cached_property
    def sensors(self) -> pd.DataFrame:
        return sensor_places(self.folder, self.details["axes"])

    @property
    def observations_per_step(self) -> int:
        return self.details.get("observations_per_step", 0)

    @property
    def scene(self) -> Scene:
        observations = pd.DataFrame(columns=["row"])
        if self.observations_per_step:
            observations = pd.read_csv(self.folder / "observations.csv")
        variables, units, axes, steps = (
            self.details[key] for key in ("variables", "units", "axes", "steps")
        )
        body = self.details["body"] and np.array(self.details["body"])
        return Scene(variables, units, axes, steps, body, self.sensors, observations)

    @property
    def curves(self) -> pd.DataFrame:
        """Losses by epoch, counted from 1."""
        curves = pd.DataFrame(self.details["curves"])
        return curves.set_axis(pd.RangeIndex(1, len(curves) + 1, name="epoch"))

    @property
    def by_region(self) -> pd.DataFrame:
        return pd.DataFrame(self.details.get("by_region")).T.rename_axis("region")

    def _read(self, name: str, parse: Callable[[str], Any]) -> dict[str, Any]:
        path = self.folder / name
        try:
            content = parse(tables.read_text(path))
        except (json.JSONDecodeError, yaml.YAMLError):
            content = None
        if not isinstance(content, dict):
            raise FlowUQError(f"{path} is not as flowuq wrote it. Train again, or leave it out.")
        return content


def read_summary(sweep_folder: Path) -> tuple[pd.DataFrame, list[str]]:
    """A sweep's table, a row for each job, and the names of its swept keys."""
    path = sweep_folder / SUMMARY
    table = tables.read_table(path, ["run", "status"]).reset_index(drop=True)
    columns = list(table.columns)
    if not {"run", "status", "reason"} <= set(columns):
        raise FlowUQError(f"{path} lacks the columns of a sweep's summary. Run the sweep again.")
    for column in table.columns.drop(["run", "status", "reason"]):
        table[column] = numeric_if_all(table[column])
    return table, columns[1 : columns.index("status")]


def numeric_if_all(cells: pd.Series) -> pd.Series:
    """Numbers if every filled cell of text is one."""
    cells = cells.where(cells != "")
    try:
        return pd.to_numeric(cells)
    except ValueError:
        return cells
