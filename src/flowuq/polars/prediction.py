"""`flowuq.polar`: airfoils' loads and surface pressures, with error bars."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from flowuq.console import note
from flowuq.datamodules.readers.tables import write_table
from flowuq.errors import FlowUQError
from flowuq.files.outputs import table_kind
from flowuq.polars.airfoil_model import AirfoilModel, shipped
from flowuq.polars.columns import SURFACE_POINTS, Chunk, Columns
from flowuq.polars.request import Airfoils, Request, Trip, check_rows
from flowuq.solvers.threads import in_threads, one_blas_thread
from flowuq.uncertainty.levels import check_level

if TYPE_CHECKING:
    from flowuq.inference.surrogate import Surrogate

Run: TypeAlias = "str | Path | Surrogate | AirfoilModel | None"
Reference: TypeAlias = Literal["tunnel", "xfoil"] | None
Reader: TypeAlias = Callable[[Chunk, float], tuple[Columns, str]]

PRESSURES = table_kind("table of pressures", "side", "cp", "cp_std")


def polar(
    airfoil: Airfoils,
    re: ArrayLike,
    alpha: ArrayLike,
    run: Run = None,
    level: float = 0.95,
    *,
    reference: Reference = None,
    ncrit: ArrayLike = 9.0,
    trip: Trip = None,
    mach: ArrayLike = 0.0,
    flap: float = 0.0,
    hinge: float = 0.75,
    cp: bool | str | Path | None = None,
) -> pd.DataFrame:
    """Lift, drag, moment and transition, with a row for each airfoil in each flow.

    `airfoil` is a NACA name, a coordinate file, (points, 2) coordinates, or a list or mapping of
    these. `re`, `alpha` in degrees, `ncrit`, `mach` and the two places of `trip`, (top, bottom) in
    chords, broadcast together. `flap` is in degrees down, about x = `hinge`.

    `reference` is what to predict: "tunnel", the default, or "xfoil". `run` is a model of your
    own, which predicts what it was trained on or adapted to. `level` is the probability between
    `_lower` and `_upper`.

    `cp=True` returns Cp and the boundary layer instead, with a row for each surface point of each
    case. If `cp` names a CSV file, that table is written there and the loads are returned.
    """
    check_level(level)
    _check_reference(reference, run)
    request = Request.of(airfoil, re, alpha, ncrit, trip, mach, flap, hinge)
    if _is_trained(run):
        if cp:
            raise FlowUQError("A trained run gives no pressures. Leave out the run, or cp.")
        from flowuq.polars.runs import run_loads  # which waits for PyTorch

        return _table(request, run_loads(run, request, level), {})

    model = AirfoilModel.load(run) if isinstance(run, str | Path) else run or shipped()
    assert isinstance(model, AirfoilModel)
    reference = reference or "tunnel"

    def table(read: Reader, rows: int, quiet: bool = False) -> pd.DataFrame:
        check_rows(len(request) * rows, "surface points")
        parts = _answers(request, model, reference, read, level)
        return _table(request, parts, {"reference": reference}, quiet)

    if cp is True:
        return table(Chunk.pressures, SURFACE_POINTS)
    if cp:
        PRESSURES.check(Path(cp), [Path(x) for x in request.airfoils if isinstance(x, str | Path)])
        surface = table(Chunk.pressures, SURFACE_POINTS, quiet=True)
        with PRESSURES.writing(Path(cp)) as draft:
            write_table(draft, surface, "%.6g")
    return table(Chunk.loads, 1)


def _is_trained(run: Run) -> bool:
    """Whether it is a run of `flowuq train`, which is a folder, or that run's model."""
    if isinstance(run, str | Path):
        return not Path(run).is_file()
    return run is not None and not isinstance(run, AirfoilModel)


def _check_reference(reference: Reference, run: Run) -> None:
    if reference not in (None, "tunnel", "xfoil"):
        raise FlowUQError(f"The reference is {reference!r}. Give tunnel or xfoil.")
    if reference and (_is_trained(run) or (run is not None and reference == "xfoil")):
        raise FlowUQError(
            "A model of your own predicts what it was trained on. Leave out the reference."
        )


@one_blas_thread()
def _answers(
    request: Request, model: AirfoilModel, reference: str, read: Reader, level: float
) -> list[tuple[Columns, str]]:
    outlines, flap = request.outlines(), (request.flap, request.hinge)

    def answer(chunk: tuple[slice, slice]) -> tuple[Columns, str]:
        shapes, flow = outlines[chunk[0]], request.flow[chunk[1]]
        return read(Chunk.of(model, shapes, flap, flow, reference), level)

    chunks = list(request.chunks())
    return list(in_threads(answer, chunks)) if chunks[1:] else [answer(*chunks)]


def _table(
    request: Request, parts: list[tuple[Columns, str]], constants: dict, quiet: bool = False
) -> pd.DataFrame:
    """Each of `parts` has rows for some cases, and maybe a reason why some are outside training."""
    columns = parts[0][0]
    if len(parts) > 1:
        columns = {name: np.concatenate([part[name] for part, _ in parts]) for name in columns}
    rows = len(columns["outside_training"]) // len(request)
    if not quiet and (reason := next((reason for _, reason in parts if reason), "")):
        note(
            f"{columns['outside_training'].sum() // rows} of {len(request)} cases are outside the "
            f"training data ({reason}), so their error bars may not hold. The result marks them "
            "as outside_training."
        )
    labels = {name: each.repeat(rows) for name, each in request.labels().items()}
    return pd.DataFrame(labels | columns | constants, copy=False)
