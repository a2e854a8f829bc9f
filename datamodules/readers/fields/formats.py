"""Which reader opens which file."""

from collections.abc import Callable, Sequence
from pathlib import Path

import xarray as xr

from flowuq.datamodules.readers.fields import hdf5, matlab, netcdf, npy
from flowuq.datamodules.readers.fields.lazy import reading
from flowuq.datamodules.readers.tables import listed
from flowuq.errors import FlowUQError

MAX_WHOLE_BYTES = 2**32
"""The most that formats which cannot be read in parts may hold, all files together."""

_OPENERS: dict[str, Callable[[Path], xr.Dataset]] = {
    **dict.fromkeys([".nc", ".nc3", ".nc4", ".cdf", ".netcdf"], netcdf.open_netcdf),
    **dict.fromkeys([".h5", ".hdf5", ".hdf", ".he5"], hdf5.open_hdf5),
    ".zarr": netcdf.open_zarr,
    ".mat": matlab.open_mat,
    ".npy": npy.open_npy,
    ".npz": npy.open_npz,
}
_WHOLE_BYTES = {".mat": matlab.whole_bytes, ".npz": npy.whole_bytes}
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".vec", ".tec", ".plt")
VTK_SUFFIXES = (".vtk", ".vtu", ".pvd")
SUFFIXES = (*_OPENERS, *TEXT_SUFFIXES, *VTK_SUFFIXES)


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def suffix(path: Path) -> str:
    ending = ".zarr" if is_zarr(path) else path.suffix.lower()
    if ending not in SUFFIXES:
        raise FlowUQError(
            f"{path} is in no format that flowuq knows by its ending. Save or rename it as one of "
            f"{listed(SUFFIXES, 30)}."
        )
    return ending


def open_arrays(path: Path) -> xr.Dataset:
    """A file of arrays, with `attrs["origin"]` to name it in messages. Close it after use."""
    with reading(path):
        dataset = _OPENERS[suffix(path)](path)
    dataset.attrs["origin"] = str(path)
    return dataset


def check_whole_size(files: Sequence[Path]) -> None:
    total = 0
    for path in files:
        if measure := _WHOLE_BYTES.get(suffix(path)):
            with reading(path):
                total += measure(path)
    if total > MAX_WHOLE_BYTES:
        raise FlowUQError(
            f"{listed(files, 1)} would take {total / 2**30:,.1f} GiB of memory, because this "
            f"format is read whole; the limit is {MAX_WHOLE_BYTES / 2**30:g} GiB. Save the data as "
            "NetCDF, HDF5, .npy or MATLAB v7.3, which are read in parts."
        )
