"""`flowuq.polar` and `flowuq.pressures`: airfoils' loads and surface pressures, with error bars."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from flowuq.console import note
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
    cp: str | Path | None = None,
) -> pd.DataFrame:
    """Lift, drag, moment and transition, with a row for each airfoil in each flow.

    `airfoil` is a NACA name, a coordinate file, (points, 2) coordinates, or a list or mapping of
    these. `re`, `alpha` in degrees, `ncrit`, `mach` and the two places of `trip`, (top, bottom) in
    chords, broadcast together. `flap` is in degrees down, about x = `hinge`.

    `reference` is what to predict: "tunnel", the default, or "xfoil". `run` is a model of your
    own, which predicts what it was trained on or adapted to. `level` is the probability between
    `_lower` and `_upper`. `cp` names a CSV file to write `pressures` to.
    """
    check_level(level)
    request = Request.of(airfoil, re, alpha, ncrit, trip, mach, flap, hinge)
    if cp is None and _is_trained(run):
        from flowuq.polars.runs import run_loads  # which waits for PyTorch

        _check_reference(reference, run)
        return _table(request, run_loads(run, request, level), {}, 1)
    if cp is not None:
        if not isinstance(cp, str | Path):
            raise FlowUQError("cp names a CSV file to write. For a table, call flowuq.pressures.")
        PRESSURES.check(Path(cp), [Path(x) for x in request.airfoils if isinstance(x, str | Path)])
        surface = _pressures(request, run, reference, level, quiet=True)
        with PRESSURES.writing(Path(cp)) as draft:
            surface.to_csv(draft, index=False, float_format="%.6g")
    parts, reference = _answers(request, run, reference, lambda chunk: chunk.loads(level))
    return _table(request, parts, {"reference": reference}, 1)


def pressures(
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
) -> pd.DataFrame:
    """Cp and the boundary layer, with a row for each surface point of each of `polar`'s cases."""
    check_level(level)
    request = Request.of(airfoil, re, alpha, ncrit, trip, mach, flap, hinge)
    return _pressures(request, run, reference, level, quiet=False)


def _pressures(
    request: Request, run: Run, reference: Reference, level: float, quiet: bool
) -> pd.DataFrame:
    if _is_trained(run):
        raise FlowUQError("A trained run gives no pressures. Leave out the run, or the pressures.")
    check_rows(len(request) * SURFACE_POINTS, "surface points")
    parts, reference = _answers(request, run, reference, lambda chunk: chunk.pressures(level))
    if quiet:
        parts = [(columns, "") for columns, _ in parts]
    return _table(request, parts, {"reference": reference}, SURFACE_POINTS)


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
    request: Request, run: Run, reference: Reference, read: Callable[[Chunk], tuple[Columns, str]]
) -> tuple[list[tuple[Columns, str]], Reference]:
    _check_reference(reference, run)
    model = AirfoilModel.load(run) if isinstance(run, str | Path) else run or shipped()
    assert isinstance(model, AirfoilModel)
    outlines, flap, chosen = (
        request.outlines(),
        (request.flap, request.hinge),
        reference or "tunnel",
    )

    def answer(chunk: tuple[slice, slice]) -> tuple[Columns, str]:
        return read(Chunk.of(model, outlines[chunk[0]], flap, request.flow[chunk[1]], chosen))

    if len(chunks := list(request.chunks())) == 1:
        return [answer(*chunks)], chosen
    return list(in_threads(answer, chunks)), chosen


def _table(
    request: Request, parts: list[tuple[Columns, str]], constants: dict, rows: int
) -> pd.DataFrame:
    """`parts` have `rows` rows for each case, and maybe a reason why some are outside training."""
    columns = parts[0][0]
    if len(parts) > 1:
        columns = {name: np.concatenate([part[name] for part, _ in parts]) for name in columns}
    if reason := next((reason for _, reason in parts if reason), ""):
        note(
            f"{columns['outside_training'].sum() // rows} of {len(request)} cases are outside the "
            f"training data ({reason}), so their error bars may not hold. The result marks them "
            "as outside_training."
        )
    labels = {name: each.repeat(rows) for name, each in request.labels().items()}
    return pd.DataFrame(labels | columns | constants)
