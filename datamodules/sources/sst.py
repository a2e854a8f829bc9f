"""NOAA's weekly Optimum Interpolation sea-surface temperature, version 2 (Reynolds et al. 2002)."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr
from pydantic import NonNegativeInt, PositiveInt

from flowuq.console import progress
from flowuq.datamodules.snapshots import Snapshots, Source
from flowuq.datamodules.sources.cache import cache_folder
from flowuq.errors import FlowUQError
from flowuq.numerics.chunks import row_chunks

MASK_FILE = "lsmask.nc"
WEEKLY_FILES = ("sst.wkmean.1981-1989.nc", "sst.wkmean.1990-present.nc")
VARIABLE_IN = {MASK_FILE: "mask"} | dict.fromkeys(WEEKLY_FILES, "sst")
SENSOR_LATITUDE = 50
"""Automatic placement stays this close to the equator, clear of sea ice."""


@dataclass(frozen=True)
class SeaSurfaceTemperature(Source):
    """The ocean's points alone: NOAA fills the land with plausible temperatures."""

    path: Path | None
    url: str
    retries: NonNegativeInt
    weeks: PositiveInt | None

    def load(self) -> Snapshots:
        folder = self.path.expanduser() if self.path else self._download()
        if missing := [name for name in VARIABLE_IN if not (folder / name).is_file()]:
            raise FlowUQError(f"{folder} lacks {', '.join(missing)}. Get them from {self.url}.")
        with ExitStack() as stack:
            mask, *parts = (
                stack.enter_context(_opened(folder / name, name)) for name in VARIABLE_IN
            )
            for name, part in zip(WEEKLY_FILES, parts, strict=True):
                if not (part["lat"].equals(mask["lat"]) and part["lon"].equals(mask["lon"])):
                    raise FlowUQError(
                        f"{folder / name} is not on the grid of {MASK_FILE}. "
                        f"Get both from {self.url}."
                    )
            return _ocean_snapshots(mask, parts, self.weeks)

    def _download(self) -> Path:
        import pooch

        folder = cache_folder() / "noaa-oisst-v2"
        # NOAA publishes no checksums, so `_fetch` reads each file before it is kept.
        store = pooch.create(
            folder, self.url, registry=dict.fromkeys(VARIABLE_IN), retry_if_failed=self.retries
        )
        for name in VARIABLE_IN:
            if (folder / name).is_file():
                continue
            try:
                store.fetch(name, downloader=_fetch)
            except (OSError, ValueError) as error:
                raise FlowUQError(
                    f"Could not download {name}: {error}\n"
                    f"Put {', '.join(VARIABLE_IN)} from {self.url} in {folder}, "
                    "or set dataset.path to a folder that holds them."
                ) from None
        return folder


def _ocean_snapshots(mask: xr.DataArray, parts: list[xr.DataArray], weeks: int | None) -> Snapshots:
    """Join the files a chunk at a time, so that only the ocean is ever held whole."""
    ocean = mask[:1].where(mask[:1] == 1).drop_attrs(deep=False)
    grid = Snapshots.from_fields({"sst": ocean.assign_attrs(units=parts[0].attrs.get("units", ""))})
    time = np.concatenate([part["time"].values for part in parts])[:weeks]
    values = np.empty((len(time), grid.layout.size), np.float32)
    unfilled = values
    for part in parts:
        rows = min(len(part), len(unfilled))
        for chunk in row_chunks(rows, ocean.size):
            unfilled[chunk] = part[chunk].values.reshape(-1, ocean.size)[:, grid.layout.cells]
        unfilled = unfilled[rows:]
    latitude = grid.layout.positions[:, grid.layout.axes.index("lat")]
    return dataclasses.replace(
        grid, values=values, time=time, sensor_region=np.abs(latitude) <= SENSOR_LATITUDE
    )


@contextmanager
def _opened(path: Path, name: str) -> Iterator[xr.DataArray]:
    """The lazy variable, (time, lat, lon), of what should be NOAA's file `name`."""
    with ExitStack() as stack:
        try:
            dataset = stack.enter_context(xr.open_dataset(path, engine="netcdf4", cache=False))
            field = dataset[VARIABLE_IN[name]].transpose("time", "lat", "lon")
            # NetCDF 3 reads zeros beyond the end of a file that was cut short.
            if not len(field) or (np.diff(field["time"].values) <= np.timedelta64(0, "s")).any():
                raise ValueError("its dates do not rise")
        except (OSError, KeyError, ValueError) as error:
            raise FlowUQError(
                f"{path} is not a whole copy of NOAA's {name}: {error}. Delete it and get it again."
            ) from None
        yield field


def _fetch(url: str, draft: str, _store: object) -> None:
    """A pooch downloader that shows progress, and fails unless what arrived is the file."""
    import pooch

    name = url.rpartition("/")[2]
    with progress(f"Downloading {name}", total=1) as show:
        pooch.HTTPDownloader(progressbar=_ByteCounter(show), chunk_size=2**18)(url, draft, None)
    with _opened(Path(draft), name):
        pass


@dataclass
class _ByteCounter:
    """The progress bar that pooch expects. It sets `total`, to 0 if the server gives no length."""

    show: Callable[[float], None]
    total: int = 0
    received: int = 0

    def update(self, count: int) -> None:
        self.received += count
        self.show(min(1, self.received / self.total) if self.total else 0)

    def reset(self) -> None:
        self.received = 0

    def close(self) -> None:
        self.show(1)
