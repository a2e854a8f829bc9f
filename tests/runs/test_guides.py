"""Each guide runs as it is written, prints what it shows, and gets its job done."""

import io
import json
import re
import runpy
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest
import xarray as xr

from flowuq.commands.cli import main

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "docs/scripts/guides.py"))
BRIEF = ["trainer.max_epochs=2", "logger=none"]
BRIEF += [f"process.without_sensors.{key}" for key in ("regions=[4]", "trial_blocks=1", "rank=80")]
# Whether a few values look strange can turn on round-off in the training.
BY_CHANCE = re.compile("outside the training data|grossly unlike|first outlier|show noise")


def briefly(words):
    """Training is cut short and logs nothing. A sweep only checks its jobs."""
    if words[0] == "sweep":
        with redirect_stdout(io.StringIO()) as listed, redirect_stderr(listed):
            main([*words, "--dry-run"])
        assert listed.getvalue().count("model.net.width") == 6
    else:
        main(words + BRIEF * (words[0] == "train"))


def messages(page):
    """The lines of a page's output, whatever their numbers are."""
    output = "".join(re.findall(r"```text\n(.*?)```", page, re.S))
    return {" ".join(re.sub(r"-?\d[\d.,e-]*", "0", line).split()) for line in output.splitlines()}


@pytest.fixture
def follow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "mine", raising=False)  # other tests use that name too

    def follow(name):
        page, names = SCRIPT["GUIDES"][name].read_text(encoding="utf-8"), {}
        new = messages(SCRIPT["followed"](page, names, briefly)) - messages(page)
        assert all(map(BY_CHANCE.search, new)), f"Run python docs/scripts/guides.py {name}"
        return names

    return follow


def relative_error(result, truth):
    mean, truth = xr.load_dataset(result)["mean"].squeeze(), xr.load_dataarray(truth).squeeze()
    return float((mean.to_numpy() - truth).std() / truth.std())


def test_the_first_model_reaches_the_noise(follow):
    follow("first-model")
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert metrics["rmse"] == pytest.approx(0.01, rel=0.2)
    assert metrics["coverage_95"] == pytest.approx(0.95, abs=0.03)
    assert Path("field.png").exists()


def test_probes_give_the_flow_between_frames(follow):
    follow("piv")
    assert relative_error("field.nc", "true_flow.nc") < 0.4


def test_ships_tell_more_than_the_calendar(follow):
    names = follow("ocean")
    assert names["rmse"] < 0.8 * json.loads(Path("run/metrics.json").read_text())["val_rmse"]
    assert names["coverage"] > 0.8


def test_holes_are_filled(follow):
    names = follow("holes")
    assert names["rmse"] < 0.2 * names["truth"].std()
    assert names["coverage"] == pytest.approx(0.95, abs=0.03)


def test_the_study_predicts_a_new_bore(follow):
    follow("parameter-study")
    assert relative_error("field.nc", "true_depth.nc") < 0.15


def test_the_airfoil_learns_the_tunnels_bias(follow):
    names = follow("airfoil")
    ratio = names["adapted"][["cl", "cd"]].iloc[0] / names["clean"][["cl", "cd"]].iloc[0]
    assert ratio.to_numpy() == pytest.approx([0.94, 1.1], abs=0.04)


def test_a_network_of_ones_own_learns(follow):
    follow("own-network")
    assert json.loads(Path("run/metrics.json").read_text())["rel_l2_fluct"] < 0.9
