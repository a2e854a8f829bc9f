"""Measured or computed loads of airfoils, as snapshots that split by whole airfoils."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import xarray as xr

from flowuq.datamodules.bounds import DeclaredBounds
from flowuq.datamodules.layout import Layout
from flowuq.datamodules.snapshots import Snapshots
from flowuq.errors import FlowUQError

COEFFICIENTS = ("cl", "cd", "cm")


@dataclass(frozen=True, eq=False)
class Polars(Snapshots):
    """A trajectory is an airfoil, and `measured` holds each row's `alpha` and `re`."""

    outlines: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By name, in the order of the trajectories."""
    bounds: DeclaredBounds = (None, None)
    """Drag is kept positive by the way it is predicted."""

    @classmethod
    def from_table(cls, table: pd.DataFrame, outlines: Mapping[str, np.ndarray]) -> "Polars":
        """`table` has the columns airfoil, re, alpha and some of `COEFFICIENTS`, NaN if unknown."""
        names = [name for name in COEFFICIENTS if name in table and table[name].notna().any()]
        table = table.dropna(how="all", subset=names)
        if table.empty or not names:
            raise FlowUQError("The polars hold no lift, drag or moment. Fill in cl, cd or cm.")
        trajectory, airfoils = pd.factorize(table["airfoil"])
        table = table.assign(order=trajectory).sort_values(["order", "re", "alpha"])
        valid = xr.DataArray(
            np.ones((len(names), 1), dtype=bool),
            dims=("variable", "point"),
            coords={"variable": names, "x": ("point", [0.25])},
        )
        return cls(
            values=table[names].to_numpy(dtype=float, copy=True),
            layout=Layout(valid, axes=("x",), units=("",) * len(names)),
            time=np.arange(len(table)),
            trajectory=table["order"].to_numpy(copy=True),
            measured=table[["alpha", "re"]],
            outlines={name: outlines[name] for name in airfoils},
        )
