"""What a user of each peer would write.

`python benchmarks/peers.py TASK ARGUMENT...` runs one of `TASKS` as a whole process, and prints
how long the work took without its imports.
"""

import contextlib
import io
import json
import pickle
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

TRUSTS = (0.03, 0.3, 3)


def relative_error(predicted: np.ndarray, training: np.ndarray, test: np.ndarray) -> float:
    """`rel_l2_fluct` of a prediction of `test`."""
    return float(np.linalg.norm(predicted - test) / np.linalg.norm(test - training.mean(0)))


def pysensors_model(training: np.ndarray, count: int, modes: int) -> Any:
    import pysensors

    basis = pysensors.basis.SVD(n_basis_modes=modes, random_state=0)
    return pysensors.SSPOR(basis=basis, n_sensors=count).fit(training, quiet=True, seed=0)


def pysensors_fields(
    training: np.ndarray, test: np.ndarray, columns: np.ndarray | int, noise: float
) -> Iterator[np.ndarray]:
    """A reconstruction of `test` for each of 15 settings.

    `columns` gives the sensors, or how many PySensors should place.
    """
    mean, rng = training.mean(0), np.random.default_rng(0)
    for modes in (3, 5, 10, 20, 50):
        count = columns if isinstance(columns, int) else len(columns)
        model = pysensors_model(training - mean, count, modes)
        if not isinstance(columns, int):
            model.ranked_sensors_[:count] = columns
        readings = (test - mean)[:, model.get_selected_sensors()]
        readings = readings + noise * rng.standard_normal(readings.shape)
        for trust in TRUSTS:
            yield mean + model.predict(readings, noise=trust * float((training - mean).std()))


@dataclass(frozen=True)
class Shred:
    """PySHRED's own defaults. `compress` trains on 50 SVD modes, and not on every point."""

    lags: int = 20
    compress: bool = True
    epochs: int = 200
    patience: int = 20

    @property
    def name(self) -> str:
        return f"PySHRED on {'50 modes' if self.compress else 'every point'}"

    def train(self, training: np.ndarray, readings: np.ndarray) -> Any:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            import pyshred
            import torch

            torch.manual_seed(0)
            np.random.seed(0)  # noqa: NPY002 (its SVD draws from the global generator)
            manager = pyshred.DataManager(self.lags, train_size=0.8, val_size=0.2, test_size=0.0)
            manager.add_data(training, "field", measurements=readings, compress=self.compress)
            train, validation, _ = manager.prepare()
            model = pyshred.SHRED()
            model.fit(
                train, validation, num_epochs=self.epochs, patience=self.patience, verbose=False
            )
            return pyshred.SHREDEngine(manager, model)


def shred_fields(engine: Any, readings: np.ndarray) -> np.ndarray:
    return engine.decode(engine.sensor_to_latent(readings))["field"]


def neuralfoil(outline: np.ndarray, reynolds: np.ndarray, alpha: np.ndarray) -> dict:
    from neuralfoil import get_aero_from_coordinates

    return get_aero_from_coordinates(outline, alpha, reynolds, model_size="xlarge")


def _values(path: str | Path) -> np.ndarray:
    import xarray as xr

    field = xr.load_dataarray(path)
    return field.values.reshape(len(field), -1)


def shred_training(data: str, columns: str, tested: str, saved: str) -> float:
    """Returns the test error."""
    values, at = _values(data), json.loads(columns)
    training, test = np.split(values, [-int(tested)])
    engine = Shred().train(training, training[:, at])
    Path(saved).write_bytes(pickle.dumps(engine))
    return relative_error(shred_fields(engine, values[:, at])[len(training) :], training, test)


def shred_prediction(saved: str, readings: str, out: str) -> None:
    import pandas as pd
    import xarray as xr

    mean = shred_fields(pickle.loads(Path(saved).read_bytes()), pd.read_csv(readings).to_numpy())
    xr.DataArray(mean, name="mean").to_netcdf(out)


def pysensors_training(data: str, count: str) -> None:
    values = _values(data)
    pysensors_model(values - values.mean(0), int(count), int(count))


def spectrum(data: str) -> None:
    from sklearn.utils.extmath import randomized_svd

    values = _values(data)
    randomized_svd(values - values.mean(0), 100)


