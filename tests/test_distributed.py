"""Two-process DDP on the CPU, and the settings that go on to Lightning."""

import json
import os
import signal
import time

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
import xarray as xr
from torch.nn.utils import parameters_to_vector

from flowuq import FlowUQError
from flowuq.experiment import config, job
from flowuq.experiment.sweep.run import sweep
from flowuq.models.neural.ranks import on_every_rank


@pytest.fixture(autouse=True)
def no_reports(monkeypatch):
    monkeypatch.setattr(job, "present", lambda *_: None)
    monkeypatch.setattr("flowuq.report.write_comparison", lambda *_: None)


@pytest.fixture
def overrides(tmp_path):
    """An odd number of rows, which a padding sampler would score wrongly."""
    phase = np.arange(12) / 2 - 0.37 * np.arange(83)[:, None]
    values = np.sin(phase) + 0.1 * np.random.default_rng(0).normal(size=phase.shape)
    field = xr.DataArray(values, {"time": np.arange(83.0), "x": np.arange(12.0)}, name="u")
    field.to_netcdf(tmp_path / "wave.nc")
    return [
        *("dataset=file", f"dataset.path={tmp_path / 'wave.nc'}", "logger=none", "noise.level=0.1"),
        *("sensors.count=3", "sensors.placement=random", "trainer.accelerator=cpu"),
        *("model=pnn", "model.epochs=3", "model.epoch_steps=4", "model.batch_size=16"),
    ]


def train(overrides, out, *callbacks):
    _, metrics = job.train(*config.compose([*overrides, f"out={out}"]), callbacks=callbacks)
    del metrics["train_seconds"]
    return metrics


def recorder(folder):
    """The class is local so that it travels to the ranks by value, as one from a notebook must."""

    class Recorder(pl.Callback):
        def __init__(self):
            self.seen = {"rows": [], "gradients": []}

        def on_train_batch_start(self, trainer, module, batch, index):
            self.seen["rows"].append(batch[-1])

        def on_before_optimizer_step(self, trainer, module, optimizer):
            self.seen["gradients"].append(parameters_to_vector(p.grad for p in module.parameters()))

        def on_train_end(self, trainer, module):
            self.seen["weights"] = parameters_to_vector(module.parameters()).detach()
            torch.save(self.seen, folder / f"{trainer.global_rank} of {trainer.world_size}")

    return Recorder()


def test_ranks_agree_and_match_one_process(overrides, tmp_path, monkeypatch):
    # As in a cluster's job, where Lightning would wait for ranks from srun.
    for name, value in {"NTASKS": "1", "JOB_NAME": "a", "PROCID": "0", "LOCALID": "0"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    one = train(overrides, tmp_path / "one", recorder(tmp_path))
    distributed = [*overrides, "trainer.devices=2", "trainer.checkpoint_seconds=0"]
    two = train(distributed, tmp_path / "two", recorder(tmp_path))
    whole, first, second = (torch.load(tmp_path / name) for name in ("0 of 1", "0 of 2", "1 of 2"))

    assert torch.equal(first["weights"], second["weights"])
    assert len(whole["rows"]) == len(first["rows"]) == 12
    for rows, *shares in zip(whole["rows"], first["rows"], second["rows"], strict=True):
        assert torch.equal(torch.stack(shares, 1).flatten(), rows)
    torch.testing.assert_close(first["gradients"], whole["gradients"], rtol=1e-3, atol=1e-5)
    assert two == pytest.approx(one, rel=1e-3, abs=1e-5)


def test_ddp_inside_a_sweep_trains_each_job_with_its_own_settings(overrides, tmp_path):
    out = tmp_path / "sweep"
    sweep(
        [
            *overrides,
            "trainer.devices=2,1",
            "logger=offline",
            "hydra.launcher.n_jobs=2",
            f"out={out}",
        ]
    )
    summary = pd.read_csv(out / "summary.csv")
    assert summary["run"].tolist() == ["trainer.devices-2", "trainer.devices-1"]
    assert summary["crps"][0] == pytest.approx(summary["crps"][1], rel=1e-3)
    assert len(list(out.glob("trainer.devices-2/wandb/offline-run-*"))) == 1


def test_a_rank_that_dies_ends_the_others():
    def work():
        if torch.distributed.get_rank() == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        signal.pause()

    with pytest.raises(FlowUQError, match="A training process died"):
        on_every_rank(work, 2, "cpu")


def test_more_devices_than_gpus_are_refused():
    with pytest.raises(FlowUQError, match=r"trainer\.devices is 64"):
        config.component("trainer", accelerator="gpu", devices=64)


@pytest.mark.parametrize(
    ("settings", "steps", "epochs"),
    [
        (["trainer.max_steps=3"], 3, 1),
        (["trainer.accumulate_grad_batches=2"], 6, 3),
        (["trainer.max_time=00:00:00:01", "trainer.max_epochs=1000"], 1, 1),
        (["trainer.precision=bf16-mixed", "trainer.gradient_clip_val=0.5"], 12, 3),
    ],
)
def test_lightnings_settings_take_effect(overrides, tmp_path, settings, steps, epochs):
    pause = 1.0 if "max_time" in settings[0] else 0.0
    slow = pl.callbacks.LambdaCallback(on_train_batch_start=lambda *_: time.sleep(pause))
    train([*overrides, *settings], tmp_path / "run", recorder(tmp_path), slow)
    assert len(torch.load(tmp_path / "0 of 1")["gradients"]) == steps
    details = json.loads((tmp_path / "run" / "details.json").read_text())
    assert len(details["curves"]["val_loss"]) == epochs


def test_mixed_precision_keeps_the_likelihood_in_float32(overrides, tmp_path):
    types = set()

    class Types(pl.Callback):
        def on_validation_batch_start(self, trainer, module, batch, *_):
            with trainer.precision_plugin.forward_context():
                types.add((module.layers()(*batch[:2]).dtype, module.row_losses(batch).dtype))

    train([*overrides, "trainer.precision=bf16-mixed"], tmp_path / "run", Types())
    assert types == {(torch.bfloat16, torch.float32)}
