"""Predictions as VTK files: a .vtu for one field, or a .pvd that lists a folder of them."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self
from xml.etree import ElementTree

import numpy as np
from torch import Tensor

from flowuq.datamodules import mesh, times
from flowuq.datamodules.readers.fields.lazy import library
from flowuq.errors import FlowUQError
from flowuq.files.atomic import replacing
from flowuq.files.outputs import OutputKind, start
from flowuq.inference.results import Results

_MARK = "flowuq prediction"
VTK_PREDICTION = OutputKind("prediction", (".pvd", ".vtu"), lambda path: _MARK in start(path))


class VtkResults(Results):
    """Writes each field as it comes, and keeps only what has no place on a mesh.

    The arrays are `u_mean`, `u_std` and so on. Rows are the steps in time. Lead times are parts of
    one step, and so are trajectories.
    """

    def __init__(self, path: Path, *layout: Any) -> None:
        super().__init__(*layout)
        self.path, self.is_series = path, path.suffix.lower() == ".pvd"
        self.fields: dict[str, Tensor] = {}
        self.listed: list[dict[str, str]] = []

    def __enter__(self) -> Self:
        library("pyvista", "vtk", self.path)
        if not self.is_series and (count := self.rows * self.shape.step_count) > 1:
            raise FlowUQError(
                f"A .vtu file holds one field, and there are {count}. "
                f"Name it {self.path.with_suffix('.pvd')} for a series."
            )
        with ExitStack() as stack:
            self.draft = stack.enter_context(VTK_PREDICTION.writing(self.path))
            if self.is_series:
                self.folder = stack.enter_context(replacing(self._steps_folder()))
                self.folder.mkdir()
            self.grid, self.data, self.places = mesh.as_vtk(self.shape.layout)
            self.stamps = self._stamps()
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        if error[0]:
            self.stack.__exit__(*error)
            return
        with self.stack:
            if self.is_series:
                root = ElementTree.Element("VTKFile", type="Collection", comment=_MARK)
                collection = ElementTree.SubElement(root, "Collection")
                collection.extend([ElementTree.Element("DataSet", entry) for entry in self.listed])
                ElementTree.ElementTree(root).write(self.draft, "utf-8", xml_declaration=True)

    def _room(self, name: str, rows: slice, like: Tensor) -> Tensor:
        return like.new_empty(*like.shape[:-1], self.shape.layout.valid.size)

    def _keep(self, name: str, rows: slice, grid: Tensor) -> None:
        layout = self.shape.layout
        grid = grid.reshape(len(grid), -1, self.shape.step_count, *layout.valid.shape).flatten(4)
        for sample in range(grid.shape[1]):
            for index, variable in enumerate(self.shape.fields):
                label = f"sample{sample}" if name == "samples" else name
                self.fields[f"{variable}_{label}"] = grid[:, sample, :, index]

    def flag(self, rows: slice, outside: Tensor) -> None:
        """The last that is added of these rows, so their files can be written."""
        super().flag(rows, outside)
        for row, step in np.ndindex(len(outside), self.shape.step_count):
            for name, values in self.fields.items():
                self.data[name] = np.append(values[row, step].numpy(), np.nan)[self.places]
            self.grid.field_data[_MARK] = [1]
            self.grid.field_data["outside_training"] = [int(outside[row])]
            self._write(rows.start + row, step)

    def _write(self, row: int, step: int) -> None:
        if not self.is_series:
            self.grid.save(self.draft)
            return
        name = f"{row * self.shape.step_count + step:06}.vtu"
        self.grid.save(self.folder / name)
        moment, part = (step, row) if self._has_own_times() else (row, step)
        where = f"{self.folder.name}/{name}"
        self.listed.append(
            {"timestep": repr(self.stamps[moment]), "part": str(part), "file": where}
        )

    def _has_own_times(self) -> bool:
        return self.shape.steps is not None and self.shape.steps[0] == "time"

    def _stamps(self) -> list[float]:
        """The times, in seconds for dates. Rows are counted if their times do not rise."""
        time = self.coords.get(self.shape.row_name)
        if self.shape.steps and self._has_own_times():
            time = self.shape.steps[1]
        if time is None or (times.intervals(time) <= 0).any():
            time = np.arange(self.rows)
        elif times.is_dated(time):
            time = times.since(time, time[0])
        return time.astype(float).tolist()

    def _steps_folder(self) -> Path:
        folder = self.path.with_name(f"{self.path.stem}_steps")
        held = folder.iterdir() if folder.is_dir() else [folder] * folder.exists()
        for path in held:
            if path.suffix != ".vtu" or not VTK_PREDICTION.matches(path):
                raise FlowUQError(
                    f"{path} is not part of an earlier prediction, so it would be lost. "
                    f"Choose another name than {self.path}."
                )
        return folder
