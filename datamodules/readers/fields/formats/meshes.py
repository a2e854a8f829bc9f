"""VTK in all its kinds, XDMF, EnSight and OpenFOAM, through pyvista."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from flowuq.datamodules.readers.fields.choices import Choices
from flowuq.datamodules.readers.fields.formats.mesh_files import check_case, open_case, open_series
from flowuq.datamodules.readers.fields.frame import Frame, is_on_cells
from flowuq.datamodules.readers.fields.lazy import damaged, library, reading
from flowuq.datamodules.readers.fields.variables import matches

_KINDS = {".xdmf": "XDMF", ".xmf": "XDMF", ".case": "EnSight", ".encas": "EnSight"}
_POINTS = ("Points:0", "Points:1", "Points:2")
_CLOCKS = ("TimeValue", "TIME", "Time", "time")


def read_frames(path: Path, choices: Choices) -> Iterator[Frame]:
    """A frame for each step: of the nodes, or of the cells' centres if the variables are there."""
    ending = path.suffix.lower()
    is_case = path.is_dir() or ending in (".foam", ".openfoam")
    kind = "an OpenFOAM case" if is_case else _KINDS.get(ending, "VTK")
    if is_case:
        check_case(case := path if path.is_dir() else path.parent)
    pyvista = library("pyvista", "vtk", path)
    with _logged(pyvista, path, kind) as log:
        series = open_case(pyvista, case) if is_case else open_series(pyvista, path)
        if log.error_events and not is_case:
            raise damaged(path, kind)
    times, has_held = series.times, False
    for step, time in enumerate(times or [None]):
        with _logged(pyvista, path, kind) as log:
            blocks = _joined(_blocks(pyvista, series.read(step)))
            is_whole = not log.error_events and not any(
                "reading" in str(event).lower() for event in log.warning_events
            )
            holds = any(_holds(block, choices) for block in blocks)
            if is_case and choices.variables:
                is_whole = is_whole or holds  # the fault is in another field's file
            # Initial conditions lack the fields that a solver derives, and may hold macros.
            if is_case and time == 0 and len(times) > 1 and not (holds and is_whole):
                continue
            if not (blocks and is_whole) or (has_held and not holds):
                raise damaged(f"{path} at time {time:g}" if len(times) > 1 else path, kind)
            chosen = _chosen(blocks, choices)
            table, has_held = _table(chosen, choices), holds
            stamps = [b.field_data[key] for b in blocks for key in _CLOCKS if key in b.field_data]
            if stamps and len(times) < 2 and not time and stamps[0].dtype.kind in "iuf":
                time = float(np.ravel(stamps[0])[0])
        yield Frame(table, time, max(1, len(times)), _POINTS, blocks=chosen)


@contextmanager
def _logged(pyvista: Any, path: Path, kind: str) -> Iterator[Any]:
    """VTK reports a broken file in its log, and goes on with what it has."""
    with (
        reading(path, kind),
        pyvista.vtk_verbosity("off"),
        pyvista.VtkErrorCatcher(send_to_logging=False) as log,
    ):
        yield log


def _blocks(pyvista: Any, data: Any) -> list[Any]:
    if isinstance(data, pyvista.MultiBlock | pyvista.PartitionedDataSet):
        return [block for part in data if part is not None for block in _blocks(pyvista, part)]
    return [data] if data.n_points else []


def _joined(blocks: list[Any]) -> list[Any]:
    """FEniCS and others write each variable as a block of its own, on the same points."""
    if len(blocks) < 2 or not all(np.array_equal(blocks[0].points, b.points) for b in blocks[1:]):
        return blocks
    names = [name for block in blocks for name in block.array_names]
    if len(set(names)) < len(names):
        return blocks
    whole = blocks[0].copy(deep=False)
    for block in blocks[1:]:
        whole.point_data.update(block.point_data)
        whole.cell_data.update(block.cell_data)
    return [whole]


def _holds(block: Any, choices: Choices) -> bool:
    held = list(_columns(block.cell_data) | _columns(block.point_data))
    return bool(held) and all(matches(name, held) for name in choices.variables)


def _chosen(blocks: list[Any], choices: Choices) -> list[Any]:
    """The blocks that hold the variables, without the boundaries of a volume that is among them."""
    blocks = [block for block in blocks if _holds(block, choices)] or blocks
    if len(blocks) > 1:
        ranks = [block.get_cell(0).dimension if block.n_cells else 0 for block in blocks]
        blocks = [block for block, rank in zip(blocks, ranks, strict=True) if rank == max(ranks)]
    return blocks


def _table(blocks: list[Any], choices: Choices) -> pd.DataFrame:
    if is_on_cells(_columns(blocks[0].point_data), _columns(blocks[0].cell_data), choices):
        blocks = [_centres(block, choices) for block in blocks]
    parts = [{**_columns(b.point_data), **_columns({"Points": b.points})} for b in blocks]
    shared = [name for name in parts[0] if all(name in part for part in parts)]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in shared}
    return pd.DataFrame(columns, copy=False)


def _centres(block: Any, choices: Choices) -> Any:
    """The cells' centres as points. A chosen variable that is only on the nodes is averaged."""
    centres = block.cell_centers(vertex=False)
    if not all(matches(name, list(_columns(block.cell_data))) for name in choices.variables):
        for name, values in block.point_data_to_cell_data().cell_data.items():
            if name not in centres.point_data:
                centres.point_data[name] = values
    return centres


def _columns(arrays: Any) -> dict[str, np.ndarray]:
    """Vectors as the columns U:0, U:1, …, which is how ParaView names them."""
    columns = {}
    for name, array in arrays.items():
        if array.dtype.kind in "biuf" and array.size:
            parts = np.asarray(array).reshape(len(array), -1).T
            for number, part in enumerate(parts):
                columns[name if len(parts) == 1 else f"{name}:{number}"] = part
    return columns
