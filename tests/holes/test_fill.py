"""`flowuq fill` on records whose hidden values are known."""

import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter

import flowuq
from flowuq.commands.cli import main
from flowuq.holes.conditioning import condition


def smooth_noise(shape, widths, seed=0):
    noise = gaussian_filter(np.random.default_rng(seed).standard_normal(shape), widths, mode="wrap")
    return noise / noise.std()


def blobs(shape, share=0.3, seed=1):
    noise = smooth_noise(shape, (0,) + (1.5,) * (len(shape) - 1), seed)
    return noise > np.quantile(noise, 1 - share)


def on_grid(values):
    dims = ("time", *"zyx"[4 - values.ndim :])
    coords = {dim: np.arange(float(size)) for dim, size in zip(dims, values.shape, strict=True)}
    return xr.DataArray(values, coords, name="u", attrs={"units": "m/s"})


def scores(filled, truth, holes):
    """The rms error, and the share of the truth within the band."""
    mean, lower, upper = (filled[name].values[holes] for name in ("mean", "lower", "upper"))
    return np.sqrt(np.mean((mean - truth[holes]) ** 2)), np.mean(
        (lower <= truth[holes]) & (truth[holes] <= upper)
    )


@pytest.mark.parametrize("leave_out", [False, True])
def test_conditioning_is_the_dense_gaussians(leave_out):
    generator = np.random.default_rng(0)
    samples = generator.standard_normal((40, 9)) @ generator.standard_normal((9, 9))
    windows = np.where(generator.random((40, 9)) < 0.4, np.nan, generator.normal(size=(40, 9)))
    windows[0] = np.nan
    found = condition(
        np.linalg.inv(samples.T @ samples), windows, 4, samples if leave_out else None
    )
    for row, window in enumerate(windows):
        kept = np.delete(samples, row, 0) if leave_out else samples
        covariance, seen = kept.T @ kept, np.isfinite(window)
        gain = np.linalg.solve(covariance[seen][:, seen], covariance[seen]).T
        np.testing.assert_allclose(found.mean[row], (gain @ window[seen])[-4:], atol=1e-8)
        left = np.diag(covariance - gain @ covariance[seen])
        np.testing.assert_allclose(found.variance[row], left[-4:], atol=1e-8)


def test_a_convected_field_is_filled_with_bands_that_hold():
    # The pattern moves three cells a step, so interpolation in time would be of no use.
    pattern = smooth_noise((8, 1300), 1.5)
    truth = np.stack([pattern[:, 3 * step : 3 * step + 12] for step in range(400)])
    truth = 1e4 + truth + 0.05 * np.random.default_rng(2).standard_normal(truth.shape)
    truth[:, 3, 4] = np.nan
    holes = blobs(truth.shape) & np.isfinite(truth)
    filled = flowuq.fill(on_grid(np.where(holes, np.nan, truth)))
    error, coverage = scores(filled, truth, holes)
    assert error < 0.2
    assert 0.93 < coverage < 0.97
    for name in "mean", "lower", "upper":
        np.testing.assert_array_equal(filled[name].values[~holes], truth[~holes])
    np.testing.assert_array_equal(filled["std"] > 0, holes)


def test_a_few_patterns_under_noise_are_filled_from_the_whole_frame():
    generator = np.random.default_rng(0)
    truth = generator.standard_normal((60, 20)) @ smooth_noise((20, 600), (0, 6)) / 20**0.5
    truth += 0.05 * generator.standard_normal(truth.shape)
    holes = smooth_noise(truth.shape, (0, 15), 1) > 0.8
    error, coverage = scores(flowuq.fill(on_grid(np.where(holes, np.nan, truth))), truth, holes)
    assert error < 3 * 0.05
    assert 0.92 < coverage < 0.99


@pytest.mark.parametrize("shape", [(150, 40), (60, 5, 5, 6), (20, 10, 10)])
def test_lines_volumes_and_short_records(shape):
    truth, holes = smooth_noise(shape, 2), blobs(shape)
    holes &= ~holes.all(0)
    error, coverage = scores(flowuq.fill(on_grid(np.where(holes, np.nan, truth))), truth, holes)
    assert error < 0.2
    assert 0.87 < coverage < 0.99


