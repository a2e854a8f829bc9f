"""`flowuq.polar`: an airfoil's loads, with error bars, from a trained model."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from flowuq.commands.console import note
from flowuq.datamodules.airfoils.polars import first_fault
from flowuq.datamodules.examples import Series
from flowuq.datamodules.readers.airfoils.coordinates import load_airfoil
from flowuq.errors import FlowUQError
from flowuq.inference.given import check_options
from flowuq.inference.surrogate import Surrogate, load
from flowuq.models.pgml.predictor import GuidedPredictor
from flowuq.numerics.threads import single_threaded
from flowuq.polars.cases import POINTS, Cases
from flowuq.polars.envelope import Envelope
from flowuq.polars.theories import PanelAndBoundaryLayer, panel_lift
from flowuq.solvers.airfoil.outline import repanel
from flowuq.solvers.blas import one_blas_thread
from flowuq.uncertainty.distribution import Distribution

SHIPPED_MODEL = Path(__file__).with_name("model")
MOST_CASES = 10_000_000
CHUNK_ROWS = 1024  # small enough that the boundary layer and the networks work in cache


@one_blas_thread()
def polar(
    airfoil: str | Path | np.ndarray,
    re: ArrayLike,
    alpha: ArrayLike,
    run: str | Path | Surrogate | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Lift, drag and moment, as XFOIL would give them, with a row for each case.

    `airfoil` is a NACA name, a coordinate file or (points, 2) coordinates. `re` and `alpha`, in
    degrees, broadcast against each other. `run` is a model of your own in place of the shipped
    one, and `level` is the probability between `_lower` and `_upper`.
    """
    check_options(level)
    reynolds, angles = _conditions(re, alpha)
    given = load_airfoil(airfoil)
    outline = repanel(given, POINTS - 1)
    model = run if isinstance(run, Surrogate) else _shipped() if run is None else load(run)
    if not isinstance(model.novelty, Envelope):
        raise FlowUQError(
            "That run is not a model of airfoils. Train one with dataset=airfoil_polars."
        )

    def cases(rows: slice) -> Cases:
        return Cases(angles[rows], reynolds[rows], outline[None], np.array([len(angles[rows])]))

    def summary(start: int) -> np.ndarray:
        found = _distributions(model, cases(slice(start, start + CHUNK_ROWS)))
        return np.hstack([np.stack([each.mean, each.std, *each.interval(level)]) for each in found])

    # The first chunk solves the panels for all. The rest is mostly NumPy, so threads take chunks.
    parts, rest = [summary(0)], range(CHUNK_ROWS, len(angles), CHUNK_ROWS)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool, single_threaded(True):
        parts += pool.map(summary, rest)
    outside, reason = model.novelty.check(cases(slice(None)))
    if outside.any():
        note(
            f"{outside.sum()} of {len(outside)} cases are outside the training data ({reason}), so "
            "their error bars may not hold. The result marks them as outside_training."
        )

    columns = {"alpha": angles} | ({"re": reynolds} if np.size(re) > 1 else {})
    results = np.concatenate(parts, axis=1).transpose(2, 0, 1)
    for name, values in zip(model.shape.layout.variables, results, strict=True):
        keys = [name, f"{name}_std", f"{name}_lower", f"{name}_upper"]
        columns |= zip(keys, values.clip(min=0) if name == "cd" else values, strict=True)
        if name == "cl":
            columns["cl_panel"] = panel_lift(outline, given, angles)
        columns.setdefault("outside_training", outside)
    return pd.DataFrame(columns)


def _distributions(model: Surrogate, cases: Cases) -> list[Distribution]:
    predictor = model.predictor
    if isinstance(predictor, GuidedPredictor):
        theory = predictor.encoder.guide.theory
        if isinstance(theory, PanelAndBoundaryLayer):
            # It reads the outline once, where the general way repeats it in every row.
            return [model.physical(model.calibrated(predictor.guided(theory.guidance(cases))))]
    parameters = cases.parameters()
    return [each for _, each in model.distributions(Series(parameters[:, :0], parameters))]


@cache
def _shipped() -> Surrogate:
    return load(SHIPPED_MODEL)


def _conditions(re: ArrayLike, alpha: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    try:
        reynolds, angles = np.broadcast_arrays(np.asarray(re, float), np.asarray(alpha, float))
    except (TypeError, ValueError):
        raise FlowUQError(
            "re and alpha must be numbers, or arrays of numbers that broadcast together."
        ) from None
    if not 0 < angles.size <= MOST_CASES:
        raise FlowUQError(f"There are {angles.size:,} cases. Give 1 to {MOST_CASES:,}.")
    reynolds, angles = reynolds.flatten(), angles.flatten()
    if fault := first_fault(angles, reynolds):
        raise FlowUQError(fault[1])
    return reynolds, angles
