"""Where a field with a level of rest is in motion."""

from torch import Tensor

DISTURBED = 0.05


def is_disturbed(departure: Tensor) -> Tensor:
    """Which (..., points) departures from rest exceed `DISTURBED` times their frame's peak."""
    size = departure.abs().nan_to_num()
    return size > DISTURBED * size.amax(-1, keepdim=True)
