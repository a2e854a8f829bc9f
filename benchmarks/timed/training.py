"""Training on published data: the time to reach the error of each peer."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from accuracy import scored
from cases import CASES, Case
from peers import Shred, relative_error, shred_fields
from timing import spelled, times

SHREDS = (Shred(), Shred(12, compress=False, patience=40), Shred(52, compress=False, patience=200))
SHORT_RECORD, LONGER_EPOCHS = 200, 800
"""PySHRED's own 200 epochs are too few steps on a short record."""
LADDER = {
    "a short linear `gp`": ["model=gp", "model.widths=[]", "model.rank=16", "sensors.history=3"],
    "a short `gp`": ["model=gp", "model.widths=[4]", "model.rank=32", "sensors.history=11"],
    "`gp`": ["model=gp"],
    "`auto`": [],
}
"""flowuq's settings, cheapest first. The last is the default."""


@dataclass(frozen=True)
class Row:
    case: str
    ladder: dict[str, dict[str, float]]
    """The metrics of each of `LADDER`."""
    peer: str
    error: float
    seconds: float

    def cells(self) -> dict[str, str]:
        def result(metrics: dict[str, float]) -> str:
            return f"{metrics['rel_l2_fluct']:.3g} in {spelled(metrics['seconds'])}"

        label, first = next(
            (label, each)
            for label, each in self.ladder.items()
            if each["rel_l2_fluct"] <= self.error
        )
        *_, default = self.ladder.values()
        return {
            "case": self.case,
            "peer": self.peer,
            "its error": f"{self.error:.3g} in {spelled(self.seconds)}",
            "first to match it": f"{label}: {result(first)}",
            "speed-up": times(self.seconds / first["seconds"], target=10),
            "the default": f"{result(default)}, {times(self.seconds / default['seconds'])}",
        }


def best_shred(case: Case) -> tuple[str, float, float]:
    """Which of three settings has the least test error, that error, and its time alone."""
    training, test = case.split()
    columns = case.experiment().place(training).columns
    readings = np.concatenate([training.values[:, columns], test.values[:, columns]])
    data = training.values, readings[: -case.test]
    Shred(epochs=1).train(*data)  # pays for its imports
    tried = []
    for shred in SHREDS:
        start = time.perf_counter()
        epochs = LONGER_EPOCHS if len(training.values) < SHORT_RECORD else shred.epochs
        engine = replace(shred, epochs=epochs).train(*data)
        taken, fields = time.perf_counter() - start, shred_fields(engine, readings)[-case.test :]
        tried.append((relative_error(fields, training.values, test.values), taken, shred.name))
    error, taken, name = min(tried)
    return name, error, taken


def training() -> Iterator[Row]:
    """The paper's network is timed to its best epoch. On a CPU it gets two minutes."""
    limit = [] if torch.cuda.is_available() else ["trainer.max_time=00:00:02:00"]
    for name in ("sst", "wake", "jet"):
        case = CASES[name]
        run = partial(scored, case, split=case.split())
        ladder = {
            label: min((run(*settings)[0] for _ in range(3)), key=lambda each: each["seconds"])
            for label, settings in LADDER.items()
        }
        yield Row(name, ladder, *best_shred(case))
        dense, _, trained = run("model=paper_pnn", "calibrate=false", "model.epochs=5000", *limit)
        losses = trained.fit.curves["val_loss"]
        taken = dense["seconds"] * (np.argmin(losses) + 1) / len(losses)
        peer = f"the paper's dense network, covering {dense['coverage_95']:.0%}"
        yield Row(name, ladder, peer, dense["rel_l2_fluct"], taken)
