"""The report of several runs: a sweep's, and `flowuq compare`'s."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from flowuq.errors import FlowUQError
from flowuq.files.outputs import HTML, OutputKind, start
from flowuq.files.run_folder import CLERICAL, SUMMARY, is_run
from flowuq.report.curves import comparison_pictures
from flowuq.report.finished import FinishedRun, numeric_if_all, read_summary
from flowuq.report.page import HEADLINE, write_page
from flowuq.report.pictures import styled

COMPARISON = OutputKind(
    "comparison",
    HTML,
    lambda path: all(mark in start(path) for mark in ("· flowuq</title>", '<table id="runs">')),
)


Upgrade = Callable[[dict[str, Any], dict[str, str]], dict[str, Any]]
"""Gives a run's settings, from those stored and its labels, as today's version has them."""


def write_comparison(
    folders: Sequence[Path], out: Path, upgrade: Upgrade = lambda settings, _: settings
) -> None:
    """Write one page for run folders and sweep folders. Its links to the runs are relative."""
    folders = list(dict.fromkeys(folder.expanduser().resolve() for folder in folders))
    table, keys = _gather(folders, upgrade)
    COMPARISON.check(out)

    root = Path(os.path.commonpath([folder.parent for folder in table["folder"]]))
    table["run"] = [folder.relative_to(root).as_posix() for folder in table["folder"]]
    table["link"] = [_link(folder / "report.html", out) for folder in table["folder"]]
    failed = int((table["status"] == "failed").sum())
    metrics = table.columns.drop(["folder", "run", "link", "status", "reason", *keys])
    first = [name for name in HEADLINE if name in metrics]
    outcome = (["status"], ["reason"]) if (table["status"] != "ok").any() else ([], [])
    with styled():
        pictures = list(comparison_pictures(table[table["status"] == "ok"], keys))
    write_page(
        "comparison.html",
        out,
        title=folders[0].name if len(folders) == 1 else "Comparison",
        columns=[*keys, *outcome[0], *first, *outcome[1], *metrics.drop(first)],
        rows=table.astype(object).where(table.notna(), None).to_dict("records"),
        failed=failed,
        pictures=pictures,
    )


def _gather(folders: list[Path], upgrade: Upgrade) -> tuple[pd.DataFrame, list[str]]:
    """A row for each run with its `folder`, and the keys that tell the runs apart."""
    parts, keys = [], []
    for folder in folders:
        if is_run(folder):
            row = {"run": "", "folder": folder, "status": "ok", "reason": ""}
            parts.append(pd.DataFrame([row | FinishedRun(folder).metrics]))
        elif (folder / SUMMARY).is_file():
            part, swept = read_summary(folder)
            parts.append(part.assign(folder=[folder / name for name in part["run"]]))
            keys += [key for key in swept if key not in keys]
        else:
            raise FlowUQError(
                f"{folder} is neither a run (with metrics.json) nor a sweep (with {SUMMARY}). "
                "Name the folders that `out` pointed to."
            )
    table = pd.concat(parts).drop_duplicates("folder").reset_index(drop=True)
    if len(parts) == 1:
        return table, keys

    finished = table["folder"][table["folder"].map(is_run)]
    settings = pd.DataFrame(
        [_flat(FinishedRun(each), upgrade) for each in finished], finished.index
    )
    keys += [key for key in _differing(settings) if key not in keys]
    for key in settings.columns.intersection(keys):
        # Failed jobs have no config, only what their sweep says of them.
        swept_values = table[key].dropna().astype(str) if key in table else pd.Series(dtype=str)
        table[key] = numeric_if_all(settings[key].combine_first(swept_values))
    return table, keys


def _flat(run: FinishedRun, upgrade: Upgrade) -> dict[str, str]:
    """The config by dotted keys, after the choice made in each group."""
    settings = upgrade(run.settings, run.labels)
    own = {key: value for key, value in settings.items() if key not in CLERICAL}
    flat = pd.json_normalize(own).astype(object).iloc[0].to_dict()
    return run.labels | {
        key: "null" if value is None else str(value)
        for key, value in flat.items()
        if not key.endswith("_target_")
    }


def _differing(settings: pd.DataFrame) -> list[str]:
    """Leaves out what a choice in a group already says, such as each model's own settings."""

    def differs(key: str) -> bool:
        group = key.partition(".")[0]
        if group != key and group in settings:
            return settings.groupby(group)[key].nunique(dropna=False).max() > 1
        return settings[key].nunique(dropna=False) > 1

    return list(filter(differs, settings.columns))


def _link(report: Path, out: Path) -> str | None:
    relative = Path(os.path.relpath(report, out.resolve().parent))
    return quote(relative.as_posix()) if report.is_file() else None
