import shlex

import numpy as np
import pytest
import xarray as xr

from flowuq.commands.cli import main
from flowuq.experiment import config


def inspect(capsys, *arguments):
    main(["inspect", *map(str, arguments)])
    return capsys.readouterr().out


def load_as_printed(report):
    program, command, *overrides = shlex.split(report.splitlines()[-1])
    assert (program, command) == ("flowuq", "train")
    return config.build(config.compose(overrides)[0]["dataset"], "dataset").load()


def test_it_describes_the_data_and_prints_a_command_that_works(tmp_path, capsys):
    """Two orthogonal standing waves with amplitudes 2 and 1 hold 80% and 20% of the variance."""
    t, x = np.arange(20)[:, None] / 20, np.arange(16) / 16
    wave = 2 * np.sin(2 * np.pi * t) * np.sin(2 * np.pi * x) + np.cos(2 * np.pi * t) * np.cos(
        2 * np.pi * x
    )
    wave = np.c_[wave, np.full(20, np.nan)]
    fields = {"wave height": (("t", "x"), wave, {"units": "m"}), "still": (("t", "x"), 0 * wave)}
    path = tmp_path / "tank [2], été" / "it's.nc"
    path.parent.mkdir()
    xr.Dataset(fields, {"t": t[:, 0]}).to_netcdf(path)

    report = inspect(capsys, path)
    assert "20 snapshots from 0 to 0.95, 0.05 apart" in report
    assert "wave height, from -2 to 2 m" in report
    assert "16 of 17 points are valid" in report
    assert "variance   80.0%  100.0%" in report
    assert "does not vary" in report
    assert load_as_printed(report).layout.variables == ("wave height",)
    both = inspect(capsys, path, "--variable", "still,wave height")
    assert load_as_printed(both).layout.variables == ("still", "wave height")


def test_it_asks_for_the_time_axis_in_its_own_terms(tmp_path, capsys):
    np.save(path := tmp_path / "u.npy", np.random.default_rng(0).random((30, 12)))
    with pytest.raises(SystemExit, match="--time-dim 0 or --time-dim 1"):
        inspect(capsys, path)
    assert load_as_printed(inspect(capsys, path, "--time-dim", 0)).values.shape == (30, 12)


def test_data_too_short_to_train_on(reference_data, capsys):
    report = inspect(capsys, reference_data / "buildings")
    assert "4 snapshots" in report
    assert "7,219 points" in report
    assert "Training needs 10 snapshots" in report
