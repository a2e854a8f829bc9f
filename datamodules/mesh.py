"""A layout's points as a VTK mesh, with the cells of the files that they were read from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from flowuq.datamodules import coordinates
from flowuq.datamodules.layout import Layout

_PLACES = "flowuq place"


def attached(blocks: Sequence[Any], layout: Layout) -> Layout:
    """The layout with the pyvista meshes whose nodes, or whose cells' centres, its points are."""
    import pyvista
    from scipy.spatial import KDTree
    from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridWriter

    if not set(layout.axes) <= set("xyz"):
        return layout
    grid = pyvista.MultiBlock(list(blocks)).combine()
    grid.clear_data()
    own, axes = layout.cell_positions, ["xyz".index(axis) for axis in layout.axes]
    tree, slack = KDTree(own), 1e-6 * np.ptp(own, axis=0).max()
    for data, points in (
        (grid.point_data, grid.points),
        (grid.cell_data, grid.cell_centers().points),
    ):
        distances, places = tree.query(points[:, axes], distance_upper_bound=slack)
        if np.isfinite(distances).mean() > 0.5:
            data[_PLACES] = places
            writer = vtkXMLUnstructuredGridWriter()
            writer.SetInputData(grid)
            writer.WriteToOutputStringOn()
            writer.Write()
            text = writer.GetOutputString().encode()
            return replace(layout, mesh=np.frombuffer(text, np.uint8).copy())
    return layout


def as_vtk(layout: Layout) -> tuple[Any, Any, np.ndarray]:
    """An unstructured grid, its point or cell data, and the place in a frame of each entry.

    Places count through a flattened frame of one variable. One past the last means none.
    """
    import pyvista
    from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridReader

    if layout.mesh is not None:
        reader = vtkXMLUnstructuredGridReader()
        reader.ReadFromInputStringOn()
        reader.SetInputString(layout.mesh.tobytes().decode())
        reader.Update()
        grid = pyvista.UnstructuredGrid(reader.GetOutput())
        data = grid.point_data if _PLACES in grid.point_data else grid.cell_data
        return grid, data, np.array(data.pop(_PLACES))
    own = np.nan_to_num(layout.cell_positions)
    points = np.zeros((len(own), 3))
    kinds = [coordinates.compass(layout.valid[axis]) or axis.lower() for axis in layout.axes]
    slots = [{"x": 0, "lon": 0, "y": 1, "lat": 1, "z": 2}.get(kind) for kind in kinds]
    free = (slot for slot in range(3) if slot not in slots)
    points[:, [next(free) if slot is None else slot for slot in slots]] = own
    if len(layout.space) < len(layout.axes):
        grid = pyvista.PolyData(points).cast_to_unstructured_grid()
    else:
        dimensions = (*layout.valid.shape[:0:-1], 1, 1)[:3]
        structured = pyvista.StructuredGrid()
        structured.points, structured.dimensions = points, dimensions
        grid = structured.cast_to_unstructured_grid()
    return grid, grid.point_data, np.arange(len(points))
