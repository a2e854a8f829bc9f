"""The migration from format 1, whose models name each class by the path that it then had."""

from collections.abc import Callable
from typing import Any

Fields = dict[str, Any]

TAG_OF_PATH = {
    "flowuq.surrogate:Surrogate": "surrogate",
    "flowuq.results:Shape": "output_layout",
    "flowuq.datamodules.layout:Layout": "layout",
    "flowuq.datamodules.examples:Scaling": "scaling",
    "flowuq.datamodules.examples:Series": "series",
    "flowuq.datamodules.examples:Inputs": "inputs",
    "flowuq.uncertainty.calibration:Calibration": "calibration",
    "flowuq.uncertainty.calibration:UniformCalibration": "uniform_calibration",
    "flowuq.uncertainty.distribution:Distribution": "distribution",
    "flowuq.uncertainty.tails:Tails": "tails",
    "flowuq.uncertainty.sensing:Gaussian": "gaussian",
    "flowuq.uncertainty.sensing:Novelty": "novelty",
    "flowuq.models.reduced:Basis": "basis",
    "flowuq.models.stack:Stack": "blended_experts",
    "flowuq.models.stack:Rung": "history_blend",
    "flowuq.models.experts:LinearExpert": "linear_expert",
    "flowuq.models.experts:KernelExpert": "kernel_expert",
    "flowuq.models.layers:Layers": "layers",
    "flowuq.models.network_predictor:WindowEncoder": "window_encoder",
    "flowuq.models.network_predictor:NetworkPredictor": "network_predictor",
    "flowuq.models.network_predictor:NetworkExpert": "network_expert",
    "flowuq.models.pgml.gappy:GappyEstimate": "gappy_estimate",
    "flowuq.models.pgml.predictor:Guide": "guide",
    "flowuq.models.pgml.predictor:GuidedEncoder": "guided_encoder",
    "flowuq.models.pgml.predictor:MirroredLayers": "mirrored_layers",
    "flowuq.models.pgml.predictor:Correction": "correction",
    "flowuq.models.pgml.predictor:GuidedPredictor": "guided_predictor",
    "flowuq.models.symmetry.canvas:Canvas": "canvas",
    "flowuq.models.symmetry.group:GridGroup": "grid_group",
    "flowuq.models.symmetry.templates:Templates": "templates",
    "flowuq.models.symmetry.from_sensors:Gauges": "gauges",
    "flowuq.models.symmetry.from_sensors:TemplatePredictor": "template_predictor",
    "flowuq.models.symmetry.from_parameters:DriftPredictor": "drift_predictor",
    "flowuq.polars.envelope:Envelope": "envelope",
    "flowuq.polars.theories:HessSmith": "hess_smith",
    "flowuq.polars.theories:PanelAndBoundaryLayer": "panel_and_boundary_layer",
}


def migrated(path: str, fields: Fields) -> tuple[str, Fields]:
    """Today's tag and fields for one object, whose parts are migrated already."""
    tag = TAG_OF_PATH.get(path, path)
    return tag, _UPGRADES.get(tag, dict)(fields)


def _blended_experts(fields: Fields) -> Fields:
    del fields["outputs"]
    fields["blends"] = fields.pop("rungs")
    return fields


_UPGRADES: dict[str, Callable[[Fields], Fields]] = {"blended_experts": _blended_experts}
