"""DDP on the CPU: forked by Lightning, under torchrun, and as Slurm starts it."""

import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
import xarray as xr
from torch.nn.utils import parameters_to_vector

import flowuq
from flowuq import FlowUQError
from flowuq.experiment import config, runner
from flowuq.experiment.sweep.driver import sweep


@pytest.fixture(autouse=True)
def no_reports(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_nameindex()[0][1])
    monkeypatch.setattr("flowuq.report.draw_run", lambda *_: [])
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
    _, metrics = runner.train(*config.compose([*overrides, f"out={out}"]), callbacks=callbacks)
    metrics.pop("train_seconds", None)
    return metrics


def recorder(folder):
    class Recorder(pl.Callback):
        def __init__(self):
            self.seen = {"rows": [], "gradients": []}

        def on_train_batch_start(self, trainer, module, batch, index):
            self.seen["rows"].append(batch.targets)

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
        assert torch.equal(torch.stack(shares, 1).flatten(0, 1), rows)
    torch.testing.assert_close(first["gradients"], whole["gradients"], rtol=1e-3, atol=1e-5)
    assert two == pytest.approx(one, rel=1e-3, abs=1e-5)


def test_conv_ranks_draw_their_own_episodes_and_share_their_weights(overrides, tmp_path):
    def record(trainer, module, outputs, piece, index):
        weights = parameters_to_vector(module.parameters()).detach()
        torch.save((piece.value, weights), tmp_path / str(trainer.global_rank))

    conv = [*overrides, "model=conv", "model.batch_size=2", "trainer.devices=2"]
    train(conv, tmp_path / "run", pl.callbacks.LambdaCallback(on_train_batch_end=record))
    (first, weights), (second, same) = (torch.load(tmp_path / rank) for rank in "01")
    assert not torch.equal(first, second)
    assert torch.equal(weights, same)
    assert flowuq.load(tmp_path / "run").predictor.weights["decode.weight"].any()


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


def test_a_rank_that_dies_ends_the_others(overrides, tmp_path):
    def die(trainer, module):
        if trainer.global_rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(60)

    dying = pl.callbacks.LambdaCallback(on_train_epoch_start=die)
    with pytest.raises(FlowUQError, match="A training process died"):
        train([*overrides, "trainer.devices=2"], tmp_path / "run", dying)


def weights(model):
    return parameters_to_vector(model.predictor.layers.parameters())


def test_fit_trains_on_two_devices(make_flow, sensor_table):
    settings = ["model.epochs=2", "model.epoch_steps=4", "trainer.accelerator=cpu"]
    one, two = (
        flowuq.fit(make_flow(), sensor_table, model="pnn", overrides=[*settings, devices])
        for devices in ("trainer.devices=1", "trainer.devices=2")
    )
    torch.testing.assert_close(weights(two), weights(one), rtol=0, atol=1e-3)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def test_two_torchrun_nodes_give_one_run_and_the_weights_of_one_process(overrides, tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    command = ["-m", "flowuq", "train", *overrides, "trainer.num_nodes=2", "logger=csv"]
    command += ["callbacks=[learning_rate,best_checkpoint]"]
    nodes = [
        subprocess.Popen([*launcher, f"--node-rank={rank}", *command], cwd=tmp_path)
        for rank in (0, 1)
    ]
    assert [node.wait() for node in nodes] == [0, 0]
    (run,) = (tmp_path / "runs").iterdir()
    assert len(list(run.rglob("metrics.csv"))) == len(list(run.rglob("*.ckpt"))) == 1
    train(overrides, tmp_path / "one")
    two, one = (weights(flowuq.load(folder)) for folder in (run, tmp_path / "one"))
    torch.testing.assert_close(two, one, rtol=0, atol=1e-3)


def test_two_slurm_tasks_train_together_and_resume(overrides, tmp_path):
    def task(rank, port, last_epoch):
        def watch(trainer, module):
            if trainer.current_epoch > last_epoch:
                trainer.strategy.barrier()
                os._exit(3)
            (tmp_path / f"epoch {trainer.current_epoch}").touch()

        job = {"NTASKS": 2, "NTASKS_PER_NODE": 1, "PROCID": rank, "NODEID": rank, "LOCALID": 0}
        os.environ.update({f"SLURM_{name}": str(value) for name, value in job.items()})
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=port)
        torch.set_num_threads(1)
        settings = [*overrides, "trainer.num_nodes=2", "trainer.checkpoint_seconds=0"]
        train(settings, tmp_path / "two", pl.callbacks.LambdaCallback(on_train_epoch_start=watch))

    def statuses(last_epoch):
        fork, port = multiprocessing.get_context("fork"), free_port()
        tasks = [fork.Process(target=task, args=(rank, port, last_epoch)) for rank in (0, 1)]
        for each in tasks:
            each.start()
        return [each.join() or each.exitcode for each in tasks]

    if torch.cuda.is_available():
        pytest.skip("autograd cannot be forked once it has seen a GPU; set CUDA_VISIBLE_DEVICES=")
    train(overrides, tmp_path / "one")
    assert all(statuses(last_epoch=0))
    (tmp_path / "epoch 0").unlink()
    assert statuses(last_epoch=2) == [0, 0]
    assert not (tmp_path / "epoch 0").exists()
    two, one = (weights(flowuq.load(tmp_path / name)) for name in ("two", "one"))
    torch.testing.assert_close(two, one, rtol=0, atol=1e-3)


@pytest.mark.parametrize("in_script", [False, True])
def test_slurm_tasks_that_are_not_ranks_each_write_their_own_run(monkeypatch, in_script):
    """Separate commands under srun, and a batch script that has not called srun."""
    for name, value in {"NTASKS": "4", "PROCID": "3", "LOCALID": "3"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    monkeypatch.setenv(
        "ENVIRONMENT" if in_script else "SLURM_STEP_ID", "BATCH" if in_script else "0"
    )
    settings = config.component("trainer", accelerator="cpu", devices=4 if in_script else 1)
    assert settings.is_first_process
    assert not settings.is_launched


def test_nodes_that_nothing_started_are_refused():
    with pytest.raises(FlowUQError, match="torchrun"):
        config.component("trainer", num_nodes=2)


def test_more_devices_than_gpus_are_refused():
    with pytest.raises(FlowUQError, match=r"trainer\.devices is 64"):
        config.component("trainer", accelerator="gpu", devices=64)
