"""Which reader opens which file: by its first bytes, or else by its ending."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import xarray as xr

from flowuq.datamodules.readers.fields.choices import Choices
from flowuq.datamodules.readers.fields.formats import (
    davis,
    grib,
    hdf5,
    matlab,
    mesh_files,
    meshes,
    netcdf,
    npy,
    text,
    unread,
)
from flowuq.datamodules.readers.fields.frame import Frame
from flowuq.datamodules.readers.fields.lazy import reading
from flowuq.datamodules.readers.tables import listed
from flowuq.errors import FlowUQError

MAX_WHOLE_BYTES = 2**32
"""The most that formats which cannot be read in parts may hold, all files together."""


@dataclass(frozen=True)
class Format:
    """A format holds either arrays, or frames with a row for each point."""

    name: str
    endings: tuple[str, ...]
    signatures: tuple[bytes, ...] = ()
    arrays: Callable[[Path], xr.Dataset] | None = None
    frames: Callable[[Path, Choices], Iterator[Frame]] | None = None
    whole_bytes: Callable[[Path], int] | None = None
    """Memory that opening a file takes, if it is read whole."""


NETCDF = Format(
    "NetCDF",
    (".nc", ".nc3", ".nc4", ".cdf", ".netcdf"),
    (b"CDF\x01", b"CDF\x02", b"CDF\x05"),
    netcdf.open_netcdf,
)
HDF5 = Format("HDF5", (".h5", ".hdf5", ".hdf", ".he5"), (b"\x89HDF",), hdf5.open_hdf5)
ZARR = Format("Zarr", (".zarr",), (), netcdf.open_zarr)
MESH = Format("a mesh", mesh_files.ENDINGS, (b"# vtk DataFile",), frames=meshes.read_frames)
TEXT = Format(
    "text", (".csv", ".tsv", ".txt", ".dat", ".vec", ".tec", ".plt"), frames=text.read_frames
)
FORMATS = (
    NETCDF,
    HDF5,
    ZARR,
    Format("GRIB", (".grib", ".grib1", ".grib2", ".grb", ".grb2"), (b"GRIB",), grib.open_grib),
    Format("MATLAB", (".mat",), (b"MATLAB ",), matlab.open_mat, whole_bytes=matlab.whole_bytes),
    Format("NumPy", (".npy",), (b"\x93NUMPY",), npy.open_npy),
    Format("NumPy", (".npz",), (), npy.open_npz, whole_bytes=npy.whole_bytes),
    Format("DaVis", (".vc7",), frames=davis.read_frames),
    MESH,
    TEXT,
)
BY_ENDING = {ending: each for each in FORMATS for ending in each.endings}


def is_store(path: Path) -> bool:
    """Whether a folder is one data set."""
    marks = ("zarr.json", ".zgroup", ".zarray", mesh_files.OPENFOAM_MARK)
    return any((path / name).is_file() for name in marks)


def format_of(path: Path) -> Format:
    """Refuses by name a format that flowuq does not read."""
    if path.is_dir():
        if not is_store(path):
            unread.refuse(path, b"")
            raise FlowUQError(f"{path} is a folder. Narrow the path to files, or give that folder.")
        return MESH if (path / mesh_files.OPENFOAM_MARK).is_file() else ZARR
    with reading(path), path.open("rb") as file:
        head = file.read(4096)
    unread.refuse(path, head)
    named = BY_ENDING.get(path.suffix.lower())
    signed = next((each for each in FORMATS if head.startswith(each.signatures)), None)
    if signed is HDF5 and b"VTKHDF" in head:
        return MESH
    if signed is HDF5 and named and named is not TEXT:
        return named  # several formats are HDF5 inside
    is_binary = b"\0" in head
    found = (signed if is_binary or signed is MESH else None) or named or TEXT
    if found is TEXT and is_binary:
        raise FlowUQError(
            f"{path} is a binary file in no format that flowuq knows. Export the data from the "
            "program that wrote it as NetCDF, HDF5, VTK or text."
        )
    return found


def open_arrays(path: Path) -> xr.Dataset:
    """A file of arrays, with `attrs["origin"]` to name it in messages. Close it after use."""
    kind = format_of(path)
    if kind.arrays is None:
        raise FlowUQError(f"{path} holds {kind.name}, not arrays. Give a file of arrays.")
    with reading(path, kind.name):
        dataset = kind.arrays(path)
    dataset.attrs["origin"] = str(path)
    return dataset


def read_frames(path: Path, choices: Choices) -> Iterator[Frame]:
    """At least one frame, from a file whose format holds frames."""
    read = format_of(path).frames
    assert read is not None
    return read(path, choices)


def check_whole_size(files: Sequence[Path]) -> None:
    total = 0
    for path in files:
        if (kind := format_of(path)).whole_bytes:
            with reading(path, kind.name):
                total += kind.whole_bytes(path)
    if total > MAX_WHOLE_BYTES:
        raise FlowUQError(
            f"{listed(files, 1)} would take {total / 2**30:,.1f} GiB of memory, because this "
            f"format is read whole; the limit is {MAX_WHOLE_BYTES / 2**30:g} GiB. Save the data as "
            "NetCDF, HDF5, .npy or MATLAB v7.3, which are read in parts."
        )
