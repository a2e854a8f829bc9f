"""What a Lightning user brings: a network, callbacks, loggers, arguments, a `Trainer`."""

import json
import sys
import time
import warnings

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
import xarray as xr
from torch import nn

import flowuq
from flowuq import FlowUQError
from flowuq.commands.cli import main
from flowuq.experiment import config, runner

CALLBACKS = "pytorch_lightning.callbacks"
MINE = """
import pytorch_lightning as pl
from torch import nn

class Net(pl.LightningModule):
    def __init__(self, sensors, lags, features, hidden):
        super().__init__()
        sizes = [sensors * lags] + hidden
        self.layers = nn.Sequential(
            nn.Flatten(), nn.Linear(*sizes), nn.BatchNorm1d(sizes[1]), nn.Dropout(0.1),
            nn.Linear(sizes[1], features),
        )

    def forward(self, readings):
        return self.layers(readings)

class Sequence(nn.Linear):
    def __init__(self, sensors, lags, features):
        super().__init__(sensors, features)
"""


@pytest.fixture
def train(tmp_path, make_flow, monkeypatch):
    monkeypatch.setattr(runner, "present", lambda *_: None)
    (tmp_path / "mine.py").write_text(MINE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    make_flow(100).to_netcdf(tmp_path / "flow.nc")
    usual = [
        *("dataset=file", f"dataset.path={tmp_path / 'flow.nc'}", "logger=none", "model=pnn"),
        *("sensors.count=3", "sensors.placement=random", "trainer.accelerator=cpu"),
        *("model.epochs=3", "model.epoch_steps=4", f"out={tmp_path / 'run'}", "overwrite=true"),
    ]

    def train(overrides, *callbacks):
        return runner.train(*config.compose([*usual, *overrides.split()]), callbacks=callbacks)

    return train


def epochs(run):
    return len(json.loads((run / "details.json").read_text())["curves"]["val_loss"])


@pytest.mark.parametrize("model", ["pnn", "mdn", "ensemble model.members=2"])
def test_an_own_network_learns_and_is_saved(train, tmp_path, model):
    settings = f"model={model} model.net._target_=mine.Net +model.net.hidden=[16] model.epochs=10"
    run, metrics = train(settings)
    assert metrics["rel_l2_fluct"] < 0.7
    assert train(settings)[1]["crps"] == metrics["crps"]

    del sys.modules["mine"]
    predict = ["predict", str(run), str(run / "readings.csv"), "-o", str(tmp_path / "field.nc")]
    with pytest.raises(SystemExit, match="--import mine"):
        main(predict)
    main([*predict, "--import", "mine"])
    found, saved = map(xr.load_dataset, (tmp_path / "field.nc", run / "predictions.nc"))
    xr.testing.assert_allclose(found["upper"], saved["upper"])


def test_an_own_network_gets_the_oldest_reading_first():
    class Ramp(nn.Linear):
        def __init__(self, sensors, lags, features):
            super().__init__(sensors, features)

        def forward(self, readings):
            seen.append(readings)
            return super().forward(readings[:, -1])

    seen, ramp = [], xr.DataArray(np.arange(40.0)[:, None] * [1, 2], dims=("time", "x"))
    model = flowuq.make_model("pnn", net={"_target_": Ramp}, history=2, epochs=1, epoch_steps=1)
    flowuq.fit(ramp, 1, model=model).predict([[10.0], [11.0], [12.0]])
    assert seen[-1].dtype == torch.float32
    assert (seen[-1][-1, :, 0].diff() > 0).all()


def test_the_datamodules_windows_run_forwards_in_time():
    ramp = xr.DataArray(np.arange(60.0)[:, None] * [1, 2], dims=("time", "x"))
    data = flowuq.datamodule(
        ramp, overrides=["sensors.count=1", "sensors.history=2", "sensors.future=1"]
    )
    assert data.sizes == (4, 1, 2)
    [(windows, _)] = data.test_dataloader()
    assert (windows[3, :, 0].diff() > 0).all()


def test_the_recurrent_example_on_sea_temperature(reference_data, request, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(request.config.rootpath / "examples")
    monkeypatch.setattr(runner, "present", lambda *_: None)
    sst = reference_data / "sst"
    settings = [
        *("dataset=file", f"dataset.path={sst / 'ersst_v3b_monthly_1960-2016.nc'}"),
        *("dataset.variable=sst", f"sensors.file={sst / 'sensors.csv'}", "split.test=204"),
        *("model=pnn", "model.net._target_=recurrent.GRU", "model.epochs=8", "logger=csv"),
    ]
    _, metrics = runner.train(*config.compose([*settings, f"out={tmp_path / 'run'}"]))
    assert metrics["rel_l2_fluct"] < 0.30
    assert 0.92 < metrics["coverage_95"] < 0.98


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("model.net._target_=mine.Sequence", r"gave \(2, 12, 64\), not \(2, 64\)"),
        ("model.net._target_=mine.Net", "missing 1 required .* 'hidden'"),
        ("model.net._target_=pathlib.Path", "subclass of torch.nn"),
        ("model.net._target_=mine.Absent", "does not import"),
        ("+model.net.width=3", "Set model.net._target_"),
        ("model._target_=mine.Net", "model.net._target_"),
        ("+callbacks.a._target_=pathlib.Path", "pytorch_lightning.Callback"),
        (f"+callbacks.a={{_target_:{CALLBACKS}.EarlyStopping,monitor:loss}}", "val_loss"),
        (f"+callbacks.a._target_={CALLBACKS}.EarlyStopping", "monitor"),
        ("callbacks=learning_rate", "no logger"),
        ("+trainer.max_epoch=3", "max_epoch"),
        ("trainer.precision=7", "trainer.precision"),
        ("logger._target_=pathlib.Path", "logger._target_"),
        ("logger=csv +logger.colour=red", "colour"),
    ],
)
def test_mistakes_are_named(train, tmp_path, settings, message):
    with pytest.raises(FlowUQError, match=message):
        train(settings)
    assert not list(tmp_path.glob("*run*"))


