"""The saved W&B view of a project's runs. It uses the names that `wandb_run` logs."""

from typing import Any

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as views

LEVELS = {"sensors_count": "sensor count", "noise_level": "noise"}
SCORES = ("rel_l2_fluct", "crps", "coverage_95")
MOST_RUNS = 500  # W&B draws ten unless told


def build_view(entity: str, project: str, group: str | None) -> views.Workspace:
    """Builds it without contacting W&B. `group` narrows it to one sweep."""
    sections: dict[str, list[Any]] = {
        f"Against {title}": [_by_model(level, title, score) for score in SCORES]
        for level, title in LEVELS.items()
    }
    sections["Calibration and cost"] = [
        panels.CustomChart(
            query={"summaryTable": {"tableKey": "calibration_curve"}},
            chart_name="wandb/line/v0",
            chart_fields={"x": "nominal", "y": "observed"},
            chart_strings={"title": "Calibration curves"},
        ),
        panels.ScatterPlot(
            title="Error against training time",
            x=panels.SummaryMetric("train_seconds"),
            y=panels.SummaryMetric(SCORES[0]),
            log_x=True,
            log_y=True,
        ),
        panels.LinePlot(title="Learning curves", x="epoch", y=["train_loss", "val_loss"]),
    ]
    sections["Figures"] = [
        panels.MediaBrowser(media_keys=[f"figures/{key}"]) for key in ("field_1", "traces")
    ]
    # As text: the library turns filter objects into text itself, and trips on a quote in a name.
    filters = "Metric('JobType') == 'train'"
    if group:
        filters += f" and Metric('Group') == {group!r}"
    return views.Workspace(
        entity=entity,
        project=project,
        name=f"flowuq: {group or 'all runs'}",
        sections=[
            views.Section(name=name, panels=own, is_open=True) for name, own in sections.items()
        ],
        runset_settings=views.RunsetSettings(filters=filters),
    )


def _by_model(level: str, title: str, score: str) -> panels.LinePlot:
    return panels.LinePlot(
        title=f"{score} against {title}",
        x=level,
        y=[score],
        groupby=panels.Config("model"),
        groupby_aggfunc="mean",
        groupby_rangefunc="minmax",
        max_runs_to_show=MOST_RUNS,
    )
