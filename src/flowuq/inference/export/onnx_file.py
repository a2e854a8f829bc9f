"""What can be exported, what the file says of itself, and the file."""

import json
from importlib.metadata import version
from pathlib import Path

import onnx
import torch
from google.protobuf.message import DecodeError

from flowuq.datamodules import times
from flowuq.errors import FlowUQError
from flowuq.files.outputs import OutputKind
from flowuq.inference.export.tracing import traced
from flowuq.inference.export.trial import TOLERANCE, Trial
from flowuq.inference.export.window import WindowToField
from flowuq.inference.sound_row import obstacle_to_recording
from flowuq.inference.surrogate import Surrogate
from flowuq.models.base import Predictor
from flowuq.models.neural.own import OwnNetworks
from flowuq.numerics.recording import NotRecordable
from flowuq.uncertainty.levels import check_level

PRODUCER = "flowuq"
SPECIAL_MODELS = {"conv": "model=conv", "pgml": "model=pgml", "symmetry": "model=symmetric"}
"""By the package of their predictors."""
LEFT_OUT = (
    "It takes full windows, and remembers nothing between them. It fills no gaps: a NaN, an "
    "infinity or a code such as -999 gives NaN fields and sets outside_training. It flags spikes "
    "and more noise than in training, where predict would allow for them. It takes no "
    "observations, and gives no samples or coefficients."
)
WITHOUT_TIME = (
    "Its bands are those that predict gives for readings without times. With times, this model's "
    "bands grow with the time since training; export it with --with-time to have the same."
)


def _is_exported(path: Path) -> bool:
    try:
        return onnx.load(path, "protobuf", load_external_data=False).producer_name == PRODUCER
    except DecodeError:
        return False


EXPORTED = OutputKind("exported model", (".onnx",), _is_exported)


def export(surrogate: Surrogate, path: Path, level: float, with_time: bool) -> str:
    """Write the file, once onnxruntime has run it and matched `predict`. Returns what it does."""
    EXPORTED.check(path)
    check_level(level)
    if obstacle := obstacle_to_recording(surrogate):
        raise _refusal(surrogate, obstacle)
    trial = Trial(surrogate, level, with_time)
    trial.check_precision()
    function = WindowToField(surrogate, level, trial.dtype)
    row = {name: torch.tensor(values[0]) for name, values in trial.inputs.items()}
    try:
        mismatch = trial.mismatch(model := traced(function, row))
    except NotRecordable as error:
        raise _refusal(surrogate, str(error)) from None
    except Exception as error:  # a user's own code, the exporter and the runtime may raise anything
        raise _refusal(surrogate, f"does not translate to ONNX ({_first_cause(error)})") from error
    if not mismatch <= TOLERANCE:
        raise _refusal(surrogate, f"differs in ONNX by {mismatch:.2g} standard deviations")
    _describe(model, surrogate, level, is_timed=trial.time is not None)
    with EXPORTED.writing(path) as draft:
        onnx.save(model, draft, "protobuf")
    return model.doc_string


def _refusal(surrogate: Surrogate, cause: str) -> FlowUQError:
    return FlowUQError(
        f"{_name(surrogate.predictor)} cannot be exported: it {cause}. A file holds the same "
        "PyTorch steps for every window of past readings. Train model=gp, gappy_pod, pnn, mdn or "
        "ensemble on fixed sensors, with sensors.future=0."
    )


def _name(predictor: Predictor) -> str:
    """What the user chose, or the class that they wrote."""
    if isinstance(layers := getattr(predictor, "layers", None), OwnNetworks):
        return f"The network {layers.net.__name__}"
    kind = type(predictor)
    if not kind.__module__.startswith("flowuq.models."):
        return kind.__name__
    return SPECIAL_MODELS.get(kind.__module__.split(".")[2], "This model")


def _first_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {str(error).strip()}".splitlines()[0][:200].rstrip(".")


def _describe(model: onnx.ModelProto, surrogate: Surrogate, level: float, is_timed: bool) -> None:
    """In words for people, and as JSON for programs."""
    shape, step, period = surrogate.shape, surrogate.reading_step, surrogate.remoteness.period
    dims = [*([shape.steps[0]] if shape.steps else []), *map(str, shape.frame.dims)]
    is_dated = bool(surrogate.clock and times.is_dated(surrogate.clock.last))
    spacing = f", {times.spelled(step, is_dated)} apart" if step else ""
    meanings = {
        "readings": f"oldest first{spacing}; columns {', '.join(surrogate.sensor_names)}",
        "parameters": f"columns {', '.join(surrogate.parameter_names)}",
        "time": f"of the newest row{', in seconds since 1970 (UTC)' if is_dated else ''}",
        "mean": f"{', '.join(shape.layout.variables)} over {', '.join(dims)}",
        "std": "its standard deviation",
        "lower": f"the lower end of the band that holds {level:g}",
        "upper": "the upper end",
        "outside_training": "true where the band may not hold",
    }
    lines = []
    for value in (*model.graph.input, *model.graph.output):
        value.doc_string, own = meanings[value.name], value.type.tensor_type
        sizes = ", ".join(dim.dim_param or str(dim.dim_value) for dim in own.shape.dim)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(own.elem_type)
        lines.append(f"{value.name}: {dtype} ({sizes}), {value.doc_string}")
    grows = period and getattr(surrogate.calibration, "growth", None) is not None
    model.doc_string = "\n".join([*lines, LEFT_OUT, *[WITHOUT_TIME] * bool(grows and not is_timed)])
    model.producer_name, model.producer_version = PRODUCER, version("flowuq")
    facts = {
        "sensor_names": surrogate.sensor_names,
        "sensor_units": surrogate.sensor_units,
        "parameter_names": surrogate.parameter_names,
        "time_step": step,
        "level": level,
        "variables": shape.layout.variables,
        "units": shape.layout.units,
        "dims": dims,
    }
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items()})
