"""NumPy's .npy and .npz. Arrays of objects are never loaded, as that would run a pickle."""

import contextlib
import re
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from flowuq.datamodules.readers.fields.choices import unnamed
from flowuq.datamodules.readers.fields.lazy import Key, on_demand


def open_npy(path: Path) -> xr.Dataset:
    """One variable, named after the file without its number: u_0012.npy holds u."""
    name = re.sub(r"[\W_]*\d+(\.\d+)?$", "", path.stem) or "data"
    mapped = np.lib.format.open_memmap(path, mode="r")
    data = on_demand(mapped.shape, mapped.dtype, partial(_read_part, path))
    return xr.Dataset({name: (unnamed(name, mapped.ndim), data)}, attrs={"nameless": True})


def open_npz(path: Path) -> xr.Dataset:
    arrays = {}
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        for name in archive:
            with contextlib.suppress(ValueError):  # an array of objects
                if isinstance(array := archive[name], np.ndarray):
                    arrays[name] = (unnamed(name, array.ndim), array)
    return xr.Dataset(arrays)


def whole_bytes(path: Path) -> int:
    """Memory that opening a .npz takes."""
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def _read_part(path: Path, key: Key) -> np.ndarray:
    # Mapped for each read, so that the pages read so far do not count as memory in use.
    return np.array(np.lib.format.open_memmap(path, mode="r")[key])
