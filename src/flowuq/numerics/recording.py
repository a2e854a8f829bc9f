"""The PyTorch calls that lead from a function's inputs to its outputs, to be made again.

Whatever does not depend on the inputs is worked out once, so the function may cache, loop and
branch on anything else. A branch on the inputs is refused, and is never taken for a constant.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

Function = Callable[..., Mapping[str, Tensor]]

_TELL_NO_VALUES = {
    *("__get__", "__len__", "__hash__", "dim", "size", "numel", "stride"),
    *("is_contiguous", "is_floating_point", "is_complex", "result_type"),
}
_SIZED_BY_VALUES = {
    "nonzero",
    "argwhere",
    "masked_select",
    "bincount",
    "unique_consecutive",
    "unique",
}
_ARITHMETIC = {"add", "sub", "rsub", "mul", "div", "gt", "ge", "lt", "le"}
_COPIES = {"to", "float", "double", "int", "long", "clone", "contiguous"}
_IN_PLACE = {"__setitem__", "__iand__", "__ior__", "__ixor__"}
_is_recording = ContextVar("is_recording", default=False)


def is_recording() -> bool:
    """Whether the values must not decide which steps are taken, or the shape of any result."""
    return _is_recording.get()


@contextmanager
def _recording() -> Iterator[None]:
    token = _is_recording.set(True)
    try:
        yield
    finally:
        _is_recording.reset(token)


class NotRecordable(Exception):
    """Says what the function does, after its name."""


@dataclass(frozen=True, eq=False)
class Call:
    function: Callable[..., Any]
    args: tuple
    kwargs: dict[str, Any]
    result: Any

    @cached_property
    def name(self) -> str:
        return getattr(self.function, "__name__", "")

    @cached_property
    def read(self) -> set[int]:
        return _memory((self.args, self.kwargs))

    @cached_property
    def overwritten(self) -> set[int]:
        is_in_place = self.name.endswith("_") and not self.name.endswith("__")
        if is_in_place or self.name in _IN_PLACE or self.kwargs.get("inplace"):
            return _memory(self.args[0])
        return _memory(self.kwargs.get("out"))

    @cached_property
    def created(self) -> set[int]:
        return _memory(self.result) - self.read

    @cached_property
    def targets(self) -> set[int]:
        """The memory that it writes to, or gives a view of."""
        return self.overwritten | _memory(self.result)

    def with_tensor_operand(self) -> "Call":
        """A Python number is converted at every call, and ONNX would round it to float32."""
        match self.args:
            case (Tensor() as own, float() | int() as number) if own.is_floating_point():
                if self.name.strip("_") in _ARITHMETIC:
                    return replace(self, args=(own, own.new_tensor(number)))
        return self


class Recording:
    """`function(*inputs)`, for other inputs of the same shapes. It gives tensors by name."""

    def __init__(self, function: Function, *inputs: Tensor) -> None:
        self.function, self.inputs = function, [each.clone() for each in inputs]
        with torch.no_grad(), _recording():
            function(*(each.clone() for each in inputs))  # fills its caches beforehand
            with _Recorder(self.inputs) as recorder:
                self.outputs = function(*self.inputs)
        self.varying, needed, calls = recorder.varying, _memory(self.outputs), []
        for call in reversed(recorder.calls):
            if call.targets & needed & self.varying:
                calls.append(call.with_tensor_operand())
                needed |= call.read
        self.calls = calls[::-1]

    @torch.no_grad()
    def __call__(self, *inputs: Tensor) -> dict[str, Tensor]:
        """Make the calls on new tensors, such as those of an exporter."""
        new = {id(old): each for old, each in zip(self.inputs, inputs, strict=True)}

        def renewed(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: renewed(each) for key, each in value.items()}
            if type(value) in (list, tuple):
                return type(value)(map(renewed, value))
            return new.get(id(value), value)

        for call in self.calls:
            args = renewed(call.args)
            if call.name in ("cat", "stack") and args:
                # PyTorch promotes the parts to one type by itself, and its exporter does not.
                args = [part.to(call.result.dtype) for part in args[0]], *args[1:]
            result = call.function(*args, **renewed(call.kwargs))
            new.update(zip(map(id, _tensors(call.result)), _tensors(result), strict=True))
        return renewed(dict(self.outputs))

    @torch.no_grad()
    def in_place(self, checked_on: Sequence[Tensor]) -> Callable[[], None]:
        """A function that brings `outputs` up to date, once `inputs` have been overwritten.

        Every result keeps its memory, so nothing is allocated and no view is taken again. It
        must agree with the function itself on other inputs, `checked_on`.
        """
        steps = []
        for call in self.calls:
            if call.overwritten or (call.created and "empty" not in call.name):
                steps.append(self._step(call))
                steps[-1]()

        @torch.inference_mode()
        def replay() -> None:
            for step in steps:
                step()

        for own, new in zip(self.inputs, checked_on, strict=True):
            own.copy_(new)
        replay()
        with _recording():
            expected = self.function(*(each.clone() for each in checked_on))
        if not all(_agree(self.outputs[name], each) for name, each in expected.items()):
            raise NotRecordable("depends on more than its inputs")
        return replay

    def _step(self, call: Call) -> Callable[[], object]:
        again = partial(call.function, *call.args, **call.kwargs)
        if call.overwritten:
            return again
        expected, results = list(_tensors(again())), list(_tensors(call.result))
        if len(results) == 1 and not call.read & self.varying:
            return partial(results[0].copy_, expected[0])
        if call.name in _COPIES:
            return partial(results[0].copy_, call.args[0])
        # Most methods have a function of the same name that takes `out`.
        for function in (getattr(torch, call.name, call.function), call.function):
            with suppress(TypeError, RuntimeError):
                direct = partial(function, *call.args, **call.kwargs, out=call.result)
                if _memory(direct()) == call.targets and all(map(_agree, results, expected)):
                    return direct
        if isinstance(result := call.result, Tensor):
            return lambda: result.copy_(again())
        return lambda: [own.copy_(new) for own, new in zip(results, _tensors(again()), strict=True)]


class _Recorder(TorchFunctionMode):
    def __init__(self, inputs: Sequence[Tensor]) -> None:
        super().__init__()
        self.calls: list[Call] = []
        """They keep every tensor alive, so that no address is used twice."""
        self.varying, self.created = _memory(inputs), _memory(inputs)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        call = Call(func, args, kwargs or {}, func(*args, **kwargs or {}))
        self.calls.append(call)
        self.created |= call.created
        if call.read & self.varying:
            self._check(call)
            self.varying |= call.targets
        return call.result

    def _check(self, call: Call) -> None:
        if call.overwritten - self.created:
            raise NotRecordable("carries a state from one reading to the next")
        if call.name in _SIZED_BY_VALUES or self._selects_by_value(call):
            raise NotRecordable("selects values by the readings, so its shapes vary")
        if call.name == "__bool__":
            raise NotRecordable("branches on the readings")
        gives_tensors = call.overwritten or any(True for _ in _tensors(call.result))
        if not gives_tensors and call.name not in _TELL_NO_VALUES:
            raise NotRecordable(f"takes the readings out of PyTorch, by {call.name}()")

    def _selects_by_value(self, call: Call) -> bool:
        if call.name == "where":
            return len(call.args) + len(call.kwargs) == 1
        is_view = not (call.created or call.overwritten)
        is_indexed = call.name in ("__getitem__", "narrow", "select", "repeat_interleave")
        return is_indexed and any(
            is_view or index.dtype == torch.bool or call.name == "repeat_interleave"
            for index in _tensors(call.args[1:])
            if _memory(index) & self.varying
        )


def _agree(these: Tensor, those: Tensor) -> bool:
    tolerance = 1e-5 * float(those.double().nan_to_num(0, 0, 0).abs().sum()) / max(1, those.numel())
    return these.shape == those.shape and these.allclose(those, atol=tolerance, equal_nan=True)


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, slice):
        yield from _tensors((value.start, value.stop, value.step))
    elif isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _tensors(each)


def _memory(value: Any) -> set[int]:
    """The address of each tensor's storage, which its views share."""
    return {each.untyped_storage().data_ptr() for each in _tensors(value) if each.numel()}
