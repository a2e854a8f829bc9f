"""A run that is stopped at any moment gives the right result when it is run again."""

import json
import multiprocessing
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
import xarray as xr

import flowuq
from flowuq.experiment import config, runner

EPOCHS, STEPS = 6, 4


class Epochs(pl.Callback):
    """Notes the epochs that run, and may send this process a signal within the fourth."""

    def __init__(self, stop=None):
        self.seen, self.stop = [], stop

    def on_train_batch_start(self, trainer, module, batch, index):
        if index == 0:
            self.seen.append(trainer.current_epoch)
        if self.stop and (trainer.current_epoch, index) == (3, 2):
            signal.raise_signal(self.stop)


def write_wave(path, speed):
    phase = np.arange(12) / 2 - speed * np.arange(80)[:, None]
    xr.DataArray(
        np.sin(phase), {"time": np.arange(80.0), "x": np.arange(12.0)}, name="u"
    ).to_netcdf(path)


@pytest.fixture
def train(tmp_path, monkeypatch, request):
    monkeypatch.setattr(runner, "present", lambda *_: None)
    write_wave(tmp_path / "wave.nc", 0.37)
    settings, labels = config.compose(
        [
            *("dataset=file", f"dataset.path={tmp_path / 'wave.nc'}", "noise.level=0.1"),
            *("sensors.count=3", "sensors.placement=random", "logger=none", "overwrite=true"),
            f"model={getattr(request, 'param', 'pnn')}",
            *(f"model.epochs={EPOCHS}", f"model.epoch_steps={STEPS}"),
            *("trainer.accelerator=cpu", "trainer.checkpoint_seconds=0"),
        ]
    )

    def train(name, *callbacks):
        own = settings | {"out": str(tmp_path / name)}
        return runner.train(own, labels, callbacks=callbacks)[1] | {"train_seconds": 0}

    # A fork of a process that has used several threads must not use them again.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield train
    torch.set_num_threads(threads)


def exit_status(work):
    if torch.cuda.is_available():
        pytest.skip("autograd cannot be forked once it has seen a GPU; set CUDA_VISIBLE_DEVICES=")
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    return child.exitcode


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize(
    ("train", "stop", "status"),
    [("pnn", signal.SIGKILL, -9), ("pnn", signal.SIGTERM, 143), ("conv", signal.SIGKILL, -9)],
    indirect=["train"],
)
def test_killed_in_training_it_resumes_to_the_same_result(train, tmp_path, stop, status):
    expected = train("unbroken")
    assert exit_status(lambda: train("run", Epochs(stop))) == status
    assert not (tmp_path / "run").exists()
    assert train("run", epochs := Epochs()) == expected
    assert epochs.seen == [3, 4, 5]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run", "unbroken", "wave.nc"]


def test_ctrl_c_in_training_is_an_interrupt_that_can_be_repeated(train):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            train("run", Epochs(signal.SIGINT))
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)
    assert train("run") == train("unbroken")


def test_killed_while_writing_a_checkpoint_it_resumes_from_the_one_before(train, tmp_path):
    assert exit_status(lambda: train("run", Epochs(signal.SIGKILL))) == -9
    (whole,) = tmp_path.rglob("*.ckpt")
    whole.with_stem("9" * len(whole.stem)).write_bytes(whole.read_bytes()[:100])
    assert train("run", epochs := Epochs()) == train("unbroken")
    assert epochs.seen == [3, 4, 5]


def test_a_checkpoint_of_other_data_is_not_used(train, tmp_path):
    assert exit_status(lambda: train("run", Epochs(signal.SIGKILL))) == -9
    write_wave(tmp_path / "wave.nc", 0.5)
    assert train("run", epochs := Epochs()) == train("unbroken")
    assert epochs.seen == list(range(EPOCHS))


@pytest.mark.parametrize("name", ["model", "sensors.csv", "metrics.json", "details.json", "run"])
def test_killed_while_saving_it_keeps_the_old_run_until_the_new_is_whole(train, tmp_path, name):
    """The kill comes just before `name` is written, or moved into place."""
    expected = train("run")

    def killed():
        for method, place in (("write_text", 0), ("replace", 1), ("rename", 1)):
            original = getattr(Path, method)

            def watched(*arguments, original=original, place=place, **options):
                if Path(arguments[place]).name == name:
                    die()
                return original(*arguments, **options)

            setattr(Path, method, watched)
        train("run")

    assert exit_status(killed) == -9
    assert json.loads((tmp_path / "run" / "metrics.json").read_text())["rmse"] == expected["rmse"]
    assert train("run") == expected
    assert len(flowuq.load(tmp_path / "run").sensor_names) == 3
    assert not list((tmp_path / "run").rglob(".partial*"))
