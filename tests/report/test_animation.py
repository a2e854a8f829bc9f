import base64
import io
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image

from flowuq.commands.cli import main
from flowuq.report.pictures import styled
from flowuq.report.predictions import Showing
from flowuq.report.scene import Scene

TIMES = [0.15, 0.3, 0.5, 0.7, 0.85]
LINE = np.linspace(0, 1, 41)
CLOUD = np.random.default_rng(0).uniform(size=(3, 3000))
LAYOUTS = {
    "line": {"x": LINE[::-1]},
    "grid": {"x": LINE[::-1], "y": LINE[::4]},
    "volume": {"z": LINE[::20], "y": LINE[::4], "x": LINE},
    "triangles": {"x": ("point", CLOUD[0]), "y": ("point", CLOUD[1])},
    "slab": {axis: ("point", at) for axis, at in zip("xyz", CLOUD, strict=True)},
}


def pixels(uri):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2])))).astype(int)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_frame_shows_a_moving_pulse_where_it_is_at_its_time(layout):
    data = xr.Dataset(coords={"time": TIMES, **LAYOUTS[layout]})
    pulse = np.exp(-(((data.time - data.x) / 0.08) ** 2)).broadcast_like(data)
    pulse = pulse.transpose("time", ...)
    fields = dict.fromkeys(["truth", "mean", "std", "lower", "upper"], pulse)
    data = data.assign(**fields, outside_training=data.time > 0.8).assign_attrs(level=0.95)
    axes = list(LAYOUTS[layout])
    unmarked = pd.DataFrame(columns=[*axes, "row"])
    scene = Scene(["u"], [""], axes, None, None, unmarked, unmarked)
    with styled():
        pictures = Showing(scene, data, 0, "").pictures()
        animation = next(each for each in pictures if each.key == "animation_1")
    assert [frame.label for frame in animation.frames] == [
        *(f"time = {time}" for time in TIMES[:-1]),
        "time = 0.85 (outside the training data)",
    ]
    for frame, time in zip(animation.frames, TIMES, strict=True):
        red, _, blue = pixels(frame.uris[0]).T
        is_peak = (blue - red)[:, 10:25] > 60 if layout == "line" else red - blue > 120
        assert is_peak.nonzero()[0].mean() / len(red) == pytest.approx(time, abs=0.06)


@pytest.fixture(scope="module")
def run(train, wave, tmp_path_factory):
    data = wave(y=LINE[::10], x=4 * LINE[::4])
    return train(
        tmp_path_factory.mktemp("plotted"), data.assign(v=-data.u), "dataset.variable=[u,v]"
    )


def predict(*arguments):
    main(["predict", *map(str, arguments)])


def test_predict_draws_a_page_of_each_variable_with_its_observations(run, tmp_path):
    readings, page = pd.read_csv(run / "readings.csv"), tmp_path / "field.html"
    last = readings.time.iloc[-1]
    (tmp_path / "seen.csv").write_text(f"time,x,y,variable,value\n{last + 1},1,0.5,u,0.3\n")
    given = run / "readings.csv", "--observations", tmp_path / "seen.csv"
    predict(run, *given, "--level", 0.8, "--plot", page, "--cf", "-o", tmp_path / "field.nc")
    text = page.read_text(encoding="utf-8")
    dots = "Yellow dots are sensors and observations"
    assert re.findall("<figcaption>(.*?)<", text) == [
        f"u at time = {last + 1:g}, the last row. {dots}",
        f"u over time. {dots}",
        f"v at time = {last + 1:g}, the last row. {dots}",
        f"v over time. {dots}",
        "Traces with their 80% bands",
    ]
    assert text.count('data-label="time') == 2 * (len(readings) + 2)
    assert all(link.startswith("data:") for link in re.findall('(?:src|href)="(.*?)"', text))


def test_a_picture_needs_no_other_output_and_replaces_only_its_own_kind(run, tmp_path):
    picture = tmp_path / "field.png"
    for model in run, run / "model":
        predict(model, run / "readings.csv", "--plot", picture)
    assert list(tmp_path.iterdir()) == [picture]
    assert np.asarray(Image.open(picture)).std() > 20
    Image.new("RGB", (9, 9)).save(picture)
    for plot, message in {
        picture: "not an earlier plot",
        run / "report.html": "part of a run",
        tmp_path / "field.csv": "End it in .html",
    }.items():
        with pytest.raises(SystemExit, match=message):
            predict(run, run / "readings.csv", "--plot", plot, "-o", tmp_path / "field.nc")
    assert not (tmp_path / "field.nc").exists()
