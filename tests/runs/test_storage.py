"""Saved models open whole, and damaged or foreign ones are refused."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import flowuq
from flowuq.inference import storage

FORMAT_1 = Path(__file__).parent / "format_1"


@pytest.mark.parametrize("name", ["auto", "mdn"])
def test_format_1_models_still_predict_the_same(name):
    expected = np.load(FORMAT_1 / f"{name}.npz")
    field = flowuq.load(FORMAT_1 / name).predict(expected["readings"])
    for part in ("mean", "std", "lower", "upper"):
        np.testing.assert_allclose(field[part], expected[part], rtol=1e-3)


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(FORMAT_1 / "auto", tmp_path / "model")


@pytest.mark.parametrize("file", ["model.json", "tensors.safetensors"])
@pytest.mark.parametrize("damage", [lambda data: data[:-40], lambda data: data[:-30] + b"1" * 30])
def test_damage_is_named(copy, file, damage):
    (copy / file).write_bytes(damage((copy / file).read_bytes()))
    with pytest.raises(flowuq.FlowUQError, match="is damaged"):
        flowuq.load(copy)


def test_a_newer_format_is_named(copy):
    description = json.loads((copy / "model.json").read_text())
    (copy / "model.json").write_text(json.dumps(description | {"format": 99}))
    with pytest.raises(flowuq.FlowUQError, match="format 99"):
        flowuq.load(copy)


@pytest.mark.parametrize("name", ["this:s", "pathlib:Path", "flowuq.files.atomic:Path"])
def test_a_model_file_cannot_name_code_to_run(tmp_path, name):
    storage.save(tmp_path / "model", {})
    tree = {"class": name, "fields": {}}
    description = {"format": 1, "checksum": storage._checksum(tree, {}), "model": tree}
    (tmp_path / "model/model.json").write_text(json.dumps(description))
    with pytest.raises(flowuq.FlowUQError, match=r"does not import|not a class that can be stored"):
        flowuq.load(tmp_path / "model")
    assert "this" not in sys.modules


def test_saving_replaces_only_a_model(copy, tmp_path):
    model = flowuq.load(copy)
    model.save(copy)
    assert flowuq.load(copy).sensor_names == model.sensor_names
    with pytest.raises(flowuq.FlowUQError, match="not a saved model"):
        model.save(tmp_path)
