"""Training on published data: flowuq's default, and the time that others take to do worse."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from accuracy import scored
from cases import CASES, Case
from peers import Shred, relative_error, shred_fields
from timing import Ratio

SHREDS = (Shred(), Shred(12, compress=False, patience=40), Shred(52, compress=False, patience=200))
SHRED_ROWS = 100_000
"""It may see this many rows in all, which gives short records more than its 200 epochs."""


def best_shred(case: Case) -> tuple[float, float]:
    """Its least test error over three settings, and the time of that one alone."""
    training, test = case.split()
    columns = case.experiment().place(training).columns
    readings = np.concatenate([training.values[:, columns], test.values[:, columns]])
    data = training.values, readings[: -case.test]
    Shred(epochs=1).train(*data)  # pays for its imports
    tried = []
    for shred in SHREDS:
        start = time.perf_counter()
        engine = replace(shred, epochs=max(200, SHRED_ROWS // len(data[0]))).train(*data)
        taken, fields = time.perf_counter() - start, shred_fields(engine, readings)[-case.test :]
        tried.append((relative_error(fields, training.values, test.values), taken))
    return min(tried)


def training() -> Iterator[Ratio]:
    """The paper's network is timed to its best epoch. On a CPU it gets two minutes."""
    limit = [] if torch.cuda.is_available() else ["trainer.max_time=00:00:02:00"]
    for name in ("sst", "wake", "jet"):
        case = CASES[name]
        run = partial(scored, case, split=case.split())
        ours = min((run()[0] for _ in range(3)), key=lambda metrics: metrics["seconds"])
        work = partial(Ratio, f"{name}, {_scores(ours)}", ours["seconds"], target=10)

        error, taken = best_shred(case)
        assert ours["rel_l2_fluct"] <= error
        yield work(f"PySHRED, error {error:.3g}", taken)

        dense, _, trained = run("model=paper_pnn", "calibrate=false", "model.epochs=5000", *limit)
        assert ours["rel_l2_fluct"] <= dense["rel_l2_fluct"]
        losses = trained.fit.curves["val_loss"]
        share = (np.argmin(losses) + 1) / len(losses)
        yield work(f"the paper's dense network, {_scores(dense)}", share * dense["seconds"])


def _scores(metrics: dict[str, float]) -> str:
    return f"error {metrics['rel_l2_fluct']:.3g} ({metrics['coverage_95']:.0%})"
