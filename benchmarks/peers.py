"""PySensors and PySHRED, behind one small interface each."""

import contextlib
import io
import warnings
from collections.abc import Callable

import numpy as np
import torch


def pysensors_fields(
    training: np.ndarray, test: np.ndarray, columns: np.ndarray | int, noise: float
):
    """Yield a reconstruction of `test` for each of several settings.

    `columns` gives the sensors, or how many PySensors should place.
    """
    import pysensors

    mean, rng = training.mean(0), np.random.default_rng(0)
    for modes in (3, 5, 10, 20, 50):
        count = columns if isinstance(columns, int) else len(columns)
        basis = pysensors.basis.SVD(n_basis_modes=modes, random_state=0)
        model = pysensors.SSPOR(basis=basis, n_sensors=count).fit(
            training - mean, quiet=True, seed=0
        )
        if not isinstance(columns, int):
            model.ranked_sensors_[:count] = columns
        readings = (test - mean)[:, model.get_selected_sensors()]
        readings = readings + noise * rng.standard_normal(readings.shape)
        for trust in (0.03, 0.3, 3):
            yield mean + model.predict(readings, noise=trust * float((training - mean).std()))


def train_pyshred(
    training: np.ndarray, readings: np.ndarray, lags: int, compress: bool, epochs: int = 200
) -> Callable[[np.ndarray], np.ndarray]:
    """Returns readings → fields. `compress`, its default, trains on 50 SVD modes."""
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        import pyshred

        torch.manual_seed(0)
        manager = pyshred.DataManager(lags=lags, train_size=0.8, val_size=0.2, test_size=0.0)
        manager.add_data(training, "field", measurements=readings, compress=compress)
        train, validation, _ = manager.prepare()
        model = pyshred.SHRED()
        model.fit(train, validation, num_epochs=epochs, patience=40, verbose=False)
        engine = pyshred.SHREDEngine(manager, model)
    return lambda series: engine.decode(engine.sensor_to_latent(series))["field"]
