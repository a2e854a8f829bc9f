"""What a W&B run holds, as the plain values that `writer.write` takes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from flowuq.experiment.tracking.logger import SweepInfo
from flowuq.report.finished import FinishedRun, read_summary
from flowuq.report.pictures import Picture

# Longer names pass offline and fail at sync.
NAME_LENGTH = 128


def run_record(
    folder: Path, pictures: Sequence[Picture], scratch: Path, sweep: SweepInfo | None
) -> dict[str, Any]:
    """The pictures are put in `scratch`, for W&B to copy."""
    run = FinishedRun(folder)
    swept = sweep.swept if sweep else {}
    # Logged beside the metrics too, since W&B draws lines only against what is logged.
    levels = {"sensors_count": len(run.sensors), "noise_level": run.settings["noise"]["level"]}
    columns = run.labels | levels | {"seed": run.settings["seed"]}
    # W&B reads a dot in a key as nesting.
    columns |= {key.lstrip("+").replace(".", "_"): value for key, value in swept.items()}
    name = " ".join(f"{key}={value}" for key, value in swept.items())

    images = {}
    for number, picture in enumerate(pictures):
        (path := scratch / f"{number}.png").write_bytes(picture.png)
        images[f"figures/{picture.key}"] = {"data_or_path": str(path), "caption": picture.title}
    tables = {
        "calibration_curve": pd.DataFrame(run.details.get("calibration_curve")),
        "by_region": run.by_region.reset_index(),
        "by_step": pd.DataFrame(run.details.get("by_step")).rename_axis("step").reset_index(),
    }
    return {
        "identity": {
            "name": (name or f"{run.labels['model']} {folder.name}")[:NAME_LENGTH],
            "group": sweep and sweep.group[:NAME_LENGTH],
            "job_type": "train",
            "config": columns | {"settings": run.settings, "chosen": run.details["choices"]},
        },
        "history": run.curves.reset_index().to_dict("records"),
        "metrics": run.metrics | levels,
        "tables": {key: _table(table) for key, table in tables.items() if len(table)},
        "images": images,
        "model": str(folder / "model"),
    }


def summary_record(sweep_folder: Path) -> dict[str, Any]:
    table, swept = read_summary(sweep_folder)
    return {
        "identity": {
            "name": f"summary of {sweep_folder.name}"[:NAME_LENGTH],
            "group": sweep_folder.name[:NAME_LENGTH],
            "job_type": "summary",
            "config": {"swept": swept},
        },
        "history": [],
        "metrics": {"jobs": len(table), "failed_jobs": int((table["status"] == "failed").sum())},
        "tables": {"comparison": _table(table)},
        "images": {},
        "model": None,
    }


def _table(table: pd.DataFrame) -> dict[str, Any]:
    cells = table.astype(object).where(table.notna(), None)
    return {"columns": list(table.columns), "data": cells.to_numpy().tolist()}
