"""A small travelling wave that misbehaves on request, and keeps a diary of each load."""

import json
import multiprocessing
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import xarray as xr

from flowuq.datamodules.snapshots import Snapshots, Source
from flowuq.datamodules.sources.cache import cached
from flowuq.experiment import runner


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


@dataclass(frozen=True)
class Toy(Source):
    """Faults happen until there is a file `mended` beside the diary."""

    act: str
    diary: Path
    reports: bool

    def load(self):
        if multiprocessing.parent_process() and not self.reports:
            runner.present = lambda *_: None  # drawing would take longer than all the rest
        self.note("start")
        values = cached("toy", {"diary": str(self.diary)}, self.simulate)["u"]
        if not self.diary.with_name("mended").exists():
            self.misbehave(values)
        self.note("end")
        field = xr.DataArray(values, {"time": np.arange(60.0), "x": np.arange(16.0)})
        return Snapshots.from_fields({"u": field})

    def simulate(self):
        self.note("simulate")
        time.sleep(0.3)
        phase = np.arange(16) / 3 - 0.37 * np.arange(60)[:, None]
        return {"u": np.sin(phase) + 0.05 * np.random.default_rng(0).normal(size=phase.shape)}

    def misbehave(self, values):
        match self.act:
            case "raise":
                raise RuntimeError("the toy broke")
            case "nan":
                values[40:] = np.nan
            case "die":
                die()
            case "die_once_saved":
                runner.present = die
            case "kill_worker":
                self.diary.with_name("mended").touch()
                os.kill(multiprocessing.parent_process().pid, signal.SIGKILL)
                time.sleep(60)
            case "hang":
                time.sleep(60)
            case "outlast":
                deadline = time.monotonic() + 60
                while self.diary.read_text().count('"end"') < 3 and time.monotonic() < deadline:
                    time.sleep(0.05)

    def note(self, event):
        entry = {
            "event": event,
            "act": self.act,
            "pid": os.getpid(),
            "threads": torch.get_num_threads(),
            "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
        }
        with self.diary.open("a") as file:
            file.write(json.dumps(entry) + "\n")
