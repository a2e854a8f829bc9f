"""CUDA gives what the CPU gives. These skip on a machine without a GPU."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import flowuq
from flowuq.experiment import config, runner
from flowuq.experiment.sweep.driver import sweep
from flowuq.inference import tiling
from flowuq.numerics.pod import decompose

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
]


@pytest.fixture
def overrides(tmp_path):
    phase = np.arange(40) / 4 - 0.37 * np.arange(200)[:, None]
    values = np.sin(phase) ** 3 + 0.05 * np.random.default_rng(0).normal(size=phase.shape)
    field = xr.DataArray(values, {"time": np.arange(200.0), "x": np.arange(40.0)}, name="u")
    field.to_netcdf(tmp_path / "wave.nc")
    path = f"dataset.path={tmp_path / 'wave.nc'}"
    return ["dataset=file", path, "sensors.count=4", "sensors.placement=random", "logger=none"]


@pytest.fixture
def train(overrides, tmp_path):
    def train(name, *more):
        return runner.train(*config.compose([*overrides, *more, f"out={tmp_path / name}"]))[1]

    return train


def gpu_allocations():
    return torch.cuda.memory_stats().get("allocation.all.allocated", 0)


@pytest.mark.parametrize("shape", [(30, 500), (2000, 300)], ids=["snapshots", "randomised"])
def test_pod_is_the_truncated_svd(shape):
    generator = torch.Generator().manual_seed(0)
    left, right = (torch.randn(size, 8, generator=generator) for size in shape)
    matrix = left * 0.5 ** torch.arange(8) @ right.T
    before = gpu_allocations()
    pod = decompose(matrix, 4, device="cuda")
    assert gpu_allocations() > before
    u, s, vh = torch.linalg.svd(matrix, full_matrices=False)
    truth = u[:, :4] * s[:4] @ vh[:4]
    torch.testing.assert_close(pod.coefficients @ pod.modes, truth, rtol=0, atol=1e-3)


@pytest.mark.parametrize("model", ["gp", "gappy_pod", "pnn", "mdn", "ensemble", "auto"])
def test_models_score_as_on_the_cpu(train, model):
    """Networks differ a little, since a POD mode's sign is arbitrary."""
    on_cpu = train("cpu", f"model={model}", "trainer.accelerator=cpu")
    before = gpu_allocations()
    on_gpu = train("gpu", f"model={model}")
    assert gpu_allocations() > before
    assert on_gpu["rmse"] == pytest.approx(on_cpu["rmse"], rel=0.01 if model[0] == "g" else 0.2)


def test_conv_learns_as_on_the_cpu(train):
    short = "model=conv", "model.epochs=2"
    on_cpu, before = train("cpu", *short, "trainer.accelerator=cpu"), gpu_allocations()
    assert train("gpu", *short)["rmse"] == pytest.approx(on_cpu["rmse"], rel=0.3)
    assert gpu_allocations() > before


@pytest.mark.parametrize("precision", ["16-mixed", "bf16-mixed"])
def test_mixed_precision_learns_as_well(train, precision):
    full = train("full", "model=mdn")
    assert (
        train("mixed", "model=mdn", f"trainer.precision={precision}")["crps"] < 1.2 * full["crps"]
    )


def test_a_model_trained_on_a_gpu_predicts_without_one(train, tmp_path):
    train("run", "model=auto", "trainer.accelerator=gpu")
    run, field = tmp_path / "run", tmp_path / "field.nc"
    command = [sys.executable, "-m", "flowuq", "predict", run, run / "readings.csv", "-o", field]
    subprocess.run(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True)
    stored = xr.load_dataset(run / "predictions.nc")
    np.testing.assert_allclose(xr.load_dataset(field)["mean"], stored["mean"], atol=1e-3)


def test_ddp_on_every_gpu_matches_one(train):
    devices = f"trainer.devices={min(2, torch.cuda.device_count())}"
    distributed = train("ddp", "model=pnn", "trainer.strategy=ddp", devices)
    assert distributed["rmse"] == pytest.approx(train("one", "model=pnn")["rmse"], rel=0.05)


def test_a_sweeps_jobs_share_a_gpu(overrides, tmp_path):
    own = ["model=pnn,gp", "trainer.accelerator=gpu", "sweep.jobs_per_gpu=2"]
    sweep([*overrides, *own, f"out={tmp_path / 'sweep'}"])
    assert pd.read_csv(tmp_path / "sweep" / "summary.csv")["status"].tolist() == ["ok", "ok"]


@pytest.mark.parametrize("model", ["gp", "mdn"])
def test_a_gpu_predicts_what_the_cpu_does(make_flow, sensor_table, read_at, monkeypatch, model):
    flow = make_flow(150).clip(min=9.5)
    options = {"model": model, "bounds": (9.5, None), "overrides": ["trainer.max_epochs=1"]}
    trained = flowuq.fit(flow[:100], sensor_table, **options)
    readings = read_at(flow[100:], sensor_table).assign(b=np.nan)
    expected = trained.predict(readings)
    monkeypatch.setattr(tiling, "GPU_VALUES", 0)
    before = gpu_allocations()
    xr.testing.assert_allclose(trained.predict(readings), expected, atol=2e-3)
    assert gpu_allocations() > before