@pytest.mark.parametrize(
    "stop",
    [
        "+callbacks.stop._target_={0} +callbacks.stop.monitor=val_loss +callbacks.stop.{1}={2}",
        "+trainer.callbacks=[{{_target_:{0},monitor:val_loss,{1}:{2}}}]",
    ],
)
def test_a_callback_from_the_config_acts(train, stop):
    run, _ = train(stop.format(f"{CALLBACKS}.EarlyStopping", "stopping_threshold", 100))
    assert epochs(run) == 1


def test_loggers_and_callbacks_write_in_the_run_folder(train, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run, metrics = train("logger=csv callbacks=[best_checkpoint,learning_rate]")
    (table,) = map(pd.read_csv, run.glob("logs/**/metrics.csv"))
    assert table["val_loss"].count() == table["lr-AdamW/pg1"].count() == 3
    assert table["crps"].iloc[-1] == pytest.approx(metrics["crps"])
    assert len(list(run.rglob("*.ckpt"))) == 1
    train("logger._target_=pytorch_lightning.loggers.TensorBoardLogger")
    assert list(run.glob("logs/**/events.out.tfevents.*"))
    assert {path.name for path in tmp_path.iterdir()} == {"run", "flow.nc", "mine.py"}


@pytest.mark.parametrize(
    ("settings", "steps", "validations"),
    [
        ("trainer.max_steps=3", 3, 1),
        ("trainer.accumulate_grad_batches=2", 6, 3),
        ("trainer.max_time=00:00:00:01 trainer.max_epochs=1000", 1, 1),
        ("trainer.precision=bf16-mixed trainer.gradient_clip_val=0.5", 12, 3),
        ("trainer.precision=64-true +trainer.num_sanity_val_steps=1", 12, 3),
        ("+trainer.fast_dev_run=true", 1, 1),
        ("+trainer.limit_train_batches=2 +trainer.limit_val_batches=0", 6, 0),
        ("+trainer.check_val_every_n_epoch=2", 12, 1),
    ],
)
def test_trainer_arguments_take_effect(train, settings, steps, validations):
    taken = []
    watch = pl.callbacks.LambdaCallback(
        on_train_batch_start=lambda *_: time.sleep("max_time" in settings),
        on_before_optimizer_step=lambda *_: taken.append(1),
    )
    run, _ = train(settings, watch)
    assert (len(taken), epochs(run)) == (steps, validations)


def test_a_profiler_reports_in_the_run_folder(train):
    profiler = "pytorch_lightning.profilers.SimpleProfiler"
    run, _ = train(f"+trainer.profiler={{_target_:{profiler},filename:times}}")
    assert "training_step" in (run / "logs" / "fit-times.txt").read_text()


def test_mixed_precision_keeps_the_likelihood_in_float32(train):
    def look(trainer, module, batch, *_):
        with trainer.precision_plugin.forward_context():
            types.add((module(batch.features, batch.joined).dtype, module.row_losses(batch).dtype))

    types = set()
    train("trainer.precision=bf16-mixed", pl.callbacks.LambdaCallback(on_train_batch_start=look))
    assert types == {(torch.bfloat16, torch.float32)}


def test_lightnings_warnings_are_shown_and_a_default_run_has_none(train):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        train("")
    assert not [each for each in caught if "lightning" in each.filename]
    with pytest.warns(UserWarning, match="smaller than the logging interval"):
        train("logger=csv +trainer.log_every_n_steps=50")


@pytest.mark.filterwarnings("ignore")
def test_the_datamodule_serves_a_plain_trainer(make_flow):
    class Decoder(pl.LightningModule):
        def __init__(self, lags, sensors, points):
            super().__init__()
            self.layers = nn.Sequential(nn.Flatten(), nn.Linear(lags * sensors, points))

        def training_step(self, batch):
            return nn.functional.mse_loss(self.layers(batch[0]), batch[1])

        def validation_step(self, batch):
            self.log("error", self.training_step(batch))

        test_step = validation_step

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), lr=0.05)

    flow = make_flow(200, roughness=0)
    settings = ["sensors.count=4", "sensors.placement=qr", "sensors.history=1", "split.test=50"]
    data = flowuq.datamodule(flow, batch_size=40, overrides=settings)
    trainer = pl.Trainer(max_epochs=30, logger=False, enable_checkpointing=False, accelerator="cpu")
    trainer.fit(model := Decoder(*data.sizes), data)
    assert trainer.test(model, data)[0]["error"] < 0.01

    loaders = data.train_dataloader(), data.val_dataloader(), data.test_dataloader()
    training, validation, test = (torch.cat([batch[1] for batch in each]) for each in loaders)
    assert len(torch.cat([training, validation, test]).unique(dim=0)) == 200
    assert (len(training), len(validation), len(test)) == (120, 30, 50)
