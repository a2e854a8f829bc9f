"""Fills the HTML templates. Everything put in them is escaped."""

import math
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import jinja2

from flowuq.files.atomic import replacing

MEANINGS = {
    "rel_l2": "‖mean − truth‖ / ‖truth‖",
    "rel_l2_fluct": "‖mean − truth‖ / ‖truth − training mean‖",
    "rel_l2_anomaly": "‖mean − truth‖ / ‖truth − climatology‖",
    "mean_energy_share": "‖mean − training mean‖² / ‖truth − training mean‖²; samples hold it all",
    "normalised_l1": "Σ|mean − truth| / Σ|truth − rest level|",
    "rmse": "root mean square error, in the data's units",
    "crps": "error of the whole distribution, in the data's units",
    "nll": "negative log-likelihood of the truth",
    "coverage_50": "share of true values in the 50% band",
    "coverage_90": "share of true values in the 90% band",
    "coverage_95": "share of true values in the 95% band",
    "interval_width_95": "mean width of the 95% band",
    "calibration_error": "mean gap between nominal and observed coverage",
    "mean_std": "mean predicted standard deviation",
    "aleatoric_std": "its part that more training data would not remove",
    "epistemic_std": "its part from what the model has yet to learn",
    "outside_training": "share of test rows with inputs unlike any in training",
    "train_seconds": "time to fit and calibrate",
}
HEADLINE = (
    "rel_l2",
    "rel_l2_fluct",
    "rel_l2_anomaly",
    "normalised_l1",
    "rmse",
    "crps",
    "coverage_50",
    "coverage_95",
    "train_seconds",
)


def headline(metrics: dict[str, float]) -> dict[str, float]:
    """The few metrics to show first; without test data, all that there are."""
    if "rmse" not in metrics:
        return metrics
    return {name: metrics[name] for name in HEADLINE if name in metrics}


def meaning(metric: str) -> str:
    if metric.startswith("val_"):
        return f"{metric.removeprefix('val_')} on held-out blocks of the training data"
    if metric.startswith("area_"):
        return f"{metric.removeprefix('area_')} with each point weighted by its cell"
    return MEANINGS.get(metric, "")


def cell(value: Any) -> str:
    if isinstance(value, Real) and not isinstance(value, Integral):
        return "" if math.isnan(value) else f"{value:.4g}"
    return "" if value is None else str(value)


def write_page(template: str, out: Path, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("flowuq.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": cell, "meaning": meaning}
    page = environment.get_template(template).render(values)
    with replacing(out) as draft:
        draft.write_text(page, encoding="utf-8")
