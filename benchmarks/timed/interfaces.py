"""Every feature through each interface that has it, on a small and a large input."""

import json
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import peers
import xarray as xr
from synthetic import meandering_street
from timing import ROOT, Work, command, python, race, seconds, spelled, times

import flowuq
from flowuq.solvers.airfoil.naca import naca_coordinates

SENSORS = 10
MODELS = ("auto", "gp", "pnn", "mdn", "ensemble", "pgml")
TASKS = ("probe", "coefficients", "forecast")


@dataclass(frozen=True)
class Size:
    name: str
    field: tuple[int, int, int]
    """Snapshots, height and width."""
    readings: int
    text_frames: int
    angles: int
    rounds: int


SIZES = (
    Size("small", (300, 25, 40), readings=50, text_frames=50, angles=26, rounds=2),
    Size("large", (2000, 100, 200), readings=2000, text_frames=300, angles=100_001, rounds=1),
)


@dataclass(frozen=True)
class Baseline:
    name: str
    process: float
    call: float | None = None

    @classmethod
    def of_peer(cls, name: str, task: Callable, *arguments: object) -> "Baseline":
        printed: list[str] = []
        script = python(peers.__file__, task.__name__, *arguments)
        taken = seconds(lambda: printed.append(script()))
        result = json.loads(printed[0].splitlines()[-1])
        error = "" if result["error"] is None else f", error {result['error']:.3f}"
        return cls(name + error, taken, result["seconds"])


@dataclass(frozen=True)
class Row:
    feature: str
    size: str
    script: float | None
    command: float
    call: float | None
    baseline: Baseline

    def cells(self) -> dict[str, str]:
        def against(ours: float | None, theirs: float | None) -> str:
            if ours is None or theirs is None:
                return "" if ours is None else spelled(ours)
            return f"{spelled(ours)}, {times(theirs / ours, target=1)}"

        return {
            "feature": self.feature,
            "input": self.size,
            "script": against(self.script, self.baseline.process),
            "command": against(self.command, self.baseline.process),
            "Python": against(self.call, self.baseline.call),
            "compared with": self.baseline.name,
        }


def interfaces() -> Iterator[Row]:
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            bench = _Bench(size, Path(folder))
            for part in (bench.train, bench.predict, bench.look, bench.polar, bench.sweep):
                yield from part()


def _predict(run: Path, table: Path, **options: Any) -> None:
    flowuq.load(run).predict(table, **options)


