"""The migration from format 1, whose models name each class by the path that it then had."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from flowuq.datamodules.examples import Inputs
from flowuq.uncertainty.calibration import Calibration
from flowuq.uncertainty.gaussian import Gaussian
from flowuq.uncertainty.process.model import ErrorProcess
from flowuq.uncertainty.windows import EXAMPLES, WindowModel

Fields = dict[str, Any]

TAG_OF_PATH = {
    "flowuq.surrogate:Surrogate": "surrogate",
    "flowuq.results:Shape": "output_layout",
    "flowuq.datamodules.layout:Layout": "layout",
    "flowuq.datamodules.examples:Scaling": "scaling",
    "flowuq.datamodules.examples:Series": "series",
    "flowuq.datamodules.examples:Inputs": "inputs",
    "flowuq.uncertainty.calibration:Calibration": "correlated_calibration",
    "flowuq.uncertainty.calibration:UniformCalibration": "uniform_calibration",
    "flowuq.uncertainty.distribution:Distribution": "distribution",
    "flowuq.uncertainty.tails:Tails": "tails",
    "flowuq.uncertainty.sensing:Gaussian": "window_model",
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


@dataclass(frozen=True, eq=False)
class CorrelatedCalibration(Calibration):
    """Held the errors' correlation between points, until its surrogate takes that out."""

    correlation: Tensor = field(kw_only=True)
    """(rank, points), with unit columns."""

    def parted(self) -> tuple[Calibration, ErrorProcess]:
        own = {name: getattr(self, name) for name in Calibration.__dataclass_fields__}
        return Calibration(**own), ErrorProcess.of_correlation(self.correlation)


def migrated(path: str, fields: Fields) -> tuple[str, Fields]:
    """Today's tag and fields for one object, whose parts are migrated already."""
    tag = TAG_OF_PATH.get(path, path)
    return tag, _UPGRADES.get(tag, dict)(fields)


def _blended_experts(fields: Fields) -> Fields:
    del fields["outputs"]
    fields["blends"] = fields.pop("rungs")
    return fields


def _window_model(fields: Fields) -> Fields:
    """Every Gaussian becomes one of these. Its owner completes it, or takes the Gaussian out."""
    gap_factor = fields.pop("gap_factor")
    return {"usual": Gaussian(**fields), "examples": None, "gap_factor": gap_factor}


def _novelty(fields: Fields) -> Fields:
    return fields | {"usual": fields["usual"].usual}


def _surrogate(fields: Fields) -> Fields:
    if isinstance(old := fields["calibration"], CorrelatedCalibration):
        fields["calibration"], fields["process"] = old.parted()
    if fields["windows"]:
        fields["windows"] = _with_examples(fields["windows"], fields)
    return fields | {"monitor": None, "sensor_units": ("",) * len(fields["sensor_names"])}


def _with_examples(model: WindowModel, surrogate: Fields) -> WindowModel:
    """No training windows were kept. Carrying the last readings on gives some like them."""
    usual, sensors = model.usual, len(surrogate["sensor_names"])
    lags = len(usual.mean) // sensors
    depth = torch.full((EXAMPLES,), lags)
    parameters = usual.mean.new_zeros(EXAMPLES, len(surrogate["parameter_names"]))

    def holding(windows: Tensor) -> WindowModel:
        return replace(model, examples=Inputs(windows.view(-1, lags, sensors), depth, parameters))

    normal = torch.randn(EXAMPLES, len(usual.axes), generator=torch.Generator().manual_seed(0))
    drawn = holding(usual.mean + normal * usual.variances.sqrt() @ usual.axes)
    if (tail := surrogate["tail"]) is None:
        return drawn
    past = surrogate["reading_scaling"](tail.readings).nan_to_num().flip(0)
    newest = (torch.arange(lags) == 0)[:, None].expand(lags, sensors)
    windows = []
    for _ in range(4 * EXAMPLES):
        window = torch.cat([past[:1], past[: lags - 1]])[None]
        past = drawn.conditioned(window, newest, past.new_zeros(sensors))[0]
        windows.append(past)
    return holding(torch.stack(windows[::4]))


_UPGRADES: dict[str, Callable[[Fields], Fields]] = {
    "blended_experts": _blended_experts,
    "novelty": _novelty,
    "surrogate": _surrogate,
    "window_model": _window_model,
}
