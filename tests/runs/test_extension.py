"""The example adds a dataset, a model and a theory without touching the package."""

import json
import sys

import pytest
import xarray as xr

from flowuq.commands.cli import main


@pytest.mark.parametrize(
    "model", ["model=nearest", "model=pgml model.theory=burgers.Energy model.epochs=5"]
)
def test_outside_classes_train_and_predict(request, tmp_path, monkeypatch, model):
    examples, run = request.config.rootpath / "examples", tmp_path / "run"
    monkeypatch.syspath_prepend(examples)
    settings = ["dataset=burgers", "sensors.history=0", "logger=none", f"out={run}", *model.split()]
    main(["train", "--config-dir", str(examples / "conf"), *settings])
    assert json.loads((run / "metrics.json").read_text())["rel_l2_fluct"] < 0.15

    monkeypatch.delitem(sys.modules, "burgers")
    predict = ["predict", str(run), str(run / "readings.csv"), "-o", str(tmp_path / "field.nc")]
    with pytest.raises(SystemExit, match="--import burgers"):
        main(predict)
    main([*predict, "--import", "burgers"])
    found, saved = (
        xr.load_dataset(path) for path in (tmp_path / "field.nc", run / "predictions.nc")
    )
    xr.testing.assert_allclose(found["mean"], saved["mean"])
