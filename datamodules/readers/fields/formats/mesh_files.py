"""Opens a mesh file with the reader that fits it, after the checks that VTK does not make."""

import importlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import h5py

from flowuq.datamodules.readers.fields.lazy import damaged
from flowuq.errors import FlowUQError
from flowuq.files.inputs import INDEXES

ENDINGS = (
    *(ending for endings in INDEXES for ending in endings),
    *(".vtk", ".vtu", ".vtp", ".vti", ".vtr", ".vts", ".vtkhdf", ".foam", ".openfoam"),
)
OPENFOAM_MARK = "system/controlDict"

_XML_INDEXES = (".pvd", *INDEXES[1], *INDEXES[2][:-1])
_INCLUDE = "{http://www.w3.org/2001/XInclude}include"


@dataclass(frozen=True)
class MeshSteps:
    times: list[float]
    """Empty for a file without times, which has one step."""
    read: Callable[[int], Any]
    """From the number of a step to its mesh or its blocks."""


def open_series(pyvista: Any, path: Path) -> MeshSteps:
    ending = path.suffix.lower()
    if ending not in ENDINGS:
        ending = ".vtkhdf" if h5py.is_hdf5(path) else ".vtk"
    if ending in (".xdmf", ".xmf"):
        return _xdmf(pyvista, path)
    if ending in _XML_INDEXES:
        nodes = ElementTree.parse(path).iter()
        _check_there(path, (node.get("file") or node.get("Source") for node in nodes))
    if ending == ".vtk" and _is_cut_short(path.read_bytes()):
        raise damaged(path, "VTK")
    # pyvista has no reader for two of these, and reads only the first step of the third.
    if ending in (".pvtp", ".pvts", ".vtkhdf"):
        is_hdf = ending == ".vtkhdf"
        reader = _vtk("HDF", "HDF") if is_hdf else _vtk("XML", "XMLGenericDataObject")
        reader.SetFileName(str(path))
        return _of_vtk(pyvista, reader)
    return _of_pyvista(pyvista, pyvista.get_reader(path, ending.replace(".encas", ".case")))


def check_case(case: Path) -> None:
    if not any((case / part / "constant/polyMesh").is_dir() for part in (".", "processor0")):
        raise FlowUQError(
            f"{case} is an OpenFOAM case without a mesh in constant/polyMesh. Copy the whole case, "
            "or run foamToVTK in it, with -region if it has several, and give the VTK folder."
        )


def open_case(pyvista: Any, case: Path) -> MeshSteps:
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
    return _of_pyvista(pyvista, reader)


def _of_pyvista(pyvista: Any, reader: Any) -> MeshSteps:
    if isinstance(reader, pyvista.PointCellDataSelection):
        reader.enable_all_point_arrays()
        reader.enable_all_cell_arrays()
    times = list(reader.time_values) if isinstance(reader, pyvista.TimeReader) else []

    def read(step: int) -> Any:
        if len(times) > 1:
            reader.set_active_time_point(step)
        return reader.read()

    return MeshSteps(times, read)


def _vtk(module: str, kind: str) -> Any:
    return getattr(importlib.import_module(f"vtkmodules.vtkIO{module}"), f"vtk{kind}Reader")()


def _of_vtk(pyvista: Any, reader: Any) -> MeshSteps:
    reader.UpdateInformation()
    times = list(reader.GetOutputInformation(0).Get(reader.GetExecutive().TIME_STEPS()) or ())

    def read(step: int) -> Any:
        reader.UpdateTimeStep(times[step]) if times else reader.Update()
        return pyvista.wrap(reader.GetOutputDataObject(0))

    return MeshSteps(times, read)


def _xdmf(pyvista: Any, path: Path) -> MeshSteps:
    """VTK gets a mended copy of the description, where the file's own would mislead or crash it."""
    root, is_mended = ElementTree.parse(path).getroot(), False
    for node in root.iter():
        if node.tag.endswith("XInclude}include"):  # FEniCS misspells the namespace
            is_mended, node.tag = is_mended or node.tag != _INCLUDE, _INCLUDE
            _check_there(path, [node.get("href")])
        elif node.get("Format") in ("HDF", "Binary") and (text := (node.text or "").strip()):
            name = text.rpartition(":")[0] if node.get("Format") == "HDF" else text
            _check_there(path, [name])
            node.text = str((path.parent / name).absolute()) + text[len(name) :]
        elif node.get("ItemType") == "FiniteElementFunction":
            raise FlowUQError(
                f"{path} is a FEniCS checkpoint, with no values at points. Write the function with "
                "XDMFFile.write, not write_checkpoint."
            )
    for grid in root.iter("Grid"):
        parts = {*(part.tag for part in grid), *grid.attrib}
        if not (parts & {"Grid", "Reference", _INCLUDE} or parts >= {"Topology", "Geometry"}):
            raise damaged(path, "XDMF")
    # A mesh that follows its time series, as meshio's does, would get the first step's values.
    for domain in root.findall("Domain"):
        ordered = sorted(domain, key=lambda part: part.get("CollectionType") == "Temporal")
        is_mended, domain[:] = is_mended or ordered != list(domain), ordered
    reader = _vtk("Xdmf2", "Xdmf")
    if is_mended:
        reader.ReadFromInputStringOn()
        reader.SetInputString(ElementTree.tostring(root, "unicode"))
    else:
        reader.SetFileName(str(path))
    return _of_vtk(pyvista, reader)


def _check_there(index: Path, names: Iterable[str | None]) -> None:
    if lacking := sorted(name for name in {*names} if name and not (index.parent / name).exists()):
        raise FlowUQError(f"{index} lists {lacking[0]}, which is not there. Copy it too.")


def _is_cut_short(legacy: bytes) -> bool:
    """Whether an ASCII file lacks some of its last array, which VTK would make up."""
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
