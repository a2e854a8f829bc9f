"""VTK in all its kinds, XDMF, EnSight and OpenFOAM, through pyvista."""

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from flowuq.datamodules.readers.fields.choices import Choices
from flowuq.datamodules.readers.fields.frame import Frame, is_on_cells
from flowuq.datamodules.readers.fields.lazy import damaged, library, reading
from flowuq.datamodules.readers.fields.variables import matches
from flowuq.errors import FlowUQError

INDEXES = (
    (".pvd", ".series", ".xdmf", ".xmf", ".case", ".encas"),
    (".vtm", ".vtmb", ".vtpd"),
    (".pvtu", ".pvtp", ".pvti", ".pvtr", ".pvts", ".pvtk"),
)
"""Endings of files that list others, which may be of the kinds after their own."""
ENDINGS = (
    *(ending for endings in INDEXES for ending in endings),
    *(".vtk", ".vtu", ".vtp", ".vti", ".vtr", ".vts", ".vtkhdf", ".foam", ".openfoam"),
)
OPENFOAM_MARK = "system/controlDict"

_KINDS = {".xdmf": "XDMF", ".xmf": "XDMF", ".case": "EnSight", ".encas": "EnSight"}
_READ_AS = {".xmf": ".xdmf", ".encas": ".case"}
_POINTS = ("Points:0", "Points:1", "Points:2")
_CLOCKS = ("TimeValue", "TIME", "Time", "time")


def read_frames(path: Path, choices: Choices) -> Iterator[Frame]:
    """A frame for each step: of the nodes, or of the cells' centres if the variables are there."""
    ending = path.suffix.lower()
    is_case = path.is_dir() or ending in (".foam", ".openfoam")
    kind = "an OpenFOAM case" if is_case else _KINDS.get(ending, "VTK")
    if is_case:
        _check_mesh(case := path if path.is_dir() else path.parent)
    pyvista = library("pyvista", "vtk", path)
    with _logged(pyvista, path, kind) as log:
        _check_whole(path)
        reader = _case_reader(pyvista, case) if is_case else _reader(pyvista, path)
        if log.error_events and not is_case:
            raise damaged(path, kind)
        times = list(reader.time_values) if isinstance(reader, pyvista.TimeReader) else []
    has_held = False
    for step, time in enumerate(times or [None]):
        with _logged(pyvista, path, kind) as log:
            if len(times) > 1:
                reader.set_active_time_point(step)
            blocks = _blocks(pyvista, reader.read())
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


def _reader(pyvista: Any, path: Path) -> Any:
    ending = path.suffix.lower()
    if ending in (".pvtp", ".pvts"):
        return _AnyXML(pyvista, path)
    known = _READ_AS.get(ending, ending) if ending in ENDINGS else ".vtk"
    reader = pyvista.get_reader(path, force_ext=known)
    if hasattr(reader, "enable_all_point_arrays"):
        reader.enable_all_point_arrays()
        reader.enable_all_cell_arrays()
    return reader


class _AnyXML:
    """For the two parallel kinds that pyvista has no reader for."""

    def __init__(self, pyvista: Any, path: Path) -> None:
        self.wrap = pyvista.wrap
        self.reader = importlib.import_module("vtkmodules.vtkIOXML").vtkXMLGenericDataObjectReader()
        self.reader.SetFileName(str(path))

    def read(self) -> Any:
        self.reader.Update()
        return self.wrap(self.reader.GetOutput())


def _check_whole(path: Path) -> None:
    """VTK passes over a listed file that is not there, and makes up the end of a text file."""
    ending, listed = path.suffix.lower(), set()
    if ending in (".xdmf", ".xmf"):
        items = (i for i in ElementTree.parse(path).iter("DataItem") if i.get("Format") == "HDF")
        listed = {(item.text or "").strip().rpartition(":")[0] for item in items}
    elif ending in (".pvd", *INDEXES[1], *INDEXES[2][:-1]):
        listed = {i.get("file") or i.get("Source") or "" for i in ElementTree.parse(path).iter()}
    elif ending == ".vtk" and _is_cut_short(path.read_bytes()):
        raise damaged(path, "VTK")
    if lacking := sorted(name for name in listed if name and not (path.parent / name).exists()):
        raise FlowUQError(f"{path} lists {lacking[0]}, which is not there. Copy it too.")


def _is_cut_short(legacy: bytes) -> bool:
    """Whether the last array of an ASCII file has fewer numbers than its heading says."""
    start = max(legacy.rfind(b"POINT_DATA"), legacy.rfind(b"CELL_DATA"))
    if start < 0 or not re.match(rb"(?i).*\n.*\nASCII", legacy[:1024]):
        return False
    *_, last = re.finditer(rb"(?im)^[ \t]*(?!nan|inf\b)[a-z_].*", legacy[start:])
    words, rows = last[0].upper().split(), int(legacy[start : start + 40].split()[1])
    if len(words) == 4 and words[1].isdigit() and words[2].isdigit():  # an array of a FIELD
        wanted = int(words[1]) * int(words[2]) * (words[3] != b"STRING")
    else:
        each = {b"SCALARS": 1, b"LOOKUP_TABLE": len(words) == 2, b"VECTORS": 3, b"TENSORS": 9}
        wanted = rows * each.get(words[0], 0)
    return len(legacy[start + last.end() :].split()) < wanted


def _check_mesh(case: Path) -> None:
    if not any((case / part / "constant/polyMesh").is_dir() for part in (".", "processor0")):
        raise FlowUQError(
            f"{case} is an OpenFOAM case without a mesh in constant/polyMesh. Copy the whole case, "
            "or run foamToVTK in it, with -region if it has several, and give the VTK folder."
        )


def _case_reader(pyvista: Any, case: Path) -> Any:
    """The solver's own values, on the cells of the volume."""

    def steps(folder: Path) -> int:
        return sum(each.is_dir() for each in folder.glob("[0-9]*"))

    reader = pyvista.POpenFOAMReader(case / OPENFOAM_MARK)
    if steps(case / "processor0") > steps(case):
        reader.case_type = "decomposed"
    reader.skip_zero_time = False
    reader.cell_to_point_creation = False
    reader.disable_all_patch_arrays()
    reader.enable_patch_array("internalMesh")
    reader.enable_all_cell_arrays()
    return reader


def _blocks(pyvista: Any, data: Any) -> list[Any]:
    if isinstance(data, pyvista.MultiBlock | pyvista.PartitionedDataSet):
        return [block for part in data if part is not None for block in _blocks(pyvista, part)]
    return [data] if data.n_points else []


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
