"""Made the runs and sweeps in this folder, with the first release (commit daccfdd) on PYTHONPATH.

They show what users have stored, so they are never made again with newer code. Reports, W&B runs
and logs are left out for their size.
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "examples"

FLOW = "dataset=file dataset.path=data/flow.nc sensors.history=3 split.test=12"
GIVEN = f"{FLOW} sensors.file=data/sensors.csv"
BUMPS = (
    "dataset=file dataset.path=data/bumps.nc dataset.trajectories=run split.test=2 "
    "dataset.parameters=data/parameters.csv"
)
SHIFTS = "dataset.symmetries.shifts=[x]"
POLARS = "dataset=airfoil_polars dataset.path=data/polars.csv"
BURGERS = f"--config-dir {EXAMPLES / 'conf'} dataset=burgers sensors.history=0 sensors.count=4"
SMALL = "model.hidden=[8,8] model.epochs=4 model.epoch_steps=10"
FEW = f"{SMALL} model.members=2 split.blocks=2"

RUNS = {
    "auto": f"{GIVEN} {SMALL.replace('model.', 'model.network.')}",
    "auto_with_networks": (
        f"{BUMPS} sensors.count=3 sensors.history=0 model.network.hidden=[16,16] "
        "model.network.epochs=20"
    ),
    "gp": f"{FLOW} model=gp sensors.count=3 noise.level=0.05",
    "gp_probe": f"{GIVEN} model=gp task=probe",
    "gp_coefficients": f"{GIVEN} model=gp task=coefficients task.modes=3",
    "gp_forecast": f"{GIVEN} model=gp task=forecast task.modes=3 task.horizon=2",
    "gp_trajectory": f"{BUMPS} model=gp task=trajectory",
    "gp_uncalibrated": f"{GIVEN} model=gp calibrate=false",
    "pnn": f"{GIVEN} model=pnn {SMALL}",
    "pnn_dense": f"{GIVEN} model=pnn model.head=dense {SMALL}",
    "mdn": f"{GIVEN} model=mdn {SMALL}",
    "ensemble": f"{GIVEN} model=ensemble {FEW}",
    "paper_pnn": f"{GIVEN} model=paper_pnn {SMALL}",
    "gappy_pod": f"{GIVEN} model=gappy_pod",
    "pgml": f"{GIVEN} model=pgml {FEW}",
    "pgml_polar": f"{POLARS} {FEW}",
    "paper_pgml_polar": (
        "experiment=paper_pgml dataset.path=data/polars.csv model.hidden=[4,4,4] "
        "model.members=2 model.epochs=3"
    ),
    "symmetric": f"{BUMPS} {SHIFTS} model=symmetric model.templates=4 sensors.count=4",
    "symmetric_trajectory": f"{BUMPS} {SHIFTS} model=symmetric task=trajectory",
    "burgers_nearest": f"{BURGERS} model=nearest split.train=40 split.test=8",
    "burgers_pgml": (
        f"{BURGERS} model=pgml model.theory=burgers.Energy model.rank=4 {FEW} split.test=8"
    ),
}
SWEEPS = {
    "grid": f"{FLOW} model=gp,gappy_pod sensors.count=3 noise.level=0,0.1",
    "search": f"{GIVEN} model=gp model.recency=interval(0,2) model.rank=3 sweep.trials=2",
}


def write_data(folder):
    folder.mkdir()
    random = np.random.default_rng(0)
    time, y, x = 0.5 * np.arange(72), np.linspace(-1, 1, 4), np.linspace(0, 6, 7)
    t, yy = time[:, None, None], y[:, None]
    u = 10 + np.sin(x - 0.73 * t) * np.exp(-(yy**2)) + 0.4 * np.cos(2 * x - 1.46 * t) * yy
    u += 0.2 * random.normal(size=t.shape) * np.cos(x / 2 + yy) + 0.02 * random.normal(size=u.shape)
    u[:, 0, 0] = np.nan
    flow = xr.DataArray(u, {"time": time, "y": y, "x": x}, name="u", attrs={"units": "m/s"})
    flow.astype("float32").to_netcdf(folder / "flow.nc")
    sensors = {"name": [*"abc"], "x": x[[1, 3, 5]], "y": y[[1, 2, 1]]}
    pd.DataFrame(sensors).to_csv(folder / "sensors.csv", index=False)

    centres, time, x = random.uniform(size=16).round(3), np.arange(4.0), np.arange(16) / 16
    distance = (x - centres[:, None, None] - 0.05 * time[:, None] + 0.5) % 1 - 0.5
    h = 1 + np.exp(-0.5 * (distance / (0.1 + 0.01 * time[:, None])) ** 2)
    bumps = xr.DataArray(h, {"run": np.arange(16), "time": time, "x": x}, name="h")
    bumps.astype("float32").to_netcdf(folder / "bumps.nc")
    pd.DataFrame({"centre": centres}).to_csv(folder / "parameters.csv", index=False)

    # Made-up loads of a plausible form.
    rows = [
        (f"naca{camber}4{thickness}", re, alpha, 0.11 * (alpha + camber), -0.025 * camber)
        for camber in (1, 2, 4)
        for thickness in (10, 12, 15)
        for re in (1e6, 3e6)
        for alpha in range(-4, 9, 3)
    ]
    polars = pd.DataFrame(rows, columns=["airfoil", "re", "alpha", "cl", "cm"])
    polars["cd"] = (0.006 + 0.005 * polars["cl"] ** 2) * (polars["re"] / 1e6) ** -0.2
    polars.round(5).to_csv(folder / "polars.csv", index=False)


if __name__ == "__main__":
    import flowuq
    from flowuq.cli import main

    os.chdir(HERE)
    sys.path.insert(0, str(EXAMPLES))
    write_data(Path("data"))
    for name, settings in RUNS.items():
        main(["train", *settings.split(), "logger=none", f"out=runs/{name}"])
        if name.endswith("polar"):
            polar = flowuq.polar("2412", 2e6, [-2, 1, 5], run=f"runs/{name}")
            polar.to_csv(f"runs/{name}/polar_2412.csv", index=False)
            Path(f"runs/{name}/readings.csv").unlink()
    for name, settings in SWEEPS.items():
        main(["sweep", *settings.split(), "logger=none", f"out=sweeps/{name}"])
        shutil.rmtree(f"sweeps/{name}/logs")
    for report in HERE.rglob("report.html"):
        report.unlink()
    # A sweep records where it ran.
    for path in (*HERE.glob("sweeps/*/*/config.yaml"), *HERE.glob("sweeps/*/.sweep/*.job.json")):
        path.write_text(path.read_text().replace(str(HERE), "/study"))
