"""A sweep of 16 jobs against the same 16 `train.py` commands in turn.

Run it on a quiet machine with OMP_NUM_THREADS unset, so that each side uses every core. Arguments
are further settings for both sides, such as `dataset=shallow_water`.
"""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

SWEPT = {"model": "pnn,mdn", "noise.level": "0,0.1", "sensors.count": "5,10", "seed": "0,1"}
ROOT = Path(__file__).parents[1]


def seconds(script: str, *arguments: str) -> float:
    start = time.perf_counter()
    command = [sys.executable, str(ROOT / script), *sys.argv[1:], *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main(folder: Path) -> None:
    # This fills the dataset's cache, for both sides.
    seconds("train.py", "model=gappy_pod", "logger=none", f"out={folder / 'first'}")
    out = folder / "sweep"
    together = seconds("sweep.py", *(f"{k}={v}" for k, v in SWEPT.items()), f"out={out}")
    summary = pd.read_csv(out / "summary.csv")

    in_turn, alone = 0.0, []
    for index, values in enumerate(itertools.product(*(v.split(",") for v in SWEPT.values()))):
        overrides = [f"{key}={value}" for key, value in zip(SWEPT, values, strict=True)]
        in_turn += seconds("train.py", *overrides, f"out={folder / str(index)}")
        alone.append(json.loads((folder / str(index) / "metrics.json").read_text()))
    expected = pd.DataFrame(alone).drop(columns="train_seconds")
    differences = (summary[expected.columns] - expected).abs() / expected.abs().max()

    print(f"rows that are ok     {(summary['status'] == 'ok').sum()}")
    print(f"W&B runs of jobs     {len(list(out.glob('*/wandb/offline-run-*')))}")
    print(f"largest difference   {differences.max().max():.1e} of {differences.max().idxmax()}")
    print(f"train.py in turn     {in_turn:.1f} s")
    print(f"sweep.py             {together:.1f} s")
    print(f"speed-up             {in_turn / together:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
