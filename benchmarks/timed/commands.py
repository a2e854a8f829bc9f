"""Whole processes: start-up, the share of reports and W&B, and a sweep."""

import itertools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from timing import ROOT, Ratio, command, python, race, seconds

# Even the closing table is left out, since it imports the report's modules.
UNPRESENTED = (
    "from flowuq.commands import cli; from flowuq.experiment import runner; "
    "runner.present = runner.show = lambda *_: None; cli.main()"
)
SWEPT = {"model": "pnn,mdn", "noise.level": "0,0.1", "sensors.count": "5,10", "seed": "0,1"}


def commands() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train = ["train", f"out={folder / 'run'}", "overwrite=true"]
        command(*train)()  # fills the caches
        whole, bare = race(
            command(*train), python("-c", UNPRESENTED, *train, "logger=none"), rounds=9
        )
        yield Ratio("figures, report and W&B", whole - bare, "the cached default run", whole, 4)
        yield from _start_up(folder)


def _start_up(folder: Path) -> Iterator[Ratio]:
    pd.read_csv(folder / "run/readings.csv")[:10].to_csv(few := folder / "few.csv", index=False)
    quick = {
        "`flowuq --help`": (command("--help"), 1),
        "a mistyped key": (command("train", "model.rnak=3", status=1), 1),
        "`flowuq predict`, 10 rows": (
            command("predict", folder / "run", few, "-o", folder / "field.nc"),
            1 / 1.5,
        ),
        "`flowuq polar`, 26 angles": (
            command("polar", "NACA2412", "--re", "3e6", "-o", folder / "polar.csv"),
            1 / 1.5,
        ),
    }
    baseline, *taken = race(python("-c", "import torch"), *(work for work, _ in quick.values()))
    for (label, (_, target)), ours in zip(quick.items(), taken, strict=True):
        yield Ratio(label, ours, "`import torch`", baseline, target)


def sweep() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as name:
        folder, axes = Path(name), [f"{key}={values}" for key, values in SWEPT.items()]
        command("train", "model=gappy_pod", f"out={folder / 'first'}")()  # fills the caches
        together = seconds(python(ROOT / "sweep.py", *axes, f"out={folder / 'sweep'}"))
        in_turn, alone = 0.0, []
        # The seed comes last and leaves the work the same, so every other run stands for two.
        every = list(itertools.product(*(values.split(",") for values in SWEPT.values())))
        for index, values in enumerate(every[::2]):
            own = [f"{key}={value}" for key, value in zip(SWEPT, values, strict=True)]
            in_turn += 2 * seconds(python(ROOT / "train.py", *own, f"out={folder / str(index)}"))
            alone.append(json.loads((folder / str(index) / "metrics.json").read_text()))
        expected = pd.DataFrame(alone).drop(columns="train_seconds")
        found = pd.read_csv(folder / "sweep/summary.csv")[expected.columns][::2].to_numpy()
        apart = ((expected - found).abs() / expected.abs().max()).max(axis=None)
    work = f"`sweep.py`, 16 jobs, metrics equal to {apart:.0e}"
    yield Ratio(work, together, "its `train.py` commands in turn (8, doubled)", in_turn, 1.8)
