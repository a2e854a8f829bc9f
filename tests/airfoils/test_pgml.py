import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import flowuq
from flowuq.datamodules.sources.airfoil_polars import PAPER_TABLE
from flowuq.experiment import config, runner
from flowuq.experiment.protocol import train_and_score
from flowuq.solvers.airfoil.naca import naca_coordinates

BRIEF = ["model.epochs=1", "model.epoch_steps=5", "model.members=5"]


def train(out, *overrides):
    settings, labels = config.compose(["trainer.accelerator=cpu", *overrides])
    return train_and_score(runner.experiment_of(settings), config.as_yaml(settings), out, labels)


@pytest.fixture(scope="module")
def small_table(tmp_path_factory):
    path = tmp_path_factory.mktemp("polars") / "polars.csv"
    table = pd.read_csv(PAPER_TABLE).query("re == 3e6").drop(columns="cm")
    table[table["airfoil"].isin(table["airfoil"].unique()[1::12])].to_csv(path, index=False)
    return ["dataset=airfoil_polars", f"dataset.path={path}"]


def test_a_short_training_predicts_the_papers_test_airfoils(tmp_path):
    out = tmp_path / "run"
    short = ["model.epochs=8", "model.members=5", "logger=none", f"out={out}"]
    _, metrics = runner.train(*config.compose(["dataset=airfoil_polars", *short]))
    assert metrics["rmse_cl_naca23012_within_10"] < 0.015
    assert metrics["rmse_cl_naca23024_within_10"] < 0.03
    assert metrics["coverage_95_cl_naca23012"] >= 0.9
    assert metrics["coverage_95_cl_naca23024"] >= 0.9
    assert "cl of test airfoils" in (out / "report.html").read_text(encoding="utf-8")

    predictions = xr.load_dataset(out / "predictions.nc").isel(variable=0, point=0)
    thick = predictions["airfoil"] == "naca23024"
    np.testing.assert_array_equal(predictions["outside_training"], thick)
    polar = flowuq.polar(naca_coordinates("23024"), 3e6, predictions["alpha"][thick], run=out)
    # Given as coordinates, the section is scaled to unit chord, which its nose exceeds a little.
    np.testing.assert_allclose(polar["cl"], predictions["mean"][thick], rtol=1e-4, atol=1e-4)


def test_no_airfoil_is_in_two_blocks_or_in_training_and_test():
    experiment = runner.experiment_of(config.compose(["dataset=airfoil_polars"])[0])
    training, _ = experiment.split(experiment.dataset.load())
    problem = experiment.pose(training, experiment.place(training))
    blocks = pd.Series(problem.blocks).groupby(problem.examples.labels["airfoil"]).nunique()
    assert blocks.tolist() == [1] * 168
    assert not {"naca23012", "naca23024"} & set(blocks.index)


@pytest.mark.parametrize(("name", "joined"), [("paper_ml", 22), ("paper_pgml", 24)])
def test_the_papers_networks_have_its_layers(tmp_path, small_table, name, joined):
    train(tmp_path / "run", f"experiment={name}", small_table[1], *BRIEF[:2])
    weights = flowuq.load(tmp_path / "run").predictor.layers.weights
    assert [tuple(each.shape) for each in weights[:4]] == [
        (30, inputs, 20) for inputs in (402, 20, joined, 20)
    ]
    assert "cd" not in flowuq.polar("2412", 3e6, 0, run=tmp_path / "run")


def test_the_manuals_own_theory_trains_and_loads_only_when_imported(
    tmp_path, small_table, monkeypatch
):
    manual = (Path(__file__).parents[2] / "docs/airfoils.md").read_text(encoding="utf-8")
    (tmp_path / "thin.py").write_text(re.search(r"# thin.py\n(.*?)```", manual, re.DOTALL)[1])
    monkeypatch.syspath_prepend(tmp_path)
    out = tmp_path / "run"
    train(out, *small_table, *BRIEF, "model.theory=thin.ThinAirfoil", "model.inject_at=1")
    assert flowuq.load(out).predictor.layers.weights[1].shape[1] == 64 + 3
    theory = sys.modules.pop("thin").ThinAirfoil(("cl",))
    outline = naca_coordinates("2412")
    # Thin-airfoil theory puts this section's zero lift at −2.077°.
    assert theory.features(outline, np.array([-2.077]), 1e6) == pytest.approx(0, abs=0.005)
    with pytest.raises(flowuq.FlowUQError, match="--import thin"):
        flowuq.polar("2412", 3e6, 0, run=out)


def test_a_model_with_no_theory_runs_on_polars_too(tmp_path, small_table):
    metrics = train(tmp_path / "run", *small_table, "model=ensemble", "model.epochs=8")
    assert metrics["rel_l2_fluct_cl"] < 0.5
    assert np.diff(flowuq.polar("2412", 3e6, [0, 8], run=tmp_path / "run")["cl"]) > 0.3


def test_gappy_pod_guides_a_field(tmp_path):
    time, x = np.arange(240)[:, None] * 0.37, np.linspace(0, 6, 40)
    wave = np.sin(x - time) + 0.3 * np.sin(2 * (x - time))
    xr.DataArray(wave, {"time": time[:, 0], "x": x}, name="u").to_netcdf(tmp_path / "wave.nc")
    data = ["dataset=file", f"dataset.path={tmp_path / 'wave.nc'}", "sensors.count=3"]
    metrics = train(tmp_path / "run", *data, "model=pgml", "model.epochs=6", "model.members=5")
    gappy = train(tmp_path / "gappy", *data, "model=gappy_pod")
    assert metrics["rel_l2_fluct"] < 0.3 * gappy["rel_l2_fluct"]
    with pytest.raises(flowuq.FlowUQError, match="not a model of airfoils"):
        flowuq.polar("2412", 3e6, 0, run=tmp_path / "run")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.theory=nowhere.Theory", "does not import"),
        ("model.theory=math.sqrt", "subclass"),
        ("model.theory=flowuq.models.pgml.gappy.GappyEstimate", "needs sensors"),
        ("model.inject_at=4", "3 hidden layers"),
        ("split.test=13", "at least 3"),
        ("task.coefficients=[cm]", "have cl, cd"),
        ("task=field", "task=polar"),
    ],
)
def test_impossible_settings_are_refused(tmp_path, small_table, override, message):
    with pytest.raises(flowuq.FlowUQError, match=message):
        train(tmp_path / "run", *small_table, override)
