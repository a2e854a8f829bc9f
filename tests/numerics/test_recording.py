"""A recording gives what its function gives on other inputs, or is refused."""

import itertools

import pytest
import torch
from torch import nn

from flowuq.numerics.recording import NotRecordable, Recording, is_recording

FIRST, SECOND, THIRD = torch.randn(3, 4, 3, generator=torch.Generator().manual_seed(0))
TABLE, STATE, COUNT = torch.arange(12.0).view(4, 3), torch.zeros(4, 3), itertools.count()
LSTM = nn.LSTM(3, 5).eval()


def accumulates(x):
    total = torch.zeros(2, 3)
    top = total[0]  # a view from before the total depends on x
    total += 1
    for row in x:
        total[0].addcmul_(row, row)
    total[1] = x[-1]
    return top * total


RECORDABLE = {
    "in place": accumulates,
    "a branch on constants": lambda x: x[TABLE[:, 0] > 4] * float(TABLE.sum()),
    "a method whose function has another order": lambda x: x.where(x > 0, 2 - x).double(),
    "a look-up": lambda x: TABLE.flatten()[x.abs().long()],
    "several results": lambda x: x.topk(2).values + x.sort().indices[:, :2],
    "a module": lambda x: nn.functional.silu(LSTM(x)[0]),
    "a choice of steps": lambda x: x.relu() if is_recording() else torch.tensor(x.numpy().clip(0)),
}
REFUSED = {
    "branches": lambda x: x if x.sum() > 0 else -x,
    "out of PyTorch": lambda x: torch.from_numpy(x.numpy() * 2),
    "shapes vary": lambda x: x[x > 0].sum(),
    "selects values": lambda x: TABLE[x.sum(1).argmax()],
    "selects": lambda x: TABLE[: x.sum(1).argmax() + 1].sum(0),
    "carries a state": lambda x: STATE.add_(x) * 1,
    "more than its inputs": lambda x: x * next(COUNT),
}


@pytest.mark.parametrize("function", RECORDABLE.values(), ids=RECORDABLE)
def test_both_ways_of_replaying_follow_the_inputs(function):
    recording = Recording(lambda x: {"y": function(x)}, FIRST)
    replay = recording.in_place(checked_on=[SECOND])
    recording.inputs[0].copy_(THIRD)
    replay()
    torch.testing.assert_close(recording.outputs["y"], function(THIRD))
    torch.testing.assert_close(recording(SECOND)["y"], function(SECOND))


def test_only_the_calls_between_inputs_and_outputs_are_kept():
    recording = Recording(lambda x: {"y": (x.exp(), x + TABLE.sqrt().sum())[1]}, FIRST)
    assert [call.name for call in recording.calls] == ["add"]


@pytest.mark.parametrize("cause", REFUSED)
def test_what_would_go_stale_is_refused(cause):
    with pytest.raises(NotRecordable, match=cause):
        Recording(lambda x: {"y": REFUSED[cause](x)}, FIRST).in_place(checked_on=[SECOND])
    assert not is_recording()
