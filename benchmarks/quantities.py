"""Coverage of derived quantities, spectra of samples, and speed: the figures in docs/validation.md.

python benchmarks/quantities.py [coverage] [speed]
"""

import time
from functools import cache

import numpy as np
import pandas as pd
import torch
import xarray as xr
from cases import CASES, print_row, run_parts

from flowuq import Surrogate
from flowuq.evaluation.spectra import power_spectrum

WINDOWS = {"sst": (1, 12, 48), "weather": (1, 10, 45), "jet": (1, 10, 50)}
OCEANS = {
    "Niño 3.4": ((-5, 5), (190, 240)),
    "globe": ((-90, 90), (0, 360)),
    "North Atlantic": ((0, 60), (280, 360)),
    "Arctic": ((66, 90), (0, 360)),
}


@cache
def trained(name: str) -> tuple[Surrogate, pd.DataFrame, np.ndarray]:
    """The default model without conv, its test readings, and the (rows, points) truth."""
    training, test = CASES[name].split()
    result = CASES[name].experiment("model.trial=null").train(training)
    truth = np.asarray(test.values)
    readings = pd.DataFrame(truth[:, result.sensors.columns], test.time, result.sensors.names)
    return result.surrogate, readings.rename_axis("time"), truth


def boxes_and_lines(model: Surrogate, boxes: int = 30, lines: int = 10) -> dict[str, np.ndarray]:
    """(points,) masks round random points: boxes of 10% to 60% of each side, and grid lines."""
    rng, places = np.random.default_rng(0), model.shape.layout.positions
    masks = {}
    for n in range(boxes + lines):
        reach = np.ptp(places, axis=0) * rng.uniform(0.05, 0.3, 2)
        if n >= boxes:
            reach = np.roll([0, np.inf], n)
        masks[f"q{n}"] = (np.abs(places - rng.choice(places)) <= reach).all(1)
    return masks


def on_grid(model: Surrogate, maps: dict[str, np.ndarray]) -> xr.Dataset:
    return xr.Dataset({name: model.shape.layout.unflatten(m * 1.0) for name, m in maps.items()})


def standardised_errors(
    name: str, masks: dict[str, np.ndarray], window: int
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each region's mean is covered, and its error over its std; (windows, regions)."""
    model, readings, truth = trained(name)
    table = model.quantities(readings, regions=on_grid(model, masks), window=window)
    weights = np.column_stack([*masks.values()]) * model.shape.layout.areas[:, None]
    true = (truth @ weights / weights.sum(0))[: len(truth) // window * window]
    true = true.reshape(-1, window, len(masks)).mean(1)
    mean, std, lower, upper = (
        table[column].to_numpy().reshape(true.shape) for column in ("mean", "std", "lower", "upper")
    )
    return (lower <= true) & (true <= upper), (true - mean) / std


def regions() -> None:
    print_row("data", "window", "coverage", "rms error / std")
    for name, windows in WINDOWS.items():
        for window in windows:
            covered, z = standardised_errors(name, boxes_and_lines(trained(name)[0]), window)
            print_row(name, window, covered.mean(), float(np.sqrt(np.mean(z**2))))
    layout = trained("sst")[0].shape.layout
    lat, lon = (layout.positions[:, layout.axes.index(axis)] for axis in ("lat", "lon"))
    masks = {
        name: (south <= lat) & (lat <= north) & (west <= lon % 360) & (lon % 360 <= east)
        for name, ((south, north), (west, east)) in OCEANS.items()
    }
    print_row("window", *masks, "together")
    for window in 1, 12:
        covered, _ = standardised_errors("sst", masks, window)
        print_row(window, *covered.mean(0), covered.mean())


def spectra() -> None:
    print_row("data", "sample's power over the truth's, in each fifth of the frequencies")
    for name in "jet", "kolmogorov":
        model, readings, truth = trained(name)
        valid = model.shape.layout.valid.values[0]

        def fifths(series: np.ndarray) -> np.ndarray:
            density = power_spectrum(torch.from_numpy(series).double())[1].nanmean(1)
            return np.array([part.sum() for part in density.tensor_split(5)])

        found = model.statistic(readings, lambda field, at=valid: fifths(field.values[:, at]), 8)
        print_row(name, *(found["mean"].values / fifths(truth)))


def variance() -> None:
    model, readings, truth = trained("jet")
    found = model.statistic(readings, lambda field: field.values.var(0), samples=100)
    lower, upper = (
        found[end].values[model.shape.layout.valid.values[0]] for end in ("lower", "upper")
    )
    covered = (lower <= truth.var(0)) & (truth.var(0) <= upper)
    print(f"The jet's pointwise variance is covered at {covered.mean():.3f} of the points.")


def coverage() -> None:
    regions()
    spectra()
    variance()


def speed(rows: int = 10_000) -> None:
    model, readings, _ = trained("sst")
    readings = np.resize(readings.to_numpy(), (rows, readings.shape[1]))
    rng, points = np.random.default_rng(0), model.shape.layout.size
    masks = on_grid(model, boxes_and_lines(model, 80, 20))
    dense = on_grid(model, {f"w{n}": rng.normal(size=points) for n in range(100)})
    calls = {
        "the fields, in memory": lambda: model.predict(readings),
        "100 regions": lambda: model.quantities(readings, regions=masks),
        "100 regions, window of 12": lambda: model.quantities(readings, regions=masks, window=12),
        "100 dense weights": lambda: model.quantities(readings, weights=dense),
    }
    print_row(f"{rows:,} rows of sst", "seconds", "CPU seconds")
    for name, call in calls.items():
        start, cpu = time.perf_counter(), time.process_time()
        call()
        print_row(name, time.perf_counter() - start, time.process_time() - cpu)


if __name__ == "__main__":
    run_parts(coverage, speed)
