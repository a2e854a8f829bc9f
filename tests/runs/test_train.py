"""Whole runs, through the command."""

import shutil

import hydra
import numpy as np
import pytest
import torch
import xarray as xr

import flowuq
from flowuq.commands.cli import main
from flowuq.experiment import config, runner

MODELS = ["auto", "pnn", "mdn", "ensemble", "gp", "gappy_pod"]


@pytest.mark.parametrize("model", MODELS)
def test_metrics_describe_the_file_and_predict_reproduces_it(train, make_flow, tmp_path, model):
    flow = make_flow()
    run, metrics = train(tmp_path / "a b, [ü]", flow, f"model={model}", "trainer.max_epochs=4")
    moved = shutil.move(run, tmp_path / "moved")
    shutil.rmtree(run.parent)

    saved = xr.load_dataset(moved / "predictions.nc")
    xr.testing.assert_allclose(saved["truth"], flow[120:])
    assert saved["mean"].attrs["units"] == "m/s"
    error, fluctuation = saved["mean"] - flow[120:], flow[120:] - flow[:120].mean("time")
    inside = (saved["lower"] < flow[120:]) & (flow[120:] < saved["upper"])
    assert metrics["rel_l2_fluct"] == pytest.approx(
        float((error**2).sum() / (fluctuation**2).sum()) ** 0.5
    )
    assert metrics["coverage_95"] == pytest.approx(float(inside.sum() / error.count()), abs=1e-3)
    assert metrics["rel_l2_fluct"] < 0.9
    assert 0.88 < metrics["coverage_95"] < (0.998 if model == "gappy_pod" else 0.99)

    main(["predict", str(moved), str(moved / "readings.csv"), "-o", str(tmp_path / "field.nc")])
    xr.testing.assert_allclose(xr.load_dataset(tmp_path / "field.nc"), saved.drop_vars("truth"))


def test_neither_test_data_nor_chance_changes_the_model(train, make_flow, tmp_path):
    flow, other = make_flow(), make_flow()
    other[120:] = 3 * make_flow(seed=1)[120:]
    settings = [
        "model=auto",
        "trainer.max_epochs=2",
        "noise.level=0.1",
        "sensors.file=null",
        "sensors.count=3",
    ]
    cases = {"first": (flow, 0), "other test data": (other, 0), "other seed": (flow, 1)}
    first, same, different = (
        (
            train(tmp_path / name, data, *settings, f"seed={seed}")[0] / "model/tensors.safetensors"
        ).read_bytes()
        for name, (data, seed) in cases.items()
    )
    assert first == same
    assert first != different


def test_probe_and_coefficients(train, make_flow, tmp_path):
    flow = make_flow(roughness=0)
    run, _ = train(tmp_path / "probe", flow, "task=probe", "sensors.probe={x:5.2,y:0.75}")
    truth = flow[120:].sel(x=5.2, y=0.75, method="nearest")
    np.testing.assert_allclose(
        xr.load_dataset(run / "predictions.nc")["mean"][:, 0], truth, atol=1e-3
    )

    run, metrics = train(tmp_path / "modes", flow, "task=coefficients", "task.modes=2")
    fluctuation = (flow - flow[:120].mean("time")).fillna(0).values.reshape(160, -1)
    exact = fluctuation[120:] @ np.linalg.svd(fluctuation[:120])[2][:2].T
    found = xr.load_dataset(run / "predictions.nc")["coefficient_mean"]
    np.testing.assert_allclose(np.abs(found), np.abs(exact), atol=1e-2)
    assert metrics["coefficient_rel_l2"] < 1e-3


def test_a_forecast_looks_ahead_and_trains_on_no_test_frame(train, make_flow, tmp_path):
    flow = make_flow(roughness=0)
    run, _ = train(tmp_path / "a", flow, "task=forecast", "task.horizon=5")
    field = xr.load_dataset(run / "predictions.nc")
    np.testing.assert_allclose(field["mean"].sel(lead=5), flow[125:], atol=1e-3)

    flow[120:] += 1
    other, _ = train(tmp_path / "b", flow, "task=forecast", "task.horizon=5")
    assert (
        len({(folder / "model/tensors.safetensors").read_bytes() for folder in (run, other)}) == 1
    )


def test_noise_levels_mean_what_they_say(train, make_flow, read_at, sensor_table, tmp_path):
    flow = make_flow(800, roughness=0)
    rms = float(((flow[:200] - flow[:200].mean("time")) ** 2).mean() ** 0.5)
    for scale, unit in {"rms": rms, "max": float(flow[:200].max()), "absolute": 1}.items():
        noise = [f"noise.scale={scale}", "noise.test_level=0.1", "noise.kind=uniform"]
        run, _ = train(tmp_path / scale, flow, "split.test=600", "model=gappy_pod", *noise)
        added = np.loadtxt(run / "readings.csv", delimiter=",", skiprows=1)[:, 1:] - read_at(
            flow[200:], sensor_table
        )
        assert added.to_numpy().std() == pytest.approx(0.1 * unit, rel=0.05)
        assert added.to_numpy().max() == pytest.approx(0.1 * unit * 3**0.5, rel=0.02)


