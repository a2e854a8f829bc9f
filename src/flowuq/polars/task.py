"""`task=polar`: shape, angle and Reynolds number to lift, drag and moment."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
import xarray as xr

from flowuq.datamodules.airfoils.polars import Polars
from flowuq.datamodules.examples import Examples, Scaling, Series
from flowuq.datamodules.problem import Problem
from flowuq.datamodules.sensors import Sensors
from flowuq.datamodules.snapshots import Snapshots
from flowuq.datamodules.tasks import Task
from flowuq.errors import FlowUQError
from flowuq.polars.cases import PARAMETER_NAMES, POINTS, Cases
from flowuq.polars.envelope import Envelope
from flowuq.solvers.airfoil.outline import repanel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ATTACHED = 10  # degrees, within which the paper trusts its panel method
MOST_NAMED = 4


@dataclass(frozen=True)
class Polar(Task):
    modes: None
    coefficients: tuple[Literal["cl", "cd", "cm"], ...]
    theory: str

    uses_sensors = False

    def examples(self, snapshots: Snapshots, sensors: Sensors) -> Examples:
        if not isinstance(snapshots, Polars) or snapshots.measured is None:
            raise FlowUQError("task=polar needs airfoils. Use dataset=airfoil_polars.")
        layout = snapshots.layout
        kept = np.flatnonzero(np.isin(layout.variables, self.coefficients))
        if not kept.size:
            raise FlowUQError(
                f"The polars have {', '.join(layout.variables)}. Put one in task.coefficients."
            )
        shapes, counts = np.unique(np.asarray(snapshots.trajectory), return_counts=True)
        names = np.array(list(snapshots.outlines))[shapes]
        outlines = np.stack([repanel(snapshots.outlines[name], POINTS - 1) for name in names])
        alpha, reynolds = snapshots.measured[["alpha", "re"]].to_numpy(dtype=float).T
        parameters = Cases(alpha, reynolds, outlines, counts).parameters()
        return Examples(
            Series(np.empty((len(alpha), 0)), parameters, None, snapshots.trajectory),
            snapshots.values[:, kept],
            np.arange(len(alpha))[:, None],
            replace(layout, valid=layout.valid[kept], units=layout.units[: len(kept)]),
            parameter_names=PARAMETER_NAMES,
            row_name="case",
            labels={"airfoil": names.repeat(counts), "re": reynolds, "alpha": alpha},
            parameter_scaling=_scaling(parameters),
        )

    def novelty(self, problem: Problem, knows_mirror_images: bool) -> Envelope:
        cases = Cases.from_parameters(problem.examples.series.parameters)
        return Envelope.of(cases, problem.parameter_scaling, knows_mirror_images)

    def extra_metrics(self, predictions: xr.Dataset, test: Snapshots) -> dict[str, float]:
        """The first coefficient's scores within ±10° and beyond, and for each of a few airfoils."""
        name = next(name for name in test.layout.variables if name in self.coefficients)
        table = _scored_rows(predictions, 0)
        groups = {"": table}
        if table["airfoil"].nunique() <= MOST_NAMED:
            groups |= {f"_{airfoil}": rows for airfoil, rows in table.groupby("airfoil")}
        metrics: dict[str, float] = {}
        for airfoil, rows in groups.items():
            within = rows["alpha"].abs() <= ATTACHED
            for band, part in {
                "": rows,
                "_within_10": rows[within],
                "_beyond_10": rows[~within],
            }.items():
                if len(part):
                    key, truth = f"{name}{airfoil}{band}", part["truth"]
                    metrics |= {
                        f"rmse_{key}": np.sqrt(np.mean((part["mean"] - truth) ** 2)),
                        f"mean_std_{key}": part["std"].mean(),
                        f"coverage_95_{key}": truth.between(part["lower"], part["upper"]).mean(),
                    }
        return {key: float(value) for key, value in metrics.items()}

    def figures(self, folder: Path) -> "dict[str, Figure]":
        from flowuq.polars.figures import held_out_figure

        with xr.open_dataset(folder / "predictions.nc", engine="netcdf4") as file:
            predictions = file.load()
        names = json.loads((folder / "details.json").read_text(encoding="utf-8"))["variables"]
        tables = {name: _scored_rows(predictions, index) for index, name in enumerate(names)}
        return {
            f"{name} of test airfoils, with its 95% band": held_out_figure(table, name, MOST_NAMED)
            for name, table in tables.items()
            if len(table)
        }


def _scaling(parameters: np.ndarray) -> Scaling:
    """The coordinates share one unit, so that all 402 weigh no more than the angle does."""
    scaling = Scaling.of_columns(parameters)
    scaling.unit[2:] = max(np.sqrt(parameters[:, 2:].var(0).sum()), 0.01)
    return scaling


def _scored_rows(predictions: xr.Dataset, coefficient: int) -> pd.DataFrame:
    one = predictions.isel(variable=coefficient, point=0, missing_dims="ignore")
    return one.to_dataframe().dropna(subset="truth")
