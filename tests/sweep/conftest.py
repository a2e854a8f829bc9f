import json
import os
from pathlib import Path

import pandas as pd
import pytest
from joblib.externals.loky import get_reusable_executor

from flowuq.experiment.sweep.driver import sweep

PLUGIN = Path(__file__).parent / "plugin"


class Bench:
    """Sweeps of the toy dataset into one folder."""

    plugin = PLUGIN

    def __init__(self, folder):
        self.out, self.diary = folder / "my sweep, é", folder / "diary"
        self.shared = [
            "dataset=toy",
            f"dataset.diary={self.diary}",
            "model=gappy_pod",
            "logger=none",
        ]

    def arguments(self, *overrides, at_once=1):
        launcher = [f"hydra.launcher.n_jobs={at_once}"] if at_once else []
        return [*self.shared, f"out={self.out}", *launcher, *overrides]

    def sweep(self, *overrides, at_once=1):
        sweep(self.arguments(*overrides, at_once=at_once), PLUGIN)

    def summary(self):
        return pd.read_csv(self.out / "summary.csv", keep_default_na=False)

    def entries(self, event):
        lines = self.diary.read_text().splitlines() if self.diary.exists() else []
        return [entry for entry in map(json.loads, lines) if event in (entry["event"], None)]

    def mend(self):
        """Stop the faults, and start a new diary."""
        self.diary.with_name("mended").touch()
        self.diary.unlink()


@pytest.fixture
def bench(tmp_path, monkeypatch):
    # Workers left by an earlier test's sweep would be reused, and they lack the plugin's path.
    get_reusable_executor().shutdown()
    monkeypatch.syspath_prepend(PLUGIN)
    monkeypatch.setenv("PYTHONPATH", str(PLUGIN), prepend=os.pathsep)
    return Bench(tmp_path)


@pytest.fixture
def no_comparison(monkeypatch):
    monkeypatch.setattr("flowuq.report.write_comparison", lambda *_: None)