def text_spectrum(folder: str) -> None:
    import pandas as pd
    from sklearn.utils.extmath import randomized_svd

    values = np.stack([pd.read_csv(file)["u"] for file in sorted(Path(folder).iterdir())])
    randomized_svd(values - values.mean(0), 100)


def neuralfoil_polar(outline: str, angles: str, out: str) -> None:
    import pandas as pd

    alpha = np.linspace(-10, 15, int(angles))
    loads = neuralfoil(np.loadtxt(outline), np.array(3e6), alpha)
    pd.DataFrame({name: loads[name] for name in ("CL", "CD", "CM")}).to_csv(out)


def kriging(data: str, observations: str, out: str) -> None:
    """Each step's mean and std from its own observations, with the first step's kernel."""
    import pandas as pd
    import xarray as xr
    from sklearn.gaussian_process import GaussianProcessRegressor

    grid = xr.open_dataarray(data)[0].to_dataframe().index.to_frame().to_numpy()
    process, fields = GaussianProcessRegressor(alpha=4e-4), []
    for _, step in pd.read_csv(observations).groupby("time"):
        process.fit(step[["y", "x"]].to_numpy(), step["value"])
        process.set_params(kernel=process.kernel_, optimizer=None)
        fields.append(process.predict(grid, return_std=True))
    xr.DataArray(np.array(fields, np.float32), name="kriged").to_netcdf(out)


def error_in_holes(filled: np.ndarray, holed: str | Path, truth: str | Path) -> float:
    holes, true = np.isnan(_values(holed)), _values(truth)
    errors = filled.reshape(true.shape) - true
    return float(np.linalg.norm(errors[holes]) / np.linalg.norm((true - true.mean(0))[holes]))


def iterated_svd(holed: str, truth: str, out: str) -> float:
    """Refills the holes from ever more modes, as DINEOF does, with no error bars."""
    import xarray as xr
    from sklearn.utils.extmath import randomized_svd

    values = _values(holed)
    holes, mean = np.isnan(values), np.nanmean(values, 0)
    anomaly = np.nan_to_num(values - mean)
    for modes in np.arange(1, 21).repeat(2):
        left, sizes, right = randomized_svd(anomaly, modes, n_iter=2, random_state=0)
        anomaly = np.where(holes, left * sizes @ right, anomaly)
    xr.DataArray(mean + anomaly, name="mean").to_netcdf(out)
    return error_in_holes(mean + anomaly, holed, truth)


def splines(cases: str, parameters: str, tested: str) -> float:
    import pandas as pd
    from scipy.interpolate import RBFInterpolator

    training, test = np.split(_values(cases), [-int(tested)])
    known, new = np.split(pd.read_csv(parameters).to_numpy(), [-int(tested)])
    return relative_error(RBFInterpolator(known, training)(new), training, test)


def picture(fields: str) -> None:
    """Maps of the last mean and std of a file that is already there."""
    import xarray as xr
    from matplotlib.figure import Figure

    figure = Figure()
    with xr.open_dataset(fields) as file:
        for axes, name in zip(figure.subplots(2), ("mean", "std"), strict=True):
            file[name][-1].plot(ax=axes)
    figure.savefig(io.BytesIO(), format="png")


TASKS: dict[Callable[..., float | None], tuple[str, ...]] = {
    shred_training: ("pyshred", "xarray", "netCDF4", "torch._dynamo"),
    shred_prediction: ("pyshred", "xarray", "netCDF4"),
    pysensors_training: ("pysensors", "xarray", "netCDF4"),
    spectrum: ("sklearn.utils.extmath", "xarray", "netCDF4"),
    text_spectrum: ("sklearn.utils.extmath", "pandas"),
    kriging: ("sklearn.gaussian_process", "xarray", "netCDF4"),
    iterated_svd: ("sklearn.utils.extmath", "xarray", "netCDF4"),
    splines: ("scipy.interpolate", "xarray", "netCDF4"),
    picture: ("matplotlib.pyplot", "xarray", "netCDF4"),
    neuralfoil_polar: ("neuralfoil", "pandas"),
}
"""Each with the modules that it imports."""

if __name__ == "__main__":
    task = next(task for task in TASKS if task.__name__ == sys.argv[1])
    for module in TASKS[task]:
        __import__(module)
    start = time.perf_counter()
    error = task(*sys.argv[2:])
    print(json.dumps({"seconds": time.perf_counter() - start, "error": error}))
