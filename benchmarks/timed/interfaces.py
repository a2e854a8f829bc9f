"""Every feature through each interface that has it, on a small and a large input.

The whole table is to take under five minutes on two cores, so each cell is timed once.
"""

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import peers
import xarray as xr
from timing import Work, command, python, seconds, spelled, times

import flowuq
from timed.workloads import LARGE, SENSORS, SMALL, Workload

BRIEF_CONV = ["model=conv", "model.epochs=1", "model.epoch_steps=20"]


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
        return cls(_with_error(name, result["error"]), taken, result["seconds"])


@dataclass(frozen=True)
class Row:
    feature: str
    size: str
    command: float | None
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
            "command": against(self.command, self.baseline.process),
            "Python": against(self.call, self.baseline.call),
            "compared with": self.baseline.name,
        }


def interfaces() -> Iterator[Row]:
    for size in (SMALL, LARGE):
        with tempfile.TemporaryDirectory() as folder:
            yield from Bench(Workload(size, Path(folder))).rows()


def _with_error(name: str, error: float | None) -> str:
    return name if error is None else f"{name}, error {error:.3f}"


@dataclass(frozen=True)
class Bench:
    """Later parts use the runs of earlier ones."""

    given: Workload

    def rows(self) -> Iterator[Row]:
        # These pay for the imports, and fill Numba's cache.
        corner = self.given.field[:50, :5, :5]
        flowuq.fit(corner, 2, model="pnn", overrides=["model.epochs=1"])
        flowuq.fill(corner.where(corner["x"] + corner["time"] > 0))
        flowuq.polar("NACA2412", 3e6, [0.0])
        parts = [self.train, self.predict, self.observe, self.fill, self.study, self.look]
        # Exports, sweeps and comparisons add little that depends on the size.
        for part in [*parts, self.airfoils, *[self.manage] * (self.given.size is SMALL)]:
            yield from part()

    def row(
        self,
        feature: str,
        baseline: Baseline,
        arguments: Sequence[object] | None,
        call: Work | None = None,
        error: Callable[[], float] | None = None,
    ) -> Row:
        """`arguments` are the command's, and `error` reads what it wrote."""
        taken = [work and seconds(work) for work in (arguments and command(*arguments), call)]
        return Row(_with_error(feature, error and error()), self.given.size.name, *taken, baseline)

    def at(self, name: str) -> Path:
        return self.given.folder / name

    def trained(
        self, feature: str, baseline: Baseline, name: str, settings: list[str], call: Work
    ) -> Row:
        def error() -> float:
            return json.loads(self.at(f"{name}/metrics.json").read_text())["rel_l2_fluct"]

        arguments = ["train", "dataset=file", *settings, f"out={self.at(name)}"]
        return self.row(f"train, {feature}", baseline, arguments, call, error)

    @cached_property
    def start(self) -> Baseline:
        return Baseline("`import torch`", seconds(python("-c", "import torch")))

    @cached_property
    def pysensors(self) -> Baseline:
        return Baseline.of_peer("PySensors", peers.pysensors_training, self.given.data, SENSORS)

    def train(self) -> Iterator[Row]:
        given = self.given
        columns, saved = json.dumps(given.columns.tolist()), self.at("shred.pickle")
        shred = Baseline.of_peer(
            "PySHRED", peers.shred_training, given.data, columns, given.tested, saved
        )

        def fit(path: Path, tested: int, *arguments: Any, **options: Any) -> Work:
            return lambda: flowuq.fit(xr.load_dataarray(path)[:-tested], *arguments, **options)

        choices = {name: [f"model={name}"] for name in given.size.models} | {
            "later": ["model=gp", "sensors.future=8"]
        }
        if given.size is SMALL:
            choices |= {"forecast": ["model=gp", "task=forecast"], "conv": BRIEF_CONV}
        for name, choice in choices.items():
            yield self.trained(
                "`model=conv` for 20 steps" if name == "conv" else f"`{' '.join(choice)}`",
                self.pysensors if name == "gappy_pod" else shred,
                name,
                [*given.settings, f"sensors.file={given.sensors}", *choice],
                fit(given.data, given.tested, given.sensors, overrides=choice),
            )
        if given.size is SMALL:
            slow, probes = given.slow_snapshots()
            settings = [f"dataset.path={slow}", f"dataset.readings={probes}", "model=gp"]
            call = fit(slow, given.tested // 4, given.sensors, readings=probes, model="gp")
            settings.append(f"sensors.file={given.sensors}")
            yield self.trained("`model=gp` with fast probes", shred, "probes", settings, call)
        settings, call = [*given.settings, "sensors.count=0"], fit(given.data, given.tested, 0)
        arguments = ["train", "dataset=file", *settings, f"out={self.at('none')}"]
        yield self.row("train, no fixed sensors", self.pysensors, arguments, call)

    def predicted(
        self, feature: str, baseline: Baseline, run: str, table: Path | None, **options: Any
    ) -> Row:
        out, flags = self.at("out.nc"), [f"--{key}={value}" for key, value in options.items()]
        return self.row(
            feature,
            baseline,
            ["predict", self.at(run), *filter(None, [table]), "-o", out, *flags],
            lambda: flowuq.load(self.at(run)).predict(table, out=out, **options),
        )

    def predict(self) -> Iterator[Row]:
        whole, gappy, run = *self.given.reading_tables(), self.at("auto")
        files = self.at("shred.pickle"), whole, self.at("shred.nc")
        shred = Baseline.of_peer("PySHRED, mean alone", peers.shred_prediction, *files)
        predicted = partial(self.predicted, baseline=shred, run="auto", table=whole)
        yield predicted("predict")
        yield predicted("predict, a dead sensor", table=gappy)
        yield predicted("predict, declared noise", noise=0.05)
        yield predicted("predict, 4 samples", samples=4)
        yield predicted("predict, later readings", run="later")
        if self.given.size is SMALL:
            yield predicted("predict, `mdn`", run="mdn")
            yield predicted("predict, `conv`", run="conv")
        regions, table = self.given.regions(), self.at("quantities.csv")
        yield self.row(
            "quantities, 4 regions over 10 rows",
            shred,
            ["quantities", run, whole, "--regions", regions, "--window", 10, "-o", table],
            lambda: flowuq.load(run).quantities(whole, window=10, regions=regions).to_csv(table),
        )

        def spectra() -> None:
            def power(field: xr.DataArray) -> np.ndarray:
                return np.abs(np.fft.rfft(field.values[:, ::5, ::5], axis=0)) ** 2

            flowuq.load(run).statistic(pd.read_csv(whole)[:50], power, samples=50)

        yield self.row("spectra of 50 rows, from 50 samples", shred, None, spectra)
        drawn = Baseline.of_peer("xarray and Matplotlib", peers.picture, self.at("out.nc"))
        arguments = ["predict", run, whole, "--plot", self.at("plot.html")]
        yield self.row("predict and animate", drawn, arguments)

    def observe(self) -> Iterator[Row]:
        readings, observations = self.given.observations()
        files = self.given.data, observations, self.at("kriged.nc")
        kriging = Baseline.of_peer("scikit-learn's kriging", peers.kriging, *files)
        predicted = partial(self.predicted, baseline=kriging, observations=observations)
        yield predicted("observations alone", run="none", table=None)
        yield predicted("observations and readings", run="auto", table=readings)

    def fill(self) -> Iterator[Row]:
        (holed, truth), out = self.given.holes(), self.at("filled.nc")

        def error() -> float:
            with xr.open_dataset(out) as filled:
                return peers.error_in_holes(filled["mean"].values, holed, truth)

        yield self.row(
            "fill",
            Baseline.of_peer("iterated SVD", peers.iterated_svd, holed, truth, self.at("svd.nc")),
            ["fill", holed, "-o", out],
            lambda: flowuq.fill(xr.load_dataarray(holed), out=out).close(),
            error,
        )

    def study(self) -> Iterator[Row]:
        (cases, table), run, tested = self.given.study(), self.at("study"), 8
        scipy = Baseline.of_peer("SciPy's splines", peers.splines, cases, table, tested)
        settings = [f"dataset.path={cases}", f"dataset.parameters={table}", f"split.test={tested}"]

        def fit() -> None:
            flowuq.fit(xr.load_dataarray(cases)[:-tested], parameters=pd.read_csv(table)[:-tested])

        yield self.trained("a parameter study", scipy, "study", [*settings, "task=trajectory"], fit)
        yield self.predicted("predict, a parameter study", scipy, "study", table)
        suggest = partial(flowuq.suggest, run, 5)
        yield self.row("suggest 5 runs", self.start, ["suggest", run, "--count", 5], suggest)

    def look(self) -> Iterator[Row]:
        data, frames = self.given.data, self.given.text_frames()
        yield self.row(
            "place",
            self.pysensors,
            ["place", data, "--count", SENSORS, "-o", self.at("placed.csv")],
            lambda: flowuq.place_sensors(xr.load_dataarray(data), SENSORS),
        )
        arrays = Baseline.of_peer("xarray and scikit-learn", peers.spectrum, data)
        yield self.row("inspect NetCDF", arrays, ["inspect", data])
        text = Baseline.of_peer("pandas and scikit-learn", peers.text_spectrum, frames)
        yield self.row("inspect text frames", text, ["inspect", frames])

    def airfoils(self) -> Iterator[Row]:
        wing, out, angles = self.given.wing(), self.at("polar.csv"), self.given.size.angles
        yield self.row(
            "polar",
            Baseline.of_peer("NeuralFoil", peers.neuralfoil_polar, wing, angles, self.at("nf.csv")),
            ["polar", wing, "--re", 3e6, f"--alpha=-10:15:{25 / (angles - 1)}", "-o", out],
            lambda: flowuq.polar(wing, 3e6, np.linspace(-10, 15, angles)).to_csv(out),
        )
        polars, tunnel = self.given.polars(), self.at("tunnel")
        arguments = ["adapt", polars, "-o", tunnel]
        yield self.row("adapt", self.start, arguments, lambda: flowuq.adapt(polars).save(tunnel))

    def manage(self) -> Iterator[Row]:
        run, out = self.at("auto"), self.at("model.onnx")
        arguments = ["export", run, "-o", out]
        yield self.row("export", self.start, arguments, lambda: flowuq.load(run).export(out))
        settings = ["dataset=file", *self.given.settings, "model=gp"]
        one = command("train", *settings, f"out={self.at('one')}")
        jobs = ["sweep", *settings, "seed=0,1,2,3", f"out={self.at('sweep')}"]
        yield self.row("sweep, 4 jobs", Baseline("4 times one job", 4 * seconds(one)), jobs)
        runs = [self.at(name) for name in (*SMALL.models, "later", "sweep")]
        yield self.row("compare 8 runs", self.start, ["compare", *runs, "-o", self.at("c.html")])