def test_the_bands_of_tiny_records_allow_for_how_little_tested_them():
    for seed in range(5):
        truth, holes = smooth_noise((14, 38), 2, seed)[:6, :30], blobs((6, 30), seed=100 + seed)
        holes &= ~holes.all(0)
        filled = flowuq.fill(on_grid(np.where(holes, np.nan, truth)))
        error, coverage = scores(filled, truth, holes)
        assert coverage > 0.9
        assert filled["std"].values[holes].mean() < 3 * error


def test_a_declared_code_is_a_hole_and_a_mask_is_no_code():
    truth, holes = smooth_noise((20, 12), 2), blobs((20, 12), 0.1)
    coded = on_grid(np.where(holes, 0.25, truth))
    filled = flowuq.fill(coded, missing=0.25)
    np.testing.assert_array_equal(filled["std"] > 0, holes)
    assert scores(filled, truth, holes)[0] < 0.2
    for wrong in holes, True, "gaps":
        with pytest.raises(flowuq.FlowUQError, match="the number that stands for a missing"):
            flowuq.fill(coded, missing=wrong)


def test_one_variable_fills_another_on_a_mesh():
    generator = np.random.default_rng(0)
    u = generator.standard_normal((200, 20))
    holes = generator.random(u.shape) < 0.2
    data = xr.Dataset(
        {"u": (("time", "node"), np.where(holes, np.nan, u)), "v": (("time", "node"), 1e3 * u)},
        {"time": np.arange(200)} | {axis: ("node", generator.random(20)) for axis in "xy"},
    )
    assert scores(flowuq.fill(data).sel(variable="u"), u, holes)[0] < 0.2


def test_missing_frames_come_from_their_own_neighbours_in_time():
    # Row 30 follows a long pause, and so is no neighbour of row 29.
    time = np.r_[0:30, 200:260]
    truth, holes = smooth_noise((260, 30), 2)[time], np.zeros((90, 30), dtype=bool)
    holes[[10, 29, 50]] = True
    filled = flowuq.fill(on_grid(np.where(holes, np.nan, truth)).assign_coords(time=time))
    errors = np.sqrt(((filled["mean"] - truth) ** 2).mean("x"))
    assert errors[[10, 50]].max() < 0.1
    assert errors[29] < 0.5
    assert filled["std"][29].mean() > 2 * filled["std"][10].mean()


def test_a_field_at_rest_on_zero_stays_above_it():
    truth = smooth_noise((60, 30), 2).clip(min=0)
    truth[:, :3], truth[7, 1] = 0, 2
    filled = flowuq.fill(on_grid(np.where(blobs(truth.shape), np.nan, truth)))
    assert filled["lower"].min() == 0
    assert filled["upper"].max() < 2 * truth.max()


@pytest.mark.parametrize("values", [np.full((12, 5), 3.0), smooth_noise((12, 5), 1)])
def test_a_constant_or_a_whole_record_comes_back(values):
    given = values.copy()
    given[4, 2] = np.nan if values.std() == 0 else given[4, 2]
    np.testing.assert_array_equal(flowuq.fill(on_grid(given))["mean"], values)


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    truth, holes = smooth_noise((30, 5, 6), 2).astype("float32"), blobs((30, 5, 6))
    on_grid(np.where(holes, -9999, truth)).to_netcdf("piv.nc")
    main(["fill", "piv.nc", "-o", "filled.nc"])
    assert f"Filled {holes.sum()} of 900" in capsys.readouterr().out
    with xr.open_dataset("filled.nc") as filled:
        assert filled["mean"].attrs["units"] == "m/s"
        assert scores(filled, truth, holes)[0] < 0.2
    with pytest.raises(SystemExit, match="one of the inputs"):
        main(["fill", "piv.nc", "-o", "piv.nc"])
    on_grid(truth[:1]).to_netcdf("one.nc")
    with pytest.raises(SystemExit, match="one snapshot"):
        main(["fill", "one.nc", "-o", "filled.nc"])
