"""`model=conv`, on a random pattern that drifts one cell a step and slowly forgets its shape."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter

import flowuq
from flowuq import FlowUQError
from flowuq.datamodules.symmetries import Move, Symmetries
from flowuq.experiment import config
from flowuq.models.conv.augmentation import Augmentation
from flowuq.models.conv.predictor import ConvPredictor
from flowuq.models.conv.torus import Seen, Torus

CELLS, MEMORY, ROWS = 32, 0.99, 700
SENSORS = pd.DataFrame({"name": [*"abcd"], "x": [1.0, 9, 18, 25]})
SMALL = [
    *(f"architecture.{key}=16" for key in ("width", "coarse_width", "generator_width")),
    *("architecture.coarse_blocks=1", "views=2", "learning_rate=0.02", "arithmetic=float32"),
]


def settings(epochs, steps, prefix="model"):
    return [f"{prefix}.{each}" for each in (*SMALL, f"epochs={epochs}", f"epoch_steps={steps}")]


def smooth_noise(shape, seed=0):
    white = np.random.default_rng(seed).standard_normal(shape)
    smooth = gaussian_filter(white, [0, *[1.5] * (len(shape) - 1)], mode="wrap")
    return smooth / smooth.std()


def drifting(rows, seed=0):
    still = lfilter(
        [(1 - MEMORY**2) ** 0.5], [1, -MEMORY], smooth_noise((rows + 300, CELLS), seed), 0
    )
    values = np.stack([np.roll(frame, step) for step, frame in enumerate(still[300:])])
    return xr.DataArray(5 + values, {"time": np.arange(rows * 1.0), "x": np.arange(CELLS * 1.0)})


def readings(field):
    return field.sel(x=SENSORS["x"].tolist()).to_pandas().set_axis(SENSORS["name"], axis=1)


def observed(field, count, seed=0):
    table = field.to_dataframe("value").reset_index()
    return table.groupby("time").sample(count, random_state=seed)


def rms(errors):
    return float(np.sqrt(np.square(errors).mean()))


def coverage(result, truth):
    return float(((result["lower"] <= truth) & (truth <= result["upper"])).mean())


@pytest.fixture(scope="module")
def model():
    return flowuq.fit(drifting(ROWS), SENSORS, model="conv", overrides=settings(3, 100))


@pytest.fixture(scope="module")
def truth():
    return drifting(120, seed=1)


@pytest.fixture(scope="module")
def result(model, truth):
    return model.predict(readings(truth))


def test_kriging_by_fft_is_the_gaussian_conditional_mean():
    rng, shape = np.random.default_rng(0), (4, 6)
    mixing = np.fft.fft2(rng.normal(size=(2, 3, *shape)))
    correlation = np.fft.ifft2(np.einsum("uk...,vk...->uv...", mixing, mixing.conj())).real / 72
    spread = rng.uniform(0.5, 2, 48)
    variable, row, column = np.unravel_index(np.arange(48), (2, *shape))
    apart = (row[:, None] - row) % 4, (column[:, None] - column) % 6
    covariance = correlation[variable[:, None], variable, *apart] * np.outer(spread, spread)
    places, weights = rng.choice(48, (5, 2), replace=False), rng.uniform(size=(5, 2))
    reads, values = np.zeros((5, 48)), rng.normal(size=5)
    np.put_along_axis(reads, places, weights, 1)
    gram = reads @ covariance @ reads.T + 0.1 * np.eye(5)

    spread, correlation, weights, misses = (
        torch.tensor(each).float() for each in (spread, correlation, weights, values)
    )
    torus = Torus(shape, (1, 1), torch.arange(48), spread, spread, spread, correlation, 0.0)
    seen = Seen(torch.tensor(places)[None], weights[None], misses[None], torch.full((1, 5), 0.1))
    expected = covariance @ reads.T @ np.linalg.solve(gram, values)
    np.testing.assert_allclose(torus.kriged(seen, misses[None, None])[0, 0], expected, atol=1e-4)


def test_augmentation_gives_every_image_of_a_snapshot_and_nothing_else():
    field = drifting(20)
    data = flowuq.datamodule(field, overrides=["sensors.count=2", "sensors.placement=random"])
    data.setup()
    snapshots = data.problem.snapshots
    mirror = Move(reflect={"x": 0}, negate=snapshots.layout.variables)
    symmetries = Symmetries(moves=(Move(shift={"x": 8}), mirror))
    problem = replace(data.problem, snapshots=replace(snapshots, symmetries=symmetries))
    augmentation, generator = Augmentation(problem), torch.Generator().manual_seed(0)
    first = field.values[0]
    images = [
        np.roll(each, k) for each in (first, -np.roll(first[::-1], 1)) for k in (0, 8, 16, 24)
    ]
    drawn = torch.cat([augmentation.draw(generator)(problem.targets[:1]) for _ in range(80)])
    drawn = problem.targets.frames.scaling.restored(drawn).numpy()
    matches = np.abs(drawn[:, None] - images).max(2) < 1e-4
    assert matches.any(1).all()
    assert matches.any(0).all()


def test_its_memory_beats_the_best_estimate_from_the_present_readings(result, truth):
    many = smooth_noise((20_000, CELLS))
    read = SENSORS["x"].astype(int)
    best = rms(many[:, read] @ np.linalg.lstsq(many[:, read], many)[0] - many)
    assert rms((result["mean"] - truth)[24:]) < 0.6 * best
    assert 0.9 < coverage(result, truth) < 0.99


def test_samples_have_the_power_of_the_truth_and_errors_that_last(model):
    truth = drifting(1000, seed=2)
    result = model.predict(readings(truth), samples=2)
    samples = result["samples"].transpose("time", "sample", "x")

    def power(fields):
        return np.square(np.abs(np.fft.rfft(fields)))[..., 1:9].reshape(-1, 4, 2).mean((0, 2))

    ratio = power(samples.values) / power(truth.values)
    assert (ratio > 1 / 1.5).all()
    assert (ratio < 1.5).all()
    scores = ((samples - result["mean"]) / result["std"]).values
    assert rms(scores) == pytest.approx(1, abs=0.2)
    assert (scores[1:] * scores[:-1]).mean() > 0.2
    assert (scores[..., 1:] * scores[..., :-1]).mean() > 0.5


def test_a_saved_model_streams_what_it_predicts(model, truth, result, tmp_path):
    model.save(tmp_path / "model")
    stream = flowuq.load(tmp_path / "model").stream()
    for step, row in enumerate(readings(truth)[:40].reset_index().to_dict("records")):
        found = stream(row)
        for name in ("mean", "std"):
            np.testing.assert_allclose(found[name], result[name][step], atol=1e-3)


def test_no_state_crosses_into_another_trajectory(model, truth, result):
    table = readings(truth)[:30].reset_index()
    both = pd.concat([table[:3].assign(a=9.0, trajectory=0), table.assign(trajectory=1)])
    np.testing.assert_allclose(model.predict(both)["mean"][3:], result["mean"][:30], atol=1e-3)


def test_a_dead_sensor_and_skipped_steps_widen_bands_that_still_hold(model, truth, result):
    poor = readings(truth).assign(b=np.nan).drop(index=[50.0, 51, 52])
    found = model.predict(poor)
    assert found["std"].sel(x=9).mean() > 1.5 * result["std"].sel(x=9).mean()
    assert 0.85 < coverage(found, truth) < 0.995


def test_observations_at_the_sensors_are_as_good_as_their_readings(model, truth, result):
    table = truth[:20].sel(x=SENSORS["x"].tolist()).to_dataframe("value").reset_index()
    found = model.predict(observations=table)
    np.testing.assert_allclose(found["mean"], result["mean"][:20], atol=0.02)


@pytest.mark.parametrize("count", [4, 30], ids=["taken by the network", "more than it takes"])
def test_observations_lower_the_error_and_a_gross_one_is_left_out(model, truth, result, count):
    table = observed(truth[:40], count)
    table.iloc[-1, -1] = 500
    found = model.predict(readings(truth[:40]), observations=table)
    assert rms(found["mean"] - truth) < 0.85 * rms((result["mean"] - truth)[:40])
    assert found.attrs["observations_left_out"] == 1


def test_without_fixed_sensors_it_learns_to_follow_moving_points(truth):
    # A short history limits readings, and must not make it forget the observations.
    moving = ["sensors.placement=moving", "sensors.history=8", *settings(2, 100)]
    model = flowuq.fit(drifting(ROWS), 4, model="conv", overrides=moving)
    found = model.predict(observations=observed(truth, 4))
    assert rms((found["mean"] - truth)[24:]) < 0.5
    assert 0.9 < coverage(found, truth) < 0.99


@pytest.mark.parametrize("shape", [(9, 14), (5, 8, 7)], ids=["2-D", "3-D"])
def test_masked_grids_of_two_variables_with_gaps(shape):
    dims = ("time", *"zyx"[-len(shape) :])
    values = smooth_noise((60, *shape))
    values[:, 0, :3] = np.nan
    values[7, 2] = np.nan
    u = xr.DataArray(
        values, {dim: np.arange(n * 1.0) for dim, n in zip(dims, values.shape, strict=True)}
    )
    data = xr.Dataset({"u": u, "v": 3 - 100 * u})
    overrides = ["sensors.placement=moving", *settings(1, 3)]
    model = flowuq.fit(data[{"time": slice(50)}], 40, model="conv", overrides=overrides)
    table = observed(u[50:].where(u[50:].notnull(), drop=True), 40).assign(variable="u")
    found = model.predict(observations=table)["mean"]
    assert (found.isnull() == u[50:].isnull()).all()
    assert rms(found.sel(variable="u") - u) < 0.5
    assert rms(found.sel(variable="v") - data["v"]) < 50


@pytest.mark.parametrize(
    ("field", "overrides"),
    [
        (drifting(10), []),
        (drifting(40).where(lambda field: field["time"] < 31), []),
        (drifting(40), ["trainer.fast_dev_run=true"]),
        (drifting(40), ["model.epochs=3", "+trainer.check_val_every_n_epoch=2"]),
        (drifting(100), ["model.epoch_steps=4", "+trainer.val_check_interval=1"]),
    ],
    ids=["ten snapshots", "ending in gaps", "one batch", "validated seldom", "validated often"],
)
def test_odd_records_and_schedules_give_the_linear_estimate(field, overrides):
    model = flowuq.fit(field, SENSORS, model="conv", overrides=[*settings(1, 2), *overrides])
    found = model.predict(readings(field[:5])).sel(x=SENSORS["x"].tolist())
    assert rms(found["mean"] - field) < 0.6  # the field's own spread is 1
    assert (found["std"] > 0).all()


def test_frames_that_are_all_gaps_do_not_pass_for_perfect_ones():
    field = drifting(200).copy(data=np.random.default_rng(0).standard_normal((200, CELLS)))
    field = field.where((field["time"] < 130) | (field["time"] % 3 == 0) | (field["time"] > 160))
    data = flowuq.datamodule(field, overrides=["sensors.count=4", "sensors.placement=random"])
    data.setup()
    conv = config.component("model", "conv", epochs=1, epoch_steps=1, arithmetic="float32")
    error, _ = conv.prepared(data.problem).run(conv, config.component("trainer"), "Training")
    # White noise can be known only at the 4 sensors.
    assert error == pytest.approx((1 - 4 / CELLS) ** 0.5, abs=0.15)


def test_with_no_room_for_observations_it_leaves_them_all_to_the_error_process(model, truth):
    full = replace(model, predictor=replace(model.predictor, capacity=0))
    table = observed(truth[:10], 4)
    table.iloc[-1, -1] = 500
    found = full.predict(readings(truth[:10]), observations=table)
    assert found.attrs["observations_left_out"] == 1


def test_a_spent_budget_ends_the_training():
    overrides = [*settings(10**6, 100), "model.seconds=1e-9"]
    model = flowuq.fit(drifting(60), SENSORS, model="conv", overrides=overrides)
    assert model.predict(readings(drifting(3)))["std"].min() > 0


@pytest.mark.parametrize(("memory", "wins"), [(True, True), (False, False)])
def test_auto_keeps_it_only_where_it_wins(memory, wins, capsys):
    """Sixty snapshots are too few to learn a map for each point. Without the drift they suffice."""
    field = drifting(60)
    if not memory:
        field = field.copy(data=smooth_noise((60, 2)) @ smooth_noise((2, CELLS)))
        field += 0.1 * smooth_noise((60, CELLS), 1)
    overrides = [
        *settings(1, 20, "model.conv"),
        *("model.network_floor=9", "model.trial.fewest_rows=10", "model.trial.linear_reach=99"),
        f"model.trial.rounds=[{{steps:{150 if wins else 10},learning_rate:0.02,reach:0.9}}]",
    ]
    model = flowuq.fit(field, SENSORS, overrides=overrides)
    assert isinstance(model.predictor, ConvPredictor) == wins
    assert ("trains on for about" if wins else "It ends there") in capsys.readouterr().err


@pytest.mark.parametrize(
    ("override", "message"),
    [("task=forecast", "as task=field does"), ("sensors.time_stamp=true", "no time stamp")],
)
def test_what_it_cannot_express_is_refused(override, message):
    with pytest.raises(FlowUQError, match=message):
        flowuq.fit(drifting(60), SENSORS, model="conv", overrides=[override])
