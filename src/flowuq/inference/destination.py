"""Where a prediction goes: into memory, a NetCDF file or VTK files, by the name asked for."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from flowuq.files.outputs import VTK
from flowuq.inference.results import PREDICTION, Results, ResultsFile
from flowuq.inference.vtk_results import VTK_PREDICTION, VtkResults


def results_for(out: str | Path | None, *layout: Any, cf: bool = False) -> Results:
    """`layout` is as for `Results`. `cf` keeps a NetCDF file strictly to the CF conventions."""
    if out is None:
        return Results(*layout)
    out = Path(out)
    return VtkResults(out, *layout) if _is_vtk(out) else ResultsFile(out, *layout, strict=cf)


def check_destination(out: Path, inputs: Iterable[Path | None]) -> None:
    (VTK_PREDICTION if _is_vtk(out) else PREDICTION).check(out, inputs)


def _is_vtk(out: Path) -> bool:
    return out.suffix.lower() in VTK
