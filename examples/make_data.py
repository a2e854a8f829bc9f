"""Writes the example files of one guide into scratch/JOB/, from flowuq's own solvers.

    python examples/make_data.py piv

Files whose names start with `true_` hold what nobody could have measured, to check results against.
"""

import argparse
from contextlib import chdir
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import gaussian_filter

import flowuq
from flowuq.datamodules.sources.cylinder import Cylinder
from flowuq.solvers import kolmogorov, shallow_water

CELLS, INTERVAL, SPIN_UP = 48, 0.1, 300


@cache
def turbulence() -> np.ndarray:
    """(3000, 2, y, x): u and v of chaotic Kolmogorov flow on a periodic square of side 2π."""
    flow = kolmogorov.KolmogorovFlow(CELLS, reynolds=40, wavenumber=4, amplitude=1)
    states = [kolmogorov.random_vorticity(CELLS, seed=0)]
    for _ in range(SPIN_UP + 2999):
        # Chaos would amplify each machine's own round-off into another flow. Rounding removes it.
        states.append(flow.advance(states[-1], INTERVAL, courant=1).round(4))
    return flow.velocity(np.array(states[SPIN_UP:]))


def tunnel_flow(samples: int) -> xr.DataArray:
    """The cross-stream velocity at 1 kHz, as a stream carries that turbulence past a window."""
    carried = [np.roll(v, 2 * step, axis=1) for step, v in enumerate(turbulence()[:samples, 1])]
    window = np.array(carried, np.float32)[:, :24, :36]
    coords = {"time": np.arange(samples) / 1000, "y": 5.0 * np.arange(24), "x": 5.0 * np.arange(36)}
    flow = xr.DataArray(window, coords, name="v", attrs={"units": "m/s"})
    flow.time.attrs["units"], flow.y.attrs["units"], flow.x.attrs["units"] = "s", "mm", "mm"
    return flow


def wake(random: np.random.Generator) -> None:
    """A cylinder's wake on a coarse grid, with noise as a measurement would have."""
    settings = {"resolution": 13, "courant": 1, "tolerance": 0.005, "time_limit": 400}
    source = Cylinder(reynolds=100, field="velocity", snapshots=200, per_period=24.618, **settings)
    snapshots = source.load()
    flow = snapshots.layout.unflatten(snapshots.values[:], ["time"]).sel(variable="u", drop=True)
    flow = flow.assign_coords(time=snapshots.time).rename("u")[:, ::2, ::2]
    (flow + random.normal(0, 0.01, flow.shape)).to_netcdf("flow.nc")


def piv(random: np.random.Generator) -> None:
    """A camera at 100 Hz, and six probes at 1 kHz at the downstream edge of its window."""
    flow = tunnel_flow(3000)
    frames = flow[:2800:10]
    (frames + random.normal(0, 0.03, frames.shape)).to_netcdf("piv.nc")
    rake = flow[:, 2::4, -1].to_pandas().set_axis(list("abcdef"), axis=1)
    rake += random.normal(0, 0.01, rake.shape)
    rake[:2.7995].to_csv("probes.csv", float_format="%.4f")
    rake[2.7995:].to_csv("new_probes.csv", float_format="%.4f")
    flow[2800:].to_netcdf("true_flow.nc")