class _Bench:
    def __init__(self, size: Size, folder: Path) -> None:
        self.size, self.folder = size, folder
        self.data, self.sensors = folder / "u.nc", folder / "sensors.csv"
        self.field = meandering_street(*size.field)
        self.field.to_netcdf(self.data)
        self.tested = len(self.field) // 5
        flowuq.place_sensors(self.field[:20], SENSORS, method="random").to_csv(self.sensors)
        at = pd.read_csv(self.sensors, index_col="name")[["y", "x"]]
        cells = [self.field.indexes[axis].get_indexer(at[axis], "nearest") for axis in at]
        self.columns = np.ravel_multi_index(cells, size.field[1:])
        self.readings = pd.DataFrame(self.field.values[:, *cells], columns=at.index)
        self.settings = [
            "dataset=file",
            f"dataset.path={self.data}",
            f"sensors.file={self.sensors}",
            f"split.test={self.tested}",
            "overwrite=true",
        ]
        flowuq.fit(self.field[:50, :5, :5], 2, model="pnn")  # pays for the imports

    def row(
        self,
        feature: str,
        baseline: Baseline,
        arguments: list[object],
        call: Work | None = None,
        script: str | None = None,
    ) -> Row:
        """`arguments` are the command's. A script takes them without the first."""
        works = [script and python(ROOT / script, *arguments[1:]), command(*arguments), call]
        taken = iter(race(*filter(None, works), rounds=self.size.rounds))
        return Row(feature, self.size.name, *(work and next(taken) for work in works), baseline)

    def train(self) -> Iterator[Row]:
        columns, saved = json.dumps(self.columns.tolist()), self.folder / "shred.pickle"
        shred = Baseline.of_peer(
            "PySHRED", peers.shred_training, self.data, columns, self.tested, saved
        )
        least_squares = Baseline.of_peer("PySensors", peers.pysensors_training, self.data, SENSORS)
        choices = [f"model={name}" for name in MODELS] + [f"task={name}" for name in TASKS]
        for choice in [*choices, "model=gappy_pod"]:
            run = self.folder / choice.partition("=")[2]

            def fit(choice: str = choice) -> None:
                training = xr.load_dataarray(self.data)[: -self.tested]
                flowuq.fit(training, self.sensors, overrides=[choice])

            baseline = least_squares if choice == "model=gappy_pod" else shred
            arguments = ["train", *self.settings, choice, f"out={run}"]
            row = self.row(f"train `{choice}`", baseline, arguments, fit, "train.py")
            error = json.loads((run / "metrics.json").read_text())["rel_l2_fluct"]
            yield replace(row, feature=f"{row.feature}, error {error:.3f}")

    def predict(self) -> Iterator[Row]:
        whole, gappy, out = (self.folder / name for name in ("whole.csv", "gappy.csv", "out.nc"))
        readings = self.readings[-self.size.readings :]
        readings.to_csv(whole, index=False)
        readings.assign(s0=np.nan).to_csv(gappy, index=False)
        saved = self.folder / "shred.pickle"
        shred = Baseline.of_peer("PySHRED, mean alone", peers.shred_prediction, saved, whole, out)
        for feature, model, table, options in [
            ("predict", "auto", whole, {}),
            ("predict, `mdn`", "mdn", whole, {}),
            ("predict, a dead sensor", "auto", gappy, {}),
            ("predict, declared noise", "auto", whole, {"noise": 0.05}),
            ("predict, 4 samples", "auto", whole, {"samples": 4}),
        ]:
            run, flags = self.folder / model, [f"--{key}={value}" for key, value in options.items()]

            call = partial(_predict, run, table, out=out, **options)
            yield self.row(feature, shred, ["predict", run, table, "-o", out, *flags], call)

    def look(self) -> Iterator[Row]:
        yield self.row(
            "place",
            Baseline.of_peer("PySensors", peers.pysensors_training, self.data, SENSORS),
            ["place", self.data, "--count", SENSORS, "-o", self.folder / "placed.csv"],
            lambda: flowuq.place_sensors(xr.load_dataarray(self.data), SENSORS),
        )
        arrays = Baseline.of_peer("xarray and scikit-learn", peers.spectrum, self.data)
        yield self.row("inspect NetCDF", arrays, ["inspect", self.data])

        (frames := self.folder / "frames").mkdir()
        for number, frame in enumerate(self.field[: self.size.text_frames]):
            table = frame.drop_vars("time").to_dataframe()
            table.to_csv(frames / f"u{number:04}.csv", float_format="%.6g")
        text = Baseline.of_peer("pandas and scikit-learn", peers.text_spectrum, frames)
        yield self.row("inspect text frames", text, ["inspect", frames])

    def polar(self) -> Iterator[Row]:
        wing, out, angles = self.folder / "wing.dat", self.folder / "polar.csv", self.size.angles
        np.savetxt(wing, naca_coordinates("4415"))
        yield self.row(
            "polar",
            Baseline.of_peer("NeuralFoil", peers.neuralfoil_polar, wing, angles, out),
            ["polar", wing, "--re", 3e6, f"--alpha=-10:15:{25 / (angles - 1)}", "-o", out],
            lambda: flowuq.polar(wing, 3e6, np.linspace(-10, 15, angles)).to_csv(out),
        )

    def sweep(self) -> Iterator[Row]:
        one = command("train", *self.settings, "model=gp", f"out={self.folder / 'one'}")
        in_turn = Baseline("4 times one job", 4 * seconds(one))
        jobs = ["sweep", *self.settings, "model=gp", "seed=0,1,2,3", f"out={self.folder / 'sweep'}"]
        yield self.row("sweep, 4 jobs", in_turn, jobs, script="sweep.py")
        runs = [self.folder / name for name in (*MODELS, "sweep")]
        start = Baseline("`import torch`", seconds(python("-c", "import torch")))
        yield self.row("compare 10 runs", start, ["compare", *runs, "-o", self.folder / "c.html"])