def test_a_run_is_never_replaced_unasked(train, make_flow, tmp_path):
    run, metrics = train(tmp_path, make_flow(), "split.test=0")
    assert "rmse" not in metrics
    with pytest.raises(SystemExit, match="already holds a run"):
        train(tmp_path, make_flow())
    with pytest.raises(SystemExit, match="at least 10"):
        train(tmp_path, make_flow(), "overwrite=true", "split.test=155")
    with pytest.raises(SystemExit, match="part of a run"):
        main(["predict", str(run), str(tmp_path / "sensors.csv"), "-o", str(run / "metrics.json")])
    assert not (run / "predictions.nc").exists()
    assert "rmse" in train(tmp_path, make_flow(), "overwrite=true")[1]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["flow.nc", "run", "sensors.csv"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("sensors.cuont=3", "Did you mean sensors.count"),
        ("model=pmn", "Choose from .*pnn"),
        ("noise.level=-1", "noise.level is -1"),
        ("noise.kind=pink", "gaussian"),
        ("seed=abc", "seed is 'abc'"),
        ("seed=1,2", "sweep"),
        ("+model.depth=3", "no setting model.depth"),
        ("split.test=500", "160 snapshots"),
        ("task=trajectory", "needs several runs"),
        ("dataset.path=nowhere.nc", "nowhere.nc"),
    ],
)
def test_bad_settings_get_one_message(train, make_flow, tmp_path, override, message):
    with pytest.raises(SystemExit, match=message):
        train(tmp_path, make_flow(), override)
    assert not (tmp_path / "run").exists()


def test_every_experiment_is_valid(request):
    names = [
        path.stem for path in (request.config.rootpath / "conf/experiment").glob("paper_*.yaml")
    ]
    assert len(names) >= 12
    for name in names:
        assert not runner.experiment_of(config.compose([f"experiment={name}"])[0]).calibrate


def test_sea_temperature_is_covered_past_its_training_period(reference_data, tmp_path):
    folder = reference_data / "sst"
    files = [
        f"dataset.path={folder}/ersst_v3b_monthly_1960-2016.nc",
        f"sensors.file={folder}/sensors.csv",
    ]
    settings = [
        "dataset=file",
        *files,
        "split.test=204",
        "model=gp",
        "logger=none",
        f"out={tmp_path}",
    ]
    _, metrics = runner.train(*config.compose(settings))
    assert metrics["rel_l2_fluct"] < 0.255  # PySHRED's best on these sensors
    assert 0.93 < metrics["coverage_95"] < 0.97


def test_readings_of_several_trajectories_keep_their_histories_apart(train, make_flow, tmp_path):
    runs = xr.concat([make_flow(30, seed=seed) for seed in range(8)], "run")
    run, _ = train(tmp_path, runs, "dataset.trajectories=run", "split.test=2")
    main(["predict", str(run), str(run / "readings.csv"), "-o", str(tmp_path / "field.nc")])
    field = xr.load_dataset(tmp_path / "field.nc")
    xr.testing.assert_allclose(field, xr.load_dataset(run / "predictions.nc").drop_vars("truth"))
    assert field["std"][30].mean() > 1.2 * field["std"][29].mean()


def test_history_and_forecasts_do_not_reach_across_skipped_steps(train, make_flow, tmp_path):
    flow = make_flow(200, roughness=0).drop_isel(time=[*range(50, 57), *range(180, 183)])
    _, metrics = train(tmp_path, flow, "task=forecast", "task.horizon=3")
    assert metrics["rel_l2_fluct"] < 1e-3


def test_the_api_works_inside_another_hydra_program(make_flow, tmp_path):
    (tmp_path / "theirs.yaml").write_text("count: 2")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert len(flowuq.place_sensors(make_flow(30), 2)) == 2
        assert hydra.compose("theirs").count == 2


def test_the_number_of_threads_does_not_change_a_small_network(make_flow):
    flow, before, weights = (
        make_flow().interp(x=np.linspace(0, 6, 800)),
        torch.get_num_threads(),
        [],
    )
    for threads in (1, 2):
        torch.set_num_threads(threads)
        model = flowuq.fit(
            flow, 10, model="mdn", overrides=["model.epochs=2", "sensors.placement=random"]
        )
        weights.append(model.predictor.layers.weights[0])
    torch.set_num_threads(before)
    assert torch.equal(*weights)
