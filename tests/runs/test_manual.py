"""The manual's examples run, and its links lead somewhere."""

import glob
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import flowuq
from flowuq.commands.cli import main
from flowuq.datamodules.sources.airfoil_polars import PAPER_TABLE
from flowuq.solvers.airfoil.naca import naca_coordinates

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BRIEF_WAKE = {"dataset.time_limit": 1, "dataset.snapshots": 24, "dataset.per_period": 200}
SMALL = {
    "cylinder": BRIEF_WAKE | {"dataset.resolution": 13},
    "airfoil_wake": BRIEF_WAKE | {"dataset.resolution": 32},
    "kolmogorov": {
        "dataset.cells": 36,
        "dataset.snapshots": 80,
        "dataset.spin_up": 1,
    },
    "shallow_water": {"dataset.runs": 15, "dataset.cells": 16},
    "airfoil_polars": {"split.train": 6},
}
SHRUNK_AXES = ("noise.level", "sensors.count", "seed")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


def test_the_python_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in blocks("docs/python-api.md", "python"):
        exec(code, names)
    xr.testing.assert_allclose(names["field"]["mean"], names["flow"][150:], atol=1e-3)
    for code in blocks("docs/quantities.md", "python"):
        exec(code, names)
    truth = names["flow"][150:].var("time") / 2
    xr.testing.assert_allclose(names["energy"]["mean"], truth, atol=1e-3)
    exec(blocks("docs/observations.md", "python")[0], names)
    assert abs(names["field"]["mean"] - names["flow"]).max() < 0.01
    assert abs(names["latest"]["mean"] - names["flow"][-1]).max() < 1e-3


def commands(page):
    """Each of a page's own commands, as the arguments of `flowuq`."""
    for block in blocks(page, r"\w*"):
        for line in block.replace("\\\n", " ").splitlines():
            line = re.sub(r"python (train|sweep)\.py", r"flowuq \1", line)
            if found := re.match(r"(?:PYTHONPATH=\. )?flowuq (.*)", line):
                yield shlex.split(found[1], comments=True)


def in_small_form(words):
    if words[0] not in ("train", "sweep"):
        return [match for word in words for match in (sorted(glob.glob(word)) or [word])]  # noqa: PTH207
    if "experiment=best" in words:
        return [*words, "out=runs/best"]
    given = dict(word.split("=", 1) for word in words[1:])
    small = {"trainer.max_epochs": 1, "logger": "none", "overwrite": "true"}
    small |= SMALL.get(given.get("dataset", "cylinder"), {}) if "dataset.path" not in given else {}
    small |= {"model.epoch_steps": 2} if given.get("model") == "conv" else {}
    if words[0] == "sweep":
        small |= {key: values[0] for key, values in given.items() if key in SHRUNK_AXES}
        small |= {"sweep.trials": 2} if "sweep.trials" in given else {}
    settings = {"out": "runs/unnamed" if words[0] == "train" else "sweeps/unnamed"} | given | small
    dry = ["--dry-run"] if "hydra/launcher" in given else []
    return [words[0], *(f"{key}={value}" for key, value in settings.items()), *dry]


@pytest.fixture
def users_files(tmp_path, monkeypatch, make_flow):
    """Every file that the manual takes a reader to have."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    flow = make_flow(40).fillna(10)
    for name in ("flow.nc", "wave.nc"):
        flow.to_netcdf(name)
    Path("piv").mkdir()
    for step, frame in enumerate(flow.drop_vars("time")):
        xr.Dataset({"U": frame, "V": frame**2}).to_dataframe().to_csv(f"piv/frame{step}.csv")
    pd.DataFrame(10.0, range(3), [f"s{n}" for n in range(10)]).to_csv("readings.csv", index=False)
    for name in ("drifters.csv", "buoy.csv"):
        flow[:3, 4, 4].to_dataframe().to_csv(name)
    (flow[0] > 10).to_netcdf("masks.nc")
    Path("points.csv").write_text("x,y\n1.5,0.1\n")
    np.savetxt("wing.dat", naca_coordinates("4412"))
    polars = pd.read_csv(PAPER_TABLE)
    polars[polars["airfoil"].isin(polars["airfoil"].unique()[::25])].to_csv(
        "polars.csv", index=False
    )
    Path("thin.py").write_text(blocks("docs/airfoils.md", "python")[1])


def test_every_command_runs_in_small_form(users_files):
    """`test_extension` and `test_export` run two pages' own, and a dashboard needs a login."""
    pages = [page for page in PAGES if page.stem not in ("architecture", "export")]
    every = [words for page in pages for words in commands(page) if words[0] != "dashboard"]
    assert len(every) > 20
    for words in map(in_small_form, every):
        main(words)
        written = re.findall(r"(?:^| )(?:out=|-o |--plot )(\S+)", " ".join(words))
        assert all(Path(path).exists() for path in written), words


def test_the_airfoil_and_solver_examples(users_files):
    names = {"flowuq": flowuq}
    exec(blocks("docs/airfoils.md", "python")[0], names)
    assert names["table"]["cl"].diff().mean() == pytest.approx(0.1, abs=0.02)
    exec(blocks("docs/flow-solver.md", "python")[0], names)
    assert names["u"][:, 0].max() == pytest.approx(1, abs=0.1)


def test_every_benchmark_has_its_table():
    script = [sys.executable, ROOT / "benchmarks/speed.py", "none"]
    refusal = subprocess.run(script, capture_output=True, text=True).stderr
    parts = re.search(r"Choose from (.*)\.", refusal)[1].split(", ")
    page = (ROOT / "docs/speed.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"<!-- (\w+) on cpu -->\n\|", page)) == sorted(parts)


def test_links_lead_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
        return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}

    for page in [*PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("docs/guides/*.md")]:
        for file, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {file}#{anchor}"


def test_the_readme_quotes_only_figures_that_the_manual_has():
    readme, *others = (page.read_text(encoding="utf-8") for page in PAGES)
    figure = r"\d+\.\d[\de-]*\b"
    quoted = re.findall(figure, readme.split("## How well it does")[1].split("\n## ")[0])
    tables = [line for page in others for line in page.splitlines() if line.startswith("|")]
    assert len(quoted) > 20
    assert set(quoted) <= set(re.findall(figure, "\n".join(tables)))


def test_the_version_is_the_same_everywhere():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
