"""The files that the table of interfaces works on.

No default was chosen on them, except that the street's holes were in view for `Likeness`.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import gaussian_filter
from synthetic import meandering_street, spreading_plumes

import flowuq
from flowuq.solvers.airfoil.naca import naca_coordinates

SENSORS, OBSERVED, HOLES = 10, 20, 0.2


@dataclass(frozen=True)
class Size:
    name: str
    field: tuple[int, int, int]
    """Snapshots, height and width."""
    readings: int
    frames: int
    """Of text, with holes, or with observations."""
    cases: int
    angles: int
    airfoils: int
    models: tuple[str, ...]


SMALL = Size("small", (300, 25, 40), 50, 50, 24, 26, 1, ("auto", "mdn", "gappy_pod"))
LARGE = Size("large", (1200, 80, 125), 1200, 200, 60, 100_001, 60, ("auto",))


class Workload:
    """A vortex street with random sensors. Each method writes the files of one more job."""

    def __init__(self, size: Size, folder: Path) -> None:
        self.size, self.folder, self.rng = size, folder, np.random.default_rng(0)
        self.field = meandering_street(*size.field)
        self.tested = len(self.field) // 5
        self.data, self.sensors = self._array(self.field, "u"), folder / "sensors.csv"
        flowuq.place_sensors(self.field[:20], SENSORS, method="random").to_csv(self.sensors)
        at = pd.read_csv(self.sensors, index_col="name")[["y", "x"]]
        cells = [self.field.indexes[axis].get_indexer(at[axis], "nearest") for axis in at]
        self.columns = np.ravel_multi_index(cells, size.field[1:])
        self.readings = pd.DataFrame(self.field.values[:, *cells], columns=at.index)
        self.settings = [f"dataset.path={self.data}", f"split.test={self.tested}"]

    def reading_tables(self) -> tuple[Path, Path]:
        """The last readings, whole and with a dead sensor."""
        readings = self.readings[-self.size.readings :]
        return self._table(readings, "whole"), self._table(readings.assign(s0=np.nan), "gappy")

    def slow_snapshots(self) -> tuple[Path, Path]:
        """Every fourth snapshot, and the readings of every step."""
        probes = self.readings.assign(time=self.field["time"].values)
        return self._array(self.field[::4], "slow"), self._table(probes, "probes")

    def observations(self) -> tuple[Path, Path]:
        """The last readings, and values at fresh random places in each of their steps."""
        steps = np.arange(len(self.field))[-self.size.frames :]
        rows = steps.repeat(OBSERVED)
        y, x = (self.rng.integers(count, size=len(rows)) for count in self.field.shape[1:])
        places = {"time": rows, "y": self.field["y"].values[y], "x": self.field["x"].values[x]}
        table = pd.DataFrame(places).assign(value=self.field.values[rows, y, x], noise=0.02)
        timed = self.readings.iloc[steps].assign(time=steps)
        return self._table(timed, "timed"), self._table(table, "observations")

    def regions(self) -> Path:
        quarter = self.field[0].drop_vars("time") * 0 + self.field["x"] // 2.51
        return self._array(xr.Dataset({f"q{n}": 1 * (quarter == n) for n in range(4)}), "regions")

    def holes(self) -> tuple[Path, Path]:
        """The first snapshots under clouds, and without."""
        truth = self.field[: self.size.frames]
        clouds = gaussian_filter(self.rng.standard_normal(truth.shape), (0, 2, 2))
        holed = truth.where(clouds > np.quantile(clouds, HOLES))
        return self._array(holed, "holed"), self._array(truth, "truth")

    def study(self) -> tuple[Path, Path]:
        table = pd.DataFrame(self.rng.random((self.size.cases, 3)), columns=["a", "b", "c"])
        cases = spreading_plumes(table.to_numpy(), *self.size.field[1:])
        return self._array(cases, "cases"), self._table(table, "parameters")

    def text_frames(self) -> Path:
        (frames := self.folder / "frames").mkdir()
        for number, frame in enumerate(self.field[: self.size.frames]):
            table = frame.drop_vars("time").to_dataframe()
            table.to_csv(frames / f"u{number:04}.csv", float_format="%.6g")
        return frames

    def wing(self) -> Path:
        np.savetxt(wing := self.folder / "wing.dat", naca_coordinates("4415"))
        return wing

    def polars(self) -> Path:
        """Of a tunnel that reads 3% more lift than the shipped model."""
        names = [f"NACA{n % 6}4{10 + n // 6}" for n in range(1, self.size.airfoils + 1)]
        polars = (
            flowuq.polar(name, re, np.linspace(-6, 12, 37)).assign(airfoil=name, re=re)
            for name in names
            for re in (1e6, 3e6, 6e6)
        )
        table = pd.concat(polars).reset_index()[["airfoil", "re", "alpha", "cl", "cd", "cm"]]
        return self._table(table.assign(cl=1.03 * table["cl"]), "polars")

    def _table(self, table: pd.DataFrame, name: str) -> Path:
        table.to_csv(path := self.folder / f"{name}.csv", index=False)
        return path

    def _array(self, array: xr.DataArray | xr.Dataset, name: str) -> Path:
        array.to_netcdf(path := self.folder / f"{name}.nc")
        return path
