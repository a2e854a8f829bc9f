"""Which steps a window holds, in steps from the present.

A window goes from the present outwards: 0, −1, −2, … or, with later readings, 0, −1, +1, −2, +2, …
So the first entries of a window are a shorter window, and a model that takes those, or lets the
last ones fade, needs to know nothing of the future.
"""

import torch
from torch import Tensor


def window_offsets(history: int, future: int = 0) -> Tensor:
    """(1 + history + future,)."""
    steps = torch.arange(-history, future + 1)
    return steps[steps.abs().argsort(stable=True)]


def steps_left(depth: Tensor) -> Tensor:
    """(rows,): how many rows of its own run follow each, from each row's `history_depth`."""
    row = torch.arange(len(depth))
    is_last = torch.cat([depth[1:] == 1, torch.ones(1, dtype=torch.bool)])
    return row.where(is_last, len(row)).flip(0).cummin(0).values.flip(0) - row


def entries_before(offsets: Tensor, steps: Tensor) -> Tensor:
    """(rows,): how many entries of a window come before the first whose offset is `steps`."""
    lowest = int(offsets.min()) - 1
    place = torch.full((len(offsets) + 2,), len(offsets))
    place[offsets - lowest] = torch.arange(len(offsets))
    return place[(steps - lowest).clamp(0, len(place) - 1)]


def window_depth(offsets: Tensor, depth: Tensor) -> Tensor:
    """(rows,): how many entries of each row's window come before the first outside its run."""
    if offsets.max() <= 0:
        return depth
    return entries_before(offsets, -depth).minimum(entries_before(offsets, steps_left(depth) + 1))


def run_lengths(starts: Tensor) -> Tensor:
    """How many rows of its run end at each row, where (rows, …) `starts` mark the first of each.

    The first row starts a run in any case.
    """
    row = torch.arange(len(starts)).view(-1, *[1] * (starts.ndim - 1))
    return row + 1 - (row * starts).cummax(0).values
