"""VTK meshes through meshio, and ParaView's .pvd lists of them."""

import importlib.util
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from flowuq.datamodules.readers.fields.choices import Choices
from flowuq.datamodules.readers.fields.lazy import reading
from flowuq.datamodules.readers.fields.variables import matches
from flowuq.errors import FlowUQError


def read_frame(path: Path, choices: Choices) -> pd.DataFrame:
    """A row for each point, or for each cell's centre if the variables are stored on cells."""
    if not importlib.util.find_spec("meshio"):
        raise FlowUQError(f"{path} needs the VTK reader. Run: pip install 'flowuq[vtk]'")
    import meshio

    with reading(path):
        mesh = (meshio.vtu if path.suffix.lower() == ".vtu" else meshio.vtk).read(str(path))
        columns = _columns({"Points": mesh.points, **mesh.point_data})
        on_points = all(matches(name, list(columns)) for name in choices.variables)
        if mesh.cell_data and not (mesh.point_data and on_points):
            centres = [mesh.points[block.data].mean(axis=1) for block in mesh.cells]
            blocks = {"Points": centres, **mesh.cell_data}
            columns = _columns({name: np.concatenate(parts) for name, parts in blocks.items()})
        table = pd.DataFrame(columns)
        if "TimeValue" in mesh.field_data:
            table["time"] = np.ravel(mesh.field_data["TimeValue"])[0]
    return table


def read_collection(path: Path) -> tuple[list[Path], np.ndarray]:
    """The files that a .pvd lists, and their times."""
    with reading(path):
        entries = list(ElementTree.parse(path).iter("DataSet"))
        files = [path.parent / entry.attrib["file"] for entry in entries]
        time = np.array([entry.attrib["timestep"] for entry in entries], dtype=float)
    if not files or any(file.suffix.lower() not in (".vtu", ".vtk") for file in files):
        raise FlowUQError(f"{path} lists no series of .vtu or .vtk files. Export the data as .vtu.")
    return files, time


def _columns(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Vectors as the columns U:0, U:1, …, which is how ParaView names them."""
    columns = {}
    for name, array in arrays.items():
        parts = array.reshape(len(array), -1).astype(float).T
        for number, part in enumerate(parts):
            columns[name if len(parts) == 1 else f"{name}:{number}"] = part
    return columns
