"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pandas as pd
import xarray as xr

from flowuq import config, job
from flowuq.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


def test_the_python_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in blocks("docs/python-api.md", "python") + blocks("docs/error-bars.md", "python"):
        exec(code, names)
    xr.testing.assert_allclose(names["field"]["mean"], names["flow"][150:], atol=1e-3)
    assert abs(names["latest"]["mean"] - names["flow"][-1]).max() < 1e-3


def test_the_commands_from_placing_to_predicting(tmp_path, monkeypatch, make_flow, read_at):
    monkeypatch.chdir(tmp_path)
    flow = make_flow(80)
    flow[:60].to_netcdf("flow.nc")
    for line in blocks("docs/sensors.md", "sh")[0].splitlines():
        main(shlex.split(line)[1:])
        read_at(flow[60:], pd.read_csv("sensors.csv")).to_csv("readings.csv")
    assert (xr.load_dataset("field.nc")["mean"] - flow[60:]).std() < 0.01


def test_every_training_command_has_valid_settings():
    lines = [
        line
        for page in PAGES
        for block in blocks(page, r"\w*")
        for line in block.replace("\\\n", " ").splitlines()
    ]
    commands = [
        found[1]
        for line in lines
        if (found := re.match(r"(?:python train.py|flowuq train) (.*)", line))
    ]
    commands = [command for command in commands if "--config-dir" not in command]
    assert len(commands) > 5
    for command in commands:
        settings, _ = config.compose(shlex.split(command, comments=True))
        settings["trainer"]["accelerator"] = "cpu"
        job.experiment_of(settings)


def test_links_lead_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
        return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}

    for page in PAGES:
        for file, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {file}#{anchor}"
