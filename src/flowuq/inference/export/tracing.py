"""From a function of one row to an ONNX model of a batch."""

import contextlib
import io
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping

import onnx
import torch
from onnx import helper
from torch import Tensor, nn

from flowuq.numerics.recording import Recording

OPSET = 18
"""The oldest that PyTorch's exporter writes, so that the most runtimes read it."""


def traced(
    function: Callable[..., Mapping[str, Tensor]], row: Mapping[str, Tensor]
) -> onnx.ModelProto:
    """`row` holds an example of each keyword argument, without a batch dimension.

    With every shape fixed, one row takes the fewest operations, and a user's network may use `len`.
    """
    recording = Recording(
        lambda *each: function(**dict(zip(row, each, strict=True))), *row.values()
    )
    with _quiet():
        program = torch.onnx.export(
            _Replayed(recording).eval(),
            tuple(row.values()),
            input_names=[f"row_{name}" for name in row],
            output_names=[f"row_{name}" for name in recording.outputs],
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, with this machine's paths
    model.graph.CopyFrom(_for_each_row(model.graph))
    return model


class _Replayed(nn.Module):
    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self.recording = recording

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.recording(*inputs).values())


def _for_each_row(body: onnx.GraphProto) -> onnx.GraphProto:
    def batched(value: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
        own = value.type.tensor_type
        shape = ["batch", *(dim.dim_value for dim in own.shape.dim)]
        return helper.make_tensor_value_info(value.name.removeprefix("row_"), own.elem_type, shape)

    inputs, outputs = ([batched(each) for each in values] for values in (body.input, body.output))
    names = [each.name for each in inputs], [each.name for each in outputs]
    scan = helper.make_node("Scan", *names, body=body, num_scan_inputs=len(inputs))
    return helper.make_graph([scan], "flowuq", inputs, outputs)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter reports on its own workings, and prints a whole graph when it fails."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
