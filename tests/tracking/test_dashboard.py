import json

import pytest

from flowuq.commands import cli
from flowuq.experiment import config, runner

pytest.importorskip("wandb_workspaces")


def test_without_a_login_it_names_the_mend(service):
    with pytest.raises(SystemExit, match="wandb login"):
        cli.main(["dashboard"])
    assert not service.requests


def test_the_saved_view_plots_what_runs_log(
    overrides, tmp_path, service, read_back, monkeypatch, capsys
):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    service.answers = {
        "upsertView": {"upsertView": {"view": {"id": "1", "name": "nw-abc-v", "updatedAt": ""}}},
        "viewer": {"viewer": {"id": "1", "entity": "me", "username": "me"}},
    }
    cli.main(["dashboard", "--project", "wakes", "--group", "it's a sweep"])
    assert capsys.readouterr().out.strip().endswith("/me/wakes?nw=abc")
    (request,) = (json.loads(body) for body in service.requests if b"upsertView" in body)
    view = json.loads(request["variables"]["spec"])["section"]
    filters = json.dumps(view["runSets"][0]["filters"])
    assert '"it\'s a sweep"' in filters
    assert '"jobType"' in filters

    more = ["model=pnn", "model.epochs=2", f"out={tmp_path / 'run'}"]
    records = read_back(runner.train(*config.compose([*overrides, *more]))[0])
    rows = [set(row["item"]) for row in records["history"]]
    panels = {}
    for section in view["panelBankConfig"]["sections"]:
        for panel in section["panels"]:
            panels.setdefault(panel["viewType"], []).append(panel["config"])
    lines = panels["Run History Line Plot"]
    assert all(any({line["xAxis"], *line["metrics"]} <= row for row in rows) for line in lines)
    assert {(line["xAxis"], *line["metrics"], line.get("groupBy")) for line in lines} >= {
        (level, score, "model.value")
        for level in ("sensors_count", "noise_level")
        for score in ("rel_l2_fluct", "coverage_95")
    }
    (scatter,) = panels["Scatter Plot"]
    assert {scatter[axis].removeprefix("summary:") for axis in ("xAxis", "yAxis")} <= set(
        records["values"]
    )
    assert '"calibration_curve"' in json.dumps(panels["Vega2"][0]["userQuery"])
    for media in panels["Media Browser"]:
        assert f"{media['mediaKeys'][0]}.path" in records["values"]
