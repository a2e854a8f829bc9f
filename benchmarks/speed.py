"""Speed against peers, side by side: `python benchmarks/speed.py [PART ...]` on a quiet machine.

Each time is the best of three. The parts are `prediction`, `pod`, `placement`, `scoring`,
`commands` and `interfaces`.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import xarray as xr
from cases import CASES, print_row, relative_error, synthetic_ocean
from peers import pysensors_fields, train_pyshred

import flowuq
from flowuq import config
from flowuq.chunks import row_chunks
from flowuq.console import console
from flowuq.datamodules.readers import from_xarray
from flowuq.pod import leading_modes
from flowuq.uncertainty.distribution import Distribution

ROOT = Path(__file__).parents[1]


def best(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def compare(work: str, ours: float, peer: str, theirs: float, remark: str = "") -> None:
    print_row(work, f"{ours:.3g} s", peer, f"{theirs:.3g} s", f"{theirs / ours:.2g}x", remark)


def as_field(values: np.ndarray) -> xr.DataArray:
    coords = {"time": np.arange(len(values)), "x": np.arange(values.shape[1], dtype=float)}
    return xr.DataArray(values, coords, name="u")


def prediction() -> None:
    snapshots, test = CASES["sst"].split()
    training = CASES["sst"].experiment().train(snapshots)
    model, columns = training.surrogate, training.sensors.columns
    shred, compressed = (
        train_pyshred(snapshots.values, snapshots.values[:, columns], 24, compress, epochs=1)
        for compress in (False, True)
    )
    readings = np.resize(test.values[:, columns], (10_000, len(columns)))

    def ours() -> None:
        mean, std = np.empty((2, len(readings), model.shape.width), np.float32)
        for rows, prediction in model.distributions(model.series(readings)):
            torch.from_numpy(mean[rows]).copy_(prediction.mean)
            torch.from_numpy(std[rows]).copy_(prediction.std)

    theirs = best(lambda: shred(readings))
    compare("mean and std of 10,000 fields", own := best(ours), "PySHRED, mean alone", theirs)
    compare("the same", own, "PySHRED on 50 modes", best(lambda: compressed(readings)))
    compare(
        "`predict`: the same with bounds, on the grid",
        best(lambda: model.predict(readings)),
        "the same",
        theirs,
    )
    stream = model.stream()
    ours_one, theirs_one = (
        best(lambda: stream(readings[0]), 100),
        best(lambda: shred(readings[:24]), 100),
    )
    compare("one reading, streamed", ours_one, "PySHRED, one window", theirs_one)


def pod() -> None:
    from sklearn.utils.extmath import randomized_svd

    values = synthetic_ocean(1040, 44_219)
    values -= values.mean(0)
    ours, theirs = (
        (lambda: leading_modes(torch.from_numpy(values), 100).numpy()),
        (lambda: randomized_svd(values, 100)[2]),
    )
    errors = [
        np.linalg.norm(values - values @ modes.T @ modes) / np.linalg.norm(values)
        for modes in (ours(), theirs())
    ]
    remark = "residual {:.5f} against {:.5f}".format(*errors)
    compare("POD, 1040 × 44,219, 100 modes", best(ours), "scikit-learn", best(theirs), remark)


def placement() -> None:
    import pysensors

    snapshots = from_xarray(as_field(synthetic_ocean(1340, 44_219)))
    training, test = config.component("split", test=300)(snapshots)
    centred = training.values - training.values.mean(0)
    peer = pysensors.SSPOR(basis=pysensors.basis.SVD(n_basis_modes=50), n_sensors=50)
    ours, theirs = (
        best(lambda: flowuq.place_sensors(training, 50)),
        best(lambda: peer.fit(centred, quiet=True)),
    )
    sensors = flowuq.place_sensors(training, 50)
    field = flowuq.fit(training, sensors, model="gp").predict(
        test.values[:, sensors["x"].astype(int)]
    )
    fields = pysensors_fields(training.values, test.values, 50, 0.0)
    errors = (
        relative_error(field["mean"].values, training, test),
        min(relative_error(f, training, test) for f in fields),
    )
    compare(
        "placing 50 sensors on that data",
        ours,
        "PySensors",
        theirs,
        "test error {:.3f} against {:.3f}".format(*errors),
    )


def scoring() -> None:
    import scoringrules

    rng = np.random.default_rng(0)
    mean, truth = rng.standard_normal((2, 1000, 40_000), np.float32)
    std = rng.uniform(0.5, 2, mean.shape).astype(np.float32)

    def ours() -> np.ndarray:
        totals = np.zeros(2)
        for rows in row_chunks(*mean.shape, 2**18):
            loc, scale, y = (torch.from_numpy(part[rows]) for part in (mean, std, truth))
            prediction = Distribution.gaussian(loc, scale.square())
            totals += [float(prediction.crps(y).sum()), -float(prediction.log_density(y).sum())]
        return totals / mean.size

    def theirs() -> list[float]:
        return [
            float(rule(truth, mean, std).mean())
            for rule in (scoringrules.crps_normal, scoringrules.logs_normal)
        ]

    np.testing.assert_allclose(ours(), theirs(), rtol=1e-4)
    compare("CRPS and NLL of 40 million Gaussians", best(ours), "scoringrules", best(theirs))


def process(*arguments: object, repeats: int = 3, status: int = 0) -> float:
    def once() -> None:
        done = subprocess.run(
            [sys.executable, *map(str, arguments)], capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr

    return best(once, repeats)


def commands() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, baseline = Path(name), process("-c", "import torch", repeats=5)
        process("-m", "flowuq", "train", *CASES["sst"].overrides(), f"out={folder}/run", repeats=1)
        pd.read_csv(folder / "run/readings.csv")[:10].to_csv(folder / "few.csv", index=False)
        for label, arguments, status in [
            ("flowuq --help", ["--help"], 0),
            ("a mistyped key", ["train", "model.rnak=3"], 1),
            (
                "flowuq predict, 10 rows",
                ["predict", folder / "run", folder / "few.csv", "-o", folder / "f.nc"],
                0,
            ),
            (
                "flowuq polar",
                ["polar", "NACA2412", "--re", "3e6", "--alpha=-10:15:1", "-o", folder / "p.csv"],
                0,
            ),
        ]:
            compare(
                label,
                process("-m", "flowuq", *arguments, repeats=5, status=status),
                "`import torch`",
                baseline,
            )


def interfaces() -> None:
    """Whole processes, start-up included, on data that no default was chosen on."""
    print_row("data", "train.py", "flowuq train", "flowuq.fit", "flowuq place", "flowuq predict")
    for rows, points in ((200, 1000), (2000, 20_000)):
        with tempfile.TemporaryDirectory() as folder:
            as_field(synthetic_ocean(rows, points)).to_netcdf(data := f"{folder}/u.nc")
            settings = [
                "dataset=file",
                f"dataset.path={data}",
                f"out={folder}/run",
                "overwrite=true",
            ]
            programs = [
                [ROOT / "train.py", *settings],
                ["-m", "flowuq", "train", *settings],
                ["-c", f"import flowuq, xarray; flowuq.fit(xarray.open_dataarray({data!r}))"],
                ["-m", "flowuq", "place", data, "-o", f"{folder}/s.csv"],
                [
                    "-m",
                    "flowuq",
                    "predict",
                    f"{folder}/run",
                    f"{folder}/run/readings.csv",
                    "-o",
                    f"{folder}/f.nc",
                ],
            ]
            print_row(
                f"{rows} × {points:,}", *(f"{process(*each, repeats=1):.1f} s" for each in programs)
            )


if __name__ == "__main__":
    console.quiet = True
    print_row("work", "flowuq", "peer", "its time", "ratio", "")
    for part in (prediction, pod, placement, scoring, commands, interfaces):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
