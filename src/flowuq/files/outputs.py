"""An output replaces only an earlier output of its own kind, known by its content."""

import csv
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from flowuq.errors import FlowUQError
from flowuq.files.atomic import replacing
from flowuq.files.run_folder import check_not_stored

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NETCDF = (".nc", ".nc4", ".cdf", ".netcdf", ".h5", ".hdf5")
CSV = (".csv", ".txt", ".dat")
HTML = (".html", ".htm")
PICTURES = (".png", ".svg", ".pdf", ".jpg")
VTK = (".pvd", ".vtu", ".vts", ".vtr", ".vti", ".vtp", ".vtk")
_OTHERS = (".tsv", ".xlsx", ".xls", ".json", ".yaml", ".npy", ".npz", ".mat", ".zarr", ".onnx")
_FORMATS = {*NETCDF, *CSV, *HTML, *PICTURES, *VTK, *_OTHERS}
SAVED_DPI = 130
_START_BYTES, _LARGEST_PICTURE = 2**16, 2**28


@dataclass(frozen=True)
class OutputKind:
    name: str
    """As it reads after "an earlier"."""
    endings: tuple[str, ...]
    """Those of its format. An ending that promises no format will do too."""
    wrote: Callable[[Path], bool]
    """Whether an existing file is of this kind. It may fail on a file in another format."""

    def check(self, output: Path, inputs: Iterable[Path | None] = ()) -> None:
        """Refuse an output that would lose something, or whose ending promises another format."""
        if output.is_dir():
            raise FlowUQError(f"{output} is a folder. Give the name of a file to write.")
        if output.exists():
            if any(path and path.exists() and path.samefile(output) for path in inputs):
                raise FlowUQError(
                    f"{output} is one of the inputs, and would be lost. Choose another name."
                )
            check_not_stored(output)
            if not (output.is_file() and (not output.stat().st_size or self.matches(output))):
                raise FlowUQError(
                    f"{output} exists and is not an earlier {self.name}, so it would be lost. "
                    "Choose another name, or remove it."
                )
        if output.suffix.lower() in _FORMATS - set(self.endings):
            raise FlowUQError(
                f"The {self.name} cannot be written as {output.suffix}. "
                f"Name it {output.with_suffix(self.endings[0])}."
            )

    def matches(self, path: Path) -> bool:
        try:
            return self.wrote(path)
        except (OSError, ValueError, csv.Error):
            return False

    @contextmanager
    def writing(self, output: Path) -> Iterator[Path]:
        """Yield a path to write at; it becomes `output` if the block succeeds."""
        self.check(output)
        with replacing(output) as draft:
            yield draft


def header(path: Path) -> list[str]:
    """The columns of a CSV file that flowuq wrote."""
    return next(csv.reader(start(path).splitlines()), [])


def start(path: Path) -> str:
    """The beginning of a file as text, whatever it holds."""
    with path.open("rb") as file:
        return file.read(_START_BYTES).decode(errors="replace")


def table_kind(name: str, *columns: str) -> OutputKind:
    """A CSV file that is known by having all of `columns`."""
    return OutputKind(name, CSV, lambda path: set(columns) <= set(header(path)))


def picture_kind(name: str, released_pixels: tuple[int, int] | None = None) -> OutputKind:
    """A figure from `save_picture`. Version 0.1 left no mark, so its PNGs are known by size."""

    def wrote(path: Path) -> bool:
        from PIL import Image

        if path.stat().st_size < _LARGEST_PICTURE and _mark(name).encode() in path.read_bytes():
            return True
        with Image.open(path) as image:
            return image.size == released_pixels and "Matplotlib" in image.info.get("Software", "")

    return OutputKind(name, PICTURES, wrote)


def save_picture(figure: "Figure", output: Path, kind: OutputKind) -> None:
    with kind.writing(output) as draft:
        if output.suffix.lower() == ".jpg":
            figure.savefig(draft, dpi=SAVED_DPI, pil_kwargs={"comment": _mark(kind.name)})
        else:
            figure.savefig(draft, dpi=SAVED_DPI, metadata={"Creator": _mark(kind.name)})


def _mark(name: str) -> str:
    return f"flowuq {name}"
