"""Polars from a run that a user trained with `dataset=airfoil_polars`."""

from typing import Any

import numpy as np

from flowuq.datamodules.examples import Series
from flowuq.errors import FlowUQError
from flowuq.inference.surrogate import Surrogate, load
from flowuq.polars.cases import POINTS, Cases
from flowuq.polars.columns import Columns, banded
from flowuq.polars.envelope import Envelope
from flowuq.polars.request import Request
from flowuq.polars.theories import panel_lift
from flowuq.solvers.airfoil.conditions import Conditions
from flowuq.solvers.airfoil.outline import repanel
from flowuq.solvers.threads import one_blas_thread

CHUNK_ROWS = 4096  # each row repeats the outline


@one_blas_thread()
def run_loads(run: Any, request: Request, level: float) -> list[tuple[Columns, str]]:
    """The columns for some cases at a time, each with a reason why any are outside training."""
    flow, plain = request.flow, Conditions.of(request.flow.alpha, request.flow.re)
    changed = [
        name for name, each in flow.columns().items() if (each != getattr(plain, name)).any()
    ]
    if changed or request.flap:
        raise FlowUQError(
            f"A trained run knows only shape, angle and Re, so it cannot take "
            f"{(changed or ['flap'])[0].partition('_')[0]}. Leave that out, or the run."
        )
    model = run if isinstance(run, Surrogate) else load(run)
    if not isinstance(envelope := model.novelty, Envelope):
        raise FlowUQError(
            "That run is not a model of airfoils. Train one with dataset=airfoil_polars."
        )
    return [
        _loads(model, envelope, outline, flow[start : start + CHUNK_ROWS], level)
        for outline in request.outlines()
        for start in range(0, len(flow), CHUNK_ROWS)
    ]


def _loads(
    model: Surrogate, envelope: Envelope, given: np.ndarray, flow: Conditions, level: float
) -> tuple[Columns, str]:
    outline = repanel(given, POINTS - 1)
    cases = Cases(flow.alpha, flow.re, outline[None], np.array([len(flow)]))
    parameters = cases.parameters()
    found = model.distributions(Series(parameters[:, :0], parameters))
    results = np.hstack([[each.mean, each.std, *each.interval(level)] for _, each in found])
    outside, reason = envelope.check(cases)
    columns: Columns = {}
    for name, values in zip(model.shape.layout.variables, results.transpose(2, 0, 1), strict=True):
        columns |= banded(name, values.clip(min=0) if name == "cd" else values)
        if name == "cl":
            columns["cl_panel"] = panel_lift(outline, given, flow.alpha)
        columns.setdefault("outside_training", outside)
    return columns, reason
