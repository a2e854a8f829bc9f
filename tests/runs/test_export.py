"""An ONNX file gives what `predict` gives, flags what it cannot repair, or is refused."""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch

import flowuq
from flowuq.commands.cli import main
from flowuq.errors import FlowUQError
from flowuq.models.base import Predictor, SequentialPredictor
from flowuq.uncertainty.distribution import Distribution

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests/released/runs"
FIELDS = "mean", "std", "lower", "upper"


def windows_of(model, table):
    values = table[list(model.sensor_names)].to_numpy(np.float32)
    return np.stack([values[end - model.lags : end] for end in range(model.lags, len(values) + 1)])


def assert_matches(results, predicted):
    """With the last rows of `predicted`, to 1% of their standard deviation."""
    *fields, outside = results
    predicted = predicted.isel(time=slice(-len(outside), None))
    for name, found in zip(FIELDS, fields, strict=True):
        np.testing.assert_array_equal(np.isnan(found), predicted[name].isnull())
        assert np.nanmax(np.abs(found - predicted[name].values) / predicted["std"].values) < 0.01
    np.testing.assert_array_equal(outside, predicted["outside_training"])


@pytest.fixture(scope="module")
def page(tmp_path_factory, train, make_flow):
    """The names that the manual's example leaves, and the model and readings that it used."""
    folder = tmp_path_factory.mktemp("export")
    run, _ = train(folder, make_flow(240), "sensors.history=11")
    text = (ROOT / "docs/export.md").read_text(encoding="utf-8")
    (command,), (code,) = (
        re.findall(rf"```{kind}\n(.*?)```", text, re.S) for kind in ("sh", "python")
    )
    names = {
        "model": flowuq.load(run),
        "table": pd.read_csv(run / "readings.csv"),
        "folder": folder,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        main(shlex.split(command)[1:])
        exec(code, names)
    return names


def test_the_file_matches_predict(page):
    model, table = page["model"], page["table"]
    results = page["session"].run(None, {"readings": windows_of(model, table)})
    assert_matches(results, model.predict(table[[*"abc"]]))
    np.testing.assert_array_equal(page["mean"][0], results[0][-1])
    assert str(ROOT).encode() not in (page["folder"] / "model.onnx").read_bytes()


@pytest.mark.parametrize("lag", [0, 5, -1])
@pytest.mark.parametrize("gap", [np.nan, -np.inf, -999, 9.97e36])
def test_a_gap_gives_no_numbers_and_spares_the_other_rows(page, gap, lag):
    windows = windows_of(page["model"], page["table"])[:3]
    windows[1, lag, 2] = gap
    *fields, outside = page["session"].run(None, {"readings": windows})
    assert outside.tolist() == [False, True, False]
    for field in fields:
        assert np.isfinite(field).any((1, 2)).tolist() == [True, False, True]


def test_what_predict_would_repair_is_flagged(page):
    windows = windows_of(page["model"], page["table"])[:5]
    windows[0, -1, 0] += 8
    windows[1, 0, 1] += 8
    windows[2] += 1.5 * np.random.default_rng(0).normal(size=windows[2].shape)
    windows[3, -8:, 2] = windows[3, -8, 2]
    windows[4] *= 3.28
    assert page["session"].run(["outside_training"], {"readings": windows})[0].all()


def test_with_time_the_bands_grow_as_those_of_predict(tmp_path, make_flow, sensor_table, read_at):
    flow = make_flow(300)
    flow += 0.01 * flow["time"] * np.sin(3 * flow["x"])
    flow = flow.clip(min=9.5).assign_coords(time=pd.date_range("2001-01-01", periods=300))
    model = flowuq.fit(flow[:200], sensor_table, model="gp", history=3, bounds=(9.5, None))
    table = read_at(flow[200:], sensor_table)
    timed, untimed = (model.predict(each, level=0.8) for each in (table, table.to_numpy()))
    assert abs(timed["std"] / untimed["std"].values - 1).max() > 0.1
    model.export(tmp_path / "model.onnx", level=0.8, with_time=True)
    seconds = np.array([date.timestamp() for date in table.index[model.lags - 1 :]])
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    results = session.run(None, {"readings": windows_of(model, table), "time": seconds})
    assert_matches(results, timed)


@dataclass(frozen=True, eq=False)
class Cautious(Predictor):
    lags: int
    inner: Predictor

    def __call__(self, inputs):
        found = self.inner(inputs)
        spread = 2 if inputs.windows.abs().max() > 1 else 1
        return Distribution.gaussian(found.mean, (spread * found.std).square())


@dataclass(frozen=True, eq=False)
class MixedPrecision(Predictor):
    """As a blend is whose experts work in float32 and in float64."""

    lags: int
    inner: Predictor

    def __call__(self, inputs):
        found = self.inner(inputs)
        mean = torch.stack([found.mean, found.mean.double()]).mean(0).float()
        return Distribution.gaussian(mean, found.std.square())


def test_parts_of_two_precisions_are_joined_as_in_pytorch(page, tmp_path):
    model = replace(
        page["model"],
        predictor=MixedPrecision(page["model"].predictor.lags, page["model"].predictor),
    )
    model.export(tmp_path / "model.onnx")
    given = {"readings": page["window"][None]}
    mean = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["mean"], given)
    np.testing.assert_allclose(mean, page["session"].run(["mean"], given), rtol=1e-5)


class Remembering(SequentialPredictor):
    lags, capacity, carries = 2, 0, True
    step = distribution = None


def test_what_cannot_be_recorded_is_refused_by_name(page, tmp_path):
    model, path = page["model"], tmp_path / "model.onnx"
    refused = {
        "Cautious .* branches": replace(model, predictor=Cautious(model.lags, model.predictor)),
        "Remembering .* carries a state": replace(model, predictor=Remembering()),
        "later readings": replace(model, offsets=(0, -1, 1)),
        "model=symmetric": flowuq.load(RELEASED / "symmetric"),
        "model=pgml": flowuq.load(RELEASED / "pgml"),
        "no fixed sensors": flowuq.load(RELEASED / "gp_trajectory"),
    }
    for words, each in refused.items():
        with pytest.raises(FlowUQError, match=words):
            each.export(path)
    assert not path.exists()


def test_only_an_earlier_export_is_replaced(page, tmp_path):
    (other := tmp_path / "other.onnx").write_text("someone's own")
    with pytest.raises(FlowUQError, match="would be lost"):
        page["model"].export(other)
    assert other.read_text() == "someone's own"
    with pytest.raises(FlowUQError, match="level"):  # and so past the check of the path
        page["model"].export(page["folder"] / "model.onnx", level=2)


def test_telemetry_is_off_before_the_runtime_loads(tmp_path):
    """The real runtime is never loaded without the setting: a stand-in prints what it finds."""
    (tmp_path / "onnxruntime.py").write_text("import os; print(os.getenv('ORT_DISABLE_TELEMETRY'))")
    for name in ("onnx", "onnxscript"):
        (tmp_path / f"{name}.py").touch()
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    command = [sys.executable, "-c", "import flowuq.inference.export"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["1"], done.stderr