def ocean(random: np.random.Generator) -> None:
    """Daily sea temperature with eddies and seasons, and then 60 days seen only by two ships."""
    days = pd.date_range("2021-01-01", periods=1000)
    lat, lon = np.linspace(30, 41.75, CELLS), np.linspace(-70, -58.25, CELLS)
    seasons = 3 * np.cos(2 * np.pi * (days.day_of_year.to_numpy() - 235) / 365.25)
    water = 24 - 0.6 * (lat[:, None] - 30) + seasons[:, None, None] + turbulence()[::3].sum(1)
    sea = xr.DataArray(water, {"time": days, "lat": lat, "lon": lon}, name="sst")
    land = sea.lat - 38 > 0.9 * (sea.lon + 70) + 0.4 * np.sin(3 * sea.lon)
    sea = sea.where(~land).astype(np.float32).assign_attrs(units="degC")
    sea[:-60].to_netcdf("sst.nc")
    sea[-60:].to_netcdf("true_sst.nc")

    # Each day a ship samples a straight track of 5°, which starts somewhere at sea.
    start = random.uniform((33, -66), (38, -62), (2 * 60, 1, 2))
    heading = random.uniform(0, 2 * np.pi, (2 * 60, 1, 1))
    places = start + np.linspace(-1, 3, 10)[:, None] * np.dstack([np.sin(heading), np.cos(heading)])
    ships = pd.DataFrame(places.reshape(-1, 2).round(2), columns=["lat", "lon"])
    ships.insert(0, "time", days[-60:].repeat(20))
    ships["value"] = sea.interp(ships.to_xarray()) + random.normal(0, 0.1, len(ships))
    ships.dropna().round({"value": 2}).assign(noise=0.1).to_csv("ships.csv", index=False)
    fishery = (abs(sea.lat - 36) < 1.5) & (abs(sea.lon + 64) < 1.5)
    fishery.rename("fishery").astype(np.int8).to_netcdf("regions.nc")


def holes(random: np.random.Generator) -> None:
    """PIV frames that have each lost a quarter of their vectors, in patches."""
    flow = tunnel_flow(300)[::2]
    flow += random.normal(0, 0.03, flow.shape)
    patches = gaussian_filter(random.standard_normal(flow.shape), (0, 2, 2))
    flow.where(patches < np.quantile(patches, 0.75)).to_netcdf("piv.nc")
    flow.to_netcdf("true_flow.nc")


def study(random: np.random.Generator) -> None:
    """The bore that runs out from a collapsing mound of water, for twelve heights and widths."""

    def depths(cases: pd.DataFrame) -> xr.DataArray:
        mounds = [
            shallow_water.gaussian_bumps(np.zeros((1, 2)), 64, case.width, case.height)[0]
            for case in cases.itertuples()
        ]
        steps = {"time_step": 0.0005, "steps_between": 120, "snapshots": 1}
        last = shallow_water.simulate(np.array(mounds), spacing=(1 / 64,) * 2, gravity=9.8, **steps)
        axis = shallow_water.cell_centres(64)
        return xr.DataArray(last[:, 0, 0], {"y": axis, "x": axis}, ("case", "y", "x"), "depth")

    height, width = np.linspace(0.5, 4, 12), random.permutation(np.linspace(0.03, 0.08, 12))
    cases = pd.DataFrame({"height": height, "width": width}).round(3)
    cases.to_csv("cases.csv", index=False)
    depths(cases).to_netcdf("cases.nc")
    new = pd.DataFrame({"height": [2.2], "width": [0.05]})
    new.to_csv("new.csv", index=False)
    depths(new).to_netcdf("true_depth.nc")


def network(random: np.random.Generator) -> None:
    """The flow of `piv` as one time-resolved record, at 500 Hz."""
    tunnel_flow(3000)[::2].to_netcdf("flow.nc")


def airfoil(random: np.random.Generator) -> None:
    """Made-up polars of a tunnel that reads 6% less lift and 10% more drag than most."""
    polars = flowuq.polar(["NACA0012", "NACA2412", "NACA4415"], re=5e5, alpha=range(-4, 11))
    polars["cl"] = 0.94 * polars["cl"] + random.normal(0, 0.005, len(polars))
    polars["cd"] *= random.normal(1.1, 0.02, len(polars))
    polars[["airfoil", "alpha", "cl", "cd"]].round(5).assign(re=5e5).to_csv(
        "polars.csv", index=False
    )


JOBS = {job.__name__: job for job in (wake, piv, ocean, holes, study, airfoil, network)}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=JOBS)
    job = parser.parse_args(arguments).job
    (folder := Path("scratch", job)).mkdir(parents=True, exist_ok=True)
    with chdir(folder):
        JOBS[job](np.random.default_rng(0))


if __name__ == "__main__":
    main()
