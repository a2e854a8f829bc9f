import html
import itertools
import json
import os
import re
import shutil
import subprocess
from urllib.parse import unquote

import pandas as pd
import pytest
import yaml

from flowuq.commands import cli
from flowuq.datamodules.readers.tables import write_table
from flowuq.report import curves, write_comparison


def make_run(folder, error, model="gp", **settings):
    folder.mkdir(parents=True)
    metrics = {"rel_l2_fluct": error, "coverage_95": 0.95, "train_seconds": 1.0}
    settings = {"out": str(folder), "seed": 0, "model": {f"{model}_rank": 3}} | settings
    (folder / "config.yaml").write_text(yaml.safe_dump(settings))
    (folder / "metrics.json").write_text(json.dumps(metrics))
    (folder / "details.json").write_text(json.dumps({"labels": {"model": model}}))
    (folder / "report.html").write_text(folder.name)
    return metrics


@pytest.fixture
def sweep(tmp_path):
    """The error is 1 / count, doubled for pnn, and 0.02 more for the second seed."""
    rows = []
    for model, count, seed in itertools.product(["gp", "pnn"], [5, 10, 100], [0, 1]):
        name, error = f"{model} #{count}-{seed}", (1 + (model == "pnn")) / count + 0.02 * seed
        row = {"run": name, "model": model, "sensors.count": count, "seed": seed}
        if (model, count, seed) == ("pnn", 100, 1):
            rows.append(row | {"status": "failed", "reason": '<b>Out of "memory", sadly'})
            continue
        metrics = make_run(tmp_path / "s" / name, error, model, seed=seed, sensors={"count": count})
        rows.append(row | {"status": "ok", "reason": ""} | metrics)
    write_table(tmp_path / "s" / "summary.csv", pd.DataFrame(rows))
    return tmp_path / "s"


@pytest.fixture
def figures(monkeypatch):
    """The figures that get drawn, by title."""
    figures = {}

    def keep(key, title, figure):
        figures[title] = figure
        return curves.Picture(key, title, b"")

    monkeypatch.setattr(curves.Picture, "of", keep)
    return figures


def read(text):
    names = re.findall(">([^<]*)</button>", text)
    cells = re.findall('<td data-value="(.*?)"', text)
    rows = [cells[start : start + len(names)] for start in range(0, len(cells), len(names))]
    return pd.DataFrame(rows, columns=names).map(html.unescape)


def test_a_sweep_has_a_row_for_each_job_linked_to_its_report(sweep, tmp_path):
    out = tmp_path / "elsewhere" / "page.html"
    cli.main(["compare", str(sweep), "-o", str(out)])
    text = out.read_text(encoding="utf-8")
    table = read(text)
    assert list(table.columns[:5]) == ["run", "model", "sensors.count", "seed", "status"]
    assert table["reason"].iloc[-1] == '<b>Out of "memory", sadly'
    assert "<b>Out" not in text
    linked = [
        (out.parent / unquote(link)).read_text() for link in re.findall('a href="(.*?)"', text)
    ]
    assert linked == list(table["run"][:11])


def test_curves_give_the_mean_and_range_over_seeds(sweep, figures):
    write_comparison([sweep], sweep / "report.html")
    assert [title.partition(":")[0] for title in figures][:2] == [
        "Against model",
        "Against sensors.count",
    ]
    figure = list(figures.values())[1]
    assert [text.get_text() for text in figure.legends[0].texts] == ["model=gp", "model=pnn"]
    gp, pnn = figure.axes[0].lines
    assert list(gp.get_xdata()) == [5, 10, 100]
    assert gp.get_ydata() == pytest.approx([0.21, 0.11, 0.02])
    assert pnn.get_ydata() == pytest.approx([0.41, 0.21, 0.02])
    assert figure.axes[0].collections[0].get_segments()[0][:, 1] == pytest.approx([0.2, 0.22])


def test_the_trials_of_a_search_are_dots(tmp_path, figures):
    for trial in range(25):
        make_run(tmp_path / str(trial), 0.1, rate=0.001 * 1.3**trial, decay=trial * 7 % 25)
    write_comparison(sorted(tmp_path.iterdir()), tmp_path / "page.html")
    (dots,) = figures["Against rate: a dot a run"].axes[0].lines
    assert (len(dots.get_xdata()), dots.get_linestyle()) == (25, "None")


def test_loose_runs_are_told_apart_by_their_settings_which_stay_unresolved(
    sweep, tmp_path, figures, monkeypatch
):
    monkeypatch.setenv("SECRET", "resolved")
    make_run(tmp_path / "a", 0.1, sensors={"count": 7}, note="${oc.env:SECRET}")
    make_run(tmp_path / "b", 0.2, "pnn", sensors={"count": 7}, note="$_^$")
    write_comparison([tmp_path / "a", tmp_path / "b", tmp_path / "a"], tmp_path / "page.html")
    table = read((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert table.iloc[:, :4].to_dict("list") == {
        "run": ["a", "b"],
        "model": ["gp", "pnn"],
        "note": ["${oc.env:SECRET}", "$_^$"],
        "rel_l2_fluct": ["0.1", "0.2"],
    }
    write_comparison([sweep, tmp_path / "a"], tmp_path / "page.html")
    table = read((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert list(table["sensors.count"].astype(float)[-3:]) == [100, 100, 7]


def test_a_sweep_in_which_every_job_failed(tmp_path):
    (tmp_path / "summary.csv").write_text("run,seed,status,reason\na,0,failed,No data.\n")
    write_comparison([tmp_path], tmp_path / "report.html")
    assert "No data." in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_bad_folders_and_outputs_are_refused(sweep, tmp_path):
    run = sweep / "gp #5-0"
    for folder, out, message in [
        (tmp_path / "absent", tmp_path / "page.html", "neither a run"),
        (sweep, sweep / "summary.csv", "not an earlier comparison"),
        (sweep, run / "report.html", "part of a run"),
        (sweep, tmp_path, "is a folder"),
    ]:
        with pytest.raises(SystemExit, match=message):
            cli.main(["compare", str(folder), "-o", str(out)])
    (run / "config.yaml").write_text(f"!!python/object/apply:os.mkdir ['{tmp_path / 'made'}']")
    with pytest.raises(SystemExit, match="not as flowuq wrote it"):
        cli.main(["compare", str(run), str(sweep / "gp #5-1"), "-o", str(tmp_path / "page.html")])
    assert not (tmp_path / "made").exists()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_sorts_by_number_with_empty_cells_last(sweep, tmp_path, figures):
    out = sweep / "report.html"
    write_comparison([sweep], out)
    clicks = "<script>for (const i of [2, 5, 5]) headings[i].firstChild.click()</script></body>"
    out.write_text(out.read_text("utf-8").replace("</body>", clicks), "utf-8")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path / 'profile'}",
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]
    shown = subprocess.run(
        ["chromium", *flags, "--dump-dom", out.as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    )
    *errors, last = read(shown.stdout)["rel_l2_fluct"]
    assert last == ""
    assert len(errors) == 11
    assert errors == sorted(errors, key=float, reverse=True)
