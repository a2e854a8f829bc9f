"""A fixed-sensor model as an ONNX file, recorded from the code that predicts."""

import os

from flowuq.datamodules.readers.fields.lazy import library

# onnxruntime reports its use to its makers, unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ.get("ORT_DISABLE_TELEMETRY") or "1"
for _module in ("onnx", "onnxscript", "onnxruntime"):
    library(_module, "onnx", "flowuq export")
