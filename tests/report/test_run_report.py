import html
import json
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

from flowuq import report
from flowuq.datamodules.tasks import Field
from flowuq.experiment import config, runner
from flowuq.report import predictions

X, Y = np.linspace(0, 4, 12), np.linspace(0, 1, 5)
MOVING = ["u at", "u over"]
SCORES = ["Calibration", "Coverage by time", "Error by time"]


@pytest.fixture(autouse=True)
def nothing_failed(capfd):
    """Reports swallow their failures, so a test has to look for them."""
    yield
    assert "failed" not in capfd.readouterr().err


@pytest.fixture(scope="module")
def field_run(train, wave, tmp_path_factory):
    return train(tmp_path_factory.mktemp("field"), wave(y=Y, x=X))


def page(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


def assert_figures(folder, beginnings):
    captions = [html.unescape(each) for each in re.findall("<figcaption>(.*?)<", page(folder))]
    assert len(captions) == len(beginnings), captions
    assert all(map(str.startswith, captions, beginnings)), captions


def test_the_report_is_one_file_with_the_scores_baselines_regions_and_choices(field_run):
    assert_figures(field_run, ["u at time", "u over time", "Traces", *SCORES])
    text = page(field_run)
    assert all(link.startswith("data:") for link in re.findall('(?:src|href)="(.*?)"', text))
    details = json.loads((field_run / "details.json").read_text())
    for name, value in json.loads((field_run / "metrics.json").read_text()).items():
        assert f"<td>{name}</td><td>{value:.4g}</td>" in text
    for name in ("training mean", "one-step linear estimate", "gappy POD"):
        assert f"<td>{name}</td><td>{details['baselines'][name]['rel_l2_fluct']:.4g}</td>" in text
    for name, scores in details["by_region"].items():
        assert f"<td>{name}</td><td>{scores['coverage_95']:.4g}</td>" in text
    assert f"<td>rank</td><td>{details['choices']['rank']}</td>" in text


def test_traces_are_the_files_values_where_the_band_is_widest(field_run, monkeypatch):
    drawn = []
    monkeypatch.setattr(predictions, "traces", lambda shown: drawn.extend(shown) or Figure())
    report.draw_run(field_run, config.component("task", "field"))
    file = xr.load_dataset(field_run / "predictions.nc")
    errors = ((file["mean"] - file.truth) ** 2).mean(["x", "y"])
    typical = file.sortby(errors).isel(time=file.sizes["time"] // 2, drop=True)
    widest = file.isel(typical["std"].argmax(["x", "y"]))
    for name in ("truth", "mean", "lower", "upper"):
        assert np.array_equal(drawn[0].values[name], widest[name])


@pytest.mark.parametrize(
    ("overrides", "figures"),
    [
        ("task=probe model=pnn model.epochs=2", ["Traces", *SCORES, "Learning curve"]),
        ("task=coefficients task.modes=2", [*MOVING, "Traces", "The leading POD", *SCORES]),
        (
            "task=forecast task.modes=2 task.horizon=3",
            [*MOVING, "Traces", "The leading POD", *SCORES, "Coverage by lead", "Error by lead"],
        ),
        ("task=forecast task.modes=null task.horizon=1", [*MOVING, "Traces", *SCORES]),
        ("split.test=1", ["u at", "Traces", *SCORES]),
        ("split.test=0", []),
    ],
)
def test_each_task_gets_its_figures(train, wave, tmp_path, overrides, figures):
    assert_figures(train(tmp_path, wave(x=X), *overrides.split()), figures)


@pytest.mark.parametrize(
    ("task", "figures"),
    [
        ("trajectory", ["Coverage by trajectory", "Error by trajectory", *SCORES[1:]]),
        ("field", ["Coverage by test row", "Error by test row"]),
    ],
)
def test_several_trajectories(train, wave, tmp_path, task, figures):
    sizes = np.linspace(1, 2, 12)
    pd.DataFrame({"size": sizes}).to_csv(tmp_path / "sizes.csv", index=False)
    data = wave(6, x=X) * xr.DataArray(sizes, dims="run")
    overrides = ["dataset.trajectories=run", f"dataset.parameters={tmp_path / 'sizes.csv'}"]
    folder = train(tmp_path, data, f"task={task}", *overrides)
    assert_figures(folder, [*MOVING, "Traces", "Calibration", *figures])


def test_a_volume_with_dates_and_gaps(train, wave, tmp_path):
    data = wave(z=Y, y=Y, x=X).assign_coords(time=pd.date_range("2001-01-01", periods=60))
    data["u"] = data.u.where(data.x > 0.5).where(data.u < 1.03)
    plane = "u at time = 2001-02-"
    assert_figures(train(tmp_path, data), [plane, "u over", plane, plane, "Traces", *SCORES])


def test_users_names_stay_text(train, wave, tmp_path, recwarn):
    name = "p$\\<b>_^$ 圧力"
    data = wave(x=("point", np.tile(X, 5)), y=("point", np.repeat(Y, 12) + np.tile(X, 5) / 40))
    data[name] = (101325 + 5 * data.u).assign_attrs(units="$<i>^_$")
    (tmp_path / "sensors.csv").write_text("name,x,y\n<script>,0,0\n=1+1,4,1.1\n")
    variables = f"dataset.variable=[u,{config.quoted(name)}]"
    folder = train(tmp_path, data, variables, f"sensors.file={tmp_path / 'sensors.csv'}")
    assert_figures(folder, [*MOVING, f"{name} at", f"{name} over", "Traces", *SCORES])
    assert not re.search("<script><|<i>|<b>_", page(folder))
    assert "<td>=1+1</td>" in page(folder)
    assert not [each for each in recwarn if "Glyph" in str(each.message)]


def test_a_tasks_own_figures_replace_the_maps(field_run):
    @dataclass(frozen=True)
    class Illustrated(Field):
        def figures(self, folder):
            return {folder.name: Figure()}

    titles = [each.title for each in report.draw_run(field_run, Illustrated(None, False))]
    assert titles[0] == "run"
    assert len(titles) == 1 + len(SCORES)


@pytest.mark.parametrize("step", ["draw_run", "write_run"])
def test_a_failing_report_loses_no_result(train, wave, tmp_path, monkeypatch, capfd, step):
    monkeypatch.setattr(report, step, lambda *_: 1 / 0)
    folder = train(tmp_path, wave(x=X), "split.test=0")
    runner.show(folder, json.loads((folder / "metrics.json").read_text()))
    console = capfd.readouterr()
    assert "the results are saved" in console.err
    assert "val_rmse" in console.out
    assert ("report.html" in console.out) == (folder / "report.html").exists()
    assert (folder / "report.html").exists() == (step == "draw_run")
